"""Runs the formula, `values` conditions and `grad` rules of one op in a frame."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import replace

from opsmith_codegen.diagnostics import Mistake
from opsmith_codegen.formula.autodiff import zeros_like
from opsmith_codegen.formula.builder import Builder, Guard
from opsmith_codegen.formula.frame import Frame, Value
from opsmith_codegen.formula.graph import POINTWISE, SCALARS, Cut, Node, walk
from opsmith_codegen.formula.lower import Calls, Reader, is_absent
from opsmith_codegen.formula.shapes import Shape
from opsmith_codegen.formula.typing_rules import plain
from opsmith_codegen.model import Tensor, shape_value
from opsmith_codegen.sizes import build, linear


def _guard_offsets(b: Builder, frame: Frame, tensor: Tensor, offsets: Node) -> None:
    """They start at 0, never fall, and end at the row count; so each is safe to use."""
    owner = frame.values[tensor.offsets_of or ""]
    assert isinstance(owner, Node)
    position = tensor.position if frame.sizes is None else b.position
    name = tensor.name if frame.sizes is None else f"{tensor.name} of {frame.spec.name}"
    steps = linear.combine("-", offsets.shape.last, build.ONE)
    if not linear.at_most(build.ZERO, steps):
        b.require(build.compare(">=", steps, build.ZERO), f"{name} cannot be empty")
    first, last, before, after = (
        b.graph.slice(offsets, Cut(-1, start), length)
        for length, other in ((build.ONE, steps), (steps, build.ONE))
        for start in (build.ZERO, other)
    )
    rows = b.size(build.index(owner.shape.expr, build.ZERO))
    always, x = (True,) * len(offsets.dtype), tensor.name
    message = f"{x} must rise from 0 to the row count of {tensor.offsets_of}"
    for condition, shown, text in (
        (b.apply("equal", first, 0), first, f"{x}[:1] == 0"),
        (b.apply("less_equal", before, after), after, f"{x}[:-1] <= {x}[1:]"),
        (b.apply("equal", last, rows), last, f"{x}[-1:] == {tensor.offsets_of}.shape[0]"),
    ):
        guard = Guard(condition, shown, name, text, message, position, always)
        b.guards.setdefault(condition, guard)


def guard_values(b: Builder, frame: Frame, calls: Calls) -> None:
    for tensor in frame.spec.inputs:
        x = frame.values[tensor.name]
        if tensor.offsets_of and isinstance(x, Node) and not is_absent(b, x):
            _guard_offsets(b, frame, tensor, x)
        if not tensor.values or not isinstance(x, Node):
            continue
        snippet = tensor.values.condition
        applies = tuple(dtype in tensor.values.dtypes for dtype in plain(x.dtype))
        others = {t.name for t in frame.spec.inputs if t is not tensor}
        reader = Reader(b, frame, snippet, calls)
        if not any(applies) or reader.is_absent(x):
            continue
        with reader.at(snippet.expression):
            condition = reader.tensor(snippet.expression)
            if set(condition.dtype) != {"bool"}:
                raise b.mistake("`values` must be a condition, such as 0 <= ids < V")
            if frame.sizes is None and any(
                n.op == "input" and n.data in others for n in walk([condition])
            ):
                raise b.mistake(f"`values` may use no tensor but '{tensor.name}' itself")
            name = tensor.name if frame.sizes is None else f"{tensor.name} of {frame.spec.name}"
            guard = Guard(
                condition, x, name, snippet.text, tensor.values.message, b.position, applies
            )
            b.guards.setdefault(condition, guard)


def apply_rule(b: Builder, frame: Frame, name: str, calls: Calls) -> Node:
    """The gradient of the input `name`, by its formula under `grad`."""
    snippet = frame.spec.grad.rules.get(name)
    if snippet is None:
        message = f"this needs the gradient of '{frame.spec.name}' for '{name}', which has none"
        raise b.mistake(message, "wrap that argument in stop_gradient(), or write a `grad` formula")
    scratch = replace(frame, values=dict(frame.values))
    reader = Reader(b, scratch, snippet, calls)
    *setup, last = snippet.statements
    for statement in setup:
        reader.statement(statement)
    if not isinstance(last, ast.Expr):
        raise snippet.mistake(last, f"a `grad` formula ends with the gradient of '{name}' itself")
    with reader.at(last):
        value = reader.value(last.value)
        given = frame.values[name]
        if isinstance(given, Node) and given.each and isinstance(value, Node) and value.each:
            return value
        return reader.as_tensor(value)


def run_formula(b: Builder, frame: Frame, calls: Calls) -> dict[str, Node]:
    """The new value of each output and mutable input, with the dtype and shape declared for it."""
    spec, snippet = frame.spec, frame.spec.formula
    assert snippet
    reader = Reader(b, frame, snippet, calls)
    before = dict(frame.values)
    match snippet.statements:
        case [ast.Expr(value=value)] if len(spec.results) == 1:
            frame.values[spec.results[0].name] = reader.value(value)
        case statements:
            for statement in statements:
                reader.statement(statement)

    results = {}
    for tensor in spec.results:
        if tensor.when and not b.decide(frame.translate(b, tensor.when)):
            continue
        if tensor.mutable and reader.is_absent(before[tensor.name]):
            continue
        if tensor.name not in frame.values:
            raise Mistake(snippet.span(0, 1), f"the formula never sets the output '{tensor.name}'")
        with reader.at(_last_setter(snippet.statements, tensor.name)):
            results[tensor.name] = _declared(reader, tensor, before.get(tensor.name))
    return results


def _last_setter(statements: list[ast.stmt], name: str) -> ast.stmt:
    for statement in reversed(statements):
        stored = (
            n
            for n in ast.walk(statement)
            if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
        )
        if any(n.id == name for n in stored):
            return statement
    return statements[-1]


def _declared(reader: Reader, tensor: Tensor, old: Value | None) -> Node:
    b, frame = reader.b, reader.frame
    value, dtype = frame.values[tensor.name], b.type_of(tensor, frame.types)
    if tensor.is_list:
        if (
            not isinstance(value, Node)
            or value.op != "result"
            or not value.each
            or value.dtype != dtype
        ):
            raise b.mistake(
                f"a formula can set the list '{tensor.name}' only to one that a call gives"
            )
        return value
    x = reader.as_tensor(value)
    b.check_narrowing(x, dtype, f"'{tensor.name}'")
    x = b.convert(x, dtype)
    if isinstance(old, Node):
        return b.conform(x, old.shape, f"'{tensor.name}'")
    if tensor.shape is None:
        return x
    shape = Shape.of(frame.translate(b, shape_value(tensor.shape)))
    return b.conform(x, shape, f"'{tensor.name}'")


def inline(b: Builder, frame: Frame, calls: Calls) -> list[Value]:
    """The visible outputs of an op that another's formula uses. Its `grad` rules still apply."""
    spec = frame.spec
    guard_values(b, frame, calls)
    ruled = {
        tensor.name: x
        for tensor in spec.inputs
        if isinstance(x := frame.values[tensor.name], Node)
        and (tensor.name in spec.grad.rules or not spec.grad.exists)
    }
    stopped = {name: b.graph.node("stop", [x], x.dtype, x.shape) for name, x in ruled.items()}
    results = run_formula(b, replace(frame, values={**frame.values, **stopped}), calls)

    outputs: dict[str, Value] = dict.fromkeys((t.name for t in spec.outputs), build.NOTHING)
    carriers = {name: x for name, x in results.items() if spec.tensors[name].differentiable}
    for name, x in results.items():
        outputs[name] = x if name in carriers else b.graph.node("stop", [x], x.dtype, x.shape)
    if ruled and carriers:
        _attach_rules(b, frame, calls, ruled, carriers, outputs)
    return [outputs[tensor.name] for tensor in spec.visible_outputs]


