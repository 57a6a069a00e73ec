"""The shapes that `opsmith bench` chooses, and the peers that it makes of formulas."""

import math

import numpy as np
import pytest

from helpers import ROOT, small_spec, write_library
from opsmith.bench import dialects
from opsmith.bench.agreement import Agreement
from opsmith.bench.call import UnsupportedError, dtype_name, each, flatten
from opsmith.bench.sizing import SIZES, Size
from opsmith.bench.spec_cases import cases_of, library_at, types_for
from opsmith.testing.oracle import Oracle
from random_formulas import random_spec

LLM = ROOT / "examples/llm"
FEATURES = ROOT / "tests/python/libraries/features"
TINY = Size(6, 12, 4)


def forward_cases(path, name, sizes=(TINY,), dtype=None, dims=None, attrs=None):
    types = types_for(library_at(path).spec_of(name), dtype)
    cases = cases_of(path, name, types, sizes, dims or {}, attrs or {})
    return [case for case in cases if not case.with_backward]


def one_op(tmp_path, formula, more="", out="T", **inputs):
    return write_library(tmp_path, f=f"op: f\n{small_spec(formula, out, more, **inputs)}")


@pytest.fixture(params=["numpy", "torch"])
def dialect(request):
    pytest.importorskip({"numpy": "scipy"}.get(request.param, request.param))
    return getattr(dialects, request.param)()


def check_against_the_oracle(case, dialect):
    library, arguments = library_at(case.path), case.arguments()
    spec = library.spec_of(case.op)
    expected = Oracle(library).results(spec, arguments.inputs, case.attrs, case.types)
    shown = [t for t in spec.visible_outputs or spec.results[:1] if t.name in expected]
    inputs = each(dialect.convert, [*arguments.inputs.values()])
    with np.errstate(all="ignore"):
        results = flatten(case.peer(dialect).function(*inputs))
    assert list(map(dtype_name, results)) == [t.dtype_in(case.types) for t in shown], case.name
    assert all(map(dialect.is_dense, results)), case.name
    sides = [expected[tensor.name] for tensor in shown], results
    assert case.agreement.difference(*map(case.agreement.fingerprints, sides)) is None, case.name


@pytest.mark.parametrize(
    ("path", "dtype"), [(LLM, "float32"), (LLM, "bfloat16"), (LLM, "float64"), (FEATURES, None)]
)
def test_a_peer_computes_the_formula_in_the_ops_dtype(path, dtype, dialect):
    for op in library_at(path).ops:
        # One calls an op that has only a kernel, and the other may divide by zero.
        if op.spec.formula and op.name not in ("gated_halves", "wrap"):
            check_against_the_oracle(*forward_cases(path, op.name, dtype=dtype), dialect)


def test_a_peer_computes_drawn_formulas(tmp_path, dialect):
    specs = {f"random_{seed}": random_spec(seed, "[float64]") for seed in range(24)}
    write_library(tmp_path, **specs)
    for name in specs:
        check_against_the_oracle(*forward_cases(tmp_path, name), dialect)


def test_a_peer_is_the_code_that_a_person_would_write():
    pytest.importorskip("torch")
    (swiglu,), (geglu,) = (forward_cases(LLM, name) for name in ("swiglu", "geglu"))
    assert swiglu.peer(dialects.torch()).text.endswith("\n    return ((F.silu(x0)) * x1)")
    # One line has no temporaries, and nothing is left of the branch that was not chosen.
    text = forward_cases(LLM, "rms_norm")[0].peer(dialects.numpy()).text
    assert (text.count("\n"), "astype" in text) == (1, False)
    exact = forward_cases(LLM, "geglu", attrs={"approximate": "none"})[0]
    assert "exp" in geglu.peer(dialects.shapes_only()).text
    assert "exp" not in exact.peer(dialects.shapes_only()).text


def test_an_op_that_a_peer_lacks_is_named(tmp_path):
    one_op(tmp_path, "pool2d(x, 2)", x="T[N, C, H, W]", more="checks: [H >= 2, W >= 2]")
    with pytest.raises(UnsupportedError, match="no pool2d"):
        forward_cases(tmp_path, "f")[0].peer(dialects.numpy())


def test_only_what_a_formula_reads_counts_towards_its_limit(tmp_path):
    one_op(tmp_path, "x[..., :1] * (y @ w)", x="T[N, D]", y="T[N, D]", w="T[D, D]")
    peer = forward_cases(tmp_path, "f")[0].peer(dialects.shapes_only())
    assert (peer.bytes_read, peer.flops) == (8 * (6 + 6 * 12 + 12 * 12), 2 * 6 * 12 * 12)


def test_shapes_follow_the_signature():
    def shapes(name, **options):
        return [[*c.shapes.values()] for c in forward_cases(LLM, name, SIZES.values(), **options)]

    matrices = [(64, 256), (301, 1003), (4096, 1024)]
    assert shapes("rms_norm") == [[x, x[1:]] for x in matrices]
    assert shapes("soft_cap") == [[x] for x in matrices]
    assert shapes("swiglu") == [[x, x] for x in matrices]
    assert shapes("linear_gelu")[0] == [(64, 256), (256, 256), (256,)]
    assert shapes("rotary")[2][0] == (32, 32, 32, 128)
    assert [x for x, _ in shapes("rms_norm", dims={"D": (8,)})][::2] == [(2048, 8), (2**19, 8)]
    assert shapes("rms_norm", dims={"D": (8,), "batch": (2, 3)}) == [[(2, 3, 8), (8,)]]
    assert shapes("soft_cap", dims={"logits": (5,)}) == [[(5,)]]


def test_an_output_larger_than_the_inputs_sets_the_size(tmp_path):
    one_op(tmp_path, "x[:, None] * y", x="T[N]", y="T[M]")
    (case,) = forward_cases(tmp_path, "f", [SIZES["large"]])
    assert case.shapes == {"x": (2048,), "y": (2048,)}


def test_shapes_pass_the_checks(tmp_path):
    checks = "checks:\n  - D % 32 == 0\n  - K <= 4\n  - N == M"
    one_op(tmp_path, "x * sum(y, -1, keepdims=True)", checks, x="T[N, D]", y="T[M, K]")
    (case,) = forward_cases(tmp_path, "f", [SIZES["odd"]])
    (n, d), (m, k) = case.shapes.values()
    assert (d % 32, k <= 4, n) == (0, True, m)
    assert 150_000 < math.prod((n, d)) < 600_000


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x: x * (1 + 1e-6), None),
        (lambda x: np.append(x[:-1], 0.0), "result 0 differs in"),
        (lambda x: np.where(x > 1.5, np.nan, x), "has nan"),
        (lambda x: np.where(x > 1.5, np.inf, x), "has inf"),
        (lambda x: x[1:], "[99999] elements"),
        (lambda x: [x, x], "[100000, 100000] elements"),
    ],
)
def test_agreement(change, words):
    x, agreement = np.linspace(1, 2, 100_000), Agreement(1e-4)
    difference = agreement.difference(*map(agreement.fingerprints, (x, change(x))))
    assert words in difference if words else difference is None
