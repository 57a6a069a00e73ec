"""Evaluates size expressions on concrete values."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from opsmith import _sizes
from opsmith_codegen.model import Check
from opsmith_codegen.op import Op
from opsmith_codegen.sizes.build import ARITHMETIC, COMPARISONS
from opsmith_codegen.sizes.expr import Expr

Sizes = dict[Expr, Any]
"""The value of each symbol. A tensor is its shape, and a list is a tuple."""


class InvalidCaseError(Exception):
    """The arguments are ones that the op should refuse."""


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


def fits(predicted: Any, real: Any) -> bool:
    """Whether the real shape, or list of shapes, is what a Python shape rule said it would be."""
    if isinstance(predicted, _sizes.Dynamic):
        return bool(real <= predicted.bound)
    if isinstance(predicted, tuple) and isinstance(real, tuple):
        return len(predicted) == len(real) and all(map(fits, predicted, real))
    return bool(predicted == real)


def bind(op: Op, inputs: Mapping[str, Any], attrs: Mapping[str, Any]) -> Sizes:
    """Raises InvalidCaseError if the arguments break one of the op's checks."""
    symbols = op.spec.symbols
    sizes = {symbols[name]: shape_of(value) for name, value in inputs.items()}
    sizes |= {symbols[name]: value for name, value in attrs.items()}
    try:
        for attr in op.spec.attrs:
            axes = _sizes.listed(attrs[attr.name], 1) if attr.axis_of else None
            rank = len(evaluate(attr.axis_of, sizes)) if attr.axis_of else 0
            if not all(-rank <= axis < rank for axis in axes or ()):
                raise InvalidCaseError(f"{attr.name} is out of range")
        _require(op.rule.attr_checks, sizes)
        for symbol, definition in op.rule.definitions.items():
            sizes[symbol] = evaluate(definition, sizes)
        _require(op.spec.checks, sizes)
        sizes |= {dim: evaluate(bound, sizes) for dim, bound in op.spec.dynamic.items()}
        for variant in op.variants:
            _require(variant.checks if evaluate(variant.condition, sizes) else (), sizes)
    except (ArithmeticError, LookupError, ValueError) as error:
        raise InvalidCaseError(str(error)) from error
    return sizes


def _require(checks: tuple[Check, ...], sizes: Sizes) -> None:
    for check in checks:
        if not evaluate(check.condition, sizes):
            raise InvalidCaseError(check.text)
