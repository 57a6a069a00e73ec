"""Each edit of a spec, beside exactly the rules that it triggers and whom they say it breaks."""

import json
import re
import shutil

import pytest

from helpers import ROOT, unary_spec, write_library
from opsmith.cli import main
from opsmith_codegen.changes.rules import Rule

FORMULA = """\
op: f
types:
  T: floating
inputs:
  x: T[*batch, D]
  w: T[D]
  b: T[D] | None
attrs:
  eps: float = 1e-5
  n: int = 2
  mode: enum[fast, slow] = fast
checks:
  - eps > 0
  - n >= 1
outputs:
  out: T[*batch, D]
formula: |
  y = x * w + eps if mode == fast else x * n
  out = y if b is None else y + b
"""
KERNEL = """\
op: f
types:
  T: [float32, float64]
  I: index
inputs:
  x: T[M, N]
  ids:
    type: I[K]
    values: 0 <= ids
attrs:
  k: int = 1
let:
  width: N + k
outputs:
  out: T[K, width]
  count: int64[]
kernel: [cpu, cuda]
grad_kernel:
  devices: [cpu]
  saves: [x, out]
"""
LISTS = """\
op: f
inputs:
  xs: list[int32[N, M]]
dynamic:
  K: N
outputs:
  out: int32[K]
  parts: list[(int32[x.shape[0]] for x in xs)]
kernel: [cpu]
"""
RULED = unary_spec("f", "x * x", "grad:\n  x: 2 * x * out.grad\n")

