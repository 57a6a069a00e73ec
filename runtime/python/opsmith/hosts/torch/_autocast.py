"""Under autocast, floating inputs take the dtypes that the op needs.

Those that share a type variable take the widest among them, as for PyTorch's own ops that promote.
"""

from __future__ import annotations

import functools
from typing import Any

import torch

from opsmith.hosts import Schema, Slot
from opsmith.hosts.torch._arguments import DTYPES, dtype_name

KEYS = {"AutocastCPU": "cpu", "AutocastCUDA": "cuda"}
_CAST = (torch.float16, torch.bfloat16, torch.float32)
"""Autocast leaves all other dtypes alone."""


def _common_dtype(schema: Schema, variable: str, arguments: tuple[Any, ...]) -> str | None:
    if variable in DTYPES:
        return variable
    for attr, value in zip(schema.attrs, arguments[len(schema.inputs) :], strict=False):
        if attr.name == variable:
            return dtype_name(value)
    tensors = [
        (slot, x)
        for slot, value in zip(schema.inputs, arguments, strict=False)
        if slot.type == variable and not slot.accumulator
        for x in slot.items(value)
    ]
    # What is updated in place cannot be cast.
    dtypes = [x.dtype for slot, x in tensors if slot.mutated] or [x.dtype for _, x in tensors]
    if not dtypes or any(dtype not in _CAST for dtype in dtypes):
        return None
    widest = dtype_name(functools.reduce(torch.promote_types, dtypes))
    return widest if widest in schema.types[variable] else "float32"


def call(schema: Schema, overload: Any, key: str, *arguments: Any) -> Any:
    def cast(slot: Slot, x: Any) -> Any:
        if slot.mutated or x.dtype not in _CAST or x.device.type not in (KEYS[key], "cpu"):
            return x
        common = _common_dtype(schema, slot.type, arguments)
        dtype = common and DTYPES.get(slot.dtype_given(common))
        return x.to(dtype) if dtype in _CAST else x

    keys = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, key))
    with torch._C._ExcludeDispatchKeyGuard(keys):
        inputs = [
            slot.map(functools.partial(cast, slot), value)
            for slot, value in zip(schema.inputs, arguments, strict=False)
        ]
        return overload(*inputs, *arguments[len(inputs) :])
