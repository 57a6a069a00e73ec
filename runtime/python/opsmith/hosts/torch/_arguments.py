"""An op's arguments as PyTorch has them. `runtime/hosts/torch/boxed.h` gives their order."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from opsmith.hosts import Attr, Schema, Slot

_NAMES = ("bool", "uint8", "int8", "int32", "int64", "float16", "bfloat16", "float32", "float64")
DTYPES = {name: getattr(torch, name) for name in _NAMES}
"""In the order of OpsmithDType."""

_TYPES = {
    "int": "SymInt",
    "axis": "int",
    "float": "float",
    "scalar": "Scalar",
    "bool": "bool",
    "str": "str",
    "enum": "str",
    "dtype": "ScalarType",
}
_DTYPE_WORDS = {"int64": "long", "float32": "float"}
"""Those that a schema can spell."""

_NUMBERS = (int, float, torch.SymInt, torch.SymFloat)


def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def takes_wanted(schema: Schema) -> bool:
    return schema.forward is not None


def per_slot(schema: Schema, result: Any) -> tuple[Any, ...]:
    """What an operator returned, as a value for each output."""
    return (result,) if len(schema.outputs) == 1 else tuple(result or ())


def returned(values: Sequence[Any]) -> Any:
    """The inverse of `per_slot`."""
    return values[0] if len(values) == 1 else tuple(values) if values else None


def _literal(attr: Attr, value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(_literal(attr, item) for item in value)}]"
    if isinstance(value, str):
        return _DTYPE_WORDS.get(value, value) if attr.kind == "dtype" else json.dumps(value)
    return repr(value)


def _default(attr: Attr, parameter: str) -> str | None:
    """None unless PyTorch reads it back as it is: a schema cannot spell every value."""
    value = _listed(attr, attr.default)
    text = _literal(attr, value)
    try:
        read = torch._C.parse_schema(f"op({parameter}={text}) -> ()").arguments[0].default_value
    except (RuntimeError, IndexError, ValueError):
        return None
    return text if attr.kind == "dtype" or _listed(attr, read) == value else None


def signature(schema: Schema, scalar: str = "Scalar") -> str:
    """The part of the operator's schema that follows its name."""
    parameters: list[tuple[str, str | None]] = []
    for i, slot in enumerate(schema.inputs):
        kind = f"Tensor{f'(a{i}!)' * slot.mutated}{'[]' * slot.duplicable}{'?' * slot.dispensable}"
        parameters.append((f"{kind} {slot.name}", "None" if slot.dispensable else None))
    for attr in schema.attrs:
        kind = scalar if attr.kind == "scalar" else _TYPES[attr.kind]
        text = f"{kind}{'[]' * attr.is_list}{'?' * attr.optional} {attr.name}"
        has_default = attr.has_default and scalar == "Scalar"
        parameters.append((text, _default(attr, text) if has_default else None))
    if not schema.inputs:
        parameters.append(("Device? device", "None"))
    if takes_wanted(schema):
        taken = {item.name for items in (schema.inputs, schema.attrs) for item in items}
        name = "wanted"
        while name in taken:
            name += "_"
        parameters.append((f"int {name}", "-1"))

    # Only a parameter that no required one follows may have a default.
    required = max((i + 1 for i, (_, value) in enumerate(parameters) if value is None), default=0)
    texts = [
        f"{text}={value}" if i >= required else text for i, (text, value) in enumerate(parameters)
    ]
    results = ", ".join(f"Tensor{'[]' * slot.duplicable}" for slot in schema.outputs)
    return f"({', '.join(texts)}) -> {results if len(schema.outputs) == 1 else f'({results})'}"


def defaults(schema: Schema) -> tuple[Any, ...]:
    """A value for each of the operator's arguments, which is its default if it has one."""
    attrs = (_torch_attr(attr, attr.default) for attr in schema.attrs)
    last = (-1,) if takes_wanted(schema) else () if schema.inputs else (None,)
    return (*(None for _ in schema.inputs), *attrs, *last)


def ready_types(schema: Schema) -> list[tuple[type, ...]]:
    """For each argument of `lib.torch.<op>`, the types of value that need no preparing."""
    none = type(None)
    types: list[tuple[type, ...]] = [
        () if slot.duplicable else (torch.Tensor, none) for slot in schema.inputs
    ]
    for attr in schema.attrs:
        lone = (torch.dtype,) if attr.kind == "dtype" else (int, float, str)
        types.append((none,) if attr.is_list else (*lone, none))
    # A device must be prepared, and so must a seed that may be on another one.
    return [()] if not schema.inputs or any(s.random for s in schema.inputs) else types


def _listed(attr: Attr, value: Any) -> Any:
    if not attr.is_list or value is None:
        return value
    if isinstance(value, list | tuple | range):
        return tuple(value)
    return (value,) * (attr.length or 1)


def _torch_attr(attr: Attr, value: Any) -> Any:
    def item(x: Any) -> Any:
        if attr.kind == "dtype" and x is not None and not isinstance(x, torch.dtype):
            # NumPy's dtypes and scalar types also have names.
            return DTYPES.get(x.__name__ if isinstance(x, type) else str(x), x)
        return x

    value = _listed(attr, value)
    return tuple(map(item, value)) if attr.is_list and value is not None else item(value)


