"""Moves views towards the inputs, where they cost nothing: they only change strides."""

from __future__ import annotations

from dataclasses import dataclass

from opsmith_codegen.formula.graph import (
    BUFFERS,
    POINTWISE,
    Cut,
    Graph,
    Node,
    is_leaf,
    operands,
    walk,
)
from opsmith_codegen.formula.shapes import Equalities, Shape
from opsmith_codegen.sizes import build, linear
from opsmith_codegen.sizes.build import ONE
from opsmith_codegen.sizes.expr import Expr


def is_row_op(node: Node) -> bool:
    """Whether it mixes the elements of a row, and treats each row alone."""
    if node.op in ("slice", "assemble"):
        cut = node.data if node.op == "slice" else node.data[0]
        return cut.axis == -1 and not is_leaf(node)
    return node.op in ("reduce", "take", "scatter", "arange")


@dataclass(frozen=True)
class Reshape:
    """A reshape as an edit: `new` in place of `old`, before the last `kept` dims."""

    old: Shape
    new: Shape
    kept: int
    is_whole: bool
    """Whether the edit takes in all of the leading dims."""

    @staticmethod
    def between(shapes: Equalities, old: Shape, new: Shape) -> Reshape:
        for extra in range(4):
            longer = (old.extended(len(old.dims) + extra), new.extended(len(new.dims) + extra))
            options = [(a, b) for a, b in ((longer[0], new), (old, longer[1])) if a.head == b.head]
            if options and (old.head or not extra):
                old, new = options[0]
                break
        a, b, kept = old.dims, new.dims, 0
        while a and b and shapes.same_dim(a[-1], b[-1]):
            a, b, kept = a[:-1], b[:-1], kept + 1
        if old.head != new.head:
            return Reshape(Shape(old.head, a), Shape(new.head, b), kept, is_whole=True)
        while a and b and shapes.same_dim(a[0], b[0]):
            a, b = a[1:], b[1:]
        return Reshape(Shape(dims=a), Shape(dims=b), kept, is_whole=False)

    @property
    def merges(self) -> bool:
        """Whether it joins dims, which strides can do only where those lie evenly."""
        return self.is_whole or sum(dim is not ONE for dim in self.old.dims) > 1

    def of_operand(self, shapes: Equalities, shape: Shape) -> Shape | None:
        """The new shape of what broadcasts to the old. None if it must be broadcast first."""
        if not shape.head and len(shape.dims) <= self.kept:
            return shape
        count = len(self.old.dims)
        full = shape.extended(count + self.kept)
        front = Shape(full.head, full.dims[: len(full.dims) - self.kept])
        tail = full.dims[len(front.dims) :]
        if self.is_whole:
            return (
                Shape(self.new.head, self.new.dims + tail) if shapes.same(front, self.old) else None
            )
        edited = front.dims[len(front.dims) - count :]
        if shapes.same_dims(edited, self.old.dims):
            return full.spliced(-count - self.kept, count, self.new.dims)
        if all(dim is ONE for dim in edited):
            return full.spliced(-count - self.kept, count, (ONE,) * len(self.new.dims))
        return None

    def filled(self, shape: Shape) -> Shape:
        """`shape`, broadcast over the dims that the edit touches."""
        full = shape.extended(self.kept)
        if self.is_whole:
            return Shape(self.old.head, self.old.dims + full.dims[len(full.dims) - self.kept :])
        return shape.spliced(-len(self.old.dims) - self.kept, len(self.old.dims), self.old.dims)


