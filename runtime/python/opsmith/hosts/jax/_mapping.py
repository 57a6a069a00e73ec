"""vmap. It is one call of the op where that has batch dims, and otherwise a loop in the handler."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import batching

from opsmith.hosts._batching import Fold, fold
from opsmith.hosts.jax._primitive import bind
from opsmith.hosts.jax._site import Attrs, Result, Site

_Mapped = tuple[list[Any], list[int | None]]
"""The results, and the dim of each that holds the examples."""


def _repeated(x: Any, size: Any) -> Any:
    return jax.lax.broadcast(x, (size,))


def _folded(
    site: Site, plan: Fold, arrays: Sequence[Any], mapped: Sequence[bool], results: Sequence[Result]
) -> _Mapped:
    operands = []
    for operand, x, is_mapped in zip(site.operands, arrays, mapped, strict=True):
        if (shape := plan.shapes[operand.slot]) is None:
            operands.append(x)
            continue
        each = x if is_mapped else _repeated(x, shape[0])
        ones = len(shape) + len(operand.tail) - each.ndim
        operands.append(jax.lax.expand_dims(each, range(1, 1 + ones)))
    values = bind(replace(site, attrs=Attrs.of(plan.attrs)), operands)
    shared = [
        result.operand is not None and plan.shapes[site.operands[result.operand].slot] is None
        for result in results
    ]
    return [
        x if is_shared else jax.lax.squeeze(x, range(1, x.ndim - len(result.shape + result.tail)))
        for x, result, is_shared in zip(values, results, shared, strict=True)
    ], [None if is_shared else 0 for is_shared in shared]


def _looped(site: Site, size: Any, arrays: Sequence[Any], mapped: Sequence[bool]) -> _Mapped:
    """An operand that is not mapped is not copied, unless each example is to update it."""
    operands, values = [], []
    for operand, x, is_mapped in zip(site.operands, arrays, mapped, strict=True):
        is_repeated = not is_mapped and site.schema.inputs[operand.slot].mutated
        operands.append(operand._replace(loops=(is_mapped or is_repeated, *operand.loops)))
        values.append(_repeated(x, size) if is_repeated else x)
    results = bind(replace(site, operands=tuple(operands), depth=site.depth + 1), values)
    return results, [0] * len(results)


def _map(given: Sequence[Any], dims: Sequence[int | None], *, site: Site) -> _Mapped:
    mapped = [dim is not None for dim in dims]
    arrays = [x if d is None else jnp.moveaxis(x, d, 0) for x, d in zip(given, dims, strict=True)]
    size = arrays[mapped.index(True)].shape[0]
    if site.depth == 0:
        pairs = list(zip(arrays, mapped, strict=True))
        example = [jax.ShapeDtypeStruct(x.shape[is_mapped:], x.dtype) for x, is_mapped in pairs]
        schema, results = site.schema, site.results(example)
        slots = {o.slot for o, is_mapped in zip(site.operands, mapped, strict=True) if is_mapped}
        wanted = {schema.outputs.index(result.slot) for result in results if schema.forward}
        if plan := fold(schema, size, site.metas(example), site.attrs.values, slots, wanted):
            return _folded(site, plan, arrays, mapped, results)
    return _looped(site, size, arrays, mapped)


def register(primitive: Any) -> None:
    batching.primitive_batchers[primitive] = _map
