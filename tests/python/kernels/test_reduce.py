import itertools

import numpy as np
import pytest

import opsmith
from opsmith import ops

NAMES = ["sum", "mean", "max", "min"]
HALVES = ["float16", "bfloat16"]


def every_axis_set(rank):
    return [axes for n in range(rank + 1) for axes in itertools.combinations(range(rank), n)]


def expected(name, x, axis):
    """Exact before its last rounding, since the tests' values are small integers."""
    return getattr(np, name)(x.astype(np.float64), axis).astype(x.dtype)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "shape", [(2, 3, 1, 5, 7), (9, 70, 33), (3, 40_001), (40_001, 3), (300, 2100), (2, 700, 2, 67)]
)
def test_any_set_of_axes(name, shape, rng, on_threads):
    x = rng.integers(-50, 50, shape).astype(np.float32)
    for axes in every_axis_set(x.ndim):
        result = on_threads(lambda axes=axes: getattr(ops, name)(x, axes))
        np.testing.assert_array_equal(result, expected(name, x, axes), strict=True)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *itertools.product(NAMES, [*HALVES, "float32", "float64"]),
        *itertools.product(["sum", "max", "min"], ["int32", "int64"]),
        *itertools.product(["max", "min"], ["int8", "uint8"]),
    ],
)
def test_every_length_around_a_vector(name, dtype, rng):
    for length in [*range(1, 70), 127, 129, 511, 513, 2049, 4100]:
        x = rng.integers(0 if dtype == "uint8" else -9, 9, (11, length)).astype(dtype)
        for axis in (0, 1):
            assert getattr(ops, name)(x, axis).tolist() == expected(name, x, axis).tolist()


@pytest.mark.parametrize("name", NAMES)
def test_layout(name, layout, rng):
    x = layout(rng.integers(-9, 9, (5, 19)).astype(np.float32))
    for axes in every_axis_set(2):
        np.testing.assert_array_equal(getattr(ops, name)(x, axes), expected(name, x, axes))


def test_empty():
    x = np.ones((3, 0, 2), np.float32)
    np.testing.assert_array_equal(ops.sum(x, 1), np.zeros((3, 2), np.float32), strict=True)
    np.testing.assert_array_equal(ops.mean(x, 1), np.full((3, 2), np.nan, np.float32), strict=True)
    assert ops.max(x, 0).shape == (0, 2)
    for function in (ops.max, ops.min):
        with pytest.raises(opsmith.CheckError, match="no elements"):
            function(x, 1)


@pytest.mark.parametrize("name", NAMES)
def test_scalar(name):
    np.testing.assert_array_equal(getattr(ops, name)(np.array(7.0)), np.array(7.0), strict=True)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", [*HALVES, "float32", "float64"])
def test_nan_reaches_its_own_result_from_any_position(name, dtype):
    x = np.where(np.eye(140, 141), np.nan, 1).astype(dtype)
    assert np.isnan(getattr(ops, name)(x))
    for result in (getattr(ops, name)(x, 0), getattr(ops, name)(x.T, 1)):
        assert np.isnan(result).tolist() == [True] * 140 + [False]


def test_infinities():
    x = np.array([[-np.inf] * 3, [np.inf] * 3, [np.inf, 1, -np.inf]], np.float32)
    np.testing.assert_array_equal(ops.max(x, 1), [-np.inf, np.inf, np.inf])
    np.testing.assert_array_equal(ops.min(x, 1), [-np.inf, np.inf, -np.inf])
    np.testing.assert_array_equal(ops.sum(x, 1), [-np.inf, np.inf, np.nan])


def test_integers_are_exact_and_wrap():
    assert ops.sum(np.array([2**62, 1, 1])) == 2**62 + 2
    assert ops.sum(np.full(3, 2**30, np.int32)) == -(2**30)


def test_half_types_accumulate_in_float32():
    assert ops.sum(np.ones(1000, "bfloat16")) == 1000
    assert ops.sum(np.ones((1000, 3), "bfloat16"), 0).tolist() == [1000] * 3
    assert ops.mean(np.ones(70_000, "float16")) == 1
    assert ops.mean(np.ones((300, 2, 300), "float16"), [0, 2]).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((2**22,), (0,)),
        ((2**21, 3), (0,)),
        ((2**16, 70), (0,)),
        ((200, 2**14, 2), (1,)),
        ((1500, 2, 1500), (0, 2)),
    ],
)
def test_long_sums_are_as_accurate_as_pairwise_ones(shape, axes, rng, on_threads):
    # Equal terms are the hard case, since all their rounding errors lean the same way.
    for x in (np.full(shape, 0.1, np.float32), rng.random(shape, np.float32)):
        exact = x.sum(axes, np.float64)
        error = np.abs(on_threads(lambda x=x: ops.sum(x, axes)) - exact) / exact
        assert error.max() <= np.log2(x.size / exact.size) * 2**-24


@pytest.mark.slow
def test_more_than_2_to_the_31_elements():
    x = np.zeros((2**15 + 1, 2**16), np.uint8)
    x[-1, -1] = 7
    assert ops.max(x) == 7
    assert ops.max(x, 0).tolist() == [0] * (2**16 - 1) + [7]
    assert ops.max(x, 1).tolist() == [0] * 2**15 + [7]