def _plain(schema: Schema, attr: Attr, value: Any) -> Any:
    """With Python's own numbers in place of tensors and arrays."""
    if isinstance(value, list | tuple):
        return tuple(_plain(schema, attr, item) for item in value)
    if isinstance(value, torch.Tensor) and value.requires_grad and torch.is_grad_enabled():
        advice = "detach it, or make it an input of the op"
        schema.refuse(f"{attr.name} is an attr, so it has no gradient; {advice}", attr.where)
    return value.tolist() if isinstance(value, torch.Tensor | np.ndarray | np.generic) else value


def own_attrs(schema: Schema, arguments: Sequence[Any]) -> list[Any]:
    """The attrs among an operator's arguments, with dtypes by name."""

    def own(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return tuple(map(own, value))
        return dtype_name(value) if isinstance(value, torch.dtype) else value

    return list(map(own, arguments[len(schema.inputs) :][: len(schema.attrs)]))


def _dtype_for_numbers(schema: Schema, slot: Slot, arguments: Sequence[Any]) -> torch.dtype:
    """Python's numbers follow the attr, or the tensors, that have their type variable."""
    if slot.type in DTYPES:
        return DTYPES[slot.dtype_given(slot.type)]
    found = [
        value
        for i, attr in enumerate(schema.attrs)
        if attr.name == slot.type
        and isinstance(value := arguments[len(schema.inputs) + i], torch.dtype)
    ]
    alike = [
        item
        for other, value in zip(schema.inputs, arguments, strict=False)
        if other.type == slot.type and not other.accumulator
        for item in other.items(value)
    ]
    found += [item.dtype for item in alike if isinstance(item, torch.Tensor)]
    if not found:
        kinds = [
            torch.tensor(item).dtype for item in alike if isinstance(item, (*_NUMBERS, list, tuple))
        ]
        found = [kind for kind in kinds if kind.is_floating_point] + kinds
        found = [kind for kind in found[:1] if dtype_name(kind) in schema.types[slot.type]]
    return DTYPES.get(slot.dtype_given(dtype_name(found[0])), found[0]) if found else torch.float32


def _tensor(schema: Schema, slot: Slot, value: Any, arguments: Sequence[Any], device: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value
    if takes_wanted(schema):
        # Only the outline of an input whose data is not read.
        shape, dtype = value
        return torch.empty_strided(shape, (0,) * len(shape), dtype=dtype, device=device)
    if slot.mutated or not isinstance(value, (*_NUMBERS, list, tuple)):
        schema.refuse(f"{slot.name} is a {type(value).__name__}, not a torch.Tensor", slot.where)
    dtype = _dtype_for_numbers(schema, slot, arguments)
    if not dtype.is_floating_point:
        natural = torch.tensor(value)
        is_lossy = natural.is_floating_point() or (dtype == torch.bool and natural.dtype != dtype)
        if is_lossy and natural.numel() != 0:
            schema.refuse(f"{slot.name} holds {value}, but needs {dtype_name(dtype)}", slot.where)
    if isinstance(value, _NUMBERS):
        return torch.full((), value, dtype=dtype, device=device)
    return torch.tensor(value, dtype=dtype, device=device)


def _seed(value: Any, device: Any) -> Any:
    """Drawn from PyTorch's generator, so that `manual_seed` and checkpointing govern it."""
    if value is None:
        return torch.randint(2**62, (2,), dtype=torch.int64, device=device)
    if isinstance(value, int):
        return torch.tensor([value, 0], dtype=torch.int64, device=device)
    return value.to(device) if isinstance(value, torch.Tensor) and device is not None else value


def prepared(schema: Schema, given: Sequence[Any]) -> list[Any]:
    """The operator's arguments, from those of `lib.torch.<op>`, which takes more forms."""
    schema.check_given(given)
    count = len(schema.inputs)
    arguments = list(given)
    for i, attr in enumerate(schema.attrs):
        arguments[count + i] = _torch_attr(attr, _plain(schema, attr, given[count + i]))

    device = None
    for slot, value in zip(schema.inputs, given, strict=False):
        if slot.duplicable and not isinstance(value, list | tuple):
            schema.refuse(f"{slot.name} must be a list of tensors", slot.where)
        for item in [] if slot.random else slot.items(value):
            if isinstance(item, torch.Tensor) and (device is None or device.type == "cpu"):
                device = item.device
    if all(slot.random for slot in schema.inputs) and not takes_wanted(schema):
        # The operator takes the device of its seed, if it has one.
        device = arguments.pop()
        if count == 0:
            arguments.append(torch.empty(0, device=device).device)

    inputs = []
    for slot, value in zip(schema.inputs, given, strict=False):
        items = slot.items(_seed(value, device) if slot.random else value)
        inputs.append(slot.value([_tensor(schema, slot, x, arguments, device) for x in items]))
    return inputs + arguments[count:]
