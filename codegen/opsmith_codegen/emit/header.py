"""An op's header: the arguments that its kernels receive, and the typed function that calls it."""

from __future__ import annotations

from dataclasses import dataclass

from opsmith_codegen.emit import cpp
from opsmith_codegen.emit.cpp_shapes import kernel_sizes
from opsmith_codegen.emit.render import render
from opsmith_codegen.model import Spec, Tensor
from opsmith_codegen.op import Op


@dataclass(frozen=True)
class _Member:
    spec: Spec
    fields: list[str]
    signature: str
    call: str


def _tensor_field(op: Op, tensor: Tensor, source: str) -> str:
    kind = "Out" if tensor in op.spec.results else "In"
    kind += f"{'List' * tensor.is_list}<{cpp.tensor_element(op.spec, tensor)}>"
    notes = [
        tensor.shape_text,
        tensor in op.spec.inputs and op.is_shape_only(tensor) and "shape only",
        "may be unwanted" if tensor.on_request else tensor.optional and "may be absent",
    ]
    note = cpp.comment("; ".join(text for text in notes if text))[:60]
    return f"{kind} {cpp.identifier(tensor.name)} = raw.{source};{note and '  // '}{note}"


def _fields(forward: Spec, op: Op) -> list[str]:
    spec = op.spec
    fields = [_tensor_field(op, tensor, f"input({i})") for i, tensor in enumerate(spec.inputs)]
    for i, attr in enumerate(spec.attrs):
        kind = cpp.attr_type(forward, attr)
        fields.append(f"{kind} {cpp.identifier(attr.name)} = raw.attr<{kind}>({i});")
    fields += [_tensor_field(op, tensor, f"output({i})") for i, tensor in enumerate(spec.outputs)]
    for i, size in enumerate(kernel_sizes(spec)):
        kind = cpp.size_type(size.type, "Index")
        fields.append(f"{kind} {cpp.identifier(size.name)} = raw.size<{kind}>({i});")
    for i, dim in enumerate(spec.dynamic):
        fields.append(f"DynamicDim {cpp.identifier(dim.name)} = raw.dynamic_dim({i});")
    return fields


def _parameters(forward: Spec, spec: Spec) -> list[str]:
    parameters: list[tuple[str, str | None]] = []
    for tensor in spec.inputs:
        kind = (
            "Span<Tensor>" if tensor.is_list else f"const Tensor{'*' if tensor.optional else '&'}"
        )
        parameters.append(
            (f"{kind} {cpp.identifier(tensor.name)}", "nullptr" if tensor.optional else None)
        )
    for attr in spec.attrs:
        default = cpp.attr_value(forward, attr, attr.default) if attr.has_default else None
        parameters.append((f"{cpp.attr_type(forward, attr)} {cpp.identifier(attr.name)}", default))
    last_required = max((i for i, (_, default) in enumerate(parameters) if not default), default=-1)
    return [
        text if i <= last_required else f"{text} = {default}"
        for i, (text, default) in enumerate(parameters)
    ]


def _member(forward: Spec, op: Op) -> _Member:
    spec = op.spec
    results = [
        f"typename Api::{'Hidden' if t.intermediate else 'Many' if t.is_list else 'One'}"
        for t in spec.outputs
    ]
    names = [tensor.name for tensor in spec.inputs] + [attr.name for attr in spec.attrs]
    target = cpp.listing(
        "return Api::template call<",
        [f"entries::OPSMITH_NAMESPACE::op_{spec.name}", *results],
        ">(",
    )
    return _Member(
        spec,
        _fields(forward, op),
        cpp.listing(f"auto {cpp.identifier(spec.name)}(", _parameters(forward, spec), ")"),
        cpp.listing(target, list(map(cpp.identifier, names)), ");")
        if "\n" not in target
        else f"{target}{', '.join(map(cpp.identifier, names))});",
    )


def header(op: Op) -> str:
    spec = op.spec
    names = [
        n
        for m in op.family
        for n in (m.name, *m.spec.symbols, *m.spec.tensors, *m.spec.bindings[0])
    ]
    return render(
        "header.h",
        spec,
        members=[_member(spec, member) for member in op.family],
        enums=[attr for attr in spec.attrs if attr.kind == "enum"],
        macros=cpp.possible_macros(names),
        has_kernel=any(member.spec.kernels for member in op.family),
    )
