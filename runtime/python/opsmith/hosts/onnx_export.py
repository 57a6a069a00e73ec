"""Turns the calls of `torch.ops.<library>` into ONNX nodes, for `torch.onnx.export`."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from onnxscript import evaluator, ir
from torch._subclasses.functional_tensor import FunctionalTensorMode

from opsmith import _core
from opsmith.hosts import onnx_nodes
from opsmith.hosts._schema import Attr, Schema, Slot
from opsmith.hosts.onnxruntime import OPSET
from opsmith.hosts.torch import registered

_TWINS = "opsmith_onnx"
_TYPES = {"bool": "BOOL", "float32": "FLOAT", "float64": "DOUBLE"}


class _Values(list[Any]):
    """A list among several results. The exporter names each of those, and asks for its node."""

    def producer(self) -> None:
        return None


def _attr_value(schema: Schema, attr: Attr, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_attr_value(schema, attr, item) for item in value]
    if isinstance(value, ir.Value):
        message = f"{attr.name} depends on a dynamic dim or on data, but ONNX attributes are fixed"
        schema.refuse(message, attr.where)
    if attr.kind != "dtype":
        return value
    # The exporter has made it a number. For None under the keyword `dtype`, that is -1.
    return None if value in (None, -1) else ir.DataType(value).numpy().name


def _described(value: Any) -> tuple[str, list[int | None]]:
    return value.dtype.numpy().name, [dim if isinstance(dim, int) else None for dim in value.shape]


def _new_value(dtype: str, shape: Sequence[int | None]) -> Any:
    element = ir.DataType[_TYPES.get(dtype, dtype.upper())]
    return ir.Value(type=ir.TensorType(element), shape=ir.Shape(shape))


def _dtype_of_absent(
    schema: Schema, slot: Slot, inputs: Sequence[Any], attrs: Sequence[Any]
) -> str:
    """The exporter names every output of a node, and so each needs a type."""
    sources = [x for attr, x in zip(schema.attrs, attrs, strict=True) if attr.name == slot.type]
    for other, value in zip(schema.inputs, inputs, strict=True):
        if other.type == slot.type and not other.accumulator:
            sources += [_described(x)[0] for x in other.items(value)]
    return slot.dtype_given([*sources, *schema.types.get(slot.type, [slot.type])][0])


def _translate(schema: Schema, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Gives what the overload returns, or for an op with mutable inputs, what its twin does."""
    names = [slot.name for slot in schema.inputs] + [attr.name for attr in schema.attrs]
    given = dict(zip(names, args, strict=False)) | kwargs
    inputs = [given.get(slot.name) for slot in schema.inputs]
    attrs = schema.complete_attrs(
        {a.name: _attr_value(schema, a, given[a.name]) for a in schema.attrs if a.name in given}
    )
    slots = list(zip(schema.inputs, inputs, strict=True))
    found = _core.op_infer(schema.op, [list(map(_described, s.items(v))) for s, v in slots], attrs)
    outputs = [
        slot.value([_new_value(*meta) for meta in metas])
        for slot, metas in zip(schema.outputs, found, strict=True)
    ]
    updated = [
        s.map(lambda x: _new_value(*_described(x)), v) if s.mutated else None for s, v in slots
    ]

    flat, attributes = onnx_nodes.arrange(schema, inputs, attrs)
    node = ir.Node(
        schema.built_as,
        schema.name,
        flat,
        ir.convenience.convert_attributes(attributes),
        outputs=[
            _new_value(_dtype_of_absent(schema, slot, inputs, attrs), [0]) if x is None else x
            for slot, x in onnx_nodes.flatten(onnx_nodes.results(schema, updated, outputs))
        ],
        version=OPSET,
    )
    evaluator.default().nodes.append(node)

    if any(slot.mutated for slot in schema.inputs):
        outputs.append([x for s, v in zip(schema.inputs, updated, strict=True) for x in s.items(v)])
    if len(outputs) == 1:
        return ir.Value() if outputs[0] is None else outputs[0]
    return [ir.Value() if x is None else _Values(x) if isinstance(x, list) else x for x in outputs]


@functools.cache
def _twin(overload: Any, schema: Schema) -> Any:
    """The exporter takes no op that writes to its inputs. So while it traces, such an op becomes a
    twin that has one more result, the list of their new values, and copies from those."""
    name = f"{schema.library}__{schema.name}"
    parameters = str(overload._schema).partition("(")[2].rpartition(") -> ")[0]
    returns = ", ".join([*(str(each.type) for each in overload._schema.returns), "Tensor[]"])
    returns = returns.replace("Optional[Tensor]", "Tensor?").replace("List[Tensor]", "Tensor[]")
    plain = re.sub(r"Tensor\(\w+!\)", "Tensor", parameters)
    torch.library.define(f"{_TWINS}::{name}", f"({plain}) -> ({returns})")
    twin = getattr(getattr(torch.ops, _TWINS), name).default

    def mutable(args: Sequence[Any]) -> list[Any]:
        pairs = zip(schema.inputs, args, strict=False)
        return [x for slot, value in pairs if slot.mutated for x in slot.items(value)]

    def on_copies(*args: Any, **kwargs: Any) -> Any:
        pairs = zip(schema.inputs, args, strict=False)
        inputs = [slot.map(torch.clone, value) if slot.mutated else value for slot, value in pairs]
        outputs = overload(*inputs, *args[len(inputs) :], **kwargs)
        if not schema.outputs:
            return mutable(inputs)
        return (*(outputs if len(schema.outputs) > 1 else [outputs]), mutable(inputs))

    def functionalize(mode: Any, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if not torch.onnx.is_in_onnx_export():
            return mode.__torch_dispatch__(func, types, args, kwargs)
        with mode:
            results = twin(*args, **kwargs)
            *outputs, updated = results if schema.outputs else [results]
            for tensor, value in zip(mutable(args), updated, strict=True):
                tensor.copy_(value)
        return tuple(outputs) if len(outputs) > 1 else outputs[0] if outputs else None

    torch.library.impl(f"{_TWINS}::{name}", "default", on_copies)
    torch.library.register_fake(twin, on_copies)
    torch.library.register_torch_dispatch(overload, FunctionalTensorMode, functionalize)
    return twin


def _translation(schema: Schema) -> Callable[..., Any]:
    def translate(*args: Any, **kwargs: Any) -> Any:
        return _translate(schema, args, kwargs)

    return translate


def translations(packages: Collection[str]) -> dict[Any, Callable[..., Any]]:
    table = {}
    for overload, schema in registered().items():
        if schema.package in packages:
            mutates = any(slot.mutated for slot in schema.inputs)
            table[_twin(overload, schema) if mutates else overload] = _translation(schema)
    return table
