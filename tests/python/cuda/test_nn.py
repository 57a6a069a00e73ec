"""Every path of the kernels of pool2d, batch_norm and dropout."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opsmith
from helpers import FLOATING
from on_cuda import assert_close, check_against_cpu, to_cuda
from opsmith import ops

POOLS = {
    "wide_halves": ((2, 3, 6, 48), {"size": 2}),
    "narrow_halves": ((2, 3, 4, 12), {"size": 2}),
    "single_halves": ((2, 3, 4, 10), {"size": 2}),
    "odd_halves": ((2, 3, 7, 9), {"size": 2}),
    "overlapping": ((2, 3, 15, 20), {"size": 3, "stride": 2, "padding": 1}),
    "gaps": ((2, 3, 13, 11), {"size": (2, 1), "stride": (5, 3)}),
    "ceil": ((2, 3, 8, 11), {"size": (3, 4), "stride": (2, 3), "padding": 1, "ceil_mode": True}),
    "far_larger": ((2, 3, 3, 3), {"size": 2**40, "stride": 1, "padding": 2**39}),
    "global_pixel": ((3, 5, 1, 1), {}),
    "global_small": ((3, 7, 7, 7), {}),
    "global_large": ((1, 3, 40, 37), {}),
}
# Runs and columns of a channel, by vectors and by elements, in one part and in several.
NORMS = [(7, 3), (700, 4), (70, 132), (5, 4, 39), (3, 3, 7, 7), (3, 2, 131), (5, 2, 64, 112)]


def unaligned(x):
    return np.concatenate([x.ravel()[:1], x.ravel()])[1:].reshape(x.shape)


@pytest.mark.parametrize("dtype", FLOATING)
@pytest.mark.parametrize("pool_type", ["max", "average"])
@pytest.mark.parametrize("case", POOLS)
def test_pooling_with_many_ties(rng, case, pool_type, dtype):
    shape, attrs = POOLS[case]
    check_against_cpu(
        ops.pool2d, rng.integers(-9, 0, shape).astype(dtype), pool_type=pool_type, **attrs
    )


@pytest.mark.parametrize("case", POOLS)
def test_the_first_nan_wins_and_padding_never_does(rng, case):
    shape, attrs = POOLS[case]
    x = rng.choice([-np.inf, np.nan, np.inf, 0], shape, p=[0.85, 0.05, 0.05, 0.05]).astype("f")
    x[-1, -1] = -np.inf
    check_against_cpu(ops.pool2d, x, **attrs)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_unaligned_inputs(rng, dtype):
    x = unaligned(rng.normal(size=(2, 4, 8, 16)).astype(dtype))
    check_against_cpu(ops.pool2d, x, size=2)
    check_against_cpu(ops.dropout, x, seed=np.array([3, 5]))
    for channels_last in (False, True):
        check_against_cpu(ops.batch_norm, x, training=True, channels_last=channels_last)


@pytest.mark.parametrize(("dtype", "offset"), [("float16", 0), ("float32", 1e5), ("float64", 1)])
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("shape", NORMS, ids=str)
def test_batch_norm(rng, shape, channels_last, dtype, offset):
    x = (offset + rng.normal(size=shape)).astype(dtype)
    channels, wide = shape[-1 if channels_last else 1], np.promote_types(dtype, "f")
    weight, bias = (rng.normal(size=channels).astype(dtype) for _ in range(2))
    running = [(shift + rng.random(channels)).astype(wide) for shift in (offset, 1)]
    check_against_cpu(ops.batch_norm, x, *running, weight, bias, channels_last=channels_last)
    attrs = {"training": True, "channels_last": channels_last}
    check_against_cpu(ops.batch_norm, x, None, None, weight, bias, **attrs)
    on_device = to_cuda(running)
    ops.batch_norm(to_cuda(x), *on_device, **attrs)
    ops.batch_norm(x, *running, **attrs)
    assert_close(on_device, running)


def test_batch_norm_of_an_empty_batch():
    weight = np.ones(3, "f")
    check_against_cpu(
        ops.batch_norm, np.ones((0, 3), "f"), None, None, weight, weight, training=True
    )


@pytest.mark.parametrize("dtype", FLOATING)
@pytest.mark.parametrize("size", [0, 3, 8, 5003])
def test_dropout_gives_the_bits_of_the_cpu(rng, dtype, size):
    x, seed = rng.normal(size=size).astype(dtype), np.array([-3, 2**40])
    for attrs in ({"p": 0.3}, {"p": 1}, {"training": False}):
        wanted, given = ops.dropout(x, seed=seed, **attrs), to_cuda(x)
        assert_array_equal(ops.dropout(given, seed=seed, **attrs).numpy(), wanted, strict=True)
        (slope,) = opsmith.vjp(ops.dropout, (given,), (given,), seed=seed, **attrs)
        assert_array_equal(slope.numpy(), wanted, strict=True)
