"""Each way that a launch can be planned, against the CPU."""

import numpy as np
import pytest

import opsmith
from helpers import FLOATING
from on_cuda import Foreign, assert_close, check_against_cpu, to_cuda
from opsmith import ops

DTYPES = ("bool", "uint8", "int8", "int32", "int64", *FLOATING)
LAYOUTS = {
    "transposed": lambda x: x.T.copy().T,
    "sliced": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    "padded": lambda x: np.concatenate([x, x], axis=-1)[..., : x.shape[-1]],
    "shifted": lambda x: np.concatenate([x.ravel()[:1], x.ravel()])[1:].reshape(x.shape),
    "reversed": lambda x: np.flip(np.flip(x).copy()),
}


def normal(rng, shape, dtype="float32"):
    return np.array(rng.standard_normal(shape), dtype)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((70_001,), (70_001,)),
        ((70_001,), ()),
        ((70_000,), (1,)),
        ((300, 128), (128,)),
        ((301, 131), (131,)),
        ((301, 128), (301, 1)),
        ((301, 131), (301, 1)),
        ((20_001, 3), (3,)),
        ((40, 7, 16, 8), (7, 1, 1)),
        ((33, 1, 24), (1, 35, 24)),
        ((2, 1, 3, 1, 2, 1, 5), (4, 1, 3, 1, 2, 1)),
        ((0, 5), (5,)),
    ],
)
def test_broadcasts(rng, a, b, dtype):
    check_against_cpu(ops.multiply, normal(rng, a, dtype), normal(rng, b, dtype), slack=4)


def test_the_tail_of_a_long_pass(rng):
    x = normal(rng, 2**20 + 3)
    assert_same(ops.add(to_cuda(x), 2), x + 2)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(rng, layout, dtype):
    x, y = (LAYOUTS[layout](normal(rng, (72, 136), dtype)) for _ in range(2))
    check_against_cpu(ops.multiply, x, y)
    check_against_cpu(ops.softmax, x)
    check_against_cpu(ops.sum, x, axis=0)
    check_against_cpu(ops.matmul, x, LAYOUTS[layout](normal(rng, (136, 9), dtype)), slack=4)
    target = Foreign(LAYOUTS[layout](np.zeros(x.shape, dtype)))
    for op in (ops.exp, ops.softmax):
        assert op(to_cuda(x), out=target) is target
        assert_close(opsmith.Tensor(target), op(x))


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize(
    "shape",
    [
        (700, 1),
        (999, 3),
        (333, 11),
        (130, 64),
        (67, 768),
        (41, 1001),
        (9, 8192),
        (2, 17_000),
        (1, 140_000),
        (2, 70_001),
        (0, 8),
    ],
)
def test_rows(rng, shape, dtype):
    x, weight = normal(rng, shape, dtype), normal(rng, shape[1:], dtype)
    check_against_cpu(ops.rms_norm, x, weight, slack=4, eps=0.1)
    check_against_cpu(ops.softmax_cross_entropy, x, rng.integers(0, shape[1], shape[0]), slack=4)


def test_gradients_of_repeated_indices_add_up(rng):
    indices = rng.integers(0, 40, (13, 300))
    check_against_cpu(ops.take_along_axis, normal(rng, (13, 40)), indices)
    check_against_cpu(ops.take_along_axis, normal(rng, (1, 40)), indices, slack=4)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int64"])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((300_007,), None),
        ((3001, 5), 0),
        ((3001, 5), 1),
        ((37, 1003), 0),
        ((37, 1003), 1),
        ((2500, 64), 0),
        ((3, 4096), 0),
        ((6, 7, 8, 9), [0, 2]),
        ((6, 7, 8, 9), [1, 3]),
        ((2, 3, 2, 3, 2, 3), [0, 2, 5]),
    ],
)
def test_reductions(rng, shape, axis, dtype):
    x = np.array(rng.standard_normal(shape) * (1000 if dtype == "int64" else 1), dtype)
    for op in (ops.sum, ops.max, ops.min):
        check_against_cpu(op, x, axis=axis, slack=8, backward=False)


def test_long_sums_lose_nothing():
    ones = opsmith.Tensor(np.ones(70_000, "float16"), "cuda")
    assert float(ops.mean(ones)) == 1
    assert float(ops.sum(opsmith.Tensor(np.ones(1000, "bfloat16"), "cuda"))) == 1000
    tenths = opsmith.Tensor(np.full((1_000_000, 2), 0.1, "float32"), "cuda")
    np.testing.assert_allclose(ops.sum(tenths, axis=0), 1e5, rtol=2e-6)


