"""Evaluates size expressions on concrete values."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from opsmith import _sizes
from opsmith_codegen.diagnostics import Position
from opsmith_codegen.model import Check, ShapeItem
from opsmith_codegen.op import Op
from opsmith_codegen.sizes.build import ARITHMETIC, COMPARISONS
from opsmith_codegen.sizes.expr import Expr

Sizes = dict[Expr, Any]
"""The value of each symbol. A tensor is its shape, and a list is a tuple."""


class InvalidCaseError(Exception):
    """The arguments are of no use for a test. A reference function may raise this too."""


class BrokenRuleError(InvalidCaseError):
    """The arguments are ones that the op must refuse."""

    def __init__(self, text: str, position: Position, condition: Expr | None = None) -> None:
        super().__init__(text)
        self.position = position
        self.condition = condition


def _present(value: Any) -> Any:
    if value is None:
        raise ValueError("a value is None")
    return value


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **ARITHMETIC,
    **COMPARISONS,
    **dict.fromkeys(("shape", "shaped", "optional", "boxed", "integer", "let"), lambda x: x),
    "**": pow,
    "neg": lambda x: -x,
    "not": lambda x: not x,
    "in": lambda x, items: x in items,
    "is_none": lambda x: x is None,
    "present": _present,
    "undefined": lambda: _present(None),
    "list": lambda *items: items,
    "join": lambda *parts: sum(parts, ()),
    "index": lambda items, i: items[i],
    "slice": lambda items, *bounds: items[slice(*bounds)],
    "broadcast": np.broadcast_shapes,
    "broadcast_dim": lambda *dims: np.broadcast_shapes(*dims)[0],
    "prod": math.prod,
    **{f.__name__: f for f in (float, len, sum, min, max, all, any)},
    **{f.__name__: f for f in (_sizes.range, _sizes.sorted, _sizes.back, _sizes.is_integer)},
}


def _items(expr: Expr, clause: int, sizes: Sizes) -> Iterator[Any]:
    if clause == len(expr.args):
        yield evaluate(expr.args[0], sizes)
        return
    local, items, condition = expr.args[clause : clause + 3]
    for item in evaluate(items, sizes):
        inner = {**sizes, local: item}
        if evaluate(condition, inner):
            yield from _items(expr, clause + 3, inner)


def evaluate(expr: Expr, sizes: Sizes) -> Any:
    if expr in sizes:
        return sizes[expr]
    match expr.op:
        case "const":
            return expr.value
        case "if":
            return evaluate(expr.args[1 if evaluate(expr.args[0], sizes) else 2], sizes)
        case "and" | "or":
            return (all if expr.op == "and" else any)(evaluate(arg, sizes) for arg in expr.args)
        case "for":
            return tuple(_items(expr, 1, sizes))
        case "all" | "any" if expr.args[0].op == "for":
            return _FUNCTIONS[expr.op](_items(expr.args[0], 1, sizes))
    return _FUNCTIONS[expr.op](*(evaluate(arg, sizes) for arg in expr.args))


def shape_of(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(shape_of, value))
    return None if value is None else np.shape(value)


def bind(op: Op, inputs: Mapping[str, Any], attrs: Mapping[str, Any]) -> Sizes:
    """Raises InvalidCaseError if the arguments break one of the op's checks."""
    return bind_shapes(op, {name: shape_of(value) for name, value in inputs.items()}, attrs)


def bind_shapes(op: Op, shapes: Mapping[str, Any], attrs: Mapping[str, Any]) -> Sizes:
    symbols = op.spec.symbols
    sizes = {symbols[name]: value for name, value in {**shapes, **attrs}.items()}
    try:
        for attr in op.spec.attrs:
            axes = _sizes.listed(attrs[attr.name], 1) if attr.axis_of else None
            rank = len(evaluate(attr.axis_of, sizes)) if attr.axis_of else 0
            if not all(-rank <= axis < rank for axis in axes or ()):
                raise BrokenRuleError(f"{attr.name} is an axis", attr.position)
        _require(op.rule.attr_checks, sizes)
        _require_signatures(op, sizes, _has_rank)
        for symbol, definition in op.rule.definitions.items():
            sizes[symbol] = evaluate(definition, sizes)
        _require(op.spec.checks, sizes)
        _require_signatures(op, sizes, _has_dims)
        sizes |= {dim: evaluate(bound, sizes) for dim, bound in op.spec.dynamic.items()}
        for variant in op.variants:
            _require(variant.checks if evaluate(variant.condition, sizes) else (), sizes)
    except (ArithmeticError, LookupError, ValueError) as error:
        raise InvalidCaseError(str(error)) from error
    return sizes


def _require(checks: tuple[Check, ...], sizes: Sizes) -> None:
    for check in checks:
        if not evaluate(check.condition, sizes):
            raise BrokenRuleError(check.text, check.position, check.condition)


_Signature = tuple[ShapeItem, ...]


def _require_signatures(
    op: Op, sizes: Sizes, holds: Callable[[_Signature, tuple[int, ...], Sizes], bool]
) -> None:
    for tensor in op.spec.inputs:
        given = sizes[op.spec.symbols[tensor.name]]
        if tensor.shape is None or given is None:
            continue
        for shape in given if tensor.is_list else [given]:
            if not holds(tensor.shape, shape, sizes):
                raise BrokenRuleError(f"{tensor.name}: {tensor.type_text}", tensor.position)


def _has_rank(signature: _Signature, shape: tuple[int, ...], sizes: Sizes) -> bool:
    plain = sum(not item.starred for item in signature)
    return len(shape) == plain or len(shape) > plain != len(signature)


def _has_dims(signature: _Signature, shape: tuple[int, ...], sizes: Sizes) -> bool:
    wanted: tuple[int, ...] = ()
    for item in signature:
        if item.value is None:
            wanted += shape[len(wanted) : len(wanted) + len(shape) - len(signature) + 1]
        else:
            value = evaluate(item.value, sizes)
            wanted += value if item.starred else (value,)
    return wanted == shape
