"""Draws well-typed formulas that use every kind of node, and stay well-conditioned."""

import random

NAMED = """\
inputs:
  x: T[*batch, 2 * H]
  y: T[*batch, 2 * H]
  w: T[2 * H]
  r: T[*batch, 1]
  v: T[*batch]
  s: T[]
  picks:
    type: int64[*batch, K]
    values: 0 <= picks < H
"""
# Shapes that are known only at run time, and may broadcast against each other.
FREE = "inputs:\n  x: T\n  y: T\n  w: T\n"

UNARY = (
    *("tanh({})", "sin({})", "sigmoid({})", "erf({})", "-{}", "abs({})", "exp(tanh({}))"),
    *("log1p({} ** 2)", "rsqrt(1 + {} ** 2)", "{} * a", "({} + 1) / 3", "silu({})", "relu({})"),
    *("{0} * stop_gradient({0})", "({0} if flag else cos({0}))", "clip({}, -0.5, 0.75)"),
    "where({0} > 0.25, log({0}), {0})",
)
BINARY = ("{} + {}", "{} - {}", "{} * {}", "{} / (2 + sin({}))", "maximum({}, {} + 0.1)")
REDUCTIONS = ("mean({}, -1{})", "tanh(sum({}, -1{}) / 9)", "max({}, -1{})", "min({}, -1{})")
KEEP = ", keepdims=True"

# What each kind of value may be combined with, and still have its own shape.
NAMED_PEERS = {
    "full": ("full", "weight", "row", "scalar"),
    "half": ("half", "row", "scalar"),
    "pairs": ("pairs", "pair_row", "scalar"),
    "pair_row": ("pair_row", "scalar"),
    "picked": ("picked", "row", "scalar"),
    "weight": ("weight", "scalar"),
    "row": ("row", "scalar"),
    "flat": ("flat", "scalar"),
    "scalar": ("scalar",),
}
NAMED_MOVES = (
    *(
        ("row", (kind,), form.format("{}", KEEP))
        for form in REDUCTIONS
        for kind in ("full", "half")
    ),
    *(("flat", ("full",), form.format("{}", "")) for form in REDUCTIONS),
    *(("half", ("full",), f"{{}}[..., {cut}]") for cut in (":H", "H:", "0::2", "1::2", "::-2")),
    ("full", ("full",), "{}[..., ::-1]"),
    ("full", ("half", "half"), "concat([{}, {}], -1)"),
    ("full", ("half", "half"), "reshape(stack([{}, {}], -1), x.shape)"),
    ("full", ("full", "row"), "concat([{}[..., 1:], {}], -1)"),
    ("full", ("pairs",), "reshape({}, x.shape)"),
    ("full", ("row",), "broadcast_to({}, x.shape)"),
    ("full", ("full",), "{} * cos(arange(2 * H) * 0.1)"),
    ("pairs", ("full",), "reshape({}, [*batch, H, 2])"),
    ("pairs", ("half", "half"), "stack([{}, {}], -1)"),
    ("pair_row", ("pairs",), "mean({}, -1, keepdims=True)"),
    ("pair_row", ("half",), "{}[..., None]"),
    ("half", ("pairs",), "{}[..., 1]"),
    ("half", ("pairs",), "sum({}, -1)"),
    ("picked", ("half",), "take_along_axis({}, picks, -1)"),
    ("row", ("full",), "take_along_axis({}, picks[..., :1], -1)"),
    ("row", ("picked",), "mean({}, -1, keepdims=True)"),
    ("row", ("flat",), "{}[..., None]"),
    ("row", ("full",), "{}[..., -1:]"),
    ("flat", ("full",), "{}[..., 0]"),
    ("flat", ("row",), "{}[..., 0]"),
    ("scalar", ("weight",), "mean({}, -1)"),
    ("scalar", ("full",), "mean({})"),
)
FREE_PEERS = {"any": ("any", "other", "row"), "other": ("other",), "row": ("row",)}
FREE_MOVES = (
    *(("row", ("any",), form.format("{}", KEEP)) for form in REDUCTIONS),
    ("any", ("any",), "{}[..., ::-1]"),
    ("row", ("any",), "{}[..., :1]"),
)


def random_spec(seed, dtypes):
    rng = random.Random(seed)
    is_free = seed % 4 == 3
    peers, moves = (FREE_PEERS, FREE_MOVES) if is_free else (NAMED_PEERS, NAMED_MOVES)
    values = (
        {"any": ["x"], "other": ["y", "w"]}
        if is_free
        else {"full": ["x", "y"], "weight": ["w"], "row": ["r"], "flat": ["v"], "scalar": ["s"]}
    )

    def use(kind):
        """Mostly the newest, so that the steps build on each other."""
        return values[kind][-1] if rng.random() < 0.7 else rng.choice(values[kind])

    lines, last = [], next(iter(values))
    for step in range(rng.randint(4, 9)):
        draw = rng.random()
        possible = [move for move in moves if all(kind in values for kind in move[1])]
        if draw < 0.45 and (following := [move for move in possible if last in move[1]]):
            last, kinds, form = rng.choice(following)
        elif draw < 0.6:
            kinds, form = (last,), rng.choice(UNARY)
        else:
            last = rng.choice([k for k in values if last in peers[k]] if draw < 0.9 else [*values])
            kinds = [last, rng.choice([kind for kind in peers[last] if kind in values])]
            kinds, form = rng.sample(kinds, 2), rng.choice(BINARY)
        lines.append(f"t{step} = {form.format(*map(use, kinds))}")
        values.setdefault(last, []).append(f"t{step}")

    outputs = {"out": len(lines) - 1, "extra": rng.randrange(len(lines))}
    lines += [f"{name} = t{step}" for name, step in outputs.items()]
    return (
        f"op: random_{seed}\ntypes:\n  T: {dtypes}\n{FREE if is_free else NAMED}"
        "attrs:\n  a: float = 0.7\n  flag: bool = true\n"
        "outputs:\n  out: T\n  extra: T\n"
        "formula: |\n" + "".join(f"  {line}\n" for line in lines)
    )
