"""Small formulas that each take a rare path through the compiler, built as one library."""

import numpy as np
import pytest

import opsmith
from helpers import small_spec, unary_spec, write_library
from opsmith.builder import read_library
from opsmith.testing import run_library
from quick_builds import quick_builds

INDEX = "\n    type: int64{}\n    values: 0 <= i < {}"
SPECS = {
    "by_literals": small_spec("x // 3 + x % 5 + x**2", "int32", x="int32"),
    "by_scalars": small_spec(
        "x // s + x % k", "int32", "attrs:\n  k: int = 3", x="int32", s="int32[]"
    ),
    "only_column": small_spec(
        "where(arange(D) == i, x, -inf)", x="T[*batch, D]", i=INDEX.format("[]", "D")
    ),
    "alternating": small_spec("x * (-1) ** arange(D)", x="T[*batch, D]"),
    "one_column": small_spec(
        "x * arange(2, 3) + take_along_axis(x * x, i, -1)", x="T[N, 1]", i=INDEX.format("[N, 1]", 1)
    ),
    "batch_norm": small_spec(
        "x * rsqrt(mean(x * x, [0, 2]) + 1)[:, None] + sum(x, 0)[0]", x="T[N, C, L]"
    ),
    "unpacked": small_spec(
        "low, high = -1, 0.5; n, d = x.shape; out = reshape(clip(x, low, high), [d, n]) * n", x="T"
    ),
    "stacked_scalars": small_spec("x * stack([1.0, N], -1)", x="T[N, 2]"),
    "centred": small_spec(
        "g = reshape(x, [N, 2, C]); out = reshape(g - mean(g, -1, keepdims=True), x.shape)",
        x="T[N, 2 * C]",
    ),
    "centred_twice": small_spec("centred(centred(x * x)[..., : 2 * H]) + 1", x="T[N, 4 * H]"),
    "nested_means": small_spec("mean(x - mean(x), -1)", x="T[*batch, D]"),
    "flattened": small_spec("sum(reshape(x, [N, -1]), -1)", x="T[N, C, L]"),
    "rounded": small_spec("cast(x * 3, float16) * x", "float16", x="float16"),
    "summing_rule": small_spec(
        "x * w", "T", "grad:\n  w: sum(out.grad * x, 0)", x="T[N, D]", w="T[D]"
    ),
    "uses_summing_rule": small_spec(
        "summing_rule(x, w) * z", x="T[N, D]", w="T[D]", z="T[K, N, D]"
    ),
}


@pytest.fixture(scope="module", autouse=True)
def _unoptimised(_private_cache):
    with quick_builds():
        yield


def library(folder, specs):
    return write_library(folder, **{name: f"op: {name}\n{text}" for name, text in specs.items()})


@pytest.fixture(scope="module")
def corners(tmp_path_factory):
    return library(tmp_path_factory.mktemp("corners"), SPECS)


def test_they_agree_with_numpy_and_finite_differences(corners):
    assert run_library(read_library(corners), examples=8)


def test_a_check_that_reads_no_row_still_runs(corners):
    lib, x = opsmith.build(corners), np.array([7], np.int32)
    for s, k in ((0, 1), (1, 0)):
        with pytest.raises(opsmith.CheckError, match="integer division by zero"):
            lib.by_scalars(x, np.int32(s), k)
    with pytest.raises(opsmith.CheckError, match="0 <= i < D"):
        lib.only_column(np.ones(3), 3)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("clip(out.grad, -1, 1)", [1, -1]),
        ("out.grad + 1", [4, -1]),
        ("out.grad - mean(out.grad, -1, keepdims=True)", [2.5, -2.5]),
    ],
)
def test_an_inlined_rule_gets_the_whole_gradient_of_its_output(rule, expected, tmp_path):
    specs = {
        "inner": small_spec("x", "T", f"grad:\n  x: {rule}", x="T"),
        "outer": small_spec("inner(w) * x", w="T[D]", x="T[N, D]"),
    }
    outer = opsmith.build(library(tmp_path, specs)).outer
    x = np.array([[5.0, -1], [-2, -1]])
    assert opsmith.vjp(outer, (np.ones(2), x), (np.ones((2, 2)),))[0].tolist() == expected


