"""The primitive that runs any op. Its one parameter is a Site."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
from jax._src import dispatch
from jax.extend.core import Primitive
from jax.interpreters import mlir, partial_eval
from jax.sharding import NamedSharding, PartitionSpec

from opsmith.hosts.jax import _lowering, _sharding
from opsmith.hosts.jax._site import Site

_CALL = Primitive("opsmith")
_PARTITIONED = Primitive("opsmith_partitioned")
"""The same, for a call whose sharding the compiler will choose. JAX cannot lower it for a mesh
without devices, so it is used only where it may be needed."""
PRIMITIVES = (_CALL, _PARTITIONED)


def _mesh(avals: Sequence[Any]) -> Any:
    meshes = (aval.sharding.mesh for aval in avals if not aval.sharding.mesh.empty)
    context = jax.sharding.get_abstract_mesh()
    return next(meshes, context) if context.empty else context


def _varying(aval: Any) -> frozenset[Any]:
    """Inside shard_map: the mesh's axes along which it differs."""
    return frozenset(aval.manual_axis_type.varying)


def _bind_here(site: Site, arrays: Sequence[Any], primitive: Any = _CALL) -> list[Any]:
    own = [_varying(jax.typeof(x)) for x in arrays]
    every = frozenset().union(*own)
    alike = [
        x if axes == every else jax.lax.pcast(x, tuple(sorted(every - axes)), to="varying")
        for x, axes in zip(arrays, own, strict=True)
    ]
    return list(primitive.bind(*alike, site=site))


def bind(site: Site, arrays: Sequence[Any]) -> list[Any]:
    """An array for each of `site.results(arrays)`."""
    if not site.results(arrays):
        return []
    mesh = _mesh([jax.typeof(x) for x in arrays])
    is_open = jax.device_count() > 1 if mesh.empty else mesh.auto_axes and not mesh.manual_axes
    return _bind_here(site, arrays, _PARTITIONED if is_open else _CALL)


def _is_explicit(avals: Sequence[Any]) -> bool:
    return any(axis is not None for aval in avals for axis in aval.sharding.spec)


def _evaluate_abstractly(*avals: Any, site: Site) -> list[Any]:
    extents, mesh, results = site.extents(avals), _mesh(avals), site.results(avals)
    specs: Sequence[Any] = [PartitionSpec()] * len(results)
    if _is_explicit(avals):
        specs = _sharding.explicit_specs(site, avals, mesh)
    varying = _varying(avals[0]) if avals else frozenset()
    return [
        jax.core.ShapedArray(
            (*extents, *result.shape, *result.tail),
            jax.numpy.dtype(site.dtype_in_jax(result)),
            sharding=NamedSharding(mesh, spec),
            manual_axis_type=jax.sharding.ManualAxisType(varying=varying),
        )
        for result, spec in zip(results, specs, strict=True)
    ]


def _lower(primitive: Any, ctx: Any, *values: Any, site: Site) -> Any:
    avals = ctx.avals_in
    # To partition, XLA calls back into Python, which an exported program cannot do.
    may_call_back = not ctx.module_context.lowering_parameters.for_export
    if _is_explicit(avals):
        sharded = _sharding.explicitly(site, avals, _mesh(avals), _bind_here)
    elif primitive is _PARTITIONED and may_call_back and avals:
        sharded = _sharding.automatically(site, avals, _bind_here)
    else:
        return _lowering.lower(ctx, *values, site=site)
    return mlir.lower_fun(sharded)(ctx, *values)


def _drop_unused(used: list[bool], equation: Any) -> tuple[list[bool], Any]:
    """Leaves out the gradients that nothing reads."""
    site: Site = equation.params["site"]
    if any(used) and not all(used) and site.schema.forward:
        results = site.results([x.aval for x in equation.invars])
        wanted = tuple((r.slot.name, r.item) for r, keep in zip(results, used, strict=True) if keep)
        equation = equation.replace(
            outvars=[x for x, keep in zip(equation.outvars, used, strict=True) if keep],
            params={"site": replace(site, wanted=wanted)},
        )
    return [any(used)] * len(equation.invars), equation if any(used) else None


for _each in PRIMITIVES:
    _each.multiple_results = True
    _each.def_impl(functools.partial(dispatch.apply_primitive, _each))
    _each.def_abstract_eval(_evaluate_abstractly)
    partial_eval.dce_rules[_each] = _drop_unused
    for _platform in ("cpu", "cuda"):
        mlir.register_lowering(_each, functools.partial(_lower, _each), _platform)
dispatch.prim_requires_devices_during_lowering.add(_PARTITIONED)
