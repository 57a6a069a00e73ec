"""Finds the leading dims along which an op treats every index alike and apart from the others.

A host may add such a dim, to map the op in one call, or cut one across devices. An input's *core*
is how many of its dims, from the last, are not of that kind; the rest broadcast against those of
the other inputs, and lead every result. An input with no core, such as a weight, has none.

A formula is examined. A handwritten kernel is taken at its word: the `*batch` in its signature.
"""

from __future__ import annotations

from collections.abc import Sequence

from opsmith_codegen.formula.builder import Builder
from opsmith_codegen.formula.graph import Node, walk
from opsmith_codegen.formula.invoke import arguments_of
from opsmith_codegen.formula.shapes import Shape
from opsmith_codegen.formula.variants import Forward, by_variant
from opsmith_codegen.model import MAX_RANK, Spec, Tensor
from opsmith_codegen.sizes import build, expr
from opsmith_codegen.sizes.expr import INTS, Expr

_Cores = tuple[int | None, ...]


class _MixesError(Exception):
    """The formula may mix one index of a leading dim with another, or depend on their number."""


def _is_whole(items: Expr) -> bool:
    """Whether it is the shape of an input, or a starred dim."""
    return items.type == INTS and items.op in ("shape", "dim")


def _has_leading_dims(shape: Shape) -> bool:
    return any(_is_whole(build.dropped(part)[0]) for part in shape.head)


def _is_batch(items: Expr | None) -> bool:
    return items is not None and items.op == "dim" and items.name == "batch"


def _declared(spec: Spec) -> _Cores | None:
    """What the signature says, if every result leads with `*batch` or with one `*broadcast()`."""
    firsts = {t.shape[0].value if t.shape and t.shape[0].starred else None for t in spec.results}
    first = firsts.pop() if len(firsts) == 1 else None
    if first is None or spec.dynamic or not (_is_batch(first) or first.op == "broadcast"):
        return None
    parts = dict(map(build.dropped, first.args))
    single = (t.name for t in spec.inputs if not t.is_list)
    shapes = {name: build.shape(build.present(spec.symbols[name])) for name in single}
    if not set(parts) <= set(shapes.values()):
        return None

    def core(tensor: Tensor) -> int | None:
        leads = tensor.shape and tensor.shape[0].value is first
        return len(tensor.shape or ()) - 1 if leads else parts.get(shapes.get(tensor.name, first))

    return tuple(map(core, spec.inputs))


