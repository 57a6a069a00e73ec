"""What is known at generation time about the shape of a value."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from opsmith_codegen.memo import memo
from opsmith_codegen.sizes import build, linear
from opsmith_codegen.sizes.build import ONE
from opsmith_codegen.sizes.expr import INT, Expr, make
from opsmith_codegen.sizes.text import show, sort_key


def is_soft(dim: Expr) -> bool:
    """Whether a dim comes from a shape of unknown rank, and so may broadcast at run time."""
    return dim.op in ("back", "broadcast_dim")


def broadcast_dim(dims: Iterable[Expr]) -> Expr:
    flat = {part for dim in dims for part in (dim.args if dim.op == "broadcast_dim" else (dim,))}
    parts = sorted(flat - {ONE}, key=sort_key)
    return make("broadcast_dim", INT, *parts) if len(parts) > 1 else parts[0] if parts else ONE


def _back(items: Expr, count: int) -> Expr:
    """`items[-count]`, or 1 if the list is shorter."""
    if items.op == "broadcast":
        return broadcast_dim(_back(part, count) for part in items.args)
    whole, dropped = build.dropped(items)
    return make("back", INT, whole, build.const(count + dropped))


@memo
def canonical_dim(dim: Expr) -> Expr:
    softened = {
        part: _back(part.args[0], -(part.args[1].integer or 0))
        for part in (dim, *linear.terms_of(dim))
        if part.op == "index"
        and (part.args[1].integer or 0) < 0
        and not any(symbol.op == "attr" for symbol in part.symbols)
    }
    return linear.canonical(build.substitute(linear.canonical(dim), softened))


class Shape(NamedTuple):
    head: frozenset[Expr] = frozenset()
    """Lists of unknown length, whose broadcast precedes `dims`."""
    dims: tuple[Expr, ...] = ()

    @staticmethod
    @memo
    def of(items: Expr) -> Shape:
        head, tail = build.split_tail(items)
        parts = head.args if head.op == "broadcast" else () if head is build.EMPTY else (head,)
        return Shape(frozenset(parts), tuple(map(canonical_dim, tail)))

    @property
    @memo
    def expr(self) -> Expr:
        return build.join(
            [build.broadcast(sorted(self.head, key=sort_key)), build.list_of(self.dims)]
        )

    @property
    def is_scalar(self) -> bool:
        return not self.head and not self.dims

    @memo
    def __str__(self) -> str:
        return show(self.expr)

    @memo
    def extended(self, rank: int) -> Shape:
        """With at least `rank` dims spelt out. Those that do not exist are 1."""
        count = rank - len(self.dims)
        if count <= 0:
            return self
        dims = [broadcast_dim(_back(part, i) for part in self.head) for i in range(count, 0, -1)]
        head = (build.slice_of(part, build.NOTHING, build.const(-count)) for part in self.head)
        return Shape(frozenset(head), (*dims, *self.dims))

    def dim(self, axis: int) -> Expr:
        """`axis` is negative."""
        return self.extended(-axis).dims[axis]

    def with_dim(self, axis: int, dim: Expr) -> Shape:
        return self.spliced(axis, 1, (dim,))

    @memo
    def spliced(self, axis: int, count: int, dims: tuple[Expr, ...]) -> Shape:
        """With `dims` in place of `count` dims from `axis`, which is negative or 0 (the end)."""
        whole = self.extended(-axis)
        start = len(whole.dims) + axis
        return Shape(whole.head, (*whole.dims[:start], *dims, *whole.dims[start + count :]))

    @property
    @memo
    def last(self) -> Expr:
        return self.dim(-1)

    @property
    @memo
    def outer(self) -> Shape:
        return self.spliced(-1, 1, ())


class Equalities:
    """The dims that run-time checks have shown to be equal, and comparisons that use them."""

    def __init__(self) -> None:
        self._alias: dict[Expr, Expr] = {}

    def assume(self, a: Expr, b: Expr) -> None:
        # The simpler one stands for both, but never a 1, which would make the other broadcast.
        keep, drop = sorted(
            (self.find(a), self.find(b)), key=lambda d: (d is ONE, d.weight, sort_key(d))
        )
        if keep is not drop and drop is not ONE:
            self._alias[drop] = keep

    def find(self, dim: Expr) -> Expr:
        while dim in self._alias:
            dim = self._alias[dim]
        return dim

    def same_dim(self, a: Expr, b: Expr) -> bool:
        return self.find(a) is self.find(b)

    def same_dims(self, a: tuple[Expr, ...], b: tuple[Expr, ...]) -> bool:
        return len(a) == len(b) and all(map(self.same_dim, a, b))

    def same(self, a: Shape, b: Shape) -> bool:
        if a == b:
            return True
        if a.head and b.head:
            rank = max(len(a.dims), len(b.dims))
            a, b = a.extended(rank), b.extended(rank)
        return a.head == b.head and self.same_dims(a.dims, b.dims)

    def surely_differ(self, a: Expr, b: Expr) -> bool:
        """Whether the spec gives no reason to think the two equal: `D` and `H`, or 3 and 4."""
        terms = [*linear.terms_of(self.find(a)), *linear.terms_of(self.find(b))]
        return not self.same_dim(a, b) and all(term.op in ("dim", "const") for term in terms)

    def broadcast(self, shapes: Iterable[Shape]) -> Shape:
        """Assumes that they do broadcast."""
        given = list(shapes)
        if not self._alias:
            return _broadcast_without_aliases(*given)
        return self._broadcast(given)

    def _broadcast(self, given: Sequence[Shape]) -> Shape:
        rank = max(len(shape.dims) for shape in given)
        full = [shape.extended(rank) for shape in given]
        dims = []
        for column in zip(*(shape.dims for shape in full), strict=True):
            found = [self.find(dim) for dim in column if dim is not ONE]
            hard = [dim for dim in found if not is_soft(dim)]
            dims.append(broadcast_dim([*hard[:1], *filter(is_soft, found)]))
        return Shape(frozenset().union(*(shape.head for shape in full)), tuple(dims))


@memo
def _broadcast_without_aliases(*shapes: Shape) -> Shape:
    return Equalities()._broadcast(shapes)


@memo
def is_repeated_in(small: Shape, large: Shape) -> bool:
    """Whether broadcasting to `large` surely repeats a value of shape `small`."""
    if large.head and not small.head:
        return True
    rank = max(len(small.dims), len(large.dims))
    pairs = zip(small.extended(rank).dims, large.extended(rank).dims, strict=True)
    return any(mine is ONE and other is not ONE for mine, other in pairs)


def slice_bounds(size: Expr, start: Expr, stop: Expr, step: int) -> tuple[Expr, Expr]:
    """The first index and the length of a Python slice of `size` items."""
    lowest = build.const(0 if step > 0 else -1)
    highest = linear.combine("+", size, lowest)

    def position(bound: Expr, missing: Expr, is_capped: bool) -> Expr:
        if bound is build.NOTHING:
            return missing
        bound = canonical_dim(bound)
        from_end = linear.larger(linear.combine("+", size, bound), lowest)
        from_start = linear.smaller(bound, highest) if is_capped else bound
        if linear.at_most(build.ZERO, bound):
            return from_start
        return build.choose(build.compare("<", bound, build.ZERO), from_end, from_start)

    # A start beyond the end needs no cap: the slice is then empty.
    first = position(start, lowest if step > 0 else highest, is_capped=step < 0)
    end = position(stop, highest if step > 0 else lowest, is_capped=True)
    span = linear.combine("-", end, first) if step > 0 else linear.combine("-", first, end)
    rounded_up = linear.combine("+", span, build.const(abs(step) - 1))
    return first, linear.larger(
        linear.combine("//", rounded_up, build.const(abs(step))), build.ZERO
    )


@memo
def dims_that_meet(*shapes: Shape) -> list[tuple[Expr, Expr]]:
    """The pairs of different dims that must be equal for the shapes to broadcast."""
    rank = max(len(shape.dims) for shape in shapes)
    columns = zip(*(shape.extended(rank).dims for shape in shapes), strict=True)
    hard = ([dim for dim in column if dim is not ONE and not is_soft(dim)] for column in columns)
    return [(dims[0], dim) for dims in hard for dim in dims if dim is not dims[0]]
