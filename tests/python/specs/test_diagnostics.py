"""Tiny bad specs beside their messages. In each, « marks where the error must point."""

import pytest

from helpers import unary_spec, write_library
from opsmith.cli import main

HEAD = "op: f\ntypes:\n  T: floating\n"
UNARY = HEAD + "inputs:\n  x: T\noutputs:\n  out: T\n"
WHOLE = UNARY + "formula: x\n"
ROWS = (
    HEAD
    + "  I: index\ninputs:\n  x: T[*batch, D]\n  w: T[H]\n  b: T[D] | None\n  i: I[*batch, D]\n"
    "attrs:\n  k: int = 1\n  mode: enum[fast, slow] = fast\noutputs:\n  out: T[*batch, D]\n"
)


def with_input(text):
    return HEAD + f"inputs:\n  x: T\n  {text}\noutputs:\n  out: T\nformula: x\n"


def with_attr(text):
    return WHOLE + f"attrs:\n  {text}\n"


def with_formula(text):
    return ROWS + f"formula: {text}\n"


def with_check(text):
    return ROWS + f"formula: x\nchecks:\n  - {text}\n"


YAML = [
    ("«", "this file is empty"),
    (WHOLE + "«formula: -x\n", "the key 'formula' is repeated", "first appears on line 8"),
    (WHOLE + "«formulas: x\n", "unknown key 'formulas'", "did you mean 'formula'?"),
    (WHOLE + "---\n«op: g\n", "a file holds one op"),
    (HEAD + "inputs:\n«\tx: T\n", "invalid YAML", "does not allow tabs"),
    (HEAD + "inputs:\n  x: {type: T«[N, D]}\n", "invalid YAML", "quote a type that has brackets"),
    (WHOLE + "let:\n  both: «[1, 2]\n", "YAML reads this as a list", "needs quotes"),
    (WHOLE + "let:\n  both: «*shape\n", "as an alias", "starts with '*' needs quotes"),
    (WHOLE + "doc: Note«: this\n", "invalid YAML", "holds ': ' needs quotes"),
    (WHOLE + "doc: «!!python/object x\n", "as a tag"),
    (WHOLE + "attrs:\n  «k:int\n", "expected a mapping", "put a space after the colon"),
    (WHOLE + "doc: a«\x07\n", "invalid YAML", "control characters"),
]
DECLARATIONS = [
    (
        "«types:\n  T: floating\ninputs:\n  x: T\noutputs:\n  out: T\nformula: x\n",
        "'op' is missing",
    ),
    (WHOLE.replace("op: f", "op: «torch"), "a member of every library"),
    (WHOLE.replace("op: f", "op: «my-op"), "'my-op' cannot be a name"),
    (WHOLE.replace("floating", "«float"), "unknown dtype 'float'", "did you mean"),
    (WHOLE.replace("inputs:", "  «U: index\ninputs:"), "no input sets the type 'U'"),
    (UNARY.replace("op: f", "op: «f"), "nothing says what this op computes"),
    (WHOLE + "«version: 0\n", "a version is a whole number from 1"),
    (with_input("«lambda: T"), "'lambda' is a Python keyword", "call it 'lambda_'"),
    (with_input("y: «U[N]"), "unknown type 'U'"),
    (with_input("y: T[N, «-1]"), "a dim cannot be negative"),
    (with_input("«y: T[N * N]"), "cannot work out 'N' from N * N"),
    (with_input("y: T[«x]"), "expected int, but this is tensor"),
    (with_input("y: «T[" + "1, " * 17 + "]"), "at most 16 dims"),
    (with_input("y: «list[T] | None"), "a list cannot be None"),
    (with_attr("«x: int"), "the name 'x' is already taken", "the input on line 5"),
    (with_attr("k: «flaot = 1"), "unknown attr type 'flaot'", "did you mean 'float'?"),
    (with_attr("k: int = «1.5"), "expected an integer, but got '1.5'"),
    (with_attr("k: int = «99999999999999999999"), "does not fit in 64 bits"),
    (with_attr("k: int[2] = «[1, 2, 3]"), "expected 2 values, but got 3"),
    (with_attr("k: float = «None"), "'k' cannot be None"),
    (with_attr("k: enum[a, b] = «c"), "unknown choice 'c'"),
    (with_attr("k:\n    type: float\n    default: «0,5"), "write decimals with a point"),
    (
        with_attr("k:\n    type: float\n    default: 0\n    check: «k > 0"),
        "the default of 'k' fails",
    ),
    (WHOLE.replace("out: T", "out: T[«M]"), "unknown name 'M'"),
    (WHOLE.replace("out: T", "out: T[«..., 2]"), "an output's shape cannot have '...'"),
    (WHOLE.replace("out: T", "out: «list[T]"), "must give the shape of each tensor"),
    (WHOLE + "let:\n  «a: b\n  b: a + 1\n", "'a' is defined in terms of itself"),
    (WHOLE + "examples:\n  - «outputs:\n      out: 1\n", "gives no value for 'x'"),
    (WHOLE + "grad:\n  «y: x\n", "unknown input 'y'"),
    (
        HEAD + "inputs:\n  «x: T\noutputs:\n  out: T[*x.shape]\nkernel: [cpu]\n",
        "'x' has no gradient",
    ),
    (HEAD + "inputs:\n  x: T\noutputs:\n  «out: T\nkernel: [cpu]\n", "nothing gives the shape"),
    (UNARY + "kernel: [«gpu]\n", "unknown device 'gpu'"),
]
KERNEL = HEAD + "kernel: [cpu]\ngrad: none\ninputs:\n  x: T[N]\n"
DYNAMIC = KERNEL + "dynamic:\n  K: N\noutputs:\n"
OFFSETS = KERNEL + "  «offsets:\n    offsets_of: x\n    type: {}\noutputs:\n  out: T[N]\n"
RELATIONS = [
    (DYNAMIC + "  «out: T[2 * K]\n", "'K' is not known until the kernel has run", "stand alone"),
    (DYNAMIC + "  out: T[K]\nchecks:\n  - «K > 1\n", "'K' is not known until"),
    (DYNAMIC.replace("dynamic", "«dynamic") + "  out: T[N]\n", "no output has the dynamic dim"),
    (DYNAMIC + "  out: T[K]\n«formula: x\n", "only a kernel can decide"),
    (OFFSETS.format("T[S]"), "one vector of int32 or int64"),
    (OFFSETS.format("int64[S, 2]"), "one vector of int32 or int64"),
    (OFFSETS.format("int64[S]").replace("x: T[N]", "x: T[N] | None"), "'x' has no offsets"),
    (KERNEL + "outputs:\n  out:\n    type: T[N]\n    lod: «y\n", "unknown input 'y'"),
    (KERNEL + "outputs:\n  «out:\n    type: T[]\n    lod: x\n", "no sequences to share"),
    (KERNEL + "outputs:\n  «out:\n    type: int8[N]\n    view_of: x\n", "must have its dtype"),
]
SIZES = [
    (with_check("«D"), "expected bool, but this is int"),
    (with_check("«D = 1"), "expected one expression", "to compare, write '=='"),
    (with_check("«x.ndim > 1"), "a tensor has shape, rank and size, but no 'ndim'"),
    (with_check("«lenn(batch) > 1"), "unknown size function 'lenn'", "did you mean 'len'?"),
    (with_check('mode == «"quick"'), "'quick' is not one of fast, slow"),
    (with_check("«out.rank > 1"), "cannot use the output 'out'"),
    (with_check("«__import__('os') == 1"), "unknown size function '__import__'"),
]
FORMULAS = [
    (with_formula("x * «wieght").replace("w:", "weight:"), "did you mean the input 'weight'?"),
    (with_formula("x + «sigmod(x)"), "unknown function 'sigmod'", "did you mean 'sigmoid'?"),
    (with_formula("«np.exp(x)"), "no methods or modules"),
    (with_formula("x + «(x"), "cannot read this"),
    (with_formula("x + «x * w"), "do not broadcast: D is not H", "give them one name"),
    (
        with_formula("«sum(x, -1, keepdims=True)"),
        "'out' has shape [*batch, D], but the formula gives",
    ),
    (with_formula("x + «b"), "'b' may be None here"),
    (with_formula("x + «i // 0"), "integer division by zero"),
    (with_formula("x * «10 ** -6"), "an integer has no negative powers"),
    (with_formula("«a, c = w.shape; out = x"), "expected 2 values to unpack"),
    (with_formula("x * («i / i)"), "'/' would divide two integer tensors"),
    (with_formula("«x & x"), "'bitwise_and' takes bool, uint8", "float16 when T is float16"),
    (with_formula("«where(x, x, 0)"), "'condition' of 'where' is bool, but this is float16"),
    (with_formula("x if «x > 0 else 0"), "depends on the elements of a tensor", "use where()"),
    (with_formula("cast(x, «half)"), "expected a dtype"),
    (with_formula("x - mean(x, -1, «keep=True)"), "'mean' has no parameter 'keep'"),
    (with_formula("x + «x[0]"), "the rank of a value of shape [*batch, D] is not known"),
    (with_formula("«x[..., ::k]"), "the step of a slice must be a constant"),
    (with_formula("«take_along_axis(x, x)"), "takes uint8, int8, int32, int64"),
    (
        with_formula("«gelu(x, approximate=None) + x").replace(
            "«gelu(x, approximate=", "gelu(x, approximate=«"
        ),
        "must be enum[none, tanh]",
    ),
    (with_formula("x * «sgd(x, x, 1)"), "which updates an input in place"),
    (with_formula("«x * 0.5").replace("out: T", "out: I"), "'out' is int32, but this is float16"),
    (with_formula("|\n  «y = x"), "the formula never sets the output 'out'"),
    (with_formula("|\n  y = x\n\n  # é\n  out = y + «z"), "unknown name 'z'"),
    (with_formula('"x + «z"'), "unknown name 'z'"),
    (with_formula("x\n  + «z"), "unknown name 'z'"),
    (with_formula("|\n  out = «out + x"), "the output 'out' is used before it is set"),
    (with_formula("«" + "-" * 200 + "x"), "nests more than 100 levels"),
]


