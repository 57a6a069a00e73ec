"""Which dims the generator finds that a host may map over or shard."""

import pytest

from helpers import small_spec, write_library
from opsmith.builder import read_library
from opsmith_codegen.sizes.text import show

ROWS = "T[*batch, D]"


def cores(tmp_path, formula, out="T", more="", **inputs):
    text = small_spec(formula, out, more, **inputs)
    text = text if out == "T" else f"types:\n  T: [float64]\n{text}"
    library = read_library(write_library(tmp_path, probe=f"op: probe\n{text}"))
    spec = library.spec_of("probe")
    found = eval(show(library.compiled(spec, spec.position).batching))
    return found and tuple(found[1:])


@pytest.mark.parametrize(
    ("formula", "inputs", "expected"),
    [
        ("x * y + 1", {"x": "T", "y": "T"}, (0, 0)),
        ("x * w / D", {"x": ROWS, "w": "T[D]"}, (1, None)),
        ("x * w", {"x": "T", "w": "T[M, N]"}, (2, None)),
        ("x * y[..., None]", {"x": ROWS, "y": "T[*batch]"}, (1, 0)),
        ("x - max(x, -1, keepdims=True)", {"x": "T[*shape]"}, (1,)),
        ("x[..., ::-1]", {"x": "T[*batch]"}, (1,)),
        ("x * x.shape[-2]", {"x": "T"}, (2,)),
        ("x - x[..., :1, :]", {"x": ROWS}, (2,)),
        ("sum(x, -1) + y", {"x": "T", "y": "T"}, (1, 0)),
        ("tanh(matmul(x, w))", {"x": ROWS, "w": "T[D, N]"}, (1, None)),
        ("exp(x * arange(D))", {"x": ROWS}, (1,)),
    ],
)
def test_the_core_holds_every_dim_that_the_formula_looks_at(formula, inputs, expected, tmp_path):
    assert cores(tmp_path, formula, **inputs) == expected


@pytest.mark.parametrize(
    "formula",
    [
        "x - mean(x)",
        "x / x.size",
        "x * x.rank",
        "x * x.shape[0]",
        "x * prod(batch)",
        "transpose(x)",
        "reshape(reshape(x, [-1])[..., ::-1], x.shape)",
        "reshape(sum(reshape(x, [-1, D]), 0) + x, x.shape)",
        "x + sum(x, -1)",
        "x + matmul(x, x)",
    ],
)
def test_a_batch_in_the_signature_is_not_enough(formula, tmp_path):
    assert cores(tmp_path, formula, ROWS if "transpose" not in formula else "T", x=ROWS) is None
