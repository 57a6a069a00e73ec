"""The dtype of each value, worked out for every binding of the op's type variables at once.

A weak dtype belongs to a scalar, or to a value made only from scalars and booleans. It gives way to
the dtype of any tensor that it meets.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from opsmith_codegen.dtypes import FLOATING, INDEX, INTEGER_RANGE, accumulator
from opsmith_codegen.formula.graph import Column, Node
from opsmith_codegen.memo import memo
from opsmith_codegen.model import Spec, Tensor


@memo
def plain(column: Column) -> Column:
    return tuple(dtype.lstrip("~") for dtype in column)


@memo
def computed(column: Column) -> Column:
    return tuple(map(accumulator, plain(column)))


@memo
def is_float(dtype: str) -> bool:
    return dtype.lstrip("~") in FLOATING


def _widest(dtypes: Sequence[str]) -> str:
    """Of floats, or of integers. Two of one width and different kinds meet in the next width."""
    distinct = set(dtypes)
    if len(distinct) == 1:
        return dtypes[0]
    order = ("float64", "float32") if is_float(dtypes[0]) else ("int64", "int32")
    return order[0] if order[0] in distinct else order[1]


@memo
def _widest_floats(*columns: Column) -> Column | None:
    """None unless each binding has a float that is not weak."""
    floats = [[d for d in dtypes if d in FLOATING] for dtypes in zip(*columns, strict=True)]
    return tuple(map(_widest, floats)) if all(floats) else None


def _fits(node: Node, dtype: str, target: str) -> bool:
    if node.op == "const":
        return int(node.data) in INTEGER_RANGE[target]
    return dtype.lstrip("~") == "bool" or (dtype == "~int32" and target in INDEX)


class Typing:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    def fixed(self, dtype: str) -> Column:
        return (dtype,) * len(self.spec.bindings)

    def variable(self, name: str) -> Column:
        return tuple(binding[name] for binding in self.spec.bindings)

    def of(self, tensor: Tensor) -> Column:
        return tuple(tensor.dtype_in(binding) for binding in self.spec.bindings)

    def when(self, index: int) -> str:
        """For a message about one binding."""
        parts = [f"{name} is {dtype}" for name, dtype in self.spec.bindings[index].items()]
        return f" when {' and '.join(parts)}" if parts else ""

    @cached_property
    def working(self) -> Column:
        """The widest float that the op's own tensors are computed in."""
        columns = [computed(self.of(tensor)) for tensor in self.spec.tensors.values()]
        floats = ([d for d in dtypes if is_float(d)] for dtypes in zip(*columns, strict=True))
        return tuple(_widest(dtypes or ["float64"]) for dtypes in floats)

    def as_float(self, column: Column) -> Column:
        """The dtype of the gradient of a value."""
        return tuple(
            d if is_float(d) else w for d, w in zip(plain(column), self.working, strict=True)
        )

    def join(self, nodes: Sequence[Node], allowed: Sequence[str]) -> Column:
        """The dtype in which `nodes` meet, raised from bool or integer if `allowed` lacks those."""
        if floats := _widest_floats(*(node.dtype for node in nodes)):
            return floats
        return tuple(self._join(nodes, i, allowed) for i in range(len(self.spec.bindings)))

    def _join(self, nodes: Sequence[Node], index: int, allowed: Sequence[str]) -> str:
        dtypes = [node.dtype[index] for node in nodes]
        is_scalar = all(node.shape.is_scalar for node in nodes)
        if floats := [dtype for dtype in dtypes if dtype in FLOATING]:
            return _widest(floats)
        if any(map(is_float, dtypes)) or not any(dtype in INTEGER_RANGE for dtype in allowed):
            if "bool" in allowed and all(dtype.lstrip("~") == "bool" for dtype in dtypes):
                return "bool"
            tensors = [n.dtype[index] for n in nodes if not n.shape.is_scalar]
            is_wide = is_scalar or any(d in (*INDEX, "~int64", "~float64") for d in tensors)
            return "~float64" if is_wide else f"~{self.working[index]}"
        if "bool" in allowed and all(dtype.lstrip("~") == "bool" for dtype in dtypes):
            return "bool"

        strong = [dtype for dtype in dtypes if dtype in INTEGER_RANGE]
        target = _widest(strong) if strong else "int64" if is_scalar else "int32"
        others = [(n, d) for n, d in zip(nodes, dtypes, strict=True) if d not in strong]
        if not all(_fits(node, dtype, target) for node, dtype in others):
            target = "int64"
        if target not in allowed and "int32" in allowed:
            target = "int32"
        return target if strong else f"~{target}"