HARMLESS = {
    "docs": (
        FORMULA,
        {"op: f": "# Note\nop: f\ndoc: Words.", "w: T[D]": "w: {type: 'T[D]', doc: A}"},
    ),
    "dims and types": (FORMULA, {"T": "Real", "D": "width", "batch": "rows"}),
    "dims of a kernel": (KERNEL, {"T": "A", "M": "rows", "width": "wide", "K": "n"}),
    "dynamic dims and loops": (
        LISTS,
        {"K": "found", "x.shape[0]] for x in": "t.shape[0]] for t in"},
    ),
    "dtypes spelt out": (FORMULA, {"floating": "[float64, float32, float16, bfloat16]"}),
    "numbers": (FORMULA, {"1e-5": "0.00001", "x * n": "x * n * 1.0"}),
    "operands": (FORMULA, {"x * w + eps": "(eps + (w * x))"}),
    "temporaries": (
        FORMULA,
        {"  y = x * w": "  p = x * w\n  z = p", "y if": "z if", "y + b": "z + b"},
    ),
    "branches": (FORMULA, {"y if b is None else y + b": "y + b if b is not None else y"}),
    "the other choice": (
        FORMULA,
        {"x * w + eps if mode == fast else x * n": "x * n if mode == slow else x * w + eps"},
    ),
    "checks": (FORMULA, {"eps > 0\n  - n >= 1": "n > 0 and 0 < eps"}),
    "a let": (KERNEL, {"T[K, width]": "T[K, k + N]"}),
    "an inferred shape": (FORMULA, {"out: T[*batch, D]": "out: T"}),
    "a check for a dim": (FORMULA, {"w: T[D]": "w: T[E]", "- n >= 1": "- n >= 1\n  - E == D"}),
    "tests": (KERNEL, {"kernel: [c": "tolerance:\n  out: {rtol: 1, reason: x}\nkernel: [c"}),
}
NEW_ATTR = {"checks:": "  scale: float = 1\nchecks:\n  - scale > 0", "x * n": "x * n * scale"}
CHANGES = [
    (FORMULA, NEW_ATTR, "argument-added"),
    (FORMULA, NEW_ATTR | {"float = 1\n": "float = 2\n"}, "argument-added, formula-changed SC"),
    (FORMULA, {"checks:": "  scale: float\nchecks:"}, "argument-required SC"),
    (
        FORMULA,
        {"  n: int = 2": "  m: int = 0\n  n: int = 2"},
        "argument-added, argument-reordered C",
    ),
    (FORMULA, {"attrs:": "  c: T | None\nattrs:"}, "argument-added, argument-reordered C"),
    (KERNEL, {"attrs:": "  c: T[N]\nattrs:"}, "argument-required SC, argument-reordered C"),
    (
        FORMULA,
        {"  x: T[*batch, D]\n  w: T[D]": "  w: T[D]\n  x: T[*batch, D]"},
        "argument-reordered C",
    ),
    (FORMULA, {"eps": "epsilon"}, "argument-renamed SC"),
    (KERNEL, {"ids": "rows"}, "argument-renamed SCK"),
    (
        KERNEL,
        {"  k: int = 1\n": "", "N + k": "N"},
        "argument-removed SCK, kernel-arguments-changed K, shape-changed SCK",
    ),
    (FORMULA, {"T[D] | None": "T[D]"}, "argument-required SC"),
    (FORMULA, {"int = 2": "int"}, "argument-required C"),
    (FORMULA, {"1e-5": "1e-6"}, "default-changed C"),
    (
        FORMULA,
        {"n: int = 2": "n: float = 2", "  - n >= 1\n": ""},
        "argument-widened, check-removed",
    ),
    (
        FORMULA,
        {"eps: float = 1e-5": "eps: int = 1"},
        "type-changed SC, default-changed C, check-added SC, formula-changed SC",
    ),
    (KERNEL, {"k: int = 1": "k: int | None = 1"}, "kernel-arguments-changed K"),
    (FORMULA, {"fast, slow": "fast"}, "choice-removed SC"),
    (FORMULA, {"slow]": "slow, odd]", "x * n": "-x if mode == odd else x * n"}, "argument-widened"),
    (KERNEL, {"x: T[M, N]": "x: {type: 'T[M, N]', strided: true}"}, "kernel-arguments-changed K"),
    (KERNEL, {"type: I[K]": "type: I[K]\n    mutable: true"}, "option-changed SCK"),
    (
        KERNEL,
        {"count: int64[]": "count: {type: 'int64[]', intermediate: true}"},
        "option-changed C",
    ),
    (KERNEL, {"kernel: [c": "  more: bool[]\nkernel: [c"}, "output-added SCK"),
    (
        KERNEL,
        {"kernel: [c": "  more: {type: 'bool[]', intermediate: true}\nkernel: [c"},
        "output-added K",
    ),
    (KERNEL, {"  count: int64[]\n": ""}, "output-removed SCK"),
    (FORMULA, {"out": "result"}, "output-renamed S"),
    (
        KERNEL,
        {"  count: int64[]\n": "", "  out: T": "  count: int64[]\n  out: T"},
        "output-reordered C",
    ),
    (FORMULA, {"floating": "[float32, float64]"}, "dtype-removed SC"),
    (KERNEL, {"[float32, float64]": "floating"}, "argument-widened"),
    (FORMULA, {"w: T[D]": "w: float32[D]"}, "dtype-removed SC"),
    (FORMULA, {"out: T[": "out: acc(T)["}, "dtype-changed SC"),
    (KERNEL, {"  I: index\n": "", "types:": "types:\n  I: index"}, "kernel-arguments-changed K"),
    (KERNEL, {"[cpu, cuda]": "[cpu]"}, "device-removed SC, implementation-changed"),
    (KERNEL, {"[cpu, cuda]": "{cpu: floating, cuda: float32}"}, "device-removed SC"),
    (FORMULA, {"*batch": "B"}, "shape-narrowed SC"),
    (FORMULA, {"*batch": "B", "+ eps": "- eps"}, "shape-narrowed SC, formula-changed SC"),
    (KERNEL, {"I[K]": "I[M]", "T[K,": "T[M,"}, "shape-narrowed SC"),
    (KERNEL, {"T[M, N]": "T[..., N]"}, "argument-widened"),
    (LISTS, {"[N, M]": "[N, 3]"}, "shape-narrowed SC"),
    (LISTS, {"x.shape[0]": "x.shape[1]"}, "shape-changed SCK"),
    (LISTS, {"K: N": "K: M"}, "kernel-arguments-changed K"),
    (KERNEL, {"T[K, width]": "T[width, K]"}, "shape-changed SCK"),
    (KERNEL, {"count: int64[]": "count: {type: 'int64[]', when: k > 0}"}, "shape-changed SCK"),
    (
        KERNEL,
        {"T[M, N]": "T[N, M]", "N + k": "M + k"},
        "kernel-arguments-changed K, kernel-arguments-changed K",
    ),
    (FORMULA, {"- n >= 1": "- n >= 1\n  - D % 2 == 0"}, "check-added SC"),
    (FORMULA, {"n >= 1": "n >= 2"}, "check-added SC"),
    (FORMULA, {"eps > 0": "eps > 1e-9"}, "check-added SC"),
    (FORMULA, {"n >= 1": "n >= 0", "eps > 0": "eps >= 0"}, "check-removed, check-removed"),
    (KERNEL, {"0 <= ids": "0 <= ids < M"}, "check-added SC"),
    (KERNEL, {"    values: 0 <= ids\n": ""}, "check-removed"),
    (FORMULA, {"+ eps": "- eps"}, "formula-changed SC"),
    (FORMULA, {"y + b": "y * b"}, "formula-changed SC"),
    (FORMULA, {"mode == fast": "mode == slow"}, "formula-changed SC"),
    (FORMULA, {"x * w": "cast(x, bfloat16) * w"}, "formula-changed SC"),
    (FORMULA, {"x * w": "x[..., ::-1] * w"}, "formula-changed SC"),
    (FORMULA, {"formula:": "grad: none\nformula:"}, "gradient-removed SC"),
    (FORMULA, {"formula:": "grad: {w: none}\nformula:"}, "gradient-removed SC"),
    (FORMULA, {"formula:": "grad_order: 2\nformula:"}, "gradient-added"),
    (FORMULA, {"x * w": "x * stop_gradient(w)"}, "gradient-changed SC"),
    (
        FORMULA + "grad_kernel: {devices: [cpu]}\n",
        {"x * w": "x * stop_gradient(w)"},
        "gradient-changed SCK",
    ),
    (RULED, {"2 * x": "3 * x"}, "gradient-changed SC"),
    (RULED, {"2 * x": "2 * out / x"}, "saves-changed S, gradient-changed SC"),
    (KERNEL, {"[x, out]": "[out]"}, "saves-changed K"),
    (KERNEL, {"[x, out]": "[x]"}, "saves-changed S, saves-changed K"),
    (FORMULA, {"formula:": "kernel: [cpu]\nformula:"}, "implementation-changed"),
    (FORMULA, {"op: f": "op: g"}, "op-removed SC, op-added"),
    (FORMULA, {"op: f": "op: f\nversion: 2"}, "version-raised"),
    ("version: 3\n" + FORMULA, {"version: 3": "version: 2"}, "version-lowered S"),
]


