"""The ops that move, look up and pool data, against the CPU."""

import numpy as np
import pytest

import opsmith
from on_cuda import assert_close, check_against_cpu, flatten, to_cuda
from opsmith import CheckError, ops


def whole(rng, shape, dtype="float32"):
    return rng.integers(-9, 9, shape).astype(dtype)


def check(op, *inputs, **attrs):
    """Forward and backward on whole numbers, whose sums are exact in any order."""
    expected, on_device = op(*inputs, **attrs), list(map(to_cuda, inputs))
    assert_close(op(*on_device, **attrs), expected, slack=0)
    rng = np.random.default_rng(1)

    def like(x):
        if isinstance(x, list):
            return list(map(like, x))
        return None if x is None or x.dtype.kind in "ib" else whole(rng, x.shape, x.dtype)

    upstream = list(map(like, expected if isinstance(expected, tuple) else [expected]))
    gradients = opsmith.vjp(op, on_device, list(map(to_cuda, upstream)), **attrs)
    assert_close(gradients, opsmith.vjp(op, inputs, upstream, **attrs), slack=0)


@pytest.fixture
def offsets(rng):
    """Empty sequences at both ends, short ones, and some that span each level of the tree."""
    return np.cumsum([0, 0, *rng.integers(0, 9, 40), 32, 100, 4500, 1, 0])


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64"])
@pytest.mark.parametrize("sizes", [[16, 0, 48], [1, 2, 7], [4] * 150], ids=["16", "odd", "many"])
def test_joining_and_parting(dtype, sizes, rng):
    xs = [whole(rng, (37, size), dtype) for size in sizes]
    check(ops.concat, xs, axis=1)
    check(ops.split, np.hstack(xs), sizes=sizes, axis=1)
    check(ops.stack, [xs[0], -xs[0]], axis=-1)


def test_parts_that_are_not_aligned(rng):
    x = whole(rng, 65)
    check(ops.concat, [x[1:], x[:64].copy()])


def test_transposes_and_slices(rng):
    x = whole(rng, (3, 70, 66))
    for axes in ([0, 2, 1], [2, 0, 1], [1, 0, 2], [0, 1, 2]):
        check(ops.transpose, x, axes=axes)
        check(ops.transpose, x[:, ::-2], axes=axes)
    check(ops.slice, x, axes=[1, 2], starts=[-1, 4], ends=[2, 60], steps=[-3, 1])


@pytest.mark.parametrize(
    ("count", "width", "dtype"),
    [(1, 8, "float16"), (64, 130, "bfloat16"), (513, 3, "float64"), (9000, 8, "float32")],
)
def test_embedding_with_skewed_ids(count, width, dtype, rng):
    ids = (rng.zipf(1.6, count) % 300).astype("int32" if width == 3 else "int64")
    check(ops.embedding, ids, whole(rng, (300, width), dtype))


def test_the_gradient_of_embedding_has_the_same_bits_each_time(rng):
    check_against_cpu(ops.embedding, rng.integers(3, size=700), rng.normal(size=(3, 6)))


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64", "int64"])
@pytest.mark.parametrize(
    ("count", "k"), [(9, 9), (65, 3), (300, 140), (600, 550), (3000, 5), (9001, 20)]
)
def test_top_k_with_ties_and_special_values(dtype, count, k, rng):
    # In the fourth row, a few threads hold all the large elements.
    rows = [rng.normal(size=count) * 1e3, np.zeros(count), np.arange(count), np.arange(count) % 512]
    x = np.array([*rows, rng.integers(-2, 2, count)]).astype(dtype)
    if dtype != "int64":
        x[0, rng.integers(count, size=4)] = [np.nan, -np.nan, np.inf, -np.inf]
        x[1, ::3] = -0.0
    values, indices = ops.top_k(to_cuda(x), k)
    np.testing.assert_array_equal(indices, ops.top_k(x, k)[1])
    assert values.numpy().tobytes() == ops.top_k(x, k)[0].tobytes()


def test_top_k_of_one_long_row_and_with_too_many_candidates(rng):
    check(ops.top_k, whole(rng, 20_001), k=6)
    crowded = np.where(np.arange(8000) % 512 < 150, rng.integers(1, 999, 8000), 0)
    check(ops.top_k, crowded.astype("float32"), k=200)


@pytest.mark.parametrize("pool_type", ["sum", "average", "sqrt", "max", "first", "last"])
@pytest.mark.parametrize(("width", "dtype"), [(3, "float32"), (16, "float16")])
def test_pooling(pool_type, width, dtype, offsets, rng):
    check(ops.sequence_pool, whole(rng, (offsets[-1], width), dtype), offsets, pool_type=pool_type)


@pytest.mark.parametrize(("length", "start", "width"), [(3, -1, 8), (4, -6, 3), (2, 2, 4)])
def test_windows(length, start, width, offsets, rng):
    x, pads = whole(rng, (offsets[-1], width)), max(0, -start) + max(0, start + length - 1)
    for padding in (None, whole(rng, (pads, width))):
        check(ops.sequence_unfold, x, offsets, padding, length=length, start=start)


@pytest.mark.parametrize("share", [0, 0.4, 1])
@pytest.mark.parametrize("has_sequences", [False, True])
def test_routing(share, has_sequences, offsets, rng):
    x = whole(rng, (offsets[-1], 3))
    mask = rng.random(len(offsets) - 1 if has_sequences else len(x)) < share
    given = offsets if has_sequences else None
    check(ops.split_lod_tensor, x, mask, given)
    on_true, on_false, *sides = ops.split_lod_tensor(x, mask, given)
    check(ops.merge_lod_tensor, on_true, on_false, mask, *sides)


X, BAD = np.ones((4, 2), "float32"), np.array([0, -(2**40), 2, 4])
MASK = np.ones(3, bool)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.embedding([0, 2**40], x), "0 <= ids < V"),
        (lambda x: opsmith.vjp(ops.embedding, ([0, 1, -4, 4], x), (x,)), "0 <= ids < V"),
        (lambda x: ops.sequence_pool(x, to_cuda(BAD)), "must rise from 0"),
        (lambda x: ops.sequence_unfold(x, to_cuda(BAD)), "must rise from 0"),
        (lambda x: ops.split_lod_tensor(x, to_cuda(MASK), to_cuda(BAD)), "must rise from 0"),
        (lambda x: ops.merge_lod_tensor(x, x, [True] * 8), "true entries = 8, expected = 4"),
        (
            lambda x: opsmith.vjp(ops.split_lod_tensor, (x, [True] * 4), (x, x, None, None)),
            "the mask routes",
        ),
    ],
)
def test_bad_values_are_errors_and_never_indices(call, message):
    with pytest.raises(CheckError, match=message):
        flatten(call(to_cuda(X)))[0].numpy()
