"""An op's arguments as the inputs and attributes of an ONNX node. The adapter reads them back."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import helper

from opsmith.hosts._schema import Attr, Schema, Slot

Slots = list[tuple[Slot, Any]]


def _is_exact(number: Any) -> bool:
    """Whether ONNX, whose floats have 32 bits, holds it."""
    with np.errstate(over="ignore"):
        return isinstance(number, int) or float(np.float32(number)) == number


def _as_json(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_as_json(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _attribute(attr: Attr, value: Any) -> Any:
    if attr.kind in ("str", "enum", "dtype") and not attr.is_list:
        return 0 if value is None else value
    items = value if isinstance(value, tuple) else (value,)
    kinds = {type(item) for item in items}
    if len(kinds) == 1 and kinds <= {bool, int, float} and all(map(_is_exact, items)):
        numbers = [int(item) if isinstance(item, bool) else item for item in items]
        return numbers if attr.is_list else numbers[0]
    return json.dumps(_as_json(value))


def arrange(
    schema: Schema, inputs: Sequence[Any], attrs: Sequence[Any]
) -> tuple[list[Any], dict[str, Any]]:
    """The node's inputs and attributes, given a value for each input and the complete attrs."""
    given = list(zip(schema.inputs, inputs, strict=True))
    lists = {slot.name: slot.items(value) for slot, value in given if slot.duplicable}
    flat = [value for slot, value in given if not slot.duplicable]
    flat += [item for items in lists.values() for item in items]
    # ONNX wants a place for every input that comes before a list, even an empty one.
    while flat and flat[-1] is None and not lists:
        flat.pop()
    # Defaults are recorded too, so that a model outlives a change to one.
    attributes = {a.name: _attribute(a, v) for a, v in zip(schema.attrs, attrs, strict=True)}
    attributes.update({name: len(items) for name, items in list(lists.items())[:-1]})
    return flat, {**attributes, "_version": schema.version}


def results(schema: Schema, inputs: Sequence[Any], outputs: Sequence[Any]) -> Slots:
    """What the node gives, out of a value for each input and output."""
    kept = [(s, v) for s, v in zip(schema.outputs, outputs, strict=True) if not s.intermediate]
    return kept + [(s, v) for s, v in zip(schema.inputs, inputs, strict=True) if s.mutated]


def flatten(values: Slots) -> Slots:
    """With an entry for each tensor of a list. An absent tensor keeps its place."""
    return [(s, item) for s, v in values for item in (s.items(v) if s.duplicable else [v])]


def _names(schema: Schema, slot: Slot, value: Any) -> Any:
    if not value and (slot.dispensable or slot.duplicable):
        return None
    if not value:
        schema.refuse(f"the input {slot.name} is missing", slot.where)
    is_list = isinstance(value, list | tuple)
    if is_list != slot.duplicable or not all(isinstance(x, str) and x for x in slot.items(value)):
        wanted = "a list of names" if slot.duplicable else "a name"
        schema.refuse(f"{slot.name} is {value!r}, but a node takes {wanted}", slot.where)
    return value


def make_node(
    schema: Schema, inputs: Sequence[Any], outputs: Sequence[str | None], attrs: Mapping[str, Any]
) -> Any:
    if isinstance(inputs, str) or isinstance(outputs, str):
        schema.refuse("a node's inputs and outputs are lists, like ['x']")
    if len(inputs) > len(schema.inputs):
        schema.refuse(f"takes {len(schema.inputs)} inputs, but got {len(inputs)}")
    padded = [*inputs, *[None] * (len(schema.inputs) - len(inputs))]
    names = [_names(schema, slot, value) for slot, value in zip(schema.inputs, padded, strict=True)]
    flat, attributes = arrange(schema, names, schema.complete_attrs(attrs))
    node = helper.make_node(
        schema.name,
        [name or "" for name in flat],
        [name or "" for name in outputs],
        domain=schema.built_as,
    )
    node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
    return node
