"""Reverse-mode differentiation of the graph.

A gradient stays spread over the shape that its value was broadcast to for as long as it can, so
that elementwise code sums only once, at the inputs. It also carries the mask under which it counts,
so that a NaN from a branch that `where` did not choose is dropped, not multiplied by zero.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from opsmith_codegen.formula import structure
from opsmith_codegen.formula.builder import Builder
from opsmith_codegen.formula.graph import POINTWISE, Node, walk
from opsmith_codegen.formula.invoke import pull_back
from opsmith_codegen.formula.pieces import Piece, are_disjoint, pieces_of
from opsmith_codegen.formula.shapes import Shape
from opsmith_codegen.formula.typing_rules import is_float
from opsmith_codegen.sizes import build


@dataclass(frozen=True)
class _Term:
    value: Node
    shape: Shape
    """What the value is spread over, which is at least the shape of its node."""
    mask: Node | None = None


def _passes_gradient(node: Node) -> bool:
    if node.op == "result" and not node.args[0].data.op.spec.outputs[node.data[0]].differentiable:
        return False
    return node.op in ("call", "rules") or (node.op != "stop" and any(map(is_float, node.dtype)))


def _is_zero(node: Node) -> bool:
    return _is_zero(node.args[0]) if node.op in ("broadcast", "convert") else node.equals(0)


def _scales(root: Node, x: Node) -> bool:
    """Whether `root` is surely `x` times something else, element by element."""
    dependent = {x}
    for node in walk([root]):
        uses = [arg in dependent for arg in node.args]
        if not any(uses):
            continue
        terms = [used or _is_zero(arg) for used, arg in zip(uses, node.args, strict=True)]
        match node.data.name if node.op == "apply" else node.op:
            case "convert" | "broadcast" | "negative" | "add" | "subtract" if all(terms):
                pass
            case "multiply" if not all(uses):
                pass
            case "divide" if not uses[1]:
                pass
            case "where" if not uses[0] and all(terms[1:]):
                pass
            case _:
                return False
        dependent.add(node)
    return root in dependent or _is_zero(root)


class _Pass:
    def __init__(self, b: Builder, outputs: Iterable[Node], inputs: Iterable[Node]) -> None:
        self.b = b
        self.graph = b.graph
        self.order = walk(outputs)
        self.active = set(inputs)
        for node in self.order:
            if _passes_gradient(node) and self.active.intersection(node.args):
                self.active.add(node)
        self.by_rows = any(node.op in ("reduce", "take", "scatter") for node in self.order)
        self.terms: defaultdict[Node, list[_Term]] = defaultdict(list)
        self.results: defaultdict[Node, dict[Node, Node]] = defaultdict(dict)

    def give(self, node: Node, value: Node, shape: Shape, mask: Node | None = None) -> None:
        if node not in self.active or _is_zero(value):
            return
        shape = self.b.broadcast_shapes([node.shape, value.shape, shape])
        while value.applies("where") and any(map(_is_zero, value.args[1:])):
            condition, chosen, other = value.args
            if _is_zero(chosen):
                condition, chosen = self.b.apply("invert", condition), other
            mask = condition if mask is None else self.b.apply("bitwise_and", mask, condition)
            value = chosen
        term = _Term(
            value if value.each else self.b.convert(value, self.b.types.as_float(node.dtype)),
            shape,
            mask,
        )
        if self.by_rows and shape.dims and node.shape.last is build.ONE is not shape.last:
            summed = self._sum_rows(self._masked(term), shape)
            term = _Term(summed, shape.with_dim(-1, build.ONE))
        self.terms[node].append(term)

    def _sum_rows(self, value: Node, shape: Shape) -> Node:
        """The sum along the last axis, with factors that do not vary along it taken outside.

        A factor is often the result of another sum, and so this one need not wait for that.
        """
        b = self.b
        if value.applies("negative"):
            return b.apply("negative", self._sum_rows(value.args[0], shape))
        if value.applies("add") or value.applies("subtract"):
            apart = b.apply(value.data.name, *(self._sum_rows(arg, shape) for arg in value.args))
            together = b.reduce(b.catalog.builtin("sum"), self.graph.broadcast(value, shape))
            return apart if _passes(apart) < _passes(together) else together
        if value.applies("multiply") or value.applies("divide"):
            left, right = value.args
            if right.shape.last is build.ONE:
                return b.apply(value.data.name, self._sum_rows(left, shape), right)
            if left.shape.last is build.ONE and value.applies("multiply"):
                return b.apply("multiply", left, self._sum_rows(right, shape))
            for inner, other in ((left, right), (right, left)):
                if value.applies("multiply") and inner.applies("multiply"):
                    for factor, rest in (inner.args, inner.args[::-1]):
                        if factor.shape.last is build.ONE and not factor.shape.is_scalar:
                            product = b.apply("multiply", rest, other)
                            return b.apply("multiply", factor, self._sum_rows(product, shape))
        if value.shape.last is build.ONE:
            return b.apply("multiply", value, b.size(shape.last))
        return b.reduce(b.catalog.builtin("sum"), self.graph.broadcast(value, shape))

    def _masked(self, term: _Term) -> Node:
        return term.value if term.mask is None else self.b.apply("where", term.mask, term.value, 0)

    def _add(self, a: Node, b: Node) -> Node:
        if a.each:
            raise self.b.mistake(
                "a formula cannot add up the gradients of a list that it uses twice"
            )
        if a is b:
            return self.b.apply("multiply", 2, a)
        if (
            a.op == b.op == "assemble"
            and a.data[0].axis == b.data[0].axis
            and self.graph.shapes.same(a.shape, b.shape)
        ):
            merged = pieces_of(a)
            for piece in pieces_of(b):
                twin = next(
                    (p for p in merged if (p.cut, p.length) == (piece.cut, piece.length)), None
                )
                if twin:
                    merged[merged.index(twin)] = Piece(self._add(twin.value, piece.value), twin.cut)
                elif all(are_disjoint(piece, other) for other in merged):
                    merged.append(piece)
                else:
                    return self.b.apply("add", a, b)
            cuts = tuple(piece.cut for piece in merged)
            return self.graph.node("assemble", [p.value for p in merged], a.dtype, a.shape, cuts)
        return self.b.apply("add", a, b)

    def _join(self, a: _Term, b: _Term) -> _Term:
        if a.mask is b.mask:
            return _Term(self._add(a.value, b.value), a.shape, a.mask)
        for one, other in ((a, b), (b, a)):
            if (
                one.mask
                and other.mask
                and other.mask.applies("invert")
                and other.mask.args[0] is one.mask
            ):
                return _Term(self.b.apply("where", one.mask, one.value, other.value), a.shape)
        mask = a.mask and b.mask and self.b.apply("bitwise_or", a.mask, b.mask)
        return _Term(self._add(self._masked(a), self._masked(b)), a.shape, mask)

    def gathered(self, node: Node) -> list[_Term]:
        """One term for each shape that the node's gradient is spread over."""
        groups: list[_Term] = []
        for term in sorted(self.terms[node], key=lambda term: term.value.op != "assemble"):
            index = next(
                (i for i, g in enumerate(groups) if self.graph.shapes.same(g.shape, term.shape)),
                None,
            )
            if index is None:
                groups.append(term)
            else:
                groups[index] = self._join(groups[index], term)
        return groups

    def _settled(self, term: _Term, shape: Shape) -> Node:
        value = self._masked(term)
        return (
            value
            if value.each
            else self.graph.sum_to(self.graph.broadcast(value, term.shape), shape)
        )

    def total(self, node: Node) -> Node | None:
        """The gradient of a node, in its own shape."""
        parts = [self._settled(term, node.shape) for term in self.gathered(node)]
        return functools.reduce(self._add, parts) if parts else None

    def run(self) -> None:
        for node in reversed(self.order):
            if node.op == "call" and self.results[node]:
                self._through_call(node)
            elif node.op == "rules" and self.results[node]:
                for arg, part in self._apply_rules(node, self.results[node]):
                    self.give(arg, part, arg.shape)
            elif node.op in POINTWISE or (node.op == "custom" and self._rules_spread(node)):
                for term in self.gathered(node):
                    self._through_pointwise(node, term)
            elif node.op in ("reduce", "take", "scatter", "slice", "assemble"):
                axis = -1 if node.op not in ("slice", "assemble") else _axis_of(node)
                for term in self.gathered(node):
                    shape = term.shape.with_dim(axis, node.shape.dim(axis))
                    self._through_axis(node, self._settled(term, shape))
            elif node.args and (gradient := self.total(node)):
                self._through_other(node, gradient)

    def _apply_rules(self, rules: Node, gradients: Mapping[Node, Node]) -> list[tuple[Node, Node]]:
        args = [(index, arg) for index, arg in enumerate(rules.args) if arg in self.active]
        return [(arg, self.graph.rules[rules](index, gradients)) for index, arg in args]

    def _rules_spread(self, node: Node) -> bool:
        """Whether an inlined op's rules may take its gradient in parts that are summed later."""
        if not node.data[0] or not self.terms[node]:
            return False
        probe = self.graph.node("input", [], self.b.types.as_float(node.dtype), node.shape, "")
        return all(_scales(x, probe) for _, x in self._apply_rules(node.args[1], {node: probe}))

    def _through_pointwise(self, node: Node, term: _Term) -> None:
        mask = term.mask
        floats = tuple(map(is_float, node.dtype))
        if not all(floats):
            flag = self.graph.node("flag", [], self.b.types.fixed("bool"), Shape(), floats)
            mask = flag if mask is None else self.b.apply("bitwise_and", mask, flag)
        if node.op == "custom":
            parts = [
                (node.args[0], term.value),
                *self._apply_rules(node.args[1], {node: term.value}),
            ]
        else:
            pullback = self.graph.pullbacks.get(node, lambda _, gradient: gradient)
            active = [(index, arg) for index, arg in enumerate(node.args) if arg in self.active]
            parts = [(arg, pullback(index, term.value)) for index, arg in active]
        for arg, gradient in parts:
            self.give(arg, gradient, term.shape, mask)

    def _through_axis(self, node: Node, gradient: Node) -> None:
        b, graph, x = self.b, self.graph, node.args[0]
        if node.op == "assemble":
            for piece in pieces_of(node):
                part = graph.slice(gradient, piece.cut, piece.length)
                self.give(piece.value, part, part.shape)
            return
        axis = _axis_of(node) if node.op == "slice" else -1
        shape = gradient.shape.with_dim(axis, x.shape.dim(axis))
        if node.op == "slice":
            value = graph.node("assemble", [gradient], gradient.dtype, shape, (node.data,))
        elif node.op == "reduce":
            value = graph.pullbacks[node](0, gradient)
        elif node.op == "scatter":
            value = structure.gather(b, gradient, node.args[1])
        elif node.shape.last is build.ONE:
            # One index to a row: a comparison fuses, where a scatter would need a pass of its own.
            b.require(build.compare("<", x.shape.last, build.const(2**31)), "this row is too long")
            narrow = b.types.fixed("int32")
            columns = structure.columns(b, x.shape.last, narrow)
            value = b.apply(
                "where", b.apply("equal", columns, b.cast(node.args[1], narrow)), gradient, 0
            )
        else:
            value = graph.node("scatter", [gradient, node.args[1]], gradient.dtype, shape)
        self.give(x, value, shape)

    def _through_other(self, node: Node, gradient: Node) -> None:
        x = node.args[0]
        if node.op in ("result", "custom"):
            self.results[node.args[-1]][node] = gradient
        if node.op != "result":
            self.give(
                x,
                self.graph.reshape(gradient, x.shape) if node.op == "reshape" else gradient,
                x.shape,
            )

    def _through_call(self, call: Node) -> None:
        op = call.data.op
        names = [
            t.name for t, n in zip(op.spec.inputs, call.data.counts, strict=True) for _ in range(n)
        ]
        gradients = pull_back(self.b, call, self.results[call])
        for name, arg, gradient in zip(names, call.args, gradients, strict=True):
            if gradient:
                self.give(arg, gradient, arg.shape)
            elif arg in self.active:
                note = "wrap that argument in stop_gradient(), or write a `grad` formula"
                if any(tensor.on_request for tensor in op.spec.outputs):
                    label = op.spec.position.source.label
                    note = f"a second derivative needs `grad_order: 2` in {label}"
                message = f"this needs the gradient of '{op.name}' for '{name}', which has none"
                raise self.b.mistake(message, note)


def _axis_of(node: Node) -> int:
    return int((node.data if node.op == "slice" else node.data[0]).axis)


def _passes(root: Node) -> int:
    """How many reductions lie on the longest path to a node."""
    depth: dict[Node, int] = {}
    for node in walk([root]):
        depth[node] = max((depth[arg] for arg in node.args), default=0) + (node.op == "reduce")
    return depth[root]


def differentiate(
    b: Builder, seeds: Sequence[tuple[Node, Node]], inputs: Sequence[Node]
) -> list[Node]:
    """The gradient of each of `inputs`, given (output, its gradient) pairs."""
    backward = _Pass(b, [output for output, _ in seeds], inputs)
    for output, gradient in seeds:
        backward.give(output, gradient, output.shape)
    backward.run()
    return [backward.total(x) or zeros_like(b, x) for x in inputs]


def zeros_like(b: Builder, x: Node) -> Node:
    if x.each:
        raise b.mistake(
            f"nothing here gives the list '{x.data}' a gradient", "map it to `none` under `grad`"
        )
    return b.graph.broadcast(b.convert(b.constant(0.0), b.types.as_float(x.dtype)), x.shape)
