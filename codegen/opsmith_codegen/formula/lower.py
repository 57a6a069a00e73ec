"""Reads the Python syntax of a formula into the graph."""

from __future__ import annotations

import ast
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from opsmith_codegen.diagnostics import Position, did_you_mean
from opsmith_codegen.dtypes import DTYPES, INTEGER
from opsmith_codegen.formula import structure
from opsmith_codegen.formula.builder import Builder
from opsmith_codegen.formula.frame import Frame, Value
from opsmith_codegen.formula.graph import Column, Node
from opsmith_codegen.formula.typing_rules import computed, plain
from opsmith_codegen.sizes import build
from opsmith_codegen.sizes.expr import BOOL, FLOAT, INT, MAX_DEPTH, SCALAR, Expr, Type
from opsmith_codegen.sizes.parse import FUNCTIONS
from opsmith_codegen.snippet import Snippet

OPERATORS: dict[type[ast.AST], tuple[str, str]] = {
    ast.Add: ("+", "add"),
    ast.Sub: ("-", "subtract"),
    ast.Mult: ("*", "multiply"),
    ast.Div: ("/", "divide"),
    ast.FloorDiv: ("//", "floor_divide"),
    ast.Mod: ("%", "remainder"),
    ast.Pow: ("**", "power"),
    ast.MatMult: ("@", "matmul"),
    ast.BitAnd: ("&", "bitwise_and"),
    ast.BitOr: ("|", "bitwise_or"),
    ast.BitXor: ("^", "bitwise_xor"),
    ast.Invert: ("~", "invert"),
    ast.USub: ("-", "negative"),
    ast.Eq: ("==", "equal"),
    ast.NotEq: ("!=", "not_equal"),
    ast.Lt: ("<", "less"),
    ast.LtE: ("<=", "less_equal"),
    ast.Gt: (">", "greater"),
    ast.GtE: (">=", "greater_equal"),
}
"""The symbol of each operator, and the built-in op that it stands for."""

_MOST_TERMS = 20_000
_LONGEST_SIZE = 1000
"""A formula's sizes are copied into each use, so a few lines can double one many times over."""


class Calls(Protocol):
    """How functions are applied. It reads formulas in its turn, so it is passed in."""

    def function(self, reader: Reader, node: ast.Call, name: str) -> Value: ...

    def operator(self, reader: Reader, name: str, args: Sequence[Node]) -> Node: ...


@dataclass(slots=True)
class _Pointing:
    """Gives the builder a position for the length of a block."""

    b: Builder
    position: Position

    def __enter__(self) -> None:
        self.b.position, self.position = self.position, self.b.position

    def __exit__(self, *error: object) -> None:
        self.b.position = self.position