def check(path, capsys):
    assert main(["check", str(path)]) == 1
    return capsys.readouterr().err


@pytest.mark.parametrize(
    "case", YAML + DECLARATIONS + RELATIONS + SIZES + FORMULAS, ids=lambda case: case[1]
)
def test_a_mistake_is_reported_where_it_is(case, tmp_path, capsys):
    text, *phrases = case
    before = text[: text.index("«")].split("\n")
    path = tmp_path / "f.yaml"
    path.write_text(text.replace("«", ""), encoding="utf-8")
    message = check(path, capsys)
    assert f"{path}:{len(before)}:{len(before[-1]) + 1}: error: " in message
    for phrase in phrases:
        assert phrase in message


def test_the_source_line_is_shown_with_the_mistake_underlined(tmp_path, capsys):
    write_library(tmp_path, f=unary_spec("f", "2 * xx"))
    assert check(tmp_path, capsys).splitlines()[1:] == [
        "    8 | formula: 2 * xx",
        "      |              ^~",
        "note: did you mean the input 'x'?",
    ]


def test_the_mistakes_of_all_files_come_together(tmp_path, capsys):
    many = "op: f\ntypes:\n  T: flaoting\ninputs:\n  for: T\n"
    many += "attrs:\n  k: int = a\nbogus: 1\nformula: x\n"
    write_library(tmp_path, f=many, g=unary_spec("g", "nope(x)"), h=unary_spec("h", "x"))
    assert check(tmp_path, capsys).count(": error: ") == 5


