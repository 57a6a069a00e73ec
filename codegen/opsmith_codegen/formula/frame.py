"""What the names in one formula mean: the op's own, or those of an op that is being inlined."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from opsmith_codegen.formula.builder import Builder
from opsmith_codegen.formula.graph import Column, Node
from opsmith_codegen.formula.shapes import Shape
from opsmith_codegen.model import Check, Spec
from opsmith_codegen.shape_rule import Axis, Expect, Match, ShapeRule, Solve, Step, item_values
from opsmith_codegen.sizes import build
from opsmith_codegen.sizes.expr import INT, INTS, TENSOR, TEXT, Expr, Type, make
from opsmith_codegen.sizes.parse import CONSTANTS, SizeParser, coerce, unknown_name
from opsmith_codegen.snippet import Snippet

Value: TypeAlias = "Node | Expr | tuple[Value, ...]"
"""A tensor; a size, attr or None; or the results of a call, or a list of tensors."""

KEPT = make("kept", INTS)
"""Stands for the `kept` of a reduction that is fused, whose result has that shape already."""


@dataclass
class Frame:
    spec: Spec
    values: dict[str, Value]
    types: Mapping[str, Column]
    sizes: Mapping[Expr, Expr] | None = None
    """For an inlined op: its attrs, dims and inputs in the caller's terms."""
    gradients: Mapping[str, Node] = field(default_factory=dict)
    site: tuple[object, ...] = ()
    """The calls that led here."""

    def translate(self, b: Builder, expr: Expr) -> Expr:
        return b.spell_out(expr) if self.sizes is None else build.substitute(expr, self.sizes)

    def lookup(self, b: Builder, snippet: Snippet, name: ast.Name) -> Value:
        if name.id in self.values:
            return self.values[name.id]
        if name.id in self.spec.symbols:
            return self.translate(b, self.spec.symbols[name.id])
        if name.id in CONSTANTS:
            return build.const(CONSTANTS[name.id])
        if any(name.id in attr.choices for attr in self.spec.attrs):
            return build.const(name.id)
        if name.id in self.spec.tensors:
            raise snippet.mistake(name, f"the output '{name.id}' is used before it is set")
        kinds = dict.fromkeys(self.values, "value") | {
            n: s.op for n, s in self.spec.symbols.items()
        }
        raise unknown_name(snippet, name, kinds)

    def parser(self, b: Builder, snippet: Snippet) -> SizeParser:
        def lookup(name: ast.Name) -> Expr:
            value = self.lookup(b, snippet, name)
            if isinstance(value, Node) and value.op == "input" and value.data in b.spec.symbols:
                return b.spec.symbols[value.data]
            if value is build.NOTHING and name.id in self.spec.symbols and self.sizes:
                # An absent input keeps its type, for the branch that is not taken.
                return self.translate(b, self.spec.symbols[name.id])
            return as_size(value)

        choices = {self.spec.symbols[attr.name]: attr.choices for attr in self.spec.attrs}
        return SizeParser(snippet, lookup, choices)


def as_size(value: Value) -> Expr:
    """What a size expression sees of a value."""
    if isinstance(value, tuple):
        return build.list_of(map(as_size, value))
    if isinstance(value, Expr):
        return value
    if value.each is None:
        return build.shaped(value.shape.expr)
    if value.each.op == "for" and len(value.each.args) == 4 and value.each.args[0].op == "shape":
        return value.each.args[2]
    local = make("local", INTS, value="shape")
    return make("for", Type("list", TENSOR), build.shaped(local), local, value.each, build.TRUE)


def shapes_of(tensors: Expr) -> Expr:
    """The list of the shapes of a list of tensors."""
    local = make("local", TENSOR, value="tensor")
    return make("for", Type("list", INTS), build.shape(local), local, tensors, build.TRUE)


def own_frame(b: Builder) -> Frame:
    """The frame of the op that is being compiled."""
    values: dict[str, Value] = {}
    for tensor in b.spec.inputs:
        symbol, dtype = b.spec.symbols[tensor.name], b.types.of(tensor)
        if tensor.is_list:
            values[tensor.name] = b.input(tensor.name, dtype, Shape(), shapes_of(symbol))
        else:
            shape = Shape.of(b.spell_out(build.shape(build.present(symbol))))
            values[tensor.name] = b.input(tensor.name, dtype, shape)
    return Frame(b.spec, values, {t.name: b.types.variable(t.name) for t in b.spec.types})


def bind_callee(
    b: Builder,
    rule: ShapeRule,
    inputs: Mapping[str, list[Node]],
    attrs: Mapping[str, Expr | Column],
    types: Mapping[str, Column],
) -> tuple[Frame, dict[str, Expr]]:
    """The frame of one use of an op, and its arguments as sizes. Nothing is checked yet."""
    values: dict[str, Value] = {}
    for tensor in rule.spec.inputs:
        nodes = inputs[tensor.name]
        is_literal = tensor.is_list and not (nodes and nodes[0].each)
        values[tensor.name] = tuple(nodes) if is_literal else nodes[0] if nodes else build.NOTHING
    arguments = {name: as_size(value) for name, value in values.items()}
    for name, value in attrs.items():
        arguments[name] = value if isinstance(value, Expr) else _dtype_name(b, value)
    return Frame(rule.spec, values, types, _bind_sizes(rule, arguments)), arguments


