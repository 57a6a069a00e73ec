"""An op's outputs without their data, for `torch.compile`, `torch.export` and the meta device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from opsmith._sizes import Dynamic
from opsmith.hosts import Meta, Schema
from opsmith.hosts.torch import _arguments


def hint(dim: Any) -> int | None:
    """The value that a symbolic size has in this trace. To look at it adds no guard."""
    value = dim.node.hint if isinstance(dim, torch.SymInt) else dim
    return value if isinstance(value, int) else None


def _concrete(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_concrete, value))
    if isinstance(value, torch.SymInt | torch.SymBool):
        return int(value)
    return float(value) if isinstance(value, torch.SymFloat) else value


def attrs_of(schema: Schema, arguments: Sequence[Any]) -> list[Any]:
    """For `Schema.infer`, to which only an int may be symbolic."""
    attrs = zip(schema.attrs, _arguments.own_attrs(schema, arguments), strict=True)
    return [value if attr.kind == "int" else _concrete(value) for attr, value in attrs]


def infer(schema: Schema, inputs: Sequence[Any], arguments: Sequence[Any]) -> list[Any]:
    """The Meta of each output that is wanted, given that of each input."""
    metas = schema.infer(inputs, attrs_of(schema, arguments), hint)
    wanted = arguments[-1] if _arguments.takes_wanted(schema) else -1
    return [metas[i] if wanted >> i & 1 else s.value([]) for i, s in enumerate(schema.outputs)]


def meta_of(tensor: Any) -> Meta:
    return Meta(_arguments.dtype_name(tensor.dtype), tuple(tensor.shape))


def _device(schema: Schema, arguments: Sequence[Any]) -> Any:
    if not schema.inputs:
        return arguments[-1] or "cpu"
    tensors = [(s, x) for s, v in zip(schema.inputs, arguments, strict=False) for x in s.items(v)]
    leader = next((pair for pair in tensors if pair[1].device.type != "cpu"), None)
    if leader is None:
        return "cpu"
    device = leader[1].device
    for slot, x in tensors:
        is_portable = x.device.type == "cpu" and not slot.mutated and (slot.random or x.dim() == 0)
        if x.device != device and not is_portable:
            message = f"{slot.name} is on {x.device}, but {leader[0].name} is on {device}"
            schema.refuse(message, slot.where)
    return device


def outputs(schema: Schema, *arguments: Any) -> Any:
    inputs = [slot.map(meta_of, x) for slot, x in zip(schema.inputs, arguments, strict=False)]
    metas, device = infer(schema, inputs, arguments), _device(schema, arguments)
    decided: dict[str, Any] = {}

    def size(dim: Any) -> Any:
        if not isinstance(dim, Dynamic):
            return dim
        if dim.name not in decided:
            bound = dim.bound if isinstance(dim.bound, int) else None
            context = torch.library.get_ctx()
            decided[dim.name] = 0 if bound == 0 else context.new_dynamic_size(max=bound)
        return decided[dim.name]

    def empty(meta: Meta) -> Any:
        dtype = _arguments.DTYPES[meta.dtype]
        return torch.empty(list(map(size, meta.shape)), dtype=dtype, device=device)

    return _arguments.returned(
        [s.map(empty, x) for s, x in zip(schema.outputs, metas, strict=True)]
    )