@dataclass
class Reader:
    b: Builder
    frame: Frame
    snippet: Snippet
    calls: Calls
    _values: dict[ast.expr, Value] = field(default_factory=dict)
    """Some are asked for twice, which would double the work at each level of nesting."""

    def at(self, node: ast.expr | ast.stmt) -> _Pointing:
        """Mistakes and run-time errors point here, or at the call if this op is being inlined."""
        is_own = self.frame.sizes is None
        return _Pointing(self.b, self.snippet.at(node) if is_own else self.b.position)

    def statement(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                self._name(name, self.value(value))
            case ast.Assign(targets=[target], value=value):
                self._assign(target, self.several(value))
            case ast.AugAssign(target=ast.Name(id=name) as target, op=op, value=value):
                self._name(
                    name, self.value(ast.copy_location(ast.BinOp(target, op, value), statement))
                )
            case _:
                note = "one expression alone serves only for an op with one output"
                message = "expected an assignment, such as `out = x + y`"
                raise self.snippet.mistake(statement, message, note)

    def _name(self, name: str, value: Value) -> None:
        self.frame.values[name] = value
        if isinstance(value, Node):
            self.b.graph.names.setdefault(value, name)

    def _assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            return self._name(target.id, value)
        if not isinstance(target, ast.Tuple | ast.List):
            raise self.snippet.mistake(target, "a formula can assign only to names")
        with self.at(target):
            items = self.unpack(value, len(target.elts))
        for part, item in zip(target.elts, items, strict=True):
            self._assign(part, item)
        return None

    def several(self, node: ast.expr) -> Value:
        """Like `value`, but items in brackets stay apart even if all of them are scalars."""
        match node:
            case ast.List(elts=items) | ast.Tuple(elts=items) if not any(
                isinstance(item, ast.Starred) for item in items
            ):
                return tuple(map(self.value, items))
        return self.value(node)

    def unpack(self, value: Value, count: int) -> Sequence[Value]:
        if isinstance(value, Expr) and value.type.kind == "list":
            sizes = build.present(value)
            fits = build.compare("==", build.length(sizes), build.const(count))
            self.b.require(fits, f"expected {count} values to unpack")
            return [build.index(sizes, build.const(index)) for index in range(count)]
        if isinstance(value, Node) and value.op == "result" and value.each:
            message = f"this list must have {count} tensors"
            self.b.require(
                build.compare("==", build.length(value.each), build.const(count)), message
            )
            return [structure.item(self.b, value, index, count) for index in range(count)]
        if not isinstance(value, tuple) or len(value) != count:
            given = len(value) if isinstance(value, tuple) else 1
            raise self.b.mistake(f"expected {count} values to unpack, but there are {given}")
        return value

    def is_size(self, node: ast.AST) -> bool:
        """Whether it uses no element of any tensor, and only the functions of size expressions."""
        match node:
            case ast.Attribute(attr="shape" | "rank" | "size"):
                return True
            case ast.Compare(ops=[ast.Is() | ast.IsNot()]) | ast.ListComp() | ast.GeneratorExp():
                return True
            case ast.Call(func=ast.Name(id="len")):
                return True
            case ast.Attribute() | ast.Invert() | ast.BitAnd() | ast.BitOr() | ast.BitXor():
                return False
            case ast.Call(func=func, args=args, keywords=keywords):
                is_known = isinstance(func, ast.Name) and func.id in FUNCTIONS
                return is_known and not keywords and all(map(self.is_size, args))
            case ast.Name(id=name):
                value = self.frame.values.get(name)
                is_absent_tensor = value is build.NOTHING and name in self.frame.spec.tensors
                return not (isinstance(value, Node | tuple) or is_absent_tensor)
        return all(map(self.is_size, ast.iter_child_nodes(node)))

    def size(self, node: ast.expr, wanted: Type | None = None) -> Expr:
        if not self.is_size(node):
            note = "only attrs, dims and shapes can go here; to choose by element, use where()"
            raise self.snippet.mistake(node, "this depends on the elements of a tensor", note)
        parser = self.frame.parser(self.b, self.snippet)
        named = self._with_named_tensors(node)
        value = self.b.spell_out(parser.typed(named, wanted) if wanted else parser.parse(named))
        if value.weight > _LONGEST_SIZE or value.depth > MAX_DEPTH:
            note = "name its parts under `let`"
            raise self.snippet.mistake(node, "this size is too long when written out", note)
        return value

    def _with_named_tensors(self, node: ast.expr) -> ast.expr:
        """Lets a size expression take `.shape` of any value, by giving that value a name."""
        for part in ast.walk(node):
            if isinstance(part, ast.Attribute) and not self._is_named(part.value):
                name = f"({ast.unparse(part.value)})"
                self.frame.values[name] = self.tensor(part.value)
                return self._with_named_tensors(_replaced(node, part.value, name))
        return node

    def _is_named(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name):
            value = self.frame.values.get(node.value.id)
            return not isinstance(value, Node) or value.each is not None
        return isinstance(node, ast.Name)

    def dtype(self, node: ast.expr) -> Column:
        match node:
            case ast.Name(id=name) | ast.Constant(value=str(name)) if name in DTYPES:
                return self.b.types.fixed(name)
            case ast.Name(id=name) if name in self.frame.types:
                return plain(self.frame.types[name])
            case ast.Call(func=ast.Name(id="acc"), args=[inner], keywords=[]):
                return computed(self.dtype(inner))
            case ast.Attribute(attr="dtype"):
                return plain(self.tensor(node.value).dtype)
        note = did_you_mean(ast.unparse(node), [*self.frame.types, *DTYPES])
        raise self.snippet.mistake(node, "expected a dtype, such as float32, T or acc(T)", note)

    def tensor(self, node: ast.expr) -> Node:
        value = self.value(node)
        if isinstance(value, Node) and not value.each and value.op != "input":
            return value
        with self.at(node):
            return self.as_tensor(value)

    def as_tensor(self, value: Value) -> Node:
        if isinstance(value, Expr):
            return self.b.size(value)
        if isinstance(value, tuple) or value.each:
            raise self.b.mistake("expected one tensor, but this is several")
        if self.is_absent(value):
            note = f"write `... if {value.data} is None else ...`"
            raise self.b.mistake(f"'{value.data}' may be None here", note)
        return value

    def is_absent(self, value: Value) -> bool:
        return is_absent(self.b, value)

    def value(self, node: ast.expr) -> Value:
        if node not in self._values:
            self._values[node] = value = self._value(node)
            # A derivative's terms follow from the formula's, but a list can double in any.
            self.b.terms += _count(value) - bool(self.frame.gradients)
            if self.b.terms > _MOST_TERMS:
                message = f"with the ops that it calls, this formula has over {_MOST_TERMS:,} terms"
                with self.at(node):
                    raise self.b.mistake(message, "split it into ops that are called in turn")
        return self._values[node]

    def _value(self, node: ast.expr) -> Value:
        if isinstance(node, ast.Name):
            return self.frame.lookup(self.b, self.snippet, node)
        with self.at(node):
            if self.is_size(node) and not self._is_float_arithmetic(node):
                return self.size(node)
            return self._computed(node)

    def _is_float_arithmetic(self, node: ast.expr) -> bool:
        """That follows IEEE rules in the kernel, where a size expression would raise."""
        if not isinstance(node, ast.BinOp):
            return False
        sides = [self.value(side) for side in (node.left, node.right)]
        is_float = (not isinstance(s, Expr) or s.type.required in (FLOAT, SCALAR) for s in sides)
        return isinstance(node.op, ast.Div | ast.Pow) or any(is_float)

    def _computed(self, node: ast.expr) -> Value:
        match node:
            case ast.Attribute(value=ast.Name(id=name), attr="grad") if (
                name in self.frame.gradients
            ):
                return self.frame.gradients[name]
            case ast.UnaryOp(op=ast.UAdd()):
                return self.tensor(node.operand)
            case ast.UnaryOp(op=ast.Not()):
                return self._operator(ast.Invert(), self._truth(node.operand))
            case ast.UnaryOp():
                return self._operator(node.op, self.tensor(node.operand))
            case ast.BinOp() if type(node.op) in OPERATORS:
                return self._operator(node.op, self.tensor(node.left), self.tensor(node.right))
            case ast.BoolOp():
                op = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
                parts = map(self._truth, node.values)
                return functools.reduce(functools.partial(self._operator, op), parts)
            case ast.Compare() if all(type(op) in OPERATORS for op in node.ops):
                sides = [self.tensor(side) for side in (node.left, *node.comparators)]
                tests = map(self._operator, node.ops, sides, sides[1:])
                return functools.reduce(functools.partial(self._operator, ast.BitAnd()), tests)
            case ast.IfExp():
                chosen = self.b.decide(self.size(node.test, BOOL))
                return self.value(node.body if chosen else node.orelse)
            case ast.List() | ast.Tuple():
                return tuple(map(self.value, node.elts))
            case ast.Subscript():
                return self._subscript(self.tensor(node.value), node.slice)
            case ast.Call(func=ast.Name(id=name)):
                return self.calls.function(self, node, name)
            case ast.Call(func=ast.Attribute(attr=name)):
                note = f"functions stand alone, as in {name}(x)"
                raise self.snippet.mistake(node.func, "a formula has no methods or modules", note)
        raise self.snippet.mistake(node, "a formula cannot hold this")

    def _truth(self, node: ast.expr) -> Node:
        value = self.tensor(node)
        if set(value.dtype) != {"bool"}:
            raise self.snippet.mistake(node, "'and', 'or' and 'not' take booleans")
        return value

    def _operator(self, op: ast.AST, *args: Node) -> Node:
        if isinstance(op, ast.Div):
            for index, dtypes in enumerate(zip(*(arg.dtype for arg in args), strict=True)):
                is_tensor = (
                    d in INTEGER or (d[1:] in INTEGER and not a.shape.is_scalar)
                    for d, a in zip(dtypes, args, strict=True)
                )
                if all(is_tensor):
                    message = f"'/' would divide two integer tensors{self.b.types.when(index)}"
                    raise self.b.mistake(message, "use '//', or cast() one of them to a float")
        return self.calls.operator(self, OPERATORS[type(op)][1], args)

    def _subscript(self, x: Node, index: ast.expr) -> Node:
        items = list(index.elts if isinstance(index, ast.Tuple) else [index])
        dots = [i for i, item in enumerate(items) if _is_constant(item, Ellipsis)]
        if len(dots) > 1:
            raise self.snippet.mistake(items[dots[1]], "an index may have only one '...'")
        before, after = (items[: dots[0]], items[dots[0] + 1 :]) if dots else (items, [])
        used = sum(not _is_constant(item, None) for item in before + after)
        if used:
            structure.from_end(self.b, x.shape, -used)
        if before:
            if x.shape.head:
                structure.from_end(self.b, x.shape, 0)
            after = [*before, *[ast.Slice()] * (len(x.shape.dims) - used), *after]

        axis = -1
        for item in reversed(after):
            if _is_constant(item, None):
                x = structure.unsqueeze(self.b, x, axis)
            elif isinstance(item, ast.Slice):
                start, stop, step = (
                    self._bound(part) for part in (item.lower, item.upper, item.step)
                )
                x = structure.sliced(self.b, x, axis, start, stop, step if item.step else build.ONE)
            else:
                x = structure.element(self.b, x, axis, self.size(item, INT))
                x, axis = structure.squeeze(self.b, x, axis), axis + 1
            axis -= 1
        return x

    def _bound(self, node: ast.expr | None) -> Expr:
        return build.NOTHING if node is None else self.size(node, INT)


def is_absent(b: Builder, value: Value) -> bool:
    if isinstance(value, Node) and value.op == "input" and value.data in b.spec.symbols:
        return b.decide(build.is_none(b.spec.symbols[value.data]))
    return value is build.NOTHING


def _count(value: Value) -> int:
    return 1 + sum(map(_count, value)) if isinstance(value, tuple) else 1


def _is_constant(node: ast.expr, value: object) -> bool:
    return isinstance(node, ast.Constant) and node.value is value


def _replaced(root: ast.expr, old: ast.expr, name: str) -> ast.expr:
    """`root` with a name in place of `old`. Only what holds `old` is copied."""

    parents = {child: node for node in ast.walk(root) for child in ast.iter_child_nodes(node)}
    above: set[ast.AST] = set()
    part: ast.AST = old
    while part in parents:
        above.add(part := parents[part])

    def copy(node: object) -> object:
        if node is old:
            return ast.copy_location(ast.Name(name, ast.Load()), old)
        if isinstance(node, list):
            return [copy(item) for item in node]
        if isinstance(node, ast.AST) and node in above:
            fields = {field: copy(value) for field, value in ast.iter_fields(node)}
            return ast.copy_location(type(node)(**fields), node)
        return node

    result = copy(root)
    assert isinstance(result, ast.expr)
    return result