def callee_frame(
    b: Builder,
    rule: ShapeRule,
    inputs: Mapping[str, list[Node]],
    attrs: Mapping[str, Expr | Column],
    types: Mapping[str, Column],
) -> Frame:
    """Runs a callee's shape rule on what is known of its arguments."""
    frame, arguments = bind_callee(b, rule, inputs, attrs, types)
    for step in (*rule.attr_checks, *rule.steps):
        require_step(b, frame, arguments, step)
    return frame


def _dtype_name(b: Builder, column: Column) -> Expr:
    """A dtype attr, as size expressions see it. They cannot see what an input's dtype is."""
    for attr in b.spec.attrs:
        if attr.name in b.spec.bindings[0] and b.types.variable(attr.name) == column:
            return b.spec.symbols[attr.name]
    return build.const(column[0]) if len(set(column)) == 1 else make("undefined", TEXT)


def _bind_sizes(rule: ShapeRule, arguments: Mapping[str, Expr]) -> dict[Expr, Expr]:
    """The meaning of each of a callee's symbols."""
    sizes = {}
    for name, value in arguments.items():
        symbol = rule.spec.symbols[name]
        sizes[symbol] = coerce(value, symbol.type) or value
    for symbol, definition in rule.definitions.items():
        value = build.substitute(definition, sizes)
        is_long = value.weight > 12 and symbol.op == "attr"
        sizes[symbol] = make("let", value.type, value, value=symbol.name) if is_long else value
    return sizes


def require_step(b: Builder, frame: Frame, arguments: Mapping[str, Expr], step: Step) -> None:
    """One step of a callee's shape rule. What cannot be told now, the caller checks later."""
    callee, sizes = frame.spec, frame.sizes or {}
    if isinstance(step, Check):
        why = f"in the call of '{callee.name}'" + (f", {step.message}" if step.message else "")
        b.require(build.substitute(step.condition, sizes), why, step.text)
    elif isinstance(step, Axis):
        given = arguments[step.attr.name]
        _check_axis(b, step, coerce(given, callee.symbols[step.attr.name].type) or given, sizes)
    elif not step.tensor.is_list and arguments[step.tensor.name] is not build.NOTHING:
        _check_shape(b, callee, step, build.shape(arguments[step.tensor.name]), sizes)


def _check_axis(b: Builder, step: Axis, given: Expr, sizes: Mapping[Expr, Expr]) -> None:
    assert step.attr.axis_of
    if build.is_none(given) is build.TRUE:
        return
    rank = build.length(build.shape(build.substitute(step.attr.axis_of, sizes)))
    axes = build.present(given) if step.attr.is_list else build.list_of([build.present(given)])
    local, items = make("local", INT, value="axis"), make("local", INTS, value="axes")
    inside = build.both(
        build.compare("<=", build.negate(rank), local), build.compare("<", local, rank)
    )
    each = make("for", Type("list", inside.type), inside, local, items, build.TRUE)
    condition = build.reduce("all", build.substitute(each, {items: axes}))
    b.require(build.either(build.is_none(given), condition), "an axis is out of range")


def _check_shape(
    b: Builder, callee: Spec, step: Match | Expect | Solve, shape: Expr, sizes: Mapping[Expr, Expr]
) -> None:
    tensor, known = step.tensor, Shape.of(shape)
    message = f"'{callee.name}' needs {tensor.name}: {tensor.type_text}, but gets shape {known}"

    def same(actual: Expr, wanted: Expr) -> None:
        wanted = build.substitute(wanted, sizes)
        if wanted.type == INT:
            pair = Shape.of(build.list_of([actual, wanted]))
            b.require_same_dim(pair.dims[0], pair.dims[1], message)
        elif not b.graph.shapes.same(Shape.of(actual), Shape.of(wanted)):
            b.require(build.compare("==", actual, wanted), message)

    if isinstance(step, Match):
        signature = tensor.shape or ()
        fixed = sum(not item.starred for item in signature)
        if fixed == len(signature) or fixed > len(known.dims):
            relation = "==" if fixed == len(signature) else ">="
            b.require(build.compare(relation, build.length(shape), build.const(fixed)), message)
        for item, part in item_values(tensor, shape):
            if item.binds and item.value:
                same(part, item.value)
    elif isinstance(step, Solve):
        product = build.arithmetic("*", step.scale, step.dim)
        same(
            build.index(shape, build.const(step.axis)), build.arithmetic("+", product, step.offset)
        )
    else:
        same(shape if step.axis is None else build.index(shape, build.const(step.axis)), step.value)
