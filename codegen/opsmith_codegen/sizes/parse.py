"""Types the Python syntax of a size expression."""

from __future__ import annotations

import ast
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from opsmith_codegen.diagnostics import LimitMistake, Mistake, did_you_mean, nearest
from opsmith_codegen.sizes import build
from opsmith_codegen.sizes.expr import (
    BOOL,
    FLOAT,
    INT,
    INTS,
    MAX_DEPTH,
    MAX_WEIGHT,
    SCALAR,
    TENSOR,
    Expr,
    TooLargeError,
    Type,
    make,
)
from opsmith_codegen.snippet import Snippet

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
CONSTANTS = {"pi": math.pi, "inf": math.inf}
FUNCTIONS = ("len", "range", "min", "max", "sum", "prod", "all", "any", "sorted", "broadcast")
_LONGEST_LIST = 1024
_NUMBERS = (BOOL, INT, FLOAT, SCALAR)


def unknown_name(snippet: Snippet, node: ast.Name, kinds: Mapping[str, str]) -> Mistake:
    """`kinds` says what each known name is, such as "input"."""
    match = nearest(node.id, kinds)
    note = f"did you mean the {kinds[match]} '{match}'?" if match else None
    return snippet.mistake(node, f"unknown name '{node.id}'", note)


@dataclass(frozen=True)
class SizeParser:
    snippet: Snippet
    lookup: Callable[[ast.Name], Expr]
    """Gives the meaning of a name, or raises the mistake."""
    choices: Mapping[Expr, Sequence[str]] = field(default_factory=dict)
    """What each enum and dtype attr may be compared with."""
    locals: Mapping[str, Expr] = field(default_factory=dict)
    _parsed: dict[ast.expr, Expr] = field(default_factory=dict)
    """The middle of a chain of comparisons is asked for twice."""

    def typed(self, node: ast.expr, wanted: Type) -> Expr:
        return self.convert(node, self.parse(node), wanted)

    def convert(self, node: ast.expr, value: Expr, wanted: Type) -> Expr:
        converted = coerce(value, wanted)
        if converted is None:
            raise self.snippet.mistake(node, f"expected {wanted}, but this is {value.type}")
        return converted

    def value(self, node: ast.expr) -> Expr:
        """Like `parse`, where None is of no use."""
        return build.present(self.parse(node))

    def items(self, node: ast.expr) -> Expr:
        value = self.value(node)
        if value.type.kind != "list":
            raise self.snippet.mistake(node, f"expected a list, but this is {value.type}")
        return value

    def parse(self, node: ast.expr) -> Expr:
        if node not in self._parsed:
            try:
                value = self._parsed[node] = self._parse(node)
            except TooLargeError:
                value = None
            if value is None or value.weight > MAX_WEIGHT or value.depth > MAX_DEPTH:
                message = "this size is too long, or nests too deeply"
                raise LimitMistake(self.snippet.at(node), message, "name its parts under `let`")
        return self._parsed[node]

    def _parse(self, node: ast.expr) -> Expr:
        match node:
            case ast.Constant(value=bool() | int() | float() | str() | None as value):
                if isinstance(value, int) and value > build.LARGEST:
                    raise self.snippet.mistake(node, "this integer does not fit in 64 bits")
                return build.const(value)
            case ast.Name(id=name):
                return self.locals[name] if name in self.locals else self.lookup(node)
            case ast.Attribute():
                return self._attribute(node)
            case ast.UnaryOp(op=ast.Not()):
                return build.invert(self.typed(node.operand, BOOL))
            case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
                (operand,) = self._numbers([node.operand])
                return build.negate(operand) if isinstance(node.op, ast.USub) else operand
            case ast.BinOp() if type(node.op) in OPERATORS:
                return self._arithmetic(node)
            case ast.BoolOp():
                combine = build.both if isinstance(node.op, ast.And) else build.either
                return functools.reduce(combine, (self.typed(v, BOOL) for v in node.values))
            case ast.Compare():
                pairs = zip(
                    node.ops, [node.left, *node.comparators], node.comparators, strict=False
                )
                return functools.reduce(build.both, (self._compare(*pair) for pair in pairs))
            case ast.IfExp():
                return build.choose(
                    self.typed(node.test, BOOL), *self._alike(node.body, node.orelse)
                )
            case ast.Subscript():
                return self._subscript(node)
            case ast.List() | ast.Tuple():
                return self.sequence(node.elts)
            case ast.ListComp() | ast.GeneratorExp():
                return self.comprehension(node, lambda inner: inner.value(node.elt))
            case ast.Call(func=ast.Name(id=name)):
                return self._call(node, name)
        raise self.snippet.mistake(node, "a size expression cannot hold this")

    def _attribute(self, node: ast.Attribute) -> Expr:
        shape = build.shape(self.typed(node.value, TENSOR))
        fields = {"shape": shape, "rank": build.length(shape), "size": build.reduce("prod", shape)}
        if node.attr not in fields:
            message = f"a tensor has shape, rank and size, but no '{node.attr}'"
            raise self.snippet.mistake(node, message, did_you_mean(node.attr, fields))
        return fields[node.attr]

    def _numbers(self, nodes: Sequence[ast.expr], least: Type = INT) -> list[Expr]:
        values = [self.value(node) for node in nodes]
        wanted = FLOAT if any(value.type in (FLOAT, SCALAR) for value in values) else least
        return [self.convert(n, v, wanted) for n, v in zip(nodes, values, strict=True)]

    def _arithmetic(self, node: ast.BinOp) -> Expr:
        op = OPERATORS[type(node.op)]
        left, right = self.value(node.left), self.value(node.right)
        if op == "+" and left.type.kind == right.type.kind == "list":
            return build.join(self._unify([node.left, node.right], [left, right]))
        real = op == "/" or any(value.type in (FLOAT, SCALAR) for value in (left, right))
        wanted = FLOAT if real and op not in ("//", "%") else INT
        return build.arithmetic(
            op, self.convert(node.left, left, wanted), self.convert(node.right, right, wanted)
        )

    def _unify(self, nodes: Sequence[ast.expr], values: Sequence[Expr]) -> list[Expr]:
        """Converts values to the first of their types that they all fit."""
        kinds = [value.type for value in values if value is not build.EMPTY] or [INTS]
        kinds = [FLOAT if kind == SCALAR else kind for kind in dict.fromkeys(kinds)]
        kinds += [replace(kind, optional=True) for kind in kinds if kind.kind != "none"]
        fitting = (kind for kind in kinds if all(coerce(value, kind) for value in values))
        wanted = next(fitting, kinds[0])
        return [self.convert(n, v, wanted) for n, v in zip(nodes, values, strict=True)]

    def _alike(self, *nodes: ast.expr) -> list[Expr]:
        return self._unify(nodes, [self.value(node) for node in nodes])

    def _compare(self, op: ast.cmpop, left: ast.expr, right: ast.expr) -> Expr:
        if isinstance(op, ast.Is | ast.IsNot):
            if self.parse(right) is not build.NOTHING:
                raise self.snippet.mistake(right, "'is' compares only with None")
            test = build.is_none(self.parse(left))
        elif isinstance(op, ast.In | ast.NotIn):
            items, item = self.items(right), self.value(left)
            if item.type == FLOAT or items is build.EMPTY:
                items = self.convert(right, items, Type("list", item.type))
            self._check_choices(right, item, items.args if items.op == "list" else ())
            test = make("in", BOOL, self._comparable(left, item, items.type.item), items)
        elif isinstance(op, ast.Eq | ast.NotEq):
            a, b = self._alike(left, right)
            self._check_choices(right, a, [b])
            self._check_choices(left, b, [a])
            return build.compare(OPERATORS[type(op)], self._comparable(left, a, a.type), b)
        else:
            return build.compare(OPERATORS[type(op)], *self._numbers([left, right]))
        return build.invert(test) if isinstance(op, ast.IsNot | ast.NotIn) else test

    def _comparable(self, node: ast.expr, value: Expr, wanted: Type) -> Expr:
        if wanted.optional or wanted.kind == "none":
            raise self.snippet.mistake(node, "compare with None through 'is' or 'is not'")
        if {wanted, wanted.item} & {TENSOR, SCALAR}:
            raise self.snippet.mistake(node, f"values of type {wanted} cannot be compared")
        return self.convert(node, value, wanted)

    def _check_choices(self, node: ast.expr, attr: Expr, others: Sequence[Expr]) -> None:
        choices = self.choices.get(attr.args[0] if attr.op == "present" else attr)
        for other in others:
            if choices and other.op == "const" and other.value not in choices:
                message = f"'{other.value}' is not one of {', '.join(choices)}"
                raise self.snippet.mistake(node, message, did_you_mean(other.name, choices))

    def _subscript(self, node: ast.Subscript) -> Expr:
        items = self.items(node.value)
        if not isinstance(node.slice, ast.Slice):
            return build.index(items, self.typed(node.slice, INT))
        return build.slice_of(items, *self.bounds(node.slice))

    def bounds(self, node: ast.Slice) -> tuple[Expr, Expr, Expr]:
        """The start and stop of a slice, either of which may be None, and its step."""
        start, stop, step = (
            self.typed(part, INT) if part else build.NOTHING
            for part in (node.lower, node.upper, node.step)
        )
        return start, stop, build.ONE if step is build.NOTHING else step

    def sequence(self, nodes: Sequence[ast.expr]) -> Expr:
        plain = [node for node in nodes if not isinstance(node, ast.Starred)]
        if len(nodes) > _LONGEST_LIST:
            message = f"a list in a size expression may have at most {_LONGEST_LIST:,} items"
            raise LimitMistake(self.snippet.at(nodes[_LONGEST_LIST]), message)
        values = dict(zip(plain, self._alike(*plain), strict=True))
        parts = [
            self.items(node.value)
            if isinstance(node, ast.Starred)
            else build.list_of([values[node]])
            for node in nodes
        ]
        if any(part.type.item.kind == "none" or part.type.item.optional for part in parts):
            raise self.snippet.mistake(nodes[0], "a list cannot hold None")
        return build.join(self._unify(nodes, parts))

    def comprehension(
        self, node: ast.ListComp | ast.GeneratorExp, element: Callable[[SizeParser], Expr]
    ) -> Expr:
        inner = self
        clauses: list[Expr] = []
        for clause in node.generators:
            if not isinstance(clause.target, ast.Name) or clause.is_async:
                raise self.snippet.mistake(clause.target, "a comprehension loops over one name")
            items = inner.items(clause.iter)
            local = make("local", items.type.item, value=clause.target.id)
            inner = replace(inner, locals={**inner.locals, local.name: local})
            conditions = (inner.typed(test, BOOL) for test in clause.ifs)
            clauses += [local, items, functools.reduce(build.both, conditions, build.TRUE)]
        value = element(inner)
        if value.type.kind == "none" or value.type.optional:
            raise self.snippet.mistake(node.elt, "a list cannot hold None")
        return make("for", Type("list", value.type), value, *clauses)

    def _call(self, node: ast.Call, name: str) -> Expr:
        if name not in FUNCTIONS:
            note = did_you_mean(name, FUNCTIONS) or f"there are {', '.join(FUNCTIONS)}"
            raise self.snippet.mistake(node.func, f"unknown size function '{name}'", note)
        most = {"range": 3, "min": math.inf, "max": math.inf, "broadcast": math.inf}.get(name, 1)
        if node.keywords or not 1 <= len(node.args) <= most:
            raise self.snippet.mistake(node, f"wrong arguments for '{name}'")
        if name == "broadcast":
            return build.broadcast(self.typed(arg, INTS) for arg in node.args)
        if name == "range":
            bounds = [self.typed(arg, INT) for arg in node.args]
            bounds = [build.ZERO, *bounds] if len(bounds) == 1 else bounds
            return make("range", INTS, *[*bounds, build.ONE][:3])
        first = node.args[0]
        items = self.items(first) if len(node.args) == 1 else self.sequence(node.args)
        if name == "len":
            return build.length(items)
        wanted = BOOL if name in ("all", "any") else FLOAT if items.type.item == FLOAT else INT
        items = self.convert(first, items, Type("list", wanted))
        return make(name, items.type, items) if name == "sorted" else build.reduce(name, items)


def coerce(value: Expr, wanted: Type) -> Expr | None:
    """`value` as `wanted`, where Python would take the one for the other."""
    if value.type == wanted:
        return value
    if wanted.optional:
        inner = value if value is build.NOTHING else coerce(value, wanted.required)
        return inner and make("optional", wanted, inner)
    value = build.present(value)
    if value.type == wanted or (value is build.EMPTY and wanted.kind == "list"):
        return value
    if value.type.kind == wanted.kind == "list":
        if value.op == "list":
            items = [item for arg in value.args if (item := coerce(arg, wanted.item))]
            return build.list_of(items) if len(items) == len(value.args) else None
        if value.op == "for":
            element = coerce(value.args[0], wanted.item)
            return element and make("for", wanted, element, *value.args[1:])
        local = make("local", value.type.item, value="item")
        element = coerce(local, wanted.item)
        return element and make("for", wanted, element, local, value, build.TRUE)
    if value.type == BOOL and wanted in _NUMBERS:
        return coerce(build.choose(value, build.ONE, build.ZERO), wanted)
    if wanted == SCALAR and value.type in (INT, FLOAT):
        return make("boxed", SCALAR, value)
    return build.to_float(value) if wanted == FLOAT and value.type in _NUMBERS else None
