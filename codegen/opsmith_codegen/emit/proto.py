"""The body of an op's proto maker."""

from __future__ import annotations

from opsmith_codegen.emit import cpp
from opsmith_codegen.model import Attr, Constant, Tensor
from opsmith_codegen.op import Op

_LITERAL_TYPES = {
    "float": "double",
    "scalar": "Scalar",
    "str": "Text",
    "enum": "Text",
    "dtype": "Text",
}


def _fields(method: str, fields: dict[str, str | bool | None], *more: str) -> str:
    given = [
        f".{name} = {'true' if value is True else value}" for name, value in fields.items() if value
    ]
    return cpp.listing(f"op.{method}({{", given, "}" + "".join(f", {text}" for text in more) + ");")


def _unread(op: Op, tensor: Tensor) -> str | None:
    if tensor in op.spec.outputs or tensor.mutable:
        return None
    if op.is_shape_only(tensor):
        return "kShapeOnly"
    unread = op.unread_by.get(tensor.name, ())
    bits = sum(1 << slot for slot, output in enumerate(op.spec.outputs) if output.name in unread)
    # What a mutable input is computed from is always read.
    return bin(bits) if bits and not any(t.mutable for t in op.spec.inputs) else None


def _tensor(op: Op, method: str, tensor: Tensor) -> str:
    return _fields(
        method,
        {
            "name": cpp.string(tensor.name),
            "type": cpp.string(tensor.dtype),
            "shape": tensor.shape_text and cpp.string(tensor.shape_text),
            "where": cpp.string(tensor.position.where),
            "doc": tensor.doc and cpp.string(tensor.doc),
            "accumulator": tensor.accumulator,
            "dispensable": tensor.optional,
            "duplicable": tensor.is_list,
            "mutated": tensor.mutable,
            "strided": tensor.strided,
            "random": tensor.random,
            "intermediate": tensor.intermediate,
            "no_gradient": not tensor.differentiable,
            "on_request": tensor.on_request,
            "unread_by": _unread(op, tensor),
            "dynamic": bool(op.spec.dynamic_axes(tensor)),
            "offsets_of": tensor.offsets_of and cpp.string(tensor.offsets_of),
            "lod": tensor.lod and cpp.string(tensor.lod),
            "view_of": tensor.view_of and cpp.string(tensor.view_of),
        },
    )


def _default(attr: Attr, value: Constant) -> str:
    """As a caller would pass it: enums and dtypes by name."""
    if value is None:
        return "Optional<Index>()"
    if isinstance(value, tuple):
        items = ", ".join(_default(attr, item) for item in value)
        return f"Span<{_LITERAL_TYPES.get(attr.kind, 'Index')}>{{{items}}}"
    return cpp.text_value(value) if isinstance(value, str) else cpp.number(value)


def _attr(attr: Attr) -> str:
    fields = {
        "name": cpp.string(attr.name),
        "type": f"kOpsmithAttr{'DType' if attr.kind == 'dtype' else attr.kind.title()}",
        "where": cpp.string(attr.position.where),
        "doc": attr.doc and cpp.string(attr.doc),
        "choices": attr.kind == "enum" and cpp.string(" ".join(attr.choices)),
        "list": attr.is_list,
        "length": str(attr.length) if attr.length else None,
        "optional": attr.optional,
    }
    return _fields("attr", fields, *([_default(attr, attr.default)] if attr.has_default else []))


def proto_maker(op: Op) -> list[str]:
    spec = op.spec
    lines = [f"op.doc({cpp.string(spec.doc)});"] if spec.doc else []
    for variable in spec.types:
        start = cpp.listing("op.type<", list(map(cpp.element, variable.dtypes)), ">(")
        lines.append(
            cpp.listing(
                start, [cpp.string(variable.name), cpp.string(variable.position.where)], ");"
            )
        )
    lines += [_tensor(op, "input", tensor) for tensor in spec.inputs]
    lines += map(_attr, spec.attrs)
    lines += [_tensor(op, "output", tensor) for tensor in spec.outputs]
    lines += [f"op.check({cpp.string(check.text)});" for check in spec.checks]
    for wire in op.wires:
        names = [wire.forward] if wire.role.startswith("pass") else [wire.forward, wire.slot]
        lines.append(f"op.{wire.role}({', '.join(map(cpp.string, names))});")
    return lines
