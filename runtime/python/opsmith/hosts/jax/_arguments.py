"""Turns what a caller passes into arrays and attrs that the op takes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from opsmith.hosts import Schema, Slot
from opsmith.hosts._schema import FLOATING
from opsmith.hosts.jax._site import Attrs, Operand, Site

_DTYPES = ("bool", "uint8", "int8", "int32", "int64", *FLOATING)
_SCALAR_TYPE = type(jnp.float32)
_NO_ATTRS = Attrs.of(())
_ENABLE = "JAX has 64-bit types only with jax_enable_x64"


def _is_narrow() -> bool:
    return not jax.config.jax_enable_x64


def dynamic_message(schema: Schema, output: Slot) -> str:
    given = {name for slot in schema.inputs for name in re.findall(r"\w+", slot.shape or "")}
    given |= {attr.name for attr in schema.attrs}
    dims = [dim for dim in re.findall(r"[^\W\d]\w*", output.shape or "") if dim not in given]
    return (
        f"{output.name} has the dynamic dim {' and '.join(dims)}, whose size depends on the data, "
        "but JAX must know every shape before an op runs"
    )


def attrs_of(schema: Schema, values: Sequence[Any]) -> Attrs:
    given = {}
    for attr, value in zip(schema.attrs, values, strict=True):
        if isinstance(value, jax.core.Tracer):
            advice = "close over it, or name it in static_argnames"
            schema.refuse(f"{attr.name} is traced, but an attr is a constant; {advice}", attr.where)
        # The likes of jnp.float32 are not NumPy's types.
        given[attr.name] = value.dtype if type(value) is _SCALAR_TYPE else value
    return Attrs.of(schema.complete_attrs(given)) if given else _NO_ATTRS


def _is_ready(x: Any) -> bool:
    return isinstance(x, jax.Array) and not x.aval.weak_type


def _is_weak(x: Any) -> bool:
    """Whether it takes its dtype from the op, as a Python number does."""
    return x.aval.weak_type if isinstance(x, jax.Array) else not hasattr(x, "dtype")


def _allowed(schema: Schema, slot: Slot, attrs: Attrs) -> tuple[str, ...]:
    chosen = (v for a, v in zip(schema.attrs, attrs.values, strict=True) if a.name == slot.type)
    return tuple(chosen) or schema.types.get(slot.type, (slot.type,))


def _dtype_for_weak(schema: Schema, slot: Slot, inputs: Sequence[Any], attrs: Attrs) -> str:
    """That of an array of the same type variable, or else the nearest to JAX's own choice."""
    allowed = _allowed(schema, slot, attrs)
    if len(allowed) == 1:
        return slot.dtype_given(allowed[0])
    peers = [
        x
        for other, value in zip(schema.inputs, inputs, strict=True)
        if other.type == slot.type and not other.accumulator
        for x in other.items(value)
    ]
    if strong := [x for x in peers if not _is_weak(x)]:
        return slot.dtype_given(jax.dtypes.canonicalize_dtype(strong[0].dtype).name)
    usual = jnp.result_type(False, *jax.tree.leaves(peers)).name
    options = [usual, *("int64", "int32") * (usual not in FLOATING)]
    options += [jnp.result_type(float).name, "float32", allowed[-1]]
    return slot.dtype_given(next(dtype for dtype in options if dtype in allowed))


def _converted(schema: Schema, slot: Slot, x: Any, dtype: str) -> Any:
    """`x` as an array of `dtype`, or as near as JAX has, with no integer changed on the way."""
    target = jax.dtypes.canonicalize_dtype(jnp.dtype(dtype))
    if dtype not in FLOATING and x.size != 0:
        kind = "float" if jnp.issubdtype(x.dtype, jnp.floating) else "integer"
        if kind == "float" or (dtype == "bool" and x.dtype != bool):
            schema.refuse(f"{slot.name} holds {kind}s, but needs {dtype}", slot.where)
        if isinstance(x, np.ndarray) and (lost := x[x.astype(target) != x]).size:
            hint = f"; {_ENABLE}" if target != dtype else ""
            message = f"{slot.name} holds {lost[0]}, which does not fit in {target}{hint}"
            schema.refuse(message, slot.where)
    return x.astype(target, copy=False) if isinstance(x, np.ndarray) else jnp.asarray(x, target)