def _is_pointwise(frame: Frame, value: Node) -> bool:
    arguments = {x for x in frame.values.values() if isinstance(x, Node)}
    body = walk([value], lambda node: () if node in arguments else node.args)
    kinds = (*POINTWISE, *SCALARS, "stop")
    return all(n in arguments or n.op in kinds or (n.op == "custom" and n.data[0]) for n in body)


def _attach_rules(
    b: Builder,
    frame: Frame,
    calls: Calls,
    ruled: dict[str, Node],
    carriers: dict[str, Node],
    outputs: dict[str, Value],
) -> None:
    """Makes each output that carries a gradient lead to the rules, which see them all at once."""
    use = (frame.site, *frame.values.values())
    rules = b.graph.node("rules", list(ruled.values()), (), Shape(), use)
    marked = {}
    for name, x in carriers.items():
        key = (len(carriers) == 1 and _is_pointwise(frame, x), name)
        outputs[name] = marked[name] = b.graph.node("custom", [x, rules], x.dtype, x.shape, key)
    position = b.position

    def apply(index: int, gradients: Mapping[Node, Node]) -> Node:
        b.position = position
        named = {name: gradients.get(x) or zeros_like(b, x) for name, x in marked.items()}
        known = replace(frame, values=frame.values | outputs, gradients=named)
        return apply_rule(b, known, list(ruled)[index], calls)

    b.graph.rules[rules] = apply