def test_a_callee_with_a_mistake_is_not_blamed_on_its_caller(tmp_path, capsys):
    write_library(tmp_path, f=unary_spec("f", "g(x)"), g=unary_spec("g", "x + y"))
    message = check(tmp_path, capsys)
    assert message.count(": error: ") == 1
    assert "g.yaml:8:14" in message


def test_ops_that_call_each_other(tmp_path, capsys):
    write_library(tmp_path, f=unary_spec("f", "g(x)"), g=unary_spec("g", "1 + f(x)"))
    assert "these ops call each other: f -> g -> f" in check(tmp_path, capsys)


def test_one_name_defined_twice_cites_both_files(tmp_path, capsys):
    write_library(tmp_path, a=unary_spec("f", "x"), b=unary_spec("f", "x"))
    message = check(tmp_path, capsys)
    assert "b.yaml:1:5: error: the op 'f' is defined twice" in message
    assert "a.yaml:1:5" in message


def test_an_op_named_as_another_ones_grad_op(tmp_path, capsys):
    write_library(tmp_path, f=unary_spec("f", "x"), f_grad=unary_spec("f_grad", "x"))
    assert "too like that of the op 'f_grad'" in check(tmp_path, capsys)


def test_a_gradient_through_an_op_that_has_none(tmp_path, capsys):
    write_library(tmp_path, f=unary_spec("f", "2 * g(x)"), g=unary_spec("g", "x", "grad: none"))
    message = check(tmp_path, capsys)
    assert "f.yaml:8:14: error: this needs the gradient of 'g'" in message
    assert "stop_gradient()" in message


