"""Writes graph nodes as statements and expressions: for people here, and for C++ in a subclass."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from opsmith_codegen.formula.graph import SCALARS, Column, Cut, Graph, Node, walk
from opsmith_codegen.formula.invoke import arguments_of
from opsmith_codegen.formula.lower import OPERATORS
from opsmith_codegen.formula.typing_rules import plain
from opsmith_codegen.model import Spec
from opsmith_codegen.sizes import build, linear
from opsmith_codegen.sizes.expr import Expr
from opsmith_codegen.sizes.text import Printer, show

SYMBOLS = {name: symbol for symbol, name in OPERATORS.values()}
ATOM = 10
_LEVELS = {"|": 2, "^": 3, "&": 4, "+": 6, "-": 6, "*": 7, "/": 7, "//": 7, "%": 7, "**": 9}
_LONGEST = 64

Text = tuple[str, int]
"""An expression, and how tightly it binds."""


def wrapped(text: Text, least: int) -> str:
    return text[0] if text[1] >= least else f"({text[0]})"


def operation(symbol: str, args: Sequence[Text]) -> Text:
    if len(args) == 1:
        return symbol + wrapped(args[0], ATOM), 8
    level = _LEVELS.get(symbol, 1)
    # Comparisons and bit operations bind differently in Python and C++, so they get brackets.
    left, right = (level, level + 1) if level in (6, 7) else (ATOM, ATOM) if level == 9 else (6, 6)
    left, right = (8, 8) if 1 < level < 6 else (left, right)
    return f"{wrapped(args[0], left)} {symbol} {wrapped(args[1], right)}", level


class Names:
    """Hands out names that are all different."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)
        self._scoped: set[str] = set()

    def fresh(self, hint: str | None, outlives_scope: bool = False) -> str:
        name, number = hint, 0
        while name is None or name in self._taken or name in self._scoped:
            number += 1
            name = f"{hint.rstrip('_')}_{number}" if hint else f"v{number}"
        (self._taken if outlives_scope else self._scoped).add(name)
        return name

    def end_scope(self) -> None:
        self._scoped.clear()


def write_nodes(
    roots: Sequence[Node],
    known: dict[Node, Text],
    spell: Callable[[Node, list[Text]], Text],
    define: Callable[[Node, str], str],
) -> list[Text]:
    """The text of each root. `define` names a node that is shared or long; `known` gains it."""
    nodes = [n for n in walk(roots, lambda n: () if n in known else n.args) if n not in known]
    uses = Counter([*roots, *(arg for node in nodes for arg in node.args)])
    texts = dict(known)
    for node in nodes:
        text = spell(node, [texts[arg] for arg in node.args])
        is_new = node.op not in SCALARS and text not in [texts[arg] for arg in node.args]
        if (uses[node] > 1 and is_new) or (len(text[0]) > _LONGEST and node not in roots):
            text = known[node] = (define(node, text[0]), ATOM)
        texts[node] = text
    return [texts[root] for root in roots]


class _FormulaText:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    def dtype(self, column: Column) -> str:
        names = (
            t.name
            for t in self.spec.types
            if plain(column) == tuple(b[t.name] for b in self.spec.bindings)
        )
        distinct = list(dict.fromkeys(plain(column)))
        return distinct[0] if len(distinct) == 1 else next(names, " or ".join(distinct))

    def spell(self, node: Node, args: list[Text]) -> Text:
        inner = [text for text, _ in args]
        match node.op:
            case "const":
                return repr(node.data), 8 if node.data < 0 else ATOM
            case "size":
                return Printer().text(node.data, 8), ATOM
            case "flag":
                return "is_floating", ATOM
            case "convert" | "broadcast":
                return args[0]
            case "apply" if node.data.name in SYMBOLS:
                return operation(SYMBOLS[node.data.name], args)
            case "slice":
                return f"{wrapped(args[0], ATOM)}[{_index(node.data, node)}]", ATOM
            case "result":
                outputs = node.args[0].data.op.spec.outputs
                suffix = f".{outputs[node.data[0]].name}" * (len(outputs) > 1)
                return inner[0] + suffix + f"[{node.data[1]}]" * ((node.data[2] or 1) > 1), ATOM
            case "call":
                return self._call(node, inner), ATOM
            case "assemble":
                cuts = map(_index, node.data, node.args)
                inner = [f"[{cut}] = {text}" for cut, text in zip(cuts, inner, strict=True)]
        extras = {
            "cast": self.dtype(node.dtype),
            "reduce": "-1, keepdims=True",
            "take": "-1",
            "arange": show(node.shape.last),
            **dict.fromkeys(("reshape", "sum_to", "scatter"), str(node.shape)),
        }
        name = (
            node.data.name
            if node.op in ("apply", "reduce")
            else node.op.replace("take", "take_along_axis")
        )
        return (
            f"{name}({', '.join([*inner, extras[node.op]] if node.op in extras else inner)})",
            ATOM,
        )

    def _call(self, node: Node, inner: list[str]) -> str:
        spec, remaining = node.data.op.spec, iter(inner)
        parts = []
        for name, nodes in arguments_of(node).items():
            texts = ", ".join(next(remaining) for _ in nodes)
            is_literal = spec.tensors[name].is_list and not (nodes and nodes[0].each)
            parts.append(f"[{texts}]" if is_literal else texts or "None")
        for attr, value in zip(spec.attrs, node.data.attrs, strict=True):
            parts.append(
                f"{attr.name}={show(value) if isinstance(value, Expr) else self.dtype(value)}"
            )
        return f"{spec.name}({', '.join(parts)})"


def _index(place: Cut, part: Node) -> str:
    axis, start, step, length = place.axis, place.start, place.step, part.shape.dim(place.axis)
    stop = linear.combine("+", start, build.arithmetic("*", length, build.const(step)))
    cut = f"{show(start)}:{show(stop)}" if step == 1 else f"{show(start)}::{step}"
    return ", ".join(["...", cut, *[":"] * (-axis - 1)])


def formula_text(spec: Spec, graph: Graph, results: Mapping[str, Node]) -> str:
    """A graph as the assignments of a formula."""
    names = Names([*spec.symbols, *spec.tensors, *results])
    known = {n: (n.data, ATOM) for n in walk(results.values()) if n.op == "input"}
    lines = []

    def define(node: Node, text: str) -> str:
        name = next(
            (name for name, x in results.items() if x is node and name not in spec.symbols), None
        )
        name = name or names.fresh(graph.names.get(node))
        lines.append(f"{name} = {text}")
        return name

    texts = write_nodes(list(results.values()), known, _FormulaText(spec).spell, define)
    lines += [
        f"{name} = {text}" for name, (text, _) in zip(results, texts, strict=True) if name != text
    ]
    return "\n".join(lines)