def _seed(schema: Schema, slot: Slot, seed: Any) -> Any:
    if seed is None:
        schema.refuse(f"{slot.name} is missing: pass a JAX key, or an integer", slot.where)
    if isinstance(seed, jax.Array) and jnp.issubdtype(seed.dtype, jax.dtypes.prng_key):
        seed = jax.random.key_data(seed)
    seed = _array(schema, slot, seed)
    if seed.ndim == 0:
        module = jnp if isinstance(seed, jax.Array) else np
        seed = module.stack([seed, module.zeros_like(seed)])
    # The words of a key are widened later, if JAX cannot do it.
    is_key = seed.dtype == np.uint32 and _is_narrow()
    return seed if is_key else _converted(schema, slot, seed, "int64")


def _array(schema: Schema, slot: Slot, x: Any) -> Any:
    if isinstance(x, jax.Array):
        return x
    holds_arrays = any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(x))
    try:
        array = jnp.asarray(x) if holds_arrays else np.asarray(x)
    except (TypeError, ValueError) as error:
        schema.refuse(f"{slot.name} is not an array: {error}", slot.where)
    _check_dtype(schema, slot, array.dtype)
    return array


def _check_dtype(schema: Schema, slot: Slot, dtype: Any) -> None:
    if dtype.name not in _DTYPES and not (slot.random and dtype.name == "uint32"):
        schema.refuse(f"{slot.name} has dtype {dtype}, which opsmith does not have", slot.where)


def arrays_of(schema: Schema, inputs: Sequence[Any], attrs: Attrs) -> list[Any]:
    def array(slot: Slot, given: Any) -> Any:
        x = _array(schema, slot, given)
        if _is_ready(x):
            return x
        dtype = _dtype_for_weak(schema, slot, inputs, attrs) if _is_weak(given) else x.dtype.name
        return _converted(schema, slot, x, dtype)

    def argument(slot: Slot, value: Any) -> Any:
        if slot.random:
            return _seed(schema, slot, value)
        if not slot.duplicable:
            return value if value is None or _is_ready(value) else array(slot, value)
        return [array(slot, item) for item in value]

    for slot, value in zip(schema.inputs, inputs, strict=True):
        if slot.duplicable and not isinstance(value, list | tuple):
            schema.refuse(f"{slot.name} must be a list of arrays", slot.where)
    return list(map(argument, schema.inputs, inputs))


def site_of(schema: Schema, attrs: Attrs, inputs: Sequence[Any]) -> tuple[Site, list[Any]]:
    """The call, and its operands."""
    narrow = _is_narrow()
    operands, arrays = [], []
    for index, (slot, value) in enumerate(zip(schema.inputs, inputs, strict=True)):
        allowed = _allowed(schema, slot, attrs)
        for x in slot.items(value):
            _check_dtype(schema, slot, x.dtype)
            dtype = x.dtype.name
            if narrow and dtype not in allowed:
                if "int64" in allowed and dtype in ("int32", "uint32"):
                    dtype = "int64"
                elif "float64" in allowed and dtype == "float32":
                    schema.refuse(f"{slot.name} must be float64, but {_ENABLE}", slot.where)
            operands.append(Operand(index, dtype))
            arrays.append(x)
    site = Site(schema, attrs, tuple(operands), narrow)
    for result in site.results(arrays):
        if narrow and site.dtype_in_jax(result) == "float64":
            schema.refuse(f"{result.slot.name} would be float64, but {_ENABLE}", result.slot.where)
    return site, arrays