def test_a_second_derivative_through_a_kernel_that_has_none(tmp_path, capsys):
    write_library(tmp_path, f=unary_spec("f", "sum(x) * x", "grad_order: 2"))
    assert "needs `grad_order: 2` in opdefs/reduce/sum.yaml" in check(tmp_path, capsys)


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (WHOLE + "doc: " + "x" * 2**20, "at most 1 MiB"),
        (WHOLE + "doc: " + "[" * 200 + "]" * 200, "nests more than 100 levels"),
        (
            WHOLE
            + "a0: &a0 x\n"
            + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12)),
            "with its aliases expanded",
        ),
    ],
    ids=["long", "deep", "aliases"],
)
def test_a_spec_past_the_limits(text, phrase, tmp_path, capsys):
    assert phrase in check(write_library(tmp_path, f=text), capsys)


LETS = [f"  a{i + 1}: a{i} + D\n" for i in range(1500)]


@pytest.mark.parametrize(
    ("formula", "lets", "phrase"),
    [
        ("n = D; " + "n = n * n + D; " * 40 + "out = x * n", [], "size is too long"),
        ("n = D; " + "n = n + D; " * 490 + "out = x * n", [], "size is too long"),
        ("x * a1500", LETS, "nests too deeply"),
        ("x * a1500", LETS[::-1], "nests too deeply"),
    ],
    ids=["doubling", "deep", "lets", "lets in reverse"],
)
def test_a_size_that_grows_through_names(formula, lets, phrase, tmp_path, capsys):
    text = with_formula(formula) + "let:\n  a0: D\n" + "".join(lets)
    assert phrase in check(write_library(tmp_path, f=text), capsys)


def test_a_file_that_is_not_utf8(tmp_path, capsys):
    (tmp_path / "f.yaml").write_bytes((WHOLE + "doc: Größe\n").encode("latin-1"))
    assert "f.yaml:9:1: error: this file is not UTF-8" in check(tmp_path / "f.yaml", capsys)


def test_a_path_with_no_specs(tmp_path, capsys):
    assert "no such file or folder" in check(tmp_path / "missing", capsys)
    assert "a folder with the specs in its opdefs/" in check(tmp_path, capsys)
