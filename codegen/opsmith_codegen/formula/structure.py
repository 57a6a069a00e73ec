"""The formula functions that move elements about instead of computing them."""

from __future__ import annotations

from collections.abc import Sequence

from opsmith_codegen.dtypes import DTYPES, INTEGER
from opsmith_codegen.formula.builder import Builder, Guard
from opsmith_codegen.formula.graph import Column, Cut, Node
from opsmith_codegen.formula.shapes import Shape, canonical_dim, is_soft, slice_bounds
from opsmith_codegen.sizes import build, linear
from opsmith_codegen.sizes.build import NOTHING, ONE, ZERO
from opsmith_codegen.sizes.expr import BOOL, INT, INTS, Expr, make
from opsmith_codegen.sizes.text import show


def from_end(b: Builder, shape: Shape, axis: int, extra: int = 0) -> int:
    """An axis as a negative number. `extra` is 1 for an axis that is about to be added."""
    rank = len(shape.dims) + extra
    if axis >= 0 and shape.head:
        note = "count axes from the end, as in x[..., 0] or axis=-1"
        raise b.mistake(f"the rank of a value of shape {shape} is not known", note)
    if not shape.head and not -rank <= axis < rank:
        raise b.mistake(f"axis {axis} is out of range for a value of shape {shape}")
    return axis if axis < 0 else axis - rank


def unsqueeze(b: Builder, x: Node, axis: int) -> Node:
    """`axis` is where the new dim will be."""
    b.require_rank(x, -axis - 1)
    return b.graph.reshape(x, x.shape.spliced(axis + 1, 0, (ONE,)))


def squeeze(b: Builder, x: Node, axis: int) -> Node:
    return b.graph.reshape(x, x.shape.spliced(axis, 1, ()))


def element(b: Builder, x: Node, axis: int, index: Expr) -> Node:
    """One index of an axis, which stays."""
    b.require_rank(x, -axis)
    size, index = x.shape.dim(axis), canonical_dim(index)
    wrapped = linear.combine("+", index, size)
    start = build.choose(build.compare("<", index, ZERO), wrapped, index)
    start = index if linear.at_most(ZERO, index) else start
    if not (linear.at_most(ZERO, start) and linear.at_most(linear.combine("+", start, ONE), size)):
        inside = build.both(build.compare("<=", ZERO, start), build.compare("<", start, size))
        b.require(inside, f"the index {show(index)} must lie within a dim of {show(size)}")
    return b.graph.slice(x, Cut(axis, start), ONE)


def sliced(b: Builder, x: Node, axis: int, start: Expr, stop: Expr, step: Expr) -> Node:
    if not step.integer:
        raise b.mistake("the step of a slice must be a constant other than 0")
    first = ZERO if start is NOTHING else start
    is_last = first.integer == -1 and stop is NOTHING
    is_single = stop not in (NOTHING, ZERO) and linear.combine("-", stop, first) is ONE
    if step is ONE and (is_last or is_single):
        # Knowing that the length is 1 lets it broadcast.
        return element(b, x, axis, first)
    b.require_rank(x, -axis)
    first, length = slice_bounds(x.shape.dim(axis), start, stop, step.integer)
    return b.graph.slice(x, Cut(axis, first, step.integer), length)


def concat(b: Builder, pieces: Sequence[Node], axis: int) -> Node:
    dtype = b.meet(pieces, DTYPES, "'concat'")
    cuts, total = [], ZERO
    conformed = []
    for piece in pieces:
        b.require_rank(piece, -axis)
        length = piece.shape.dim(axis)
        shape = pieces[0].shape.with_dim(axis, length)
        conformed.append(b.convert(b.conform(piece, shape, "a piece that fits the first"), dtype))
        cuts.append(Cut(axis, total))
        total = linear.combine("+", total, length)
    shape = pieces[0].shape.with_dim(axis, total)
    return b.graph.node("assemble", conformed, dtype, shape, tuple(cuts))


def reshape(b: Builder, x: Node, dims: Expr) -> Node:
    shape = _with_free_dim(x.shape, dims)
    old, new = _without_shared(x.shape, shape)
    sizes = [canonical_dim(build.reduce("prod", part.expr)) for part in (old, new)]
    message = f"cannot reshape {x.shape} to {show(dims)}"
    if not b.graph.shapes.same_dim(*sizes):
        b.require(build.compare("==", *sizes), message)
    if not all(linear.at_most(ZERO, dim) for dim in shape.dims) or dims.op == "attr":
        local = make("local", INT, value="dim")
        each = make("for", INTS, build.compare(">=", local, ZERO), local, shape.expr, build.TRUE)
        b.require(make("all", BOOL, each), message, "no negative dim other than one -1")
    return b.graph.reshape(x, shape)


