"""The batch dims of a call: those that `vmap` may add to, and that devices may share out.

The generator finds each input's core: how many of its dims, from the last, are not batch dims.
Whatever is made of that here is then put to the op's own checks and shape rule.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from opsmith._sizes import Dims, broadcast
from opsmith.errors import CheckError
from opsmith.hosts._schema import Meta, Role, Schema

Infer = Callable[[Sequence[Any], Sequence[Any]], list[Any]]
"""`Schema.infer`, told how to read the host's symbolic dims."""


class Layout(NamedTuple):
    variant: int
    """Of the formula. Calls that differ in it may not compute the same thing."""
    batch: Dims
    """What the batch dims broadcast to."""
    inputs: tuple[int | None, ...]
    """The core of each. None where it is absent or, like a weight, cannot have batch dims."""
    outputs: tuple[int | None, ...]
    """A gradient is summed over the batch dims that its input lacks. Other outputs have all."""


class Fold(NamedTuple):
    """One call that does the work of many."""

    shapes: list[Dims | None]
    """For each input: None to pass it as it is, which leaves it the same for every example.
    Otherwise its new shape, `(size, 1, ..., 1, *shape)`; one that is not mapped is repeated."""
    attrs: tuple[Any, ...]


def _forward_inputs(forward: Schema, inputs: Sequence[Any]) -> list[Any]:
    wires = forward.grad_inputs
    return [inputs[wires.index((Role.FORWARD_INPUT, i))] for i in range(len(forward.inputs))]


def layout(schema: Schema, inputs: Sequence[Any], attrs: Sequence[Any]) -> Layout | None:
    """Of a valid call, given the Meta of each input. None if the op has no batch dims."""
    forward = schema.forward or schema
    rule = None if forward.forward else getattr(forward.module, "batching", None)
    if rule is None:
        return None
    given = _forward_inputs(forward, inputs) if schema.forward else inputs
    shapes = [x and tuple(x.shape) for x in given]
    if (found := rule(*shapes, *attrs)) is None:
        return None
    cores = tuple(None if x is None else core for x, core in zip(given, found[1:], strict=True))
    leading = (
        shape[: max(len(shape) - core, 0)]
        for shape, core in zip(shapes, cores, strict=True)
        if core is not None
    )
    batch = broadcast(*leading)
    results = forward.shapes(shapes, attrs)
    if any(shape is not None and tuple(shape[: len(batch)]) != batch for shape in results):
        return None
    ends = tuple(None if shape is None else len(shape) - len(batch) for shape in results)
    if not schema.forward:
        return Layout(found[0], batch, cores, ends)
    wired = ((cores if role is Role.FORWARD_INPUT else ends)[i] for role, i in forward.grad_inputs)
    return Layout(found[0], batch, tuple(wired), tuple(cores[i] for i in forward.grad_outputs))


def _shifted(axis: Any) -> Any:
    """An axis of a tensor that has gained a first dim."""
    if isinstance(axis, list | tuple):
        return tuple(map(_shifted, axis))
    return axis + 1 if axis is not None and axis >= 0 else axis


def fold(
    schema: Schema,
    size: Any,
    inputs: Sequence[Any],
    attrs: Sequence[Any],
    mapped: Collection[int],
    wanted: Collection[int] = (),
    infer: Infer | None = None,
) -> Fold | None:
    """How to run `size` examples in one call, or None if they must be run in turn.

    `inputs` holds the Meta of one example. `mapped` are the inputs that differ between examples,
    and `wanted` the outputs of a grad op that are to be computed. Each result has the examples
    along its first dim; a gradient also has the dims of 1 that its input was given.
    """
    own = layout(schema, inputs, attrs)
    if own is None:
        return None
    batched = [slot for slot, core in enumerate(own.inputs) if core is not None]
    needed = {*mapped, *(slot for slot in batched if schema.inputs[slot].mutated)}
    if forward := schema.forward:
        wires = forward.grad_inputs
        needed |= {slot for slot in batched if wires[slot][0] is not Role.FORWARD_INPUT}
        needed |= {wires.index((Role.FORWARD_INPUT, forward.grad_outputs[i])) for i in wanted}
    if not needed <= set(batched):
        return None

    def grown(slot: int) -> Dims:
        shape = inputs[slot].shape
        return (size, *(1,) * (len(own.batch) + (own.inputs[slot] or 0) - len(shape)), *shape)

    shifted = tuple(
        _shifted(value) if attr.kind == "axis" else value
        for attr, value in zip(schema.attrs, attrs, strict=True)
    )
    expected = own._replace(batch=(size, *own.batch))
    before = schema.shapes([x and tuple(x.shape) for x in inputs], attrs)
    # An input that can broadcast is best not repeated.
    for repeated in (needed, batched):
        shapes = [grown(slot) if slot in repeated else None for slot in range(len(inputs))]
        metas = [Meta(x.dtype, new) if new else x for x, new in zip(inputs, shapes, strict=True)]
        try:
            after = (infer or schema.infer)(metas, shifted)
        except CheckError:
            continue
        agree = schema.forward or all(
            (new and tuple(new.shape)) == (None if old is None else (size, *old))
            for old, new in zip(before, after, strict=True)
        )
        if agree and layout(schema, metas, shifted) == expected:
            return Fold(shapes, shifted)
    return None
