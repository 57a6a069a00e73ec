"""The JAX adapter: `lib.jax.<op>`. Importing it lets XLA run programs that call opsmith's ops.

| Module       | Holds                                                  |
|--------------|--------------------------------------------------------|
| `_arguments` | What a caller passes, as arrays of the op's dtypes     |
| `_site`      | The static description of one call                     |
| `_primitive` | The primitive that every op shares, and how it is bound |
| `_lowering`  | The custom call, which runtime/hosts/jax runs          |
| `_sharding`  | Running it on each device's part of the batch          |
| `_mapping`   | vmap                                                   |
| `_gradient`  | grad                                                   |
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax

from opsmith.hosts import Schema
from opsmith.hosts.jax import _arguments, _gradient, _mapping, _primitive
from opsmith.hosts.jax._site import Attrs

__all__ = ["function"]

for _each in _primitive.PRIMITIVES:
    _mapping.register(_each)
    _gradient.register(_each)


def _traced(schema: Schema, attrs: Attrs, *inputs: Any) -> Any:
    site, operands = _arguments.site_of(schema, attrs, inputs)
    results = zip(site.results(operands), _primitive.bind(site, operands), strict=True)
    items: dict[str, list[Any]] = {}
    for result, value in results:
        items.setdefault(result.slot.name, []).append(value)
    returned = [slot for slot in schema.outputs if not slot.intermediate]
    returned += [slot for slot in schema.inputs if slot.mutated]
    values = tuple(slot.value(items.get(slot.name, [])) for slot in returned)
    return values[0] if len(values) == 1 else values


def function(schema: Schema) -> Callable[..., Any]:
    """Takes the op's inputs and then its attrs, by position."""
    count = len(schema.inputs)

    @functools.cache
    def compiled() -> Any:
        for slot in schema.outputs:
            if slot.dynamic:
                schema.refuse(_arguments.dynamic_message(schema, slot), slot.where)
        traced = functools.partial(_traced, schema)
        vars(traced)["__name__"] = schema.name
        return jax.jit(traced, static_argnums=0, inline=True)

    def call(*arguments: Any) -> Any:
        jitted = compiled()
        schema.check_given(arguments)
        attrs = _arguments.attrs_of(schema, arguments[count:])
        return jitted(attrs, *_arguments.arrays_of(schema, arguments[:count], attrs))

    return call
