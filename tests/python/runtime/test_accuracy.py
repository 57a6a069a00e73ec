"""Each elementwise op, through its spec and the call path, over the whole range of floats."""

import math

import numpy as np
import pytest

from opsmith import ops

WIDE = np.longdouble
REFERENCES = {
    **{
        name: getattr(np, name)
        for name in ("sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh")
    },
    **{name: getattr(np, name) for name in ("abs", "sign", "floor", "ceil", "round", "negative")},
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x))),
    "erf": lambda x: np.vectorize(math.erf)(x.astype(float)).astype(WIDE),
    "erfc": lambda x: np.vectorize(math.erfc)(x.astype(float)).astype(WIDE),
}
BINARY = (
    "add",
    "subtract",
    "multiply",
    "divide",
    "floor_divide",
    "remainder",
    "maximum",
    "minimum",
)


def floats(dtype, seed):
    """Every exponent, the range that models use, and the special values."""
    rng = np.random.default_rng(seed)
    bits = np.frombuffer(rng.bytes(40_000 * np.dtype(dtype).itemsize), dtype)
    special = [0, -0.0, 1, -1, 0.5, 2, np.inf, -np.inf, np.nan, np.finfo(dtype).smallest_subnormal]
    values = np.concatenate([bits, rng.normal(0, 8, 40_000), np.tile(special, 300)], dtype=dtype)
    return rng.permutation(values)


def assert_within_8_ulp(got, exact):
    rounded = exact.astype(got.dtype)
    is_finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~is_finite], rounded[~is_finite])
    error = np.abs(got - exact) / np.spacing(np.abs(rounded))
    assert (error[is_finite & (np.abs(rounded) < np.finfo(got.dtype).max)] <= 8).all()


@pytest.fixture(autouse=True)
def _quiet():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("name", REFERENCES)
def test_one_operand(name, dtype):
    x = floats(dtype, 0)
    assert_within_8_ulp(getattr(ops, name)(x), REFERENCES[name](x.astype(WIDE)))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", [*BINARY, "power"])
def test_two_operands(name, dtype):
    x, y = floats(dtype, 1), floats(dtype, 2)
    # The random bits hold signalling NaNs, which libm's power treats apart.
    x, y = (np.where(np.isnan(a), np.nan, a) for a in (x, y))
    assert_within_8_ulp(getattr(ops, name)(x, y), getattr(np, name)(x.astype(WIDE), y.astype(WIDE)))