def test_nan_and_infinity():
    x = opsmith.Tensor(np.array([np.nan, -1000, 1000, -np.inf], "float32"), "cuda")
    np.testing.assert_array_equal(ops.relu(x), [np.nan, 0, 1000, 0])
    np.testing.assert_array_equal(ops.sigmoid(x), [np.nan, 0, 1, 0])
    assert np.isnan(float(ops.max(x)))
    assert np.isnan(float(ops.min(x)))
    masked = opsmith.Tensor(np.array([-np.inf, 0], "float32"), "cuda")
    np.testing.assert_array_equal(ops.softmax(masked), [0, 1])


def edge_values(dtype):
    floats = [0, -0.0, 1, -1, 0.5, -2.5, 3, 7, -7, 127.5, 300, 65519, 1e-7, 1e-40, 3e9, -1e19]
    # These lie just past the middle between two values of a half type.
    floats += [1 + 2**-11 + 2**-40, 1 + 2**-8 + 2**-40, np.inf, -np.inf, np.nan]
    wholes = [
        0,
        1,
        -1,
        2,
        3,
        -7,
        127,
        -128,
        255,
        2**24 + 2**16 + 1,
        -(2**31),
        2**62 + 2**54 + 1,
        -(2**63),
    ]
    with np.errstate(all="ignore"):
        return np.array(floats if dtype in FLOATING else wholes).astype(dtype)


def assert_same(ours, theirs):
    assert ours.dtype == theirs.dtype
    wide = np.float64 if theirs.dtype.name in FLOATING else np.int64
    np.testing.assert_array_equal(ours.numpy().astype(wide), theirs.astype(wide))


@pytest.mark.parametrize("source", DTYPES)
def test_casts_are_those_of_the_cpu(source):
    x = edge_values(source)
    for target in DTYPES:
        assert_same(ops.cast(to_cuda(x), target), ops.cast(x, target))


@pytest.mark.parametrize("dtype", DTYPES[3:])
def test_exact_functions_are_those_of_the_cpu(dtype):
    x = edge_values(dtype)[:, None].copy()
    y = x.ravel().copy() if dtype in FLOATING else x[x != 0]
    for name in ("add", "multiply", "floor_divide", "remainder", "maximum", "minimum", "less"):
        assert_same(getattr(ops, name)(to_cuda(x), to_cuda(y)), getattr(ops, name)(x, y))
    for name in ("abs", "sign", "negative", *["round", "floor", "sqrt"] * (dtype in FLOATING)):
        assert_same(getattr(ops, name)(to_cuda(x)), getattr(ops, name)(x))


@pytest.mark.parametrize(
    "name",
    ["exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "erf", "erfc", "sigmoid", "rsqrt"],
)
def test_functions_are_within_8_ulp(name):
    x = np.arange(0, 2**32, 20_011, np.uint32).view(np.float32).copy()
    with np.errstate(all="ignore"):
        exact = getattr(ops, name)(x.astype(np.float64))
        rounded = exact.astype(np.float32)
        got = getattr(ops, name)(to_cuda(x)).numpy()
        finite = np.isfinite(rounded)
        np.testing.assert_array_equal(got[~finite], rounded[~finite])
        assert np.max(np.abs(got - exact)[finite] / np.spacing(np.abs(rounded[finite]))) <= 8


@pytest.mark.parametrize("dtype", FLOATING)
def test_random_ops_give_the_bits_of_the_cpu(dtype):
    for op in (ops.uniform_random, ops.gaussian_random):
        drawn = [op([10_007], dtype=dtype, seed=[5, 2**40], device=on) for on in ("cpu", "cuda")]
        assert drawn[1].device == "cuda:0"
        assert drawn[0].tobytes() == drawn[1].numpy().tobytes()


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((33, 17), (17, 9)),
        ((17,), (17,)),
        ((5, 1, 8, 17), (3, 17, 9)),
        ((6, 8, 17), (17,)),
        ((8, 17), (4, 17, 9)),
        ((4, 0), (0, 3)),
        ((0, 4, 2), (2, 3)),
    ],
)
def test_products(rng, a, b, dtype):
    check_against_cpu(ops.matmul, normal(rng, a, dtype), normal(rng, b, dtype), slack=2)


@pytest.mark.parametrize("count", [3, 130])
def test_sums_of_many(rng, count):
    terms = [normal(rng, 1003, "float16") for _ in range(count)]
    assert_same(ops.sums(to_cuda(terms)), ops.sums(terms))


@pytest.mark.xdist_group("llm")
def test_a_built_library(llm, rng):
    x = normal(rng, (2, 24, 4, 32), "bfloat16")
    angles = normal(rng, (24, 16), "bfloat16")
    for layout in ("halves", "interleaved"):
        check_against_cpu(llm.rotary, x, angles, angles, layout=layout)
    weight, bias = normal(rng, (32, 8)), normal(rng, 8)
    check_against_cpu(llm.linear_gelu, x.astype("float32"), weight, bias, slack=4)
