"""Draws attrs, and the shapes of inputs, from an op's signature."""

from __future__ import annotations

import math
from typing import Any

from opsmith.testing.choices import Choices
from opsmith.testing.plan import LARGE, LONG, LONG_DIM, THREADED_ELEMENTS, Bounds, Slot
from opsmith.testing.sizes import InvalidCaseError, Sizes, evaluate
from opsmith_codegen.model import Attr, Spec, Tensor
from opsmith_codegen.sizes.expr import INT, Expr

Shape = tuple[int, ...]

_SMALL_INTEGERS = (1, 2, 0, 3, 1, 2, 4, -1)
_FACTORS = (1, 2, 0.5, 0, -1, *(k / 10 + 0.03 for k in range(1, 20)))


def _new_dims(tensor: Tensor) -> list[Expr]:
    values = (item.value for item in tensor.shape or () if item.value)
    return list(dict.fromkeys(s for value in values for s in value.symbols if s.op == "dim"))


def _freedom(tensor: Tensor) -> int:
    """About how many of its dims can be chosen."""
    if tensor.shape is None:
        return 2
    dims = (1 if dim.type == INT else 2 for dim in _new_dims(tensor))
    return sum(dims) + 2 * any(item.value is None for item in tensor.shape)


class Signature:
    """One draw. It may break the op's checks, in which case the caller draws again."""

    def __init__(self, spec: Spec, slot: Slot, choices: Choices) -> None:
        self._spec = spec
        self._kind = slot.kind
        self._choices = choices
        self._is_stretched = slot.kind in (LONG, LARGE)
        self._leader = max(filter(_freedom, spec.inputs), key=_freedom, default=None)
        self._sizes: Sizes = {}
        self._base = self._stretch_leader() if self._is_stretched else self._dims(ends_shape=True)
        self.attrs = {a.name: slot.types.get(a.name) or self._attr(a) for a in spec.attrs}
        self._sizes |= {spec.symbols[name]: value for name, value in self.attrs.items()}
        try:
            self.shapes = {tensor.name: self._shapes(tensor) for tensor in spec.inputs}
        except (ArithmeticError, LookupError, ValueError) as error:
            raise InvalidCaseError(str(error)) from error

    def _dim(self, bounds: Bounds) -> int:
        return self._choices.integer(*bounds, least=1)

    def _rank(self) -> int:
        return self._choices.integer(*self._kind.rank, least=0)

    def _dims(self, ends_shape: bool) -> Shape:
        kind = self._kind
        has_last = ends_shape and self._choices.integer(
            min(kind.rank[0], 1), min(kind.rank[1], 1), 0
        )
        bounds = [kind.other] * self._rank() + [kind.last] * has_last
        return tuple(map(self._dim, bounds))

    def _stretched(self, count: int) -> Shape:
        """Dims of which one is long, or whose product is large."""
        if not count:
            return ()
        if self._kind is LONG:
            long = self._choices.integer(0, count - 1)
            return tuple(self._dim(LONG_DIM if i == long else (1, 3)) for i in range(count))
        low = math.ceil(THREADED_ELEMENTS ** (1 / count))
        return tuple(self._dim((low, int(low * 1.7 ** (1 / count)) + 1)) for _ in range(count))

    def _stretch_leader(self) -> Shape:
        """Sets the dims of the input that has most. Gives the shape for inputs that have none."""
        leader = self._leader
        if leader is None or leader.shape is None:
            return self._stretched(self._rank() + self._choices.integer(0, 1)) if leader else ()
        named = _new_dims(leader)
        has_dots = any(item.value is None for item in leader.shape)
        counts = [1 if dim.type == INT else self._rank() for dim in named]
        dims = self._stretched(sum(counts) + (self._rank() if has_dots else 0))
        for dim, count in zip(named, counts, strict=True):
            self._sizes[dim], dims = dims[0] if dim.type == INT else dims[:count], dims[count:]
        return (*dims, self._dim(self._kind.last))

    def _attr_item(self, attr: Attr) -> Any:
        pick = self._choices.pick
        usual = (
            attr.default[0] if isinstance(attr.default, tuple) and attr.default else attr.default
        )
        if attr.choices or attr.kind in ("bool", "str", "axis"):
            others = {"bool": (False, True), "str": (usual or "",), "axis": (0, -1, 1, -2, 2, -3)}
            return pick(attr.choices or others[attr.kind])
        if attr.kind == "int" or (attr.kind == "scalar" and not self._choices.chance(5)):
            return pick(_SMALL_INTEGERS)
        return float((usual if isinstance(usual, float) and usual else 1) * pick(_FACTORS))

    def _attr(self, attr: Attr) -> Any:
        if attr.has_default and not self._choices.chance(6):
            return attr.default
        if attr.optional and not self._choices.chance(8):
            return None
        # A list of ints is often a shape, which must suit that of an input.
        is_shape = attr.kind == "int" and attr.is_list and not attr.length and self._leader
        if is_shape and self._choices.chance(4):
            return self._base
        count = (attr.length or self._choices.pick((0, 1, 1, 2, 2, 3))) if attr.is_list else 1
        # With no input to be large, only an attr can make the outputs so.
        if attr.kind == "int" and self._is_stretched and not self._leader:
            items = self._stretched(count)
        else:
            items = tuple(self._attr_item(attr) for _ in range(count))
        return items if attr.is_list else items[0]

    def _broadcastable(self, tensor: Tensor, base: Shape) -> Shape:
        """`base`, or something that broadcasts to it."""
        if (self._is_stretched and tensor is self._leader) or not self._choices.chance(4):
            return base
        kept = base[self._choices.integer(0, len(base)) :]
        return tuple(1 if self._choices.chance(4) else dim for dim in kept)

    def _is_last(self, dim: Expr) -> bool:
        """Whether it ends the shape of a matrix, or of more."""
        ends = (t.shape[-1].value for t in self._spec.inputs if t.shape and len(t.shape) > 1)
        return any(end and dim in end.symbols for end in ends)

    def _shape(self, tensor: Tensor) -> Shape:
        if tensor.shape is None:
            return self._broadcastable(tensor, self._base)
        shape: Shape = ()
        for item in tensor.shape:
            if item.value is None:
                shape += self._broadcastable(tensor, self._base[:-1])
                continue
            is_last = item is tensor.shape[-1]
            for dim in (s for s in item.value.symbols if s.op == "dim" and s not in self._sizes):
                bounds = self._kind.last if is_last or self._is_last(dim) else self._kind.other
                self._sizes[dim] = (
                    self._dim(bounds) if dim.type == INT else self._dims(len(tensor.shape) == 1)
                )
            value = evaluate(item.value, self._sizes)
            shape += value if item.starred else (value,)
        if min(shape, default=0) < 0:
            raise InvalidCaseError(f"{tensor.name} would have a negative dim")
        return shape

    def _shapes(self, tensor: Tensor) -> Any:
        given: Any
        if tensor.is_list:
            given = tuple(self._shape(tensor) for _ in range(self._choices.integer(1, 3)))
        else:
            # Its dims are drawn even if it is absent, since later shapes may use them.
            shape = self._shape(tensor)
            given = shape if not tensor.optional or self._choices.chance(7) else None
        self._sizes[self._spec.symbols[tensor.name]] = given
        return given
