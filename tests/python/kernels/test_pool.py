import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from helpers import FLOATING
from opsmith import CheckError, ops

# Between them they take every path of the kernels.
CASES = {
    "halves": ((2, 3, 6, 38), {"size": 2}),
    "narrow_halves": ((2, 3, 4, 10), {"size": 2}),
    "odd_halves": ((2, 5, 7, 19), {"size": 2}),
    "overlapping": ((3, 7, 45, 30), {"size": 3, "stride": 2, "padding": 1}),
    "same_size": ((2, 9, 33, 14), {"size": 3, "stride": 1, "padding": 1}),
    "gaps": ((2, 9, 70, 40), {"size": (2, 1), "stride": (5, 3)}),
    "ceil": ((2, 5, 8, 11), {"size": (3, 4), "stride": (2, 3), "padding": 1, "ceil_mode": True}),
    "one_plane": ((1, 1, 9, 12), {"size": 3, "stride": 2, "padding": 1, "ceil_mode": True}),
    "wide": ((1, 1, 5, 37), {"size": (3, 4), "stride": 1, "padding": (1, 2)}),
    "wide_stride_2": ((1, 1, 6, 70), {"size": 3, "stride": 2, "padding": 1, "ceil_mode": True}),
    "wide_stride_3": ((1, 1, 6, 71), {"size": 5, "stride": 3, "ceil_mode": True}),
    "large_window": ((2, 5, 25, 30), {"size": (18, 3), "stride": 4, "padding": 1}),
    "global": ((3, 7, 7, 5), {}),
    "global_by_padding": ((3, 7, 2, 3), {"size": 5, "padding": 2, "stride": 9}),
}


def reference(x, upstream, pool_type, size=None, stride=None, padding=0, ceil_mode=False):
    """The result and the gradient in float64, one window at a time."""
    x, upstream = x.astype(np.float64), upstream.astype(np.float64)
    size = np.broadcast_to(size or x.shape[2:], 2)
    out, x_grad = np.zeros_like(upstream), np.zeros_like(x)
    for i, j in np.ndindex(out.shape[2:]):
        start = np.array([i, j]) * (size if stride is None else stride) - padding
        where = (..., *map(slice, np.maximum(start, 0), start + size))
        window = x[where].reshape(*x.shape[:2], -1)
        if pool_type == "max":
            shares = np.arange(window.shape[-1]) == window.argmax(-1)[..., None]
        else:
            shares = np.full(window.shape, 1 / window.shape[-1])
        out[..., i, j] = window.max(-1) if pool_type == "max" else window.mean(-1)
        x_grad[where] += (shares * upstream[..., i, j, None]).reshape(x[where].shape)
    return out, x_grad


def results(x, upstream, **attrs):
    return ops.pool2d(x, **attrs), *opsmith.vjp(ops.pool2d, (x,), (upstream,), **attrs)


def check(rng, x, **attrs):
    upstream = rng.integers(1, 5, ops.pool2d(x, **attrs).shape).astype(x.dtype)
    rtol = {"float16": 2**-10, "bfloat16": 2**-7, "float32": 1e-6, "float64": 1e-14}[x.dtype.name]
    rtol *= attrs["pool_type"] != "max"
    for got, wanted in zip(
        results(x, upstream, **attrs), reference(x, upstream, **attrs), strict=True
    ):
        assert got.dtype == x.dtype
        assert_allclose(got.astype(np.float64), wanted, rtol=rtol, err_msg=str(attrs))


@pytest.mark.parametrize("dtype", FLOATING)
@pytest.mark.parametrize("pool_type", ["max", "average"])
@pytest.mark.parametrize("case", CASES)
def test_negative_values_with_many_ties(rng, case, pool_type, dtype):
    shape, attrs = CASES[case]
    check(rng, rng.integers(-4, 0, shape).astype(dtype), pool_type=pool_type, **attrs)


@pytest.mark.parametrize("case", CASES)
def test_a_nan_wins_and_padding_never_does(rng, case):
    shape, attrs = CASES[case]
    x = rng.choice([-np.inf, np.nan, np.inf, 0], shape, p=[0.85, 0.05, 0.05, 0.05])
    x[-1, -1] = -np.inf
    check(rng, x.astype("f"), pool_type="max", **attrs)


@pytest.mark.parametrize("pool_type", ["max", "average"])
def test_every_small_geometry(rng, pool_type):
    for size, stride, ceil_mode in itertools.product((1, 2, 3, 4), (1, 2, 3, 5), (False, True)):
        for padding in range(size // 2 + 1):
            x = rng.integers(1, 9, (1, 5, *rng.integers(4, 10, 2))).astype("f")
            attrs = {"size": size, "stride": stride, "padding": padding, "ceil_mode": ceil_mode}
            check(rng, x, pool_type=pool_type, **attrs)


@pytest.mark.parametrize("pool_type", ["max", "average"])
@pytest.mark.parametrize("size", [2, 3, None])
def test_every_thread_count_gives_the_same_bits(rng, on_threads, pool_type, size):
    x = rng.normal(size=(3, 21, 60, 60)).astype("f")
    attrs = {"size": size, "pool_type": pool_type, "stride": size and 2}
    upstream = ops.pool2d(x, **attrs)
    on_threads(lambda: np.concatenate([r.ravel() for r in results(x, upstream, **attrs)]))


def test_no_window_starts_in_the_last_padding():
    attrs = {"size": (1, 2), "stride": 2, "padding": (0, 1), "ceil_mode": True}
    assert ops.pool2d(np.float32([[[[1, 2, 3]]]]), **attrs).tolist() == [[[[1, 3]]]]
    with opsmith.Program():
        x = opsmith.layers.data("x", [None, 1, 1, 3])
        assert opsmith.layers.pool2d(x, **attrs).shape == (None, 1, 1, 2)


def test_a_global_average_keeps_its_accuracy():
    assert ops.pool2d(np.ones((1, 1, 350, 200), "float16"), pool_type="average").item() == 1
    mean = ops.pool2d(np.full((1, 1, 1000, 1000), 0.1, "f"), pool_type="average")
    assert_allclose(mean, 0.1, rtol=1e-6)


@pytest.mark.parametrize("pool_type", ["max", "average"])
def test_a_window_far_larger_than_the_image(rng, pool_type):
    x = rng.integers(1, 9, (2, 9, 3, 3)).astype("f")
    check(rng, x, pool_type=pool_type, size=2**40, stride=1, padding=2**39)
    check(rng, x, pool_type=pool_type, size=2, stride=2**62)


@pytest.mark.parametrize(
    ("attrs", "message"),
    [
        ({"size": 2, "stride": 0}, r"min\(stride\) >= 1"),
        ({"size": 0}, r"min\(size\) >= 1"),
        ({"size": 2, "padding": 2}, "at most half of a window"),
        ({"size": 6}, "must fit inside the padded image"),
        ({"stride": 2}, "global pooling has no stride or padding"),
        ({"size": 2, "pool_type": "avg"}, "average"),
    ],
)
def test_bad_attrs(attrs, message):
    with pytest.raises(CheckError, match=message):
        ops.pool2d(np.ones((1, 1, 5, 5)), **attrs)


def test_empty_tensors():
    assert_array_equal(ops.pool2d(np.ones((0, 2, 4, 4)), 2), np.ones((0, 2, 2, 2)), strict=True)
    with pytest.raises(CheckError, match="nothing to pool"):
        ops.pool2d(np.ones((1, 1, 0, 4)), 2, padding=1)
