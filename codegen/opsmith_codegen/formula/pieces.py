"""Reasons about the pieces of an `assemble` node: whether they meet, and whether they fill it."""

from __future__ import annotations

from dataclasses import dataclass

from opsmith_codegen.formula.graph import Cut, Node
from opsmith_codegen.formula.shapes import Equalities, slice_bounds
from opsmith_codegen.sizes import build, linear
from opsmith_codegen.sizes.expr import Expr


@dataclass(frozen=True)
class Piece:
    value: Node
    cut: Cut

    @property
    def length(self) -> Expr:
        return self.value.shape.dim(self.cut.axis)

    @property
    def end(self) -> Expr:
        """For a step of 1."""
        return linear.combine("+", self.cut.start, self.length)


def pieces_of(node: Node) -> list[Piece]:
    return [Piece(value, cut) for value, cut in zip(node.args, node.data, strict=True)]


def are_disjoint(a: Piece, b: Piece) -> bool:
    step = a.cut.step
    if step != b.cut.step:
        return False
    if step == 1:
        return linear.at_most(a.end, b.cut.start) or linear.at_most(b.end, a.cut.start)
    return bool((linear.combine("-", a.cut.start, b.cut.start).integer or 0) % step)


def fill(node: Node, shapes: Equalities) -> bool:
    """Whether the pieces surely leave no gap."""
    pieces = pieces_of(node)
    size = node.shape.dim(pieces[0].cut.axis)
    step = pieces[0].cut.step
    if len(pieces) == 1 and abs(step) == 1 and shapes.same_dim(pieces[0].length, size):
        return True
    if any(piece.cut.step != step for piece in pieces):
        return False
    if step != 1:
        return {piece.cut.start.integer for piece in pieces} == set(range(step)) and all(
            shapes.same_dim(p.length, slice_bounds(size, p.cut.start, build.NOTHING, step)[1])
            for p in pieces
        )
    # Disjoint pieces fill it if their lengths add up.
    total = build.reduce("sum", build.list_of(piece.length for piece in pieces))
    return shapes.same_dim(linear.canonical(total), size)
