"""Interprets the syntax of a formula in NumPy, as written. It shares nothing with the compiler's
passes, so that it can be their oracle."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opsmith_codegen.dtypes import accumulator
from opsmith_codegen.formula.lower import OPERATORS
from opsmith_codegen.sizes.build import ARITHMETIC, COMPARISONS
from opsmith_codegen.sizes.parse import CONSTANTS

_ON_SIZES: dict[str, Callable[..., Any]] = {
    **{f.__name__: f for f in (len, min, max, sum, all, any, math.prod)},
    "range": lambda *bounds: tuple(range(*bounds)),
    "sorted": lambda items: tuple(sorted(items)),
    "broadcast": np.broadcast_shapes,
    "acc": accumulator,
}


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray | np.generic)


@dataclass(frozen=True)
class Interpreter:
    names: dict[str, Any]
    lookup: Callable[[str], Any]
    """For a name that the formula has not assigned."""
    call: Callable[[str, Sequence[Any], dict[str, Any], bool], Any]
    """Applies a function. The last argument says whether it was written as an operator."""
    dtype_of: Callable[[Any], str]

    def run(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign(targets=[target], value=value):
                self._assign(target, self.value(value))
            case ast.AugAssign(target=target, op=op, value=value):
                self._assign(target, self._operator(op, self.value(target), self.value(value)))

    def _assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            for part, item in zip(target.elts, value, strict=True):
                self._assign(part, item)
        else:
            self.names[ast.unparse(target)] = value

    def _operator(self, op: ast.AST, *args: Any) -> Any:
        symbol, name = OPERATORS[type(op)]
        is_size = not any(isinstance(arg, np.ndarray | np.generic | float) for arg in args)
        if is_size and symbol in COMPARISONS:
            return COMPARISONS[symbol](*args)
        if is_size and symbol in ("+", "-", "*", "//", "%"):
            return -args[0] if len(args) == 1 else ARITHMETIC[symbol](*args)
        result = self.call(name, args, {}, True)
        return result if any(map(is_array, args)) else result.item()

    def _compare(self, op: ast.cmpop, a: Any, b: Any) -> Any:
        if isinstance(op, ast.Is | ast.IsNot):
            return (a is b) == isinstance(op, ast.Is)
        if isinstance(op, ast.In | ast.NotIn):
            return (a in b) == isinstance(op, ast.In)
        return self._operator(op, a, b)

    def _logic(self, is_and: bool, values: Iterator[Any]) -> Any:
        total = next(values)
        while is_array(total) or bool(total) == is_and:
            if (value := next(values, None)) is None:
                break
            total = (total & value if is_and else total | value) if is_array(total) else value
        return total

    def _items(self, nodes: Sequence[ast.expr]) -> tuple[Any, ...]:
        parts = (
            self.value(n.value) if isinstance(n, ast.Starred) else [self.value(n)] for n in nodes
        )
        return tuple(item for part in parts for item in part)

    def _comprehension(
        self, element: ast.expr, clauses: Sequence[ast.comprehension]
    ) -> Iterator[Any]:
        if not clauses:
            yield self.value(element)
            return
        for item in self.value(clauses[0].iter):
            inner = replace(self, names={**self.names, ast.unparse(clauses[0].target): item})
            if all(map(inner.value, clauses[0].ifs)):
                yield from inner._comprehension(element, clauses[1:])

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name):
                found = self.names[name] if name in self.names else self.lookup(name)
                return CONSTANTS.get(name, name) if found is NotImplemented else found
            case ast.Attribute(attr="dtype"):
                return self.dtype_of(self.value(node.value))
            case ast.Attribute(attr=attr):
                return getattr(np.asarray(self.value(node.value)), attr.replace("rank", "ndim"))
            case ast.UnaryOp(op=ast.UAdd()):
                return self.value(node.operand)
            case ast.UnaryOp(op=ast.Not()):
                return ~operand if is_array(operand := self.value(node.operand)) else not operand
            case ast.UnaryOp():
                return self._operator(node.op, self.value(node.operand))
            case ast.BinOp():
                return self._operator(node.op, self.value(node.left), self.value(node.right))
            case ast.BoolOp():
                return self._logic(isinstance(node.op, ast.And), map(self.value, node.values))
            case ast.Compare():
                sides = self._items([node.left, *node.comparators])
                return self._logic(True, map(self._compare, node.ops, sides, sides[1:]))
            case ast.IfExp():
                return self.value(node.body if self.value(node.test) else node.orelse)
            case ast.List() | ast.Tuple():
                return self._items(node.elts)
            case ast.ListComp() | ast.GeneratorExp():
                return tuple(self._comprehension(node.elt, node.generators))
            case ast.Slice():
                return slice(
                    *(part and self.value(part) for part in (node.lower, node.upper, node.step))
                )
            case ast.Subscript():
                return self.value(node.value)[self.value(node.slice)]
            case ast.Call(func=ast.Name(id=name)):
                args = self._items(node.args)
                if name in _ON_SIZES and not any(map(is_array, args)):
                    return _ON_SIZES[name](*args)
                keywords = {str(k.arg): self.value(k.value) for k in node.keywords}
                return self.call(name, args, keywords, False)
        raise NotImplementedError(ast.dump(node))
