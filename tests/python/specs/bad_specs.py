"""Tiny bad specs beside their messages. In each, « marks where the error must point."""

from helpers import unary_spec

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
    (
        with_attr("k:\n    type: float\n    default: «0,5"),
        "expected a number",
        "write decimals with a point",
    ),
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
    (
        with_formula("x * «wieght").replace("w:", "weight:"),
        "unknown name",
        "did you mean the input 'weight'?",
    ),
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
TRAPS = [
    (WHOLE.replace("op: f\ntypes:", "op:\xa0f\ntypes«:"), "invalid YAML", "no-break or wide space"),
    (WHOLE + 'doc: "C:«\\docs"\n', "invalid YAML", "a backslash starts an escape"),
    (WHOLE + "doc:\xa0a\n«version: 1\n", "invalid YAML", "no-break or wide space"),
    (WHOLE + "doc\uff1aa\n«version: 1\n", "invalid YAML", "full-width colon"),
    (WHOLE + "attrs:\n  «k\uff1aint\n", "expected a mapping", "full-width colon"),
    (WHOLE + "<<<<<<< HEAD\n«doc: a\n", "invalid YAML", "merge conflict"),
    ("«```yaml\n" + WHOLE, "invalid YAML", "fence of the Markdown"),
    (WHOLE + "doc:a\n«version: 1\n", "invalid YAML", "put a space after the colon"),
    (UNARY + "formula: |\nout = x\n«doc: a\n", "invalid YAML", "go indented under a '|'"),
    (WHOLE + "checks: [x.shape[0] «> 1]\n", "invalid YAML", "quote text that has brackets"),
    (WHOLE + "checks: [min«(x.rank, 2) > 0]\n", "cannot read this", "a comma ends the text"),
    (with_input("y: {type: T, values: abs(max(y, «0))}"), "unknown key", "a comma ends the text"),
    (UNARY + "formula: «- x\n", "invalid YAML", "starts with '- ' needs quotes"),
    (UNARY + "formula: | «x\n", "invalid YAML", "starts on the next line"),
    (UNARY + "formula: >\n  y = x\n  «out = y\n", "cannot read this", "start with '|'"),
    (UNARY + "formula:\n  y = x\n  «out = y\n", "cannot read this", "has joined these lines"),
    (HEAD + "inputs:\n    x: T\n  «y: T\n", "invalid YAML", "indented alike"),
    (WHOLE.replace("  x: T", "  «- x: T"), "expected a mapping", "leave out the '- '"),
    (with_check("«x.shape[1: 2] == [1]"), "YAML reads this as a mapping", "holds ': '"),
    (WHOLE + "«description: a\n", "unknown key", "did you mean 'doc'?"),
    (WHOLE.replace("floating", "«double"), "unknown dtype", "did you mean 'float64'?"),
    ("op: f\n«doc: Gr\udcf6\udcdfe\n", "this file is not UTF-8", "save it as UTF-8"),
    ({"f": None}, "cannot read this file"),
]
VIEW = KERNEL + "{}outputs:\n  «out:\n    type: T[N]\n    view_of: x\n"
EXAMPLE = WHOLE + "examples:\n  - {}\n"
OPTIONS = [
    (WHOLE.replace("floating", "«[]"), "expected at least one dtype"),
    (WHOLE + 'doc: «"a\\0"\n', "cannot hold a NUL"),
    (with_attr("«assert: bool"), "'assert' is a Python keyword", "call it 'assert_'"),
    (with_input("«int8: T"), "'int8' is the name of a dtype"),
    (with_input("y: «T.shape"), "cannot read this as a tensor type"),
    (with_input("y: {type: T, mutable: «maybe}"), "expected true or false"),
    (with_input("y: {type: T, sample: «[2, 1]}"), "expected a range"),
    (with_input("y: {type: «int64, random: true}"), "must be int64[2]"),
    (with_input("y: {type: 'list[T]', «values: y > 0}"), "a list input cannot have `values`"),
    (with_input("«y: T[..., *s]"), "can have no other starred item"),
    (with_input("y: {type: T, values: «y + 1}"), "`values` must be a condition"),
    (with_input("y: {type: T, values: «y < x}"), "may use no tensor but 'y' itself"),
    (with_input("y: {type: T, values: «1 > 2}"), "y never has 1 > 2"),
    (WHOLE.replace("out: T", "out: «T | None"), "needs `when`"),
    (WHOLE.replace("out: T", "y: T") + "attrs:\n  «out: int\n", "'out=' is taken", "'out_'"),
    (HEAD.replace("f\n", "«f\n", 1) + "inputs:\n  x: T\nformula: x\n", "has no output"),
    (with_attr("k: enum[a, «1]"), "'1' cannot be the name of a choice"),
    (with_attr("k: enum[a_b, «ab]"), "too like the choice 'a_b'"),
    (with_attr("a_b: enum[a]\n  «aB: enum[b]"), "too like the enum 'a_b'"),
    (with_formula("gelu(x, «mode)"), "must be enum[none, tanh]"),
    (with_formula("gelu(x, «'tanh' if k > 0 else 'erf')"), "must be enum[none, tanh]"),
    (with_attr("k: «enum[()]"), "at least one choice"),
    (with_attr("k: {type: int = 1, «default: 2}"), "already has a default"),
    (WHOLE + "let:\n  n: «None\n", "a `let` cannot be None"),
    (WHOLE + "«primitive: view\n", "a primitive cannot also have a formula"),
    (UNARY.replace("op: f", "op: «f") + "primitive: view\n", "only a built-in op can be"),
    (WHOLE + "«cost: 0\n", "from 1 to 1000"),
    (WHOLE + "tolerance:\n  out: «{rtol: -1, reason: a}\n", "cannot be negative"),
    (EXAMPLE.format("«inputs: {x: 1}"), "would test nothing"),
    (EXAMPLE.format("{inputs: {x: «[[1], [1, 2]]}, outputs: {out: 1}}"), "the same length"),
    (
        EXAMPLE.format("{inputs: {x: «" + "[" * 17 + "]" * 17 + "}, outputs: {out: 1}}"),
        "at most 16",
    ),
    (VIEW.format("") + "  more: T[N]\n", "must be the op's only result"),
    (VIEW.format("").replace("x: T[N]", "x: T[N] | None"), "cannot be a list or optional"),
    (VIEW.format("  y: {type: T, values: y > 0}\n"), "it cannot check values"),
]
EXPRESSIONS = [
    (with_check("«''"), "this is empty"),
    (with_check('"«k\\0"'), "cannot read this"),
    (with_check("k < «9223372036854775808"), "does not fit in 64 bits"),
    (with_check("len(«k) > 1"), "expected a list, but this is int"),
    (with_check("«k << 1 > 1"), "a size expression cannot hold this"),
    (with_check("k is «1"), "'is' compares only with None"),
    (with_check("«None == None"), "through 'is' or 'is not'"),
    (with_check("«x == x"), "values of type tensor cannot be compared"),
    (with_check("len([«None]) > 0"), "a list cannot hold None"),
    (with_check("len([«None for n in batch]) > 0"), "a list cannot hold None"),
    (with_check("all(n > 0 for «n, m in batch)"), "loops over one name"),
    (with_check("«len(batch, 1) > 0"), "wrong arguments for 'len'"),
    (with_formula("x * «cat([x], -1)"), "unknown function", "'concat'?"),
    (with_formula("«x << 1"), "a formula cannot hold this"),
    (with_formula("«x; x"), "expected an assignment"),
    (with_formula("«x[0] = 1"), "can assign only to names"),
    (with_formula("«a, c = x; out = a"), "expected 2 values to unpack, but there are 1"),
    (with_formula("x + «(x, x)"), "expected one tensor, but this is several"),
    (with_formula("x + «batch"), "expected a tensor or a number, but this is list[int]"),
    (with_formula("«x and x"), "'and', 'or' and 'not' take booleans"),
    (with_formula("x[..., «...]"), "only one '...'"),
    (with_formula("x + «w[0, 0]"), "axis -2 is out of range"),
    (with_formula("exp(x, «x)"), "'exp' takes x, but here are more"),
    (with_formula("«exp() + x"), "'exp' needs a value for 'x'"),
    (with_formula("«stack([x, x], k)"), "needs a constant axis"),
    (with_formula("concat(«x, -1)"), "takes tensors in brackets"),
    (with_formula("sums(«x)"), "is a list, like [a, b]"),
    (with_formula("«take_along_axis(x, i, -2)"), "works on the last axis"),
    (with_formula("«take_along_axis(x, i > 0)"), "indices must be integers"),
    (with_formula("x + «arange(0, D, k)"), "the step of 'arange' must be a constant"),
    (with_formula("«broadcast_to(w[None], [H])"), "cannot broadcast [1, H] to [H]"),
    (with_formula("x + «uniform_random(i, [1], dtype=I)"), "'dtype' must be floating"),
    (
        with_formula("«w[None]").replace("out: T[*batch, D]", "out: T[H]"),
        "but the formula gives [1, H]",
    ),
]
NO_GRAD = unary_spec("g", "x", "grad: none")
WITH_LIST = HEAD + "inputs:\n  xs: list[T]\n  x: T[4]\noutputs:\n  out: T\nformula: {}\n"
PARTS = HEAD + "inputs:\n  x: T[4]\noutputs:\n  out: list[(T[n] for n in [1, 3])]\n"
TWO_LISTS = (
    "op: g\ninputs:\n  x: float32[4]\noutputs:\n  y: float32[4]\n"
    "  parts: list[(float32[n] for n in [1, 3])]\nkernel: [cpu]\ngrad_kernel: {devices: [cpu]}\n"
)
GRADIENTS = [
    (WHOLE + "«grad: none\ngrad_order: 2\n", "`grad: none` rules out"),
    (WHOLE + "grad: «out.grad\n", "must say which input"),
    (WHOLE + "«grad_order: 3\n", "`grad_order` is 1 or 2"),
    (with_formula("x") + "grad:\n  «i: out.grad\n", "mutable or not floating"),
    (WHOLE + "grad:\n  x: «y = out.grad\n", "ends with the gradient of 'x' itself"),
    (
        with_input("«y: {type: T, mutable: true}").replace("formula: x", "formula: out = x * y"),
        "the gradient needs 'y', which the op overwrites",
    ),
    ({"f": unary_spec("f", "2 * «g(x)"), "g": NO_GRAD}, "the gradient of 'g'", "stop_gradient()"),
    (
        unary_spec("f", "«sum(x) * x", "grad_order: 2"),
        "the gradient of",
        "in opdefs/reduce/sum.yaml",
    ),
    (WITH_LIST.format("x") + "grad:\n  xs: «x\n", "the gradient of a list is a list"),
    (
        WITH_LIST.format("x").replace("op: f", "op: «f"),
        "nothing here gives the list 'xs' a gradient",
    ),
    (WITH_LIST.format("«sums(xs) * concat(xs, 0)"), "a list that it uses twice"),
    (PARTS + "formula: «x\n", "only to one that a call gives"),
    ({"f": unary_spec("f", "y, _ = «g(x); out = y"), "g": TWO_LISTS}, "needs its list output"),
    (
        {"f": unary_spec("«f", "y, _ = g(x); out = y", "grad: none"), "g": TWO_LISTS},
        "must be unpacked, or be an output",
    ),
    (
        PARTS.replace("op: f", "op: «f")
        + "  again: list[(T[n] for n in [1, 3])]\ngrad: none\n"
        + "formula: out = split(x, [1, 3]); again = out\n",
        "must come straight from one call",
    ),
    (
        {"add": UNARY.replace("op: f", "op: «add") + "primitive: elementwise\n"},
        "a primitive needs a `grad` formula",
    ),
]
DYNAMIC_CALLEE = DYNAMIC.replace("op: f", "op: g") + "  out: T[K]\n"
LIBRARIES = [
    (
        {"f": unary_spec("f", "g(x)"), "g": unary_spec("g", "1 + «f(x)")},
        "call each other: f -> g -> f",
    ),
    ({"a": unary_spec("f", "x"), "b": unary_spec("«f", "x")}, "is defined twice", "a.yaml:1:5"),
    ({"f": unary_spec("f", "x"), "f_grad": unary_spec("«f_grad", "x")}, "too like that of the op"),
    ({"f": unary_spec("f", "«g(x)"), "g": DYNAMIC_CALLEE}, "whose result has a dynamic dim"),
]
GROWING = (
    KERNEL.replace("op: f", "op: g") + "attrs:\n  k: int\noutputs:\n  out: T[N // k + N % k]\n"
)
HUGE_DEFAULT = (
    "attrs:\n  k: {type: 'int[1024]', default: 1}\nchecks:\n  - min([" + "*k, " * 100 + "]) > 0\n"
)
LIMITS = [
    ("«" + WHOLE + "doc: " + "x" * 2**20, "at most 1 MiB"),
    (WHOLE + "doc: " + "[" * 99 + "«[]" + "]" * 99, "nests more than 100 levels"),
    (WHOLE + f"a: &a {'[' * 99}{']' * 99}\nb: [«*a]", "nests more than 100 levels"),
    (WHOLE + f"a: &a {'x' * 400_000}\nb: [*a, «*a]", "with its aliases expanded"),
    (WHOLE + "".join(f"{'«' * (n == 100)}k{n}: 1\n" for n in range(200)), "more than 100 mistakes"),
    (WHOLE + "«attrs:\n" + "".join(f"  k{n}: int\n" for n in range(65)), "at most 64 attrs"),
    (WHOLE.replace("inputs", "  A: any\n  B: any\n  «C: any\ninputs"), "1024 combinations"),
    (with_formula("«x" + " " * 2**16 + "+ x"), "at most 65,536 characters"),
    (with_check("«" + " and ".join(["k > 0"] * 250)), "too long, or nests too deeply"),
    (with_check("len([" + "1, " * 1024 + "«1]) > 0"), "at most 1,024 items"),
    (
        with_formula("n = D; " + "n = n * n; " * 8 + "n = «n * n; out = x * n"),
        "too long when written",
    ),
    (
        WHOLE
        + "let:\n"
        + "".join(f"  {'«' * (n == 100)}a{n}: a{n + 1}\n" for n in range(102))
        + "  a102: 1\n",
        "nests too deeply, through `let`",
    ),
    (with_formula("l = [x]; " + "l = [l, l]; " * 10 + "l = «[l, l]; out = x"), "over 20,000 terms"),
    (
        with_formula("".join(f"x = x if k > {n} else -x; " for n in range(7)) + "out = x").replace(
            "op: f", "op: «f"
        ),
        "more than 64 outcomes",
    ),
    (
        {"f": unary_spec("«f", "x = g(x, 3); " * 30 + "out = x"), "g": GROWING},
        "the sizes of this op grow too long",
    ),
    ("«" + WHOLE + HUGE_DEFAULT, "with its defaults, a size of this op grows too long"),
]
CASES = [
    *(YAML + TRAPS + DECLARATIONS + OPTIONS + RELATIONS + SIZES + FORMULAS + EXPRESSIONS),
    *(GRADIENTS + LIBRARIES + LIMITS),
]
