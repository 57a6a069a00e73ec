"""An op under `torch.vmap`: one call for the whole batch where it allows that, or else a loop."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch

from opsmith.hosts import Meta, Schema, Slot
from opsmith.hosts._batching import Fold, fold
from opsmith.hosts.torch import _arguments, _fake

_Mapped = list[list[tuple[Any, bool]]]
"""For each input, each tensor, and whether it is mapped; if so, along its first dim."""


def _mapped(slot: Slot, value: Any, dim: Any) -> list[tuple[Any, bool]]:
    tensors = slot.items(value)
    dims = dim if slot.duplicable and dim is not None else [dim] * len(tensors)
    pairs = zip(tensors, dims, strict=True)
    return [(x, False) if at is None else (x.movedim(at, 0), True) for x, at in pairs]


def _example(x: Any, is_mapped: bool) -> Meta:
    dtype, shape = _fake.meta_of(x)
    return Meta(dtype, shape[1:] if is_mapped else shape)


def _in_turn(
    schema: Schema, overload: Any, size: int, inputs: _Mapped, rest: Sequence[Any]
) -> list[Any]:
    examples = []
    for i in range(size):
        values = [
            slot.value([x[i] if is_mapped else x for x, is_mapped in items])
            for slot, items in zip(schema.inputs, inputs, strict=True)
        ]
        examples.append(_arguments.per_slot(schema, overload(*values, *rest)))
    return [
        slot.value([torch.stack(column) for column in zip(*map(slot.items, values), strict=True)])
        for slot, values in zip(schema.outputs, zip(*examples, strict=True), strict=True)
    ]


def _fold(
    schema: Schema,
    size: Any,
    inputs: _Mapped,
    examples: Sequence[Any],
    outputs: Sequence[Any],
    arguments: Sequence[Any],
) -> Fold | None:
    mapped = [i for i, items in enumerate(inputs) if any(is_mapped for _, is_mapped in items)]
    wanted = [i for i, meta in enumerate(outputs) if meta]
    infer = functools.partial(schema.infer, concrete=_fake.hint)
    return fold(schema, size, examples, _fake.attrs_of(schema, arguments), mapped, wanted, infer)


def _at_once(
    schema: Schema, overload: Any, plan: Fold, inputs: _Mapped, rest: Sequence[Any]
) -> Sequence[Any]:
    values = []
    for items, shape in zip(inputs, plan.shapes, strict=True):
        x, is_mapped = items[0] if items else (None, False)
        if x is not None and shape is not None:
            x = x.view(shape) if is_mapped else x.expand(shape)
        values.append(x)
    attrs = [
        new if attr.kind == "axis" else old
        for attr, old, new in zip(schema.attrs, rest, plan.attrs, strict=False)
    ]
    return _arguments.per_slot(schema, overload(*values, *attrs, *rest[len(attrs) :]))


def call(schema: Schema, overload: Any, info: Any, dims: Sequence[Any], *arguments: Any) -> Any:
    count, size = len(schema.inputs), info.batch_size
    dims, rest = [*dims, *[None] * count][:count], arguments[count:]
    inputs = list(map(_mapped, schema.inputs, arguments, dims))
    for slot, items in zip(schema.inputs, inputs, strict=True):
        if slot.mutated and not all(is_mapped for _, is_mapped in items):
            schema.refuse(f"{slot.name} is updated in place, so vmap must map over it", slot.where)
    for slot in schema.outputs:
        if slot.dynamic:
            schema.refuse(
                f"vmap cannot stack {slot.name}, whose shape depends on the data", slot.where
            )

    examples = [
        slot.value([_example(*item) for item in items])
        for slot, items in zip(schema.inputs, inputs, strict=True)
    ]
    metas = _fake.infer(schema, examples, arguments)
    if size == 0:
        some = next(x for items in inputs for x, is_mapped in items if is_mapped)
        results = [
            slot.map(lambda m: some.new_empty((0, *m.shape), dtype=_arguments.DTYPES[m.dtype]), x)
            for slot, x in zip(schema.outputs, metas, strict=True)
        ]
    elif plan := _fold(schema, size, inputs, examples, metas, arguments):
        results = [
            y if y is None else y.reshape(size, *meta.shape)
            for y, meta in zip(_at_once(schema, overload, plan, inputs, rest), metas, strict=True)
        ]
    else:
        results = _in_turn(schema, overload, size, inputs, rest)
    out_dims = [slot.map(lambda _: 0, x) for slot, x in zip(schema.outputs, results, strict=True)]
    return _arguments.returned(results), _arguments.returned(out_dims)
