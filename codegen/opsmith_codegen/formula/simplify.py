"""Rewrites that make a graph cheaper and never change a result by more than a rounding."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from opsmith_codegen.formula.builder import Builder
from opsmith_codegen.formula.graph import POINTWISE, Node, walk
from opsmith_codegen.formula.lower import OPERATORS
from opsmith_codegen.formula.typing_rules import computed, is_float
from opsmith_codegen.sizes.build import ARITHMETIC, COMPARISONS

_FOLDED = {
    name: (ARITHMETIC | COMPARISONS)[symbol]
    for symbol, name in OPERATORS.values()
    if symbol in ("+", "-", "*", "/", *COMPARISONS) and name != "negative"
}


def simplify(b: Builder, roots: Sequence[Node], saved: Mapping[Node, Node]) -> list[Node]:
    """Also drops what only differentiation needs, and reads `saved` values from memory."""
    done: dict[Node, Node] = dict(saved)

    def needed(node: Node) -> Sequence[Node]:
        return () if node in saved else node.args[:1] if node.op == "custom" else node.args

    for node in walk(roots, needed):
        if node not in done:
            args = [done[arg] for arg in needed(node)]
            done[node] = b.graph.named_like(_rewritten(b, node, args), node)
    return [done[root] for root in roots]


def _rewritten(b: Builder, node: Node, args: list[Node]) -> Node:
    graph = b.graph
    if node.op in ("stop", "custom"):
        return args[0]
    if node.op == "call":
        # A rewrite may hand over a value that lies in memory with another dtype.
        pairs = zip(args, node.args, strict=True)
        args = [
            new if new.dtype == old.dtype else graph.node("convert", [new], old.dtype, new.shape)
            for new, old in pairs
        ]
        b.outputs.setdefault(graph.rebuilt(node, args), b.outputs[node])
    if node.op in ("broadcast", "reshape"):
        return (graph.broadcast if node.op == "broadcast" else graph.reshape)(args[0], node.shape)
    if node.op not in POINTWISE:
        return graph.rebuilt(node, args)
    # Computing before broadcasting does less work, and shows which values repeat.
    args = [arg.args[0] if arg.op == "broadcast" else arg for arg in args]
    small = graph.rebuilt(node, args, graph.shapes.broadcast(arg.shape for arg in args))
    return graph.broadcast(
        _algebra(b, small) if node.op == "apply" else _conversion(b, small), node.shape
    )


def _conversion(b: Builder, node: Node) -> Node:
    (x,) = node.args
    if node.op == "convert" and x.op == "const":
        return b.convert(x, node.dtype)
    exact = computed(node.dtype) == node.dtype == computed(x.dtype)
    return x if exact and node.op == "cast" and x.dtype == node.dtype else node


def _algebra(b: Builder, node: Node) -> Node:
    def apply(name: str, *args: Node | float) -> Node:
        nodes = [
            b.convert(arg if isinstance(arg, Node) else b.constant(arg), node.dtype) for arg in args
        ]
        shape = b.graph.shapes.broadcast(arg.shape for arg in nodes)
        return _algebra(b, b.graph.node("apply", nodes, node.dtype, shape, b.catalog.builtin(name)))

    name = node.data.name
    x, y = (*node.args, node.args[0])[:2]
    is_real = all(map(is_float, x.dtype))
    if x.op == y.op == "const" and name in _FOLDED and (y.data or name != "divide"):
        if is_real:
            return b.convert(b.constant(_FOLDED[name](float(x.data), float(y.data))), node.dtype)
        if set(node.dtype) == {"bool"}:
            return b.constant(_FOLDED[name](x.data, y.data))
    match name:
        case "negative" | "invert" if x.applies(name):
            return x.args[0]
        case "invert" if x.op == "const" and isinstance(x.data, bool):
            return b.constant(not x.data)
        case "bitwise_and" if x.data is True or y.data is True:
            return y if x.data is True else x
        case "multiply" if x.equals(1):
            return y
        case "multiply" | "divide" | "power" if y.equals(1):
            return x
        case "add" | "subtract" if y.applies("negative"):
            return apply("subtract" if name == "add" else "add", x, y.args[0])
        case "add" if x.applies("negative"):
            return apply("subtract", y, x.args[0])
        case "divide" if (
            y.op == "const" and abs(math.frexp(y.data)[0]) == 0.5 and 1e-30 < abs(y.data) < 1e30
        ):
            return apply("multiply", x, 1 / y.data)
        case "power" if y.op == "const" and y.data in (2, 3, 4):
            square = apply("multiply", x, x)
            return (
                square if y.data == 2 else apply("multiply", square, x if y.data == 3 else square)
            )
        case "power" if is_real and y.op == "const" and y.data in (0.5, -0.5, -1):
            return (
                apply("divide", 1, x)
                if y.data == -1
                else apply("sqrt" if y.data > 0 else "rsqrt", x)
            )
        case "where" if node.args[1] is node.args[2] or x.op == "const":
            return node.args[2 if x.equals(0) else 1]
        case "where" if x.applies("invert"):
            return b.graph.rebuilt(node, [x.args[0], node.args[2], node.args[1]])
    return node