def _without_shared(a: Shape, b: Shape) -> tuple[Shape, Shape]:
    """Drops the leading dims that the two have in common."""
    for extra in range(4):
        for old, new in (
            (a.extended(len(a.dims) + extra), b),
            (a, b.extended(len(b.dims) + extra)),
        ):
            if old.head == new.head:
                pairs = enumerate(zip(old.dims, new.dims, strict=False))
                shared = next(
                    (i for i, (x, y) in pairs if x is not y), min(len(old.dims), len(new.dims))
                )
                return Shape(dims=old.dims[shared:]), Shape(dims=new.dims[shared:])
    return a, b


def _with_free_dim(old: Shape, dims: Expr) -> Shape:
    """Works out the dim that is given as -1."""
    shape = Shape.of(dims)
    free = [i for i, dim in enumerate(shape.dims) if dim.integer == -1]
    if free:
        axis = free[0] - len(shape.dims)
        # The stand-in keeps the free dim from counting as shared.
        stand_in = make("dim", INT, value="-1")
        before, after = _without_shared(old, shape.with_dim(axis, stand_in))
        known = build.reduce("prod", build.substitute(after.expr, {stand_in: ONE}))
        quotient = build.arithmetic("//", build.reduce("prod", before.expr), known)
        return shape.with_dim(axis, canonical_dim(quotient))
    if dims.op == "attr":
        local = make("local", INT, value="dim")
        is_free = build.compare("==", local, build.const(-1))
        known = build.reduce("prod", make("for", INTS, local, local, dims, build.invert(is_free)))
        quotient = build.arithmetic("//", build.reduce("prod", old.expr), known)
        return Shape.of(
            make("for", INTS, build.choose(is_free, quotient, local), local, dims, build.TRUE)
        )
    return shape


def broadcast_to(b: Builder, x: Node, dims: Expr) -> Node:
    shape = Shape.of(dims)
    joined = b.broadcast_shapes([x.shape, shape])
    if not b.graph.shapes.same(joined, shape):
        message = f"cannot broadcast {x.shape} to {shape}"
        if not any(map(is_soft, joined.dims)) and not joined.head:
            raise b.mistake(message)
        b.require(build.compare("==", joined.expr, shape.expr), message)
    return b.graph.broadcast(x, shape)


def take(b: Builder, x: Node, indices: Node) -> Node:
    b.meet([indices], INTEGER, "the second argument of 'take_along_axis'")
    if "bool" in indices.dtype:
        raise b.mistake("indices must be integers, not booleans")
    b.require_rank(x, 1)
    b.require_rank(indices, 1)
    size = x.shape.last
    inside = b.apply(
        "bitwise_and", b.apply("greater_equal", indices, 0), b.apply("less", indices, b.size(size))
    )
    always = (True,) * len(x.dtype)
    text = f"0 <= index < {show(size)}"
    b.guards.setdefault(inside, Guard(inside, indices, "an index", text, None, b.position, always))
    return gather(b, x, indices)


def gather(b: Builder, x: Node, indices: Node) -> Node:
    """`take`, for indices that have been checked."""
    outer = b.broadcast_shapes([x.shape.outer, indices.shape.outer])
    return b.graph.node("take", [x, indices], x.dtype, outer.spliced(0, 0, (indices.shape.last,)))


def columns(b: Builder, count: Expr, dtype: Column) -> Node:
    """0, 1, 2 and so on. Nothing walks along a row of one element, so there it is a constant."""
    shape = Shape(dims=(count,))
    if count is ONE:
        return b.graph.broadcast(b.convert(b.constant(0), dtype), shape)
    return b.graph.node("arange", [], dtype, shape)


def arange(b: Builder, start: Expr, stop: Expr, step: Expr) -> Node:
    if not step.integer:
        raise b.mistake("the step of 'arange' must be a constant other than 0")
    backwards = linear.combine("//", linear.combine("-", start, stop), step)
    count = (
        linear.combine("-", stop, start) if step is ONE else linear.combine("-", ZERO, backwards)
    )
    node = columns(b, linear.larger(canonical_dim(count), ZERO), b.types.fixed("~int64"))
    node = node if step is ONE else b.apply("multiply", node, step.integer)
    return node if start is ZERO else b.apply("add", node, b.size(start))


def item(b: Builder, whole: Node, index: int, count: int) -> Node:
    """One tensor of a call's list output, which has `count`."""
    assert whole.each
    shape = Shape.of(build.index(whole.each, build.const(index)))
    return b.graph.node("result", whole.args, whole.dtype, shape, (whole.data[0], index, count))