def edited(text, edits):
    for old, new in edits.items():
        pattern = rf"\b{old}\b" if old.isidentifier() else re.escape(old)
        text, count = re.subn(pattern, new, text)
        assert count, old
    return text


@pytest.fixture
def diff(tmp_path, capsys):
    def run(old, new):
        write_library(tmp_path / "old", **old)
        write_library(tmp_path / "new", **new)
        status = main(["diff", str(tmp_path / "old"), str(tmp_path / "new"), "--format", "json"])
        printed = capsys.readouterr()
        assert not printed.err
        result = json.loads(printed.out)
        assert status == (not result["ok"]) == any(c["level"] == "error" for c in result["changes"])
        return result["changes"]

    return run


def summary(changes):
    return ", ".join(
        f"{c['rule']} {''.join(party[0].upper() for party in c['breaks'])}".strip() for c in changes
    )


@pytest.mark.parametrize("name", HARMLESS)
def test_another_spelling_is_no_change(name, diff):
    text, edits = HARMLESS[name]
    assert diff({"f": text}, {"f": edited(text, edits)}) == []
    assert diff({"f": edited(text, edits)}, {"f": text}) == []


@pytest.mark.parametrize(("text", "edits", "expected"), CHANGES, ids=[case[2] for case in CHANGES])
def test_a_change_and_whom_it_breaks(text, edits, expected, diff):
    changes = diff({"f": text}, {"f": edited(text, edits)})
    assert summary(changes) == expected
    assert all((c["level"] == "error") == bool(c["breaks"]) for c in changes)


def test_every_rule_is_tested_and_is_in_the_manual():
    tested = {word for case in CHANGES for word in re.findall(r"[a-z-]+", case[2])}
    assert tested | {"callee-changed"} == {rule.id for rule in Rule}
    rows = re.findall(r"(?m)^\| `([a-z-]+)` \| ([SCK ]*)\|", (ROOT / "docs/changes.md").read_text())
    assert {name: parties.split() for name, parties in rows} == {
        rule.id: [party.name[0] for party in rule.breaks] for rule in Rule
    }


