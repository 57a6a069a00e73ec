"""Calls of ops that have kernels of their own, and of their grad ops."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

from opsmith_codegen.formula import structure
from opsmith_codegen.formula.builder import Builder
from opsmith_codegen.formula.frame import callee_frame
from opsmith_codegen.formula.graph import Column, Invocation, Node
from opsmith_codegen.formula.shapes import Shape
from opsmith_codegen.formula.typing_rules import plain
from opsmith_codegen.op import Op
from opsmith_codegen.sizes import build
from opsmith_codegen.sizes.expr import Expr


def arguments_of(call: Node) -> dict[str, list[Node]]:
    invocation: Invocation = call.data
    remaining = iter(call.args)
    slots = zip(invocation.op.spec.inputs, invocation.counts, strict=True)
    return {tensor.name: list(itertools.islice(remaining, count)) for tensor, count in slots}


def _exactly(b: Builder, x: Node, dtype: Column) -> Node:
    """A kernel gets its arguments in memory, so they are rounded to the dtype that it takes."""
    return x if x.dtype == dtype or x.each else b.graph.node("convert", [x], dtype, x.shape)


def _call(
    b: Builder,
    op: Op,
    inputs: Mapping[str, list[Node]],
    attrs: tuple[Expr | Column, ...],
    types: Mapping[str, Column],
) -> Node:
    spec = op.spec
    args = [_exactly(b, x, plain(b.type_of(t, types))) for t in spec.inputs for x in inputs[t.name]]
    counts = tuple(len(inputs[tensor.name]) for tensor in spec.inputs)
    bound = tuple(plain(types[variable.name]) for variable in spec.types)
    return b.graph.node("call", args, (), Shape(), Invocation(op, counts, attrs, bound))


def _types(call: Node) -> dict[str, Column]:
    invocation: Invocation = call.data
    return {
        t.name: column for t, column in zip(invocation.op.spec.types, invocation.types, strict=True)
    }


def _result(b: Builder, call: Node, name: str, shape: Shape, each: Expr | None = None) -> Node:
    spec = call.data.op.spec
    tensor = spec.tensors[name]
    data = (spec.outputs.index(tensor), 0, None if each else 1)
    return b.graph.node("result", [call], b.type_of(tensor, _types(call)), shape, data, each)


def invoke(
    b: Builder,
    op: Op,
    inputs: Mapping[str, list[Node]],
    attrs: Mapping[str, Expr | Column],
    types: Mapping[str, Column],
) -> dict[str, Node]:
    """The outputs that the call has, hidden ones too."""
    spec = op.spec
    frame = callee_frame(b, op.rule, inputs, attrs, types)
    call = _call(b, op, inputs, tuple(attrs[attr.name] for attr in spec.attrs), types)
    results = {}
    for tensor in spec.outputs:
        if tensor.when is None or b.decide(frame.translate(b, tensor.when)):
            shape = frame.translate(b, op.shapes[tensor.name])
            known = (Shape(), shape) if tensor.is_list else (Shape.of(shape), None)
            results[tensor.name] = _result(b, call, tensor.name, *known)
    b.outputs.setdefault(call, (b.position, results))
    return results


def pull_back(b: Builder, call: Node, gradients: Mapping[Node, Node]) -> list[Node | None]:
    """The gradient of each arg of `call`, from those of its results. None where there is none."""
    invocation: Invocation = call.data
    op, inputs = invocation.op, arguments_of(call)
    b.position, results = b.outputs[call]
    if op.grad is None:
        return [None] * len(call.args)

    def gradient_of(result: Node) -> list[Node]:
        if result in gradients:
            return [gradients[result]]
        counts = {r.data[2] for r in gradients if r.data[0] == result.data[0]}
        if result.each and not counts:
            raise b.mistake(f"the gradient of '{op.name}' needs its list output to be used")
        items = [structure.item(b, result, i, n) for n in counts if result.each for i in range(n)]
        zero = b.convert(b.constant(0.0), result.dtype)
        return [gradients.get(x) or b.graph.broadcast(zero, x.shape) for x in items or [result]]

    slots: dict[str, list[Node]] = {}
    for wire in op.wires:
        result = results.get(wire.forward)
        if wire.role == "pass_input":
            slots[wire.slot] = inputs[wire.forward]
        elif wire.role != "input_grad":
            passed = [result] if result else []
            slots[wire.slot] = (
                gradient_of(result) if result and wire.role == "output_grad" else passed
            )
    grad = _call(b, op.grad, slots, invocation.attrs, _types(call))

    named = {wire.forward: wire.slot for wire in op.wires if wire.role == "input_grad"}
    outputs: dict[str, Node] = {}
    flat: list[Node | None] = []
    for name, nodes in inputs.items():
        if name not in named or not nodes:
            flat += [None] * len(nodes)
        elif op.spec.tensors[name].is_list and not nodes[0].each:
            shapes = build.list_of(x.shape.expr for x in nodes)
            whole = outputs[named[name]] = _result(b, grad, named[name], Shape(), shapes)
            flat += [structure.item(b, whole, i, len(nodes)) for i in range(len(nodes))]
        else:
            outputs[named[name]] = _result(b, grad, named[name], nodes[0].shape, nodes[0].each)
            flat.append(outputs[named[name]])
    b.outputs.setdefault(grad, (b.position, outputs))
    return flat
