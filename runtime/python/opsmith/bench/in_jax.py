"""Any function of JAX arrays as timed work under `jax.jit`, forward or with backward."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp

from opsmith.bench.call import Call, UnsupportedError, each, flatten, is_floating, upstream
from opsmith.bench.timing import Work

if TYPE_CHECKING:
    from opsmith.bench.interfaces import Target

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_platforms", "cpu")


def work(function: Callable[..., Any], call: Call) -> Work:
    """`function` takes the call's inputs, and has its attrs already."""
    arrays = call.converted(jnp.asarray)
    if not call.wanted:
        forward = jax.jit(function)
        return lambda: jax.block_until_ready(forward(*arrays))

    def both(gradients: list[Any], *inputs: Any) -> Any:
        def of_the_wanted(*wanted: Any) -> tuple[list[Any], list[Any]]:
            given = iter(wanted)
            pairs = zip(inputs, call.wanted, strict=True)
            outputs = flatten(function(*(next(given) if has else x for x, has in pairs)))
            return list(filter(is_floating, outputs)), outputs

        _, pull_back, outputs = jax.vjp(of_the_wanted, *call.chosen(inputs), has_aux=True)
        # The outputs are returned too, or XLA would not compute them.
        return pull_back(gradients), outputs

    gradients = each(jnp.asarray, flatten(upstream(jax.eval_shape(function, *arrays))))
    jitted = jax.jit(both)
    return lambda: jax.block_until_ready(jitted(gradients, *arrays))[0]


def through_the_adapter(target: Target, call: Call) -> Work:
    if target.has_dynamic_dims:
        raise UnsupportedError("JAX has no dims that depend on data")
    op = getattr(target.library.jax, target.name)
    seeds = {given.name: jnp.zeros(2, jnp.int64) for given in target.schema.inputs if given.random}

    def function(*inputs: Any) -> Any:
        returned = op(*inputs, **seeds, **call.attrs)
        # The new values of mutable inputs come after the outputs.
        return returned[: target.output_count or 1] if isinstance(returned, tuple) else returned

    return work(function, call)
