"""Builds one variant of a formula: typed, shape-checked nodes, and what they need at run time."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from opsmith_codegen.diagnostics import Mistake, Position
from opsmith_codegen.dtypes import INTEGER, describe
from opsmith_codegen.formula.graph import Column, Graph, Node
from opsmith_codegen.formula.shapes import Shape, canonical_dim, dims_that_meet
from opsmith_codegen.formula.typing_rules import Typing, computed, is_float, plain
from opsmith_codegen.model import Check, Spec, Tensor
from opsmith_codegen.op import Op
from opsmith_codegen.shape_rule import item_values
from opsmith_codegen.sizes import build
from opsmith_codegen.sizes.expr import BOOL, FLOAT, INT, SCALAR, Expr, make
from opsmith_codegen.sizes.text import show


class Catalog(Protocol):
    """The ops that a formula may use."""

    def names(self) -> list[str]: ...

    def find(self, name: str, caller: Spec) -> Spec | None:
        """The op that `name` means in a formula of `caller`."""

    def builtin(self, name: str) -> Spec: ...

    def compiled(self, spec: Spec, position: Position) -> Op: ...


@dataclass(frozen=True)
class Guard:
    """A condition on every element, which is checked before anything is written."""

    condition: Node
    shown: Node
    name: str
    text: str
    message: str | None
    position: Position
    applies: tuple[bool, ...]
    """For each binding."""


@dataclass
class Builder:
    spec: Spec
    catalog: Catalog
    answers: list[bool]
    """What `decide` will say, in order. Past their end it says True, and appends that."""
    derivative: Callable[[Builder, Node, int, Node], Node]
    """Applies a primitive's own rule: given its node, which arg, and the node's gradient."""
    graph: Graph = field(default_factory=Graph)
    decisions: dict[Expr, bool] = field(default_factory=dict)
    checks: dict[Expr, Check] = field(default_factory=dict)
    guards: dict[Node, Guard] = field(default_factory=dict)
    sites: dict[Hashable, Node] = field(default_factory=dict)
    """The result of each call, by a key that is the same whenever this formula is built."""
    outputs: dict[Node, tuple[Position, dict[str, Node]]] = field(default_factory=dict)
    """For each call: where it is, and its results by name."""
    declared: dict[Expr, Expr] = field(default_factory=dict)
    """Each input's `.shape` in terms of its signature."""
    terms: int = 0
    """How much of formulas has been read. An op that calls another twice doubles it."""

    def __post_init__(self) -> None:
        self.types = Typing(self.spec)
        self.position = self.spec.position
        for tensor in self.spec.inputs:
            if tensor.shape is not None and not tensor.is_list:
                actual = build.shape(build.present(self.spec.symbols[tensor.name]))
                self.declared[actual] = self.spell_out(_signature(tensor, actual))
        for check in self.spec.checks:
            self._learn(check.condition)

    def _learn(self, condition: Expr) -> None:
        if condition.op == "and":
            for part in condition.args:
                self._learn(part)
        elif condition.op == "==" and condition.args[0].type == INT:
            self.graph.shapes.assume(*(canonical_dim(self.spell_out(a)) for a in condition.args))

    def mistake(self, message: str, note: str | None = None) -> Mistake:
        return Mistake(self.position, message, note)

    def spell_out(self, expr: Expr) -> Expr:
        return build.substitute(expr, self.declared)

    def decide(self, condition: Expr) -> bool:
        """Picks one side of a choice on attrs. The other side becomes another variant."""
        if condition.op == "const":
            return condition is build.TRUE
        if condition.op == "not":
            return not self.decide(condition.args[0])
        if condition.op in ("and", "or"):
            return (all if condition.op == "and" else any)(map(self.decide, condition.args))
        if condition not in self.decisions:
            if len(self.answers) == len(self.decisions):
                self.answers.append(True)
            self.decisions[condition] = self.answers[len(self.decisions)]
        return self.decisions[condition]

    @property
    def condition(self) -> Expr:
        """When this variant is the one to run."""
        total = build.TRUE
        for atom, holds in self.decisions.items():
            total = build.both(total, atom if holds else build.invert(atom))
        return total

    def require(self, condition: Expr, message: str, text: str | None = None) -> None:
        """Has the shape function check something."""
        if condition is build.FALSE:
            raise self.mistake(message if text is None else f"{message}: it needs {text}")
        if condition is not build.TRUE:
            check = Check(condition, text or show(condition), self.position, message)
            self.checks.setdefault(condition, check)

    def require_same_dim(self, a: Expr, b: Expr, message: str) -> None:
        shapes = self.graph.shapes
        if shapes.surely_differ(a, b):
            note = "if they are equal, give them one name, or say so under `checks`"
            both_known = a.integer is not None and b.integer is not None
            raise self.mistake(
                f"{message}: {show(a)} is not {show(b)}", None if both_known else note
            )
        if not shapes.same_dim(a, b):
            self.require(build.compare("==", a, b), message)
            shapes.assume(a, b)

    def require_rank(self, x: Node, rank: int) -> None:
        message = f"this needs a value of rank {rank} or more, but its shape is {x.shape}"
        if rank > len(x.shape.dims):
            self.require(
                build.compare(">=", build.length(x.shape.expr), build.const(rank)), message
            )

    def broadcast_shapes(self, shapes: Sequence[Shape]) -> Shape:
        for pair in dims_that_meet(*shapes):
            message = f"the shapes {' and '.join(map(str, shapes))} do not broadcast"
            self.require_same_dim(*pair, message)
        return self.graph.shapes.broadcast(shapes)

    def conform(self, x: Node, shape: Shape, what: str) -> Node:
        """`x` as a value of exactly `shape`. Only a scalar is repeated to fill it."""
        message = f"{what} has shape {shape}, but the formula gives {x.shape}"
        if x.shape.is_scalar or self.graph.shapes.same(x.shape, shape):
            return self.graph.broadcast(x, shape)
        if x.shape.head == shape.head and len(x.shape.dims) != len(shape.dims):
            raise self.mistake(message)
        for mine, wanted in zip(x.shape.dims[::-1], shape.dims[::-1], strict=False):
            self.require_same_dim(mine, wanted, message)
        if not self.graph.shapes.same(x.shape, shape):
            self.require(build.compare("==", x.shape.expr, shape.expr), message)
        return self.graph.broadcast(x, shape)

    def input(self, name: str, dtype: Column, shape: Shape, each: Expr | None = None) -> Node:
        node = self.graph.node("input", [], dtype, shape, name, each)
        self.graph.names[node] = name
        return node

    def constant(self, value: float) -> Node:
        dtype = {bool: "bool", int: "~int64", float: "~float64"}[type(value)]
        return self.graph.node("const", [], self.types.fixed(dtype), Shape(), value)

    def size(self, value: Expr) -> Node:
        value = build.present(value)
        if value.op == "boxed":
            return self.size(value.args[0])
        if value.type == SCALAR:
            # Only an integer tensor can tell an exact integer from the float nearest to it.
            tensors = self.spec.tensors.values()
            matters = any(d in INTEGER for tensor in tensors for d in self.types.of(tensor))
            if matters and self.decide(make("is_integer", BOOL, value)):
                return self.size(make("integer", INT, value))
            return self.size(build.to_float(value))
        if isinstance(value.value, bool | int | float):
            return self.constant(value.value)
        dtypes = {BOOL: "bool", INT: "~int64", FLOAT: "~float64"}
        if value.type not in dtypes:
            raise self.mistake(f"expected a tensor or a number, but this is {value.type}")
        return self.graph.node("size", [], self.types.fixed(dtypes[value.type]), Shape(), value)

    def convert(self, x: Node, dtype: Column) -> Node:
        if x.dtype == dtype or computed(x.dtype) == computed(dtype):
            return x
        if x.op == "const" and (not isinstance(x.data, float) or all(map(is_float, dtype))):
            return self.graph.node("const", [], dtype, x.shape, x.data)
        return self.graph.node("convert", [x], dtype, x.shape)

    def cast(self, x: Node, dtype: Column) -> Node:
        in_memory = x.op in ("input", "result") and x.dtype == dtype
        return x if in_memory else self.graph.node("cast", [x], dtype, x.shape)

    def meet(self, nodes: Sequence[Node], allowed: Sequence[str], what: str) -> Column:
        """The one dtype in which `what` takes `nodes`."""
        column = self.types.join(nodes, allowed)
        for index, dtype in enumerate(plain(column)):
            if dtype not in allowed:
                got = f"{dtype}{self.types.when(index)}"
                raise self.mistake(f"{what} takes {describe(tuple(allowed))}, but this is {got}")
        return column

    def bind_types(self, callee: Spec, args: dict[str, list[Node]]) -> dict[str, Column]:
        """The dtype of each type variable of `callee` that its inputs set."""
        bound = {}
        for variable in callee.types:
            users = [t for t in callee.inputs if t.dtype == variable.name and not t.accumulator]
            if nodes := [node for tensor in users for node in args[tensor.name]]:
                bound[variable.name] = self.meet(nodes, variable.dtypes, f"'{callee.name}'")
        return bound

    def type_of(self, tensor: Tensor, bound: Mapping[str, Column]) -> Column:
        column = bound.get(tensor.dtype) or self.types.fixed(tensor.dtype)
        return computed(column) if tensor.accumulator else column

    def argument(self, x: Node, tensor: Tensor, bound: Mapping[str, Column], callee: Spec) -> Node:
        """`x` as the input `tensor` of `callee`. A float never silently becomes an integer."""
        wanted = self.type_of(tensor, bound)
        self.check_narrowing(x, wanted, f"the input '{tensor.name}' of '{callee.name}'")
        return self.convert(x, wanted)

    def check_narrowing(self, x: Node, wanted: Column, what: str) -> None:
        if x.dtype == wanted:
            return
        for index, (mine, other) in enumerate(zip(plain(x.dtype), plain(wanted), strict=True)):
            if (is_float(mine) and not is_float(other)) or (other == "bool" and mine != "bool"):
                message = f"{what} is {other}, but this is {mine}{self.types.when(index)}"
                raise self.mistake(message, "convert it with cast(), or compare it")

    def primitive(self, callee: Spec, args: Sequence[Node]) -> Node:
        """An elementwise primitive, on operands that broadcast."""
        named = {tensor.name: [arg] for tensor, arg in zip(callee.inputs, args, strict=True)}
        bound = self.bind_types(callee, named)
        typed = [self.argument(named[t.name][0], t, bound, callee) for t in callee.inputs]
        shape = self.broadcast_shapes([arg.shape for arg in args])
        node = self.graph.node(
            "apply", typed, self.type_of(callee.outputs[0], bound), shape, callee
        )
        return self._differentiable(node)

    def apply(self, name: str, *args: Node | float) -> Node:
        nodes = [arg if isinstance(arg, Node) else self.constant(arg) for arg in args]
        return self.primitive(self.catalog.builtin(name), nodes)

    def reduce(self, callee: Spec, x: Node) -> Node:
        """A reduce primitive, along the last axis, which stays."""
        self.require_rank(x, 1)
        dtype = self.bind_types(callee, {callee.inputs[0].name: [x]})[callee.inputs[0].dtype]
        shape = x.shape.with_dim(-1, build.ONE)
        node = self.graph.node("reduce", [self.convert(x, dtype)], dtype, shape, callee)
        return self._differentiable(node)

    def _differentiable(self, node: Node) -> Node:
        position = self.position

        def pullback(index: int, gradient: Node) -> Node:
            self.position = position
            return self.derivative(self, node, index, gradient)

        self.graph.pullbacks.setdefault(node, pullback)
        return node


def _signature(tensor: Tensor, actual: Expr) -> Expr:
    shape = tensor.shape or ()
    if any(item.value is None for item in shape):
        values = [item.value or part for item, part in item_values(tensor, actual)]
    else:
        values = [item.value for item in shape if item.value]
    parts = zip(shape, values, strict=True)
    return build.join(value if item.starred else build.list_of([value]) for item, value in parts)