def test_a_raised_version_allows_the_changes_of_that_op_alone(diff):
    old = {"g": unary_spec("g", "2 * x"), "f": unary_spec("f", "g(x) + 1")}
    new = old | {"g": unary_spec("g", "3 * x", "version: 2"), "h": unary_spec("h", "x")}
    found = {(c["op"], c["rule"]): c for c in diff(old, new)}
    assert found["g", "formula-changed"]["allowed_by"] == "its version was raised"
    assert found["f", "formula-changed"]["level"] == "error"
    assert found["f", "formula-changed"]["message"].endswith("through 'g'")


SCALED = unary_spec("g", "x * k", "attrs:\n  k: float = 2\n")
BY_KERNEL = SCALED + "kernel: [cpu]\n"
CHECKED = {"k: float = 2\n": "k: float = 2\nchecks: [x.rank > 0]\n"}
CALLEES = [
    (SCALED, {"x * k": "k * x"}, ""),
    (SCALED, {"= 2": "= 3"}, "formula-changed SC"),
    (SCALED, {"op: g": "op: g\nversion: 2"}, ""),
    (SCALED, CHECKED, "check-added SC"),
    (SCALED, {"x: T\n": "x: {type: T, values: x > 0}\n"}, "check-added SC"),
    (SCALED, {"op: g": "op: g\ngrad: {x: out.grad}"}, "gradient-changed SC"),
    (BY_KERNEL, {"= 2": "= 3"}, "formula-changed SC"),
    (BY_KERNEL, {"= 2": "= 2\n  more: int = 0"}, ""),
    (BY_KERNEL, {"x * k": "x / k"}, "callee-changed SC"),
    (BY_KERNEL, {"op: g": "op: g\nversion: 2"}, "callee-changed SC"),
    (BY_KERNEL, {"op: g": "op: g\ngrad: {x: out.grad}"}, "callee-changed SC"),
]


@pytest.mark.parametrize(("text", "edits", "expected"), CALLEES)
def test_a_change_reaches_the_ops_that_call_it(text, edits, expected, diff):
    callers = {"f": unary_spec("f", "g(x) + 1"), "e": unary_spec("e", "f(x) * 2")}
    changes = diff(callers | {"g": text}, callers | {"g": edited(text, edits)})
    for caller in callers:
        assert summary(c for c in changes if c["op"] == caller) == expected


def test_a_part_of_a_formula_may_become_an_op(diff):
    new = {"f": unary_spec("f", "g(x) + 1"), "g": SCALED}
    assert summary(diff({"f": unary_spec("f", "x * 2 + 1")}, new)) == "op-added"


def test_a_new_op_that_hides_a_built_in_one(diff):
    old = {"f": unary_spec("f", "relu(x)")}
    changes = diff(old, old | {"relu": unary_spec("relu", "abs(x)")})
    assert summary(changes) == "formula-changed SC, op-added"


@pytest.mark.parametrize("library", ["", "examples/llm", "tests/python/libraries/features"])
def test_real_specs_that_are_moved_and_renamed_within_are_unchanged(library, tmp_path, capsys):
    (tmp_path / "opdefs/all").mkdir(parents=True)
    for path in (ROOT / library / "opdefs").rglob("*.yaml"):
        text = re.sub(r"\b(T|batch)\b", r"\g<1>2", path.read_text(encoding="utf-8"))
        (tmp_path / f"opdefs/all/{path.stem}.yml").write_text(f"# Moved\n{text}", encoding="utf-8")
    assert main(["diff", str(ROOT / library), str(tmp_path)]) == 0
    assert capsys.readouterr().out == "no change of meaning\n"


@pytest.mark.slow
def test_a_primitives_derivative_reaches_the_built_in_ops_that_use_it(tmp_path, capsys):
    path = shutil.copytree(ROOT / "opdefs", tmp_path / "opdefs") / "math/multiply.yaml"
    path.write_text(path.read_text().replace("out.grad *", "2 * out.grad *"))
    assert main(["diff", str(ROOT), str(tmp_path)]) == 1
    assert "rms_norm: the gradient of 'x' is computed another way" in capsys.readouterr().out