def test_an_inlined_rule_gets_the_gradients_of_all_its_outputs_at_once(tmp_path):
    inner = """\
        op: inner
        inputs:
          x: float64[D]
        outputs:
          p: float64[D]
          q: float64[D]
        formula: |
          p = x
          q = 2 * x
        grad:
          x: clip(p.grad + 2 * q.grad, -1, 1)
    """
    formula = "|\n  p, q = inner(x)\n  out = 3 * p - q"
    outer = unary_spec("outer", formula).replace("float32", "float64")
    lib = opsmith.build(write_library(tmp_path, inner=inner, outer=outer))
    assert opsmith.vjp(lib.outer, (np.ones(2),), ([1, 5],))[0].tolist() == [1, 1]


def test_a_program_follows_a_rule_to_an_input_that_the_formula_never_reads(tmp_path):
    rules = "grad:\n  soft: 3 * out.grad"
    spec = small_spec("hard", "T", rules, hard="T[]", soft="T[]")
    lib = opsmith.build(library(tmp_path, {"attach": spec}))
    with opsmith.Program() as program:
        soft = opsmith.layers.data("soft", [], "float64")
        (slope,) = opsmith.gradients(lib.layers.attach(1, soft), [soft])
    assert opsmith.Executor("cpu").run(program, {soft: 0}, [slope]) == [3]


SECOND_ORDER = {
    "broadcasts": ("x * x * x * sin(y) + x", {"x": ("T", [3, 1]), "y": ("T", [4])}),
    "norm": (
        "x * rsqrt(mean(x * x, -1, keepdims=True) + 0.1) * w",
        {"x": ("T[*batch, D]", [3, 4]), "w": ("T[D]", [4])},
    ),
    "gate": (
        "concat([silu(x[..., :H]) * x[..., H:], relu(x[..., ::2]) ** 2], -1)",
        {"x": ("T[N, 2 * H]", [3, 4])},
    ),
    "masked": ("where(x > 0, log(x), x * x)", {"x": ("T", [9])}),
}


@pytest.mark.parametrize("name", SECOND_ORDER)
def test_second_derivatives_agree_with_finite_differences(name, tmp_path):
    formula, inputs = SECOND_ORDER[name]
    types = {key: text for key, (text, _) in inputs.items()}
    lib = opsmith.build(
        library(tmp_path, {name: small_spec(formula, "T", "grad_order: 2", **types)})
    )
    op, rng = getattr(lib, name), np.random.default_rng(0)
    point, direction = ([rng.normal(size=shape) for _, shape in inputs.values()] for _ in range(2))
    upstream = rng.normal(size=op(*point).shape)

    with opsmith.Program() as program:
        xs = [opsmith.layers.data(f"x{i}", [None] * x.ndim, "float64") for i, x in enumerate(point)]
        first = opsmith.gradients(opsmith.layers.sum(getattr(lib.layers, name)(*xs) * upstream), xs)
        along = sum(opsmith.layers.sum(g * v) for g, v in zip(first, direction, strict=True))
        second = opsmith.gradients(along, xs)
    actual = opsmith.Executor("cpu").run(program, dict(zip(xs, point, strict=True)), second)

    def moved(step):
        at = [x + step * v for x, v in zip(point, direction, strict=True)]
        return opsmith.vjp(op, at, [upstream])

    for got, ahead, behind in zip(actual, moved(1e-6), moved(-1e-6), strict=True):
        np.testing.assert_allclose(got, (ahead - behind) / 2e-6, rtol=1e-6, atol=1e-7)