class Views:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._done: dict[object, Node] = {}

    def stored(self, node: Node) -> Node:
        return node if is_leaf(node) else self.graph.node("stored", [node], node.dtype, node.shape)

    def normal(self, root: Node) -> Node:
        """`root`, with its views as far in as they go.

        What cannot be part of a fused kernel is marked as stored. A reshape that could go no
        further stays on its computed value, in case the caller can undo it.
        """

        def fused_args(node: Node) -> tuple[Node, ...]:
            return () if node in self._done or _is_boundary(node) else node.args

        for node in walk([root], fused_args):
            if node not in self._done:
                self._done[node] = self._normal(node, [self._done[a] for a in fused_args(node)])
        return self._done[root]

    def _normal(self, node: Node, args: list[Node]) -> Node:
        if _is_boundary(node):
            return self.stored(node)
        if node.op == "reshape":
            return self.reshape(args[0], node.shape)
        if node.op == "slice":
            return self.slice(args[0], node.data, node.shape.dim(node.data.axis))
        if node.op == "take":
            return self.take(*args)
        return self.graph.rebuilt(node, args)

    def reshape(self, x: Node, shape: Shape) -> Node:
        if (x, shape) not in self._done:
            self._done[x, shape] = self._reshape(x, shape)
        return self._done[x, shape]

    def _reshape(self, x: Node, shape: Shape) -> Node:
        graph = self.graph
        x = x.args[0] if x.op == "reshape" else x
        if is_leaf(x) or graph.shapes.same(x.shape, shape):
            return graph.reshape(x, shape)
        edit = Reshape.between(graph.shapes, x.shape, shape)
        if not (x.op in POINTWISE or (x.args and is_row_op(x) and edit.kept)):
            return graph.reshape(x, shape)
        # Broadcasting first would cost a copy if dims then merge, or cut a row's kernel in two.
        unfit = [arg for arg in x.args if not edit.of_operand(graph.shapes, arg.shape)]
        if unfit and (edit.merges or any(map(is_row_op, walk(unfit, operands)))):
            return graph.reshape(x, shape)
        args = []
        for arg in x.args:
            target = edit.of_operand(graph.shapes, arg.shape)
            if target is None:
                arg = self._repeated(arg, edit.filled(arg.shape))  # noqa: PLW2901
                target = edit.of_operand(graph.shapes, arg.shape)
            assert target
            args.append(self.reshape(arg, target))
        return graph.rebuilt(x, args, shape)

    def _repeated(self, x: Node, shape: Shape) -> Node:
        """A broadcast that is a view, and so can be viewed in its turn."""
        if x.shape.is_scalar:
            x = self.graph.reshape(self.stored(x), Shape(dims=(ONE,)))
        return self.graph.broadcast(self.stored(x), shape)

    def _spanning(self, x: Node, axis: int, size: Expr) -> Node:
        """`x`, with a dim that may turn out to be 1 at run time broadcast to `size`."""
        if self.graph.shapes.same_dim(x.shape.dim(axis), size):
            return x
        shape = x.shape.with_dim(axis, size)
        if x.op not in POINTWISE or is_leaf(x):
            return self._repeated(x, shape)
        args = [a if a.shape.dim(axis) is ONE else self._spanning(a, axis, size) for a in x.args]
        return self.graph.rebuilt(x, args, shape)

    def slice(self, x: Node, cut: Cut, length: Expr) -> Node:
        if (x, cut, length) not in self._done:
            self._done[x, cut, length] = self._slice(x, cut, length)
        return self._done[x, cut, length]

    def _slice(self, x: Node, cut: Cut, length: Expr) -> Node:
        graph, axis = self.graph, cut.axis
        if x.op == "slice" and x.data.axis == axis:
            offset = build.arithmetic("*", cut.start, build.const(x.data.step))
            composed = Cut(axis, linear.combine("+", x.data.start, offset), cut.step * x.data.step)
            return graph.slice(x.args[0], composed, length)
        if x.op == "assemble":
            for piece, place in zip(x.args, x.data, strict=True):
                if place == cut and graph.shapes.same_dim(piece.shape.dim(axis), length):
                    return graph.broadcast(piece, x.shape.with_dim(axis, length))
        if is_leaf(x) or not (x.op in POINTWISE or (is_row_op(x) and axis != -1)):
            return graph.slice(x if is_row_op(x) else self.stored(x), cut, length)
        size = x.shape.dim(axis)
        args = [
            a
            if a.shape.dim(axis) is ONE
            else self.slice(self._spanning(a, axis, size), cut, length)
            for a in x.args
        ]
        return graph.rebuilt(x, args, x.shape.with_dim(axis, length))

    def take(self, x: Node, indices: Node) -> Node:
        """Picks from the operands of a computed row, so that the rest of it is never computed."""
        if (x, indices) not in self._done:
            graph = self.graph
            shape = graph.shapes.broadcast([x.shape.with_dim(-1, ONE), indices.shape])
            if x.op in POINTWISE and not is_leaf(x) and indices.shape.last is ONE:
                args = [
                    a
                    if a.shape.last is ONE
                    else self.take(self._spanning(a, -1, x.shape.last), indices)
                    for a in x.args
                ]
                inner = graph.rebuilt(x, args, graph.shapes.broadcast(a.shape for a in args))
                taken = graph.broadcast(args[0] if x.op == "broadcast" else inner, shape)
            else:
                taken = graph.node("take", [x, indices], x.dtype, shape)
            self._done[x, indices] = taken
        return self._done[x, indices]


def _is_boundary(node: Node) -> bool:
    is_outer_assembly = node.op == "assemble" and not is_row_op(node)
    return node.op in BUFFERS or node.op == "sum_to" or is_outer_assembly
