import itertools

import numpy as np
import pytest

import opsmith
from opsmith import CheckError, ops

POOLS = {
    "sum": lambda rows: rows.sum(0),
    "average": lambda rows: rows.mean(0),
    "sqrt": lambda rows: rows.sum(0) / len(rows) ** 0.5,
    "max": lambda rows: rows.max(0),
    "first": lambda rows: rows[0],
    "last": lambda rows: rows[-1],
}


@pytest.fixture
def offsets(rng):
    """Empty sequences at both ends, short ones, and one longer than a thread's share."""
    return np.cumsum([0, 0, *rng.integers(0, 9, 150), 2000, 1, 0])


@pytest.mark.parametrize("pool_type", POOLS)
@pytest.mark.parametrize("width", [1, 37, 1100])
def test_pooling(pool_type, width, offsets, rng, on_threads):
    x = rng.integers(-99, 99, (offsets[-1], width)).astype("float32")
    wanted = [
        POOLS[pool_type](x[a:b].astype(float)) if a < b else np.zeros(width)
        for a, b in itertools.pairwise(offsets)
    ]
    out = on_threads(lambda: ops.sequence_pool(x, offsets, pool_type))
    np.testing.assert_allclose(out, wanted, 2e-7)


def test_a_long_sequence_keeps_its_accuracy():
    assert ops.sequence_pool(np.ones(70_000, "float16"), [0, 70_000]) == 1
    total = ops.sequence_pool(np.full(10**6, 0.1, "float32"), [0, 10**6], "sum")
    np.testing.assert_allclose(total, 10**6 * float(np.float32(0.1)), 1e-6)


def test_ties_share_the_gradient_of_a_max_and_a_nan_takes_it():
    x, offsets = np.array([3, 1, 3, 1, np.nan, 2]), [0, 3, 3, 6]
    np.testing.assert_array_equal(ops.sequence_pool(x, offsets, "max"), [3, 0, np.nan])
    gradient, _ = opsmith.vjp(ops.sequence_pool, (x, offsets), ([8, 9, 5],), pool_type="max")
    assert gradient.tolist() == [4, 0, 4, 0, 5, 0]


@pytest.mark.parametrize(("length", "start"), [(1, 0), (3, None), (4, None), (2, -5), (3, 2)])
@pytest.mark.parametrize("trainable", [False, True])
def test_convolution_and_its_gradients(length, start, trainable, offsets, rng, on_threads):
    first = -(length // 2) if start is None else start
    before, after, count = max(0, -first), max(0, first + length - 1), offsets[-1]
    # Whole numbers, so that every sum is exact. The padding follows the rows of x.
    rows, weights, upstream = (
        rng.integers(-3, 4, shape).astype("float32")
        for shape in ((count + before + after, 19), (length * 19, 5), (count, 5))
    )
    rows[count:] *= trainable
    source = np.array(
        [
            [at if a <= at < b else count + before + at - (a if at < a else b) for at in window]
            for a, b in itertools.pairwise(offsets)
            for window in (range(t + first, t + first + length) for t in range(a, b))
        ]
    )
    windows = rows[source].reshape(count, -1)
    rows_grad = np.zeros_like(rows)
    np.add.at(rows_grad, source, (upstream @ weights.T).reshape(count, length, -1))

    inputs = (rows[:count], offsets, weights, rows[count:] if trainable else None)
    out = on_threads(lambda: ops.sequence_conv(*inputs, length, start))
    np.testing.assert_array_equal(out, windows @ weights)
    grads = opsmith.vjp(ops.sequence_conv, inputs, (upstream,), length=length, start=start)
    np.testing.assert_array_equal(grads[0], rows_grad[:count])
    np.testing.assert_array_equal(grads[2], windows.T @ upstream)
    np.testing.assert_array_equal(grads[3], rows_grad[count:] if trainable else None)


@pytest.mark.parametrize("share", [0, 0.4, 1])
@pytest.mark.parametrize("has_sequences", [False, True])
def test_merging_undoes_splitting(share, has_sequences, offsets, rng, on_threads):
    x = rng.normal(size=(offsets[-1], 7, 5))
    mask = rng.random(len(offsets) - 1 if has_sequences else len(x)) < share
    given = offsets if has_sequences else None
    rows = np.repeat(mask, np.diff(offsets)) if has_sequences else mask
    on_true, on_false, *sides = ops.split_lod_tensor(x, mask, given)
    np.testing.assert_array_equal(on_true, x[rows])
    np.testing.assert_array_equal(on_false, x[~rows])
    merged = on_threads(lambda: ops.merge_lod_tensor(on_true, on_false, mask, *sides)[0])
    np.testing.assert_array_equal(merged, x)
    np.testing.assert_array_equal(ops.merge_lod_tensor(on_true, on_false, mask, *sides)[1], given)
    upstream = (on_true, None, None, None)
    gradient, *_ = opsmith.vjp(ops.split_lod_tensor, (x, mask, given), upstream)
    np.testing.assert_array_equal(gradient, x * rows[:, None, None])


@pytest.mark.parametrize("offsets", [[0, 3, 2, 4], [0, -(2**40), 2, 4], [1, 2, 3, 4], [0, 1, 2, 5]])
def test_bad_offsets_are_an_error(offsets):
    x, mask = np.ones((4, 1)), [True] * 3
    for call in (
        lambda: ops.sequence_pool(x, offsets),
        lambda: ops.sequence_conv(x, offsets, np.ones((3, 1))),
        lambda: opsmith.vjp(ops.sequence_unfold, (x, offsets), (np.ones((4, 3)),)),
        lambda: ops.split_lod_tensor(x, mask, offsets),
        lambda: ops.merge_lod_tensor(x, x[:0], mask, offsets, [0]),
    ):
        with pytest.raises(CheckError, match="must rise from 0 to the row count"):
            call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.split_lod_tensor(x, [True]), "one entry for each row"),
        (lambda x: ops.split_lod_tensor(x, [True], [0, 1, 2]), r"S \+ 1 = 2"),
        (lambda x: ops.merge_lod_tensor(x, x, [True]), "one entry for each row"),
        (
            lambda x: ops.merge_lod_tensor(x, x, [True] * 4),
            "4 true entries, but in_true has 2 rows",
        ),
        (lambda x: ops.merge_lod_tensor(x, x, [True] * 2, [0, 2], [0, 2]), "has 1 sequences"),
        (lambda x: ops.merge_lod_tensor(x, x, [True] * 2, [0, 2]), "or neither"),
        (lambda x: ops.sequence_conv(x, [0, 2], x), r"length \* D = 3"),
        (lambda x: ops.sequence_unfold(x, [0, 2], x[:1]), r"before \+ after = 2"),
        (lambda x: ops.sequence_unfold(x, [0, 2], length=0), "length >= 1"),
        (lambda x: ops.sequence_unfold(x, [0, 2], start=2**63 - 4), r"2\*\*31"),
    ],
)
def test_a_bad_call(call, message):
    with pytest.raises(CheckError, match=message):
        call(np.ones((2, 1)))
