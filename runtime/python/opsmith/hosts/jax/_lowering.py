"""A site as XLA's custom call. runtime/hosts/jax/site.h says what its attributes mean."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
from jax._src.export import _export
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

from opsmith import _core
from opsmith.hosts.jax._site import NO_DATA, WORDS, Operand, Result, Site

TARGET = "opsmith_v1"
"""A change to the attributes needs a new name, and a handler for the old one."""

for _platform, _handler in _core.xla_handlers().items():
    jax.ffi.register_ffi_target(TARGET, {"instantiate": _handler, "execute": _handler}, _platform)

# jax.export refuses a custom call unless it is known to run in later processes, as this one does.
_export._CUSTOM_CALL_TARGETS_GUARANTEED_STABLE.add(TARGET)


def _listed(items: Iterable[Any]) -> dict[str, Any]:
    """XLA has no lists of mixed items, but sorts a dictionary by name."""
    every = list(items)
    return {f"_{i:0{len(str(len(every)))}}": item for i, item in enumerate(every)}


def _encoded(value: Any) -> Any:
    if isinstance(value, tuple):
        return _listed(map(_encoded, value))
    return np.ones(1, np.int64) if value is None else value


def _for_op(aval: Any, tensor: Operand | Result) -> Any:
    """An array's type as the op sees it."""
    shape = aval.shape[:-1] if tensor.tail == WORDS else aval.shape
    return jax.core.ShapedArray(shape, jax.numpy.dtype(tensor.dtype))


def _converted(ctx: Any, value: Any, old: Any, new: Any) -> Any:
    if old.dtype == new.dtype:
        return value
    convert = stablehlo.convert if old.ndim == new.ndim else stablehlo.bitcast_convert
    return convert(mlir.aval_to_ir_type(ctx.module_context, new), value)


def _device_count(axes: Any) -> int:
    return int(axes.mesh.size if isinstance(axes, mlir.SPMDAxisContext) else axes.num_devices)


def lower(ctx: Any, *values: Any, site: Site) -> Any:
    schema, results = site.schema, site.results(ctx.avals_in)
    avals_in = list(map(_for_op, ctx.avals_in, site.operands))
    avals_out = list(map(_for_op, ctx.avals_out, results))
    aliases = {result.operand: i for i, result in enumerate(results) if result.operand is not None}
    found = jax.ffi.ffi_lowering(TARGET, operand_output_aliases=aliases)(
        ctx.replace(avals_in=avals_in, avals_out=avals_out),
        *(_converted(ctx, *each) for each in zip(values, ctx.avals_in, avals_in, strict=True)),
        op=schema.op.type,
        built_as=f"{schema.built_as}.{schema.name}",
        version=schema.version,
        one_of_many=_device_count(ctx.module_context.axis_context) > 1,
        depth=site.depth,
        attrs={a.name: _encoded(v) for a, v in zip(schema.attrs, site.attrs.values, strict=True)},
        operands=_listed(
            {
                "slot": schema.inputs[operand.slot].name,
                "shape_only": operand.tail == NO_DATA,
                "loops": sum(has << level for level, has in enumerate(operand.loops)),
            }
            for operand in site.operands
        ),
        results=_listed(
            {
                "slot": result.slot.name,
                "item": result.item,
                "narrowed": (result.dtype, site.dtype_in_jax(result)) == ("int64", "int32"),
            }
            for result in results
        ),
    )
    return [_converted(ctx, *each) for each in zip(found, avals_out, ctx.avals_out, strict=True)]