class _Proof:
    """Solves for the fewest dims of each whole that are core, going by one variant's graph."""

    def __init__(self, b: Builder) -> None:
        self._b = b
        self._cores: dict[Expr, int] = {}
        self._aligned: list[tuple[Shape, Shape, int]] = []
        """The second has a core of this many dims more than the first."""

    def _at_least(self, whole: Expr, count: int) -> bool:
        if not _is_whole(whole) or count > MAX_RANK:
            raise _MixesError
        before = self._cores.get(whole, 0)
        self._cores[whole] = max(before, count)
        return count > before

    def core(self, shape: Shape) -> int:
        parts = map(build.dropped, shape.head)
        return len(shape.dims) + max(self._cores.get(whole, 0) - cut for whole, cut in parts)

    def _widen(self, shape: Shape, core: int) -> bool:
        extra = max(core - len(shape.dims), 0)
        parts = map(build.dropped, shape.head)
        return any([self._at_least(whole, cut + extra) for whole, cut in parts])  # noqa: C419

    def _size(self, size: Expr) -> None:
        """It may look at the last dims of a shape, which are then core, and at no others."""
        if size.op == "back":
            self._at_least(size.args[0], size.args[1].integer or 0)
        elif size.op == "index" and _is_whole(size.args[0]) and (size.args[1].integer or 0) < 0:
            self._at_least(size.args[0], -(size.args[1].integer or 0))
        elif _is_whole(size) or any(
            attr.kind == "axis" and self._b.spec.symbols[attr.name] is size
            for attr in self._b.spec.attrs
        ):
            raise _MixesError
        else:
            for arg in size.args:
                self._size(arg)

    def _equal_shapes(self, shape: Shape) -> list[Shape]:
        """It, and those that a check or a choice of this variant has shown to equal it."""
        b = self._b
        decided = {atom: build.const(holds) for atom, holds in b.decisions.items()}
        facts = [build.substitute(b.spell_out(c.condition), decided) for c in b.spec.checks]
        facts += [atom for atom, holds in b.decisions.items() if holds]
        pairs = [
            list(map(Shape.of, fact.args))
            for fact in facts
            if fact.op == "==" and fact.args[0].type == INTS
        ]
        return [shape, *(other for pair in pairs if shape in pair for other in pair)]

    def _reshape(self, old: Shape, new: Shape) -> None:
        for same in self._equal_shapes(old):
            for extra in range(MAX_RANK):
                for a, b in (
                    (same.extended(len(same.dims) + extra), new),
                    (same, new.extended(len(new.dims) + extra)),
                ):
                    if a.head == b.head:
                        self._aligned += [(old, a, 0), (a, b, len(b.dims) - len(a.dims))]
                        return
        raise _MixesError

    def _call(self, call: Node) -> None:
        """Both signatures must claim it: this op's with `*batch`, which the results keep."""
        spec, arguments = call.data.op.spec, arguments_of(call)
        heads = {arg.shape.head for arg in call.args if arg.shape.head}
        for attr in call.data.attrs:
            if isinstance(attr, Expr):
                self._size(attr)
        if not heads:
            return
        cores = _declared(spec) or (None,) * len(spec.inputs)
        heads |= {result.shape.head for result in self._b.outputs[call][1].values()}
        if len(heads) > 1 or not all(map(_is_batch, heads.pop())):
            raise _MixesError
        for tensor, core in zip(spec.inputs, cores, strict=True):
            if core is None and any(arg.shape.head for arg in arguments[tensor.name]):
                raise _MixesError

    def add(self, node: Node) -> None:
        self._widen(node.shape, 0)
        cuts = {"slice": [node.data], "assemble": node.data}.get(node.op, ())
        sizes = [node.data] if node.op == "size" else [cut.start for cut in cuts]
        for size in (*node.shape.dims, *sizes):
            self._size(size)
        if node.op == "call":
            self._call(node)
        elif node.op == "reshape" and (node.shape.head or node.args[0].shape.head):
            self._reshape(node.args[0].shape, node.shape)
        elif node.op != "result":
            for arg in _operands(node):
                if arg.shape.head and not node.shape.head:
                    raise _MixesError
                self._widen(node.shape, len(arg.shape.dims))
                self._aligned += [(arg.shape, node.shape, 0)] * bool(arg.shape.head)

    def solve(self) -> None:
        changed = True
        while changed:
            changed = False
            for a, b, more in self._aligned:
                changed |= self._widen(b, self.core(a) + more)
                changed |= self._widen(a, self.core(b) - more)


def _operands(node: Node) -> tuple[Node, ...]:
    return node.args[:1] if node.op == "custom" else node.args


def _proven(b: Builder, forward: Forward) -> _Cores | None:
    # A mutable input without leading dims, such as a count of steps, is shared by them all.
    batched = [value for value in forward.results.values() if value.shape.head]
    outputs = [forward.results.get(output.name) for output in b.spec.outputs]
    if not batched or any(value and not value.shape.head for value in outputs):
        return None
    proof = _Proof(b)
    inputs = [forward.frame.values[tensor.name] for tensor in b.spec.inputs]
    guards = (guard.condition for guard in b.guards.values())
    try:
        for node in walk([*forward.results.values(), *guards], _operands):
            proof.add(node)
        proof.solve()
    except _MixesError:
        return None
    shapes = (x.shape if isinstance(x, Node) else Shape() for x in inputs)
    return tuple(proof.core(shape) if _has_leading_dims(shape) else None for shape in shapes)


def batching(spec: Spec, forwards: Sequence[tuple[Builder, Forward]]) -> Expr:
    """None, or a number for the variant followed by the core of each input.

    A host may change the leading dims only so far as that number stays the same.
    """

    def entry(variant: int, cores: _Cores | None) -> Expr:
        return (
            build.NOTHING if cores is None else build.list_of(map(build.const, (variant, *cores)))
        )

    if any(
        tensor.is_list or tensor.random or tensor.offsets_of for tensor in spec.tensors.values()
    ):
        return build.NOTHING
    if not forwards:
        return entry(0, _declared(spec))
    choices = expr.walk(*(atom for b, _ in forwards for atom in b.decisions))
    axes = [spec.symbols[attr.name] for attr in spec.attrs if attr.kind == "axis"]
    by_shape = any(part.op in ("shape", "dim") or part in axes for part in choices)
    return by_variant(
        [(b, entry(i * by_shape, _proven(b, forward))) for i, (b, forward) in enumerate(forwards)]
    )
