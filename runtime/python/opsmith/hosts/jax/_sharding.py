"""Runs a call on each device's part of its batch dims and loops. Other dims are gathered."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.experimental.custom_partitioning import custom_partitioning
from jax.sharding import NamedSharding, PartitionSpec

from opsmith.errors import CheckError
from opsmith.hosts._batching import layout
from opsmith.hosts.jax._site import Result, Site

_Bind = Callable[[Site, Sequence[Any]], list[Any]]
_Axes = tuple[Any, ...]
"""Names of a mesh's axes."""


class _Factors:
    """Numbers the dims that can be cut, the loops first, and finds them in each array."""

    def __init__(self, site: Site, arrays: Sequence[Any]) -> None:
        self._site, self._arrays = site, arrays
        self._layout = layout(site.schema, site.metas(arrays), site.attrs.values)
        batch = self._layout.batch if self._layout else ()
        self.sizes = (*site.extents(arrays), *batch)
        self.results = site.results(arrays)
        self.of_operands = [
            [
                *(level for level, has in enumerate(operand.loops) if has),
                *self._in_batch(
                    operand.example(x.shape), self._layout and self._layout.inputs[operand.slot]
                ),
                *[None] * len(operand.tail),
            ]
            for operand, x in zip(site.operands, arrays, strict=True)
        ]
        self.of_results = list(map(self._of_result, self.results))

    def _of_result(self, result: Result) -> list[int | None]:
        if result.operand is not None:
            return self.of_operands[result.operand]
        core = self._layout and self._layout.outputs[self._site.schema.outputs.index(result.slot)]
        batch = self._in_batch(result.shape, core)
        return [*range(self._site.depth), *batch, *[None] * len(result.tail)]

    def _in_batch(self, shape: Sequence[Any], core: int | None) -> list[int | None]:
        count = 0 if core is None else max(len(shape) - core, 0)
        first = len(self.sizes) - count
        # A dim of 1 that is broadcast stays whole.
        return [
            first + i if i < count and dim == self.sizes[first + i] else None
            for i, dim in enumerate(shape)
        ]

    def choose(self, mesh: Any, specs: Sequence[Any]) -> dict[int, _Axes]:
        """The axes to cut each factor along, given how the operands, then the results, lie now."""
        chosen: dict[int, _Axes] = {}
        for factors, spec in zip([*self.of_operands, *self.of_results], specs, strict=False):
            for factor, entry in zip(factors, spec, strict=False):
                if factor is None or entry is None or factor in chosen:
                    continue
                axes = entry if isinstance(entry, tuple) else (entry,)
                is_free = not any(axis in taken for taken in chosen.values() for axis in axes)
                if is_free and self.sizes[factor] % _count(mesh, axes) == 0:
                    chosen[factor] = axes
        if self._holds_in_parts(mesh, chosen):
            return chosen
        return {factor: axes for factor, axes in chosen.items() if factor < self._site.depth}

    def _holds_in_parts(self, mesh: Any, chosen: dict[int, _Axes]) -> bool:
        """Whether the op takes the parts, and does to them what it would do to the whole."""

        def part(shape: Sequence[Any], factors: Sequence[int | None]) -> tuple[Any, ...]:
            axes = (() if factor is None else chosen.get(factor, ()) for factor in factors)
            return tuple(dim // _count(mesh, a) for dim, a in zip(shape, axes, strict=True))

        site = self._site
        pairs = zip(self._arrays, self.of_operands, strict=True)
        parts = [jax.ShapeDtypeStruct(part(x.shape, factors), x.dtype) for x, factors in pairs]
        try:
            results = site.results(parts)
        except CheckError:
            return False
        found = layout(site.schema, site.metas(parts), site.attrs.values)
        return (found and found.variant) == (self._layout and self._layout.variant) and all(
            each.shape == part(whole.shape, factors[site.depth :][: len(whole.shape)])
            for each, whole, factors in zip(results, self.results, self.of_results, strict=True)
        )

    def specs(self, chosen: dict[int, _Axes]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """Of the operands, and of the results."""

        def spec(factors: Sequence[int | None]) -> Any:
            return PartitionSpec(*(None if f is None else chosen.get(f) for f in factors))

        return tuple(map(spec, self.of_operands)), tuple(map(spec, self.of_results))

    def run_part(self, bind: _Bind, chosen: dict[int, _Axes], *parts: Any) -> tuple[Any, ...]:
        """On one device. The gradient of an input that the devices share is summed over them."""

        def whole(value: Any, factors: Sequence[int | None]) -> Any:
            axes = tuple(axis for f, some in chosen.items() if f not in factors for axis in some)
            return jax.lax.psum(value, axes) if axes and self._site.schema.forward else value

        return tuple(map(whole, bind(self._site, parts), self.of_results))

    def rule(self) -> tuple[str, dict[str, Any]]:
        """For the compiler's propagation of shardings, in its einsum-like notation."""
        fixed: list[str] = []

        def name(factor: int | None) -> str:
            if factor is None:
                fixed.append(f"whole{len(fixed)}")
            return fixed[-1] if factor is None else f"cut{factor}"

        sides = (
            ", ".join(" ".join(map(name, factors)) for factors in side)
            for side in (self.of_operands, self.of_results)
        )
        return " -> ".join(sides), {"need_replication_factors": tuple(fixed)}


def _count(mesh: Any, axes: _Axes) -> int:
    return int(math.prod(mesh.shape[axis] for axis in axes))


def explicit_specs(site: Site, avals: Sequence[Any], mesh: Any) -> tuple[Any, ...]:
    """How the results are sharded, where the operands' types say how they are."""
    factors = _Factors(site, avals)
    return factors.specs(factors.choose(mesh, [aval.sharding.spec for aval in avals]))[1]


def explicitly(site: Site, avals: Sequence[Any], mesh: Any, bind: _Bind) -> Any:
    """A function of such operands."""
    factors = _Factors(site, avals)
    chosen = factors.choose(mesh, [aval.sharding.spec for aval in avals])
    in_specs, out_specs = factors.specs(chosen)
    mapped = jax.shard_map(
        functools.partial(factors.run_part, bind, chosen),
        mesh=mesh,
        in_specs=in_specs,
        out_specs=out_specs,
        axis_names=frozenset(mesh.explicit_axes),
        # JAX cannot see that every device gives a shared mutable input the same new value.
        check_vma=bool(mesh.manual_axes),
    )
    shardings = tuple(NamedSharding(mesh, spec) for spec in in_specs)
    return lambda *arrays: mapped(*jax.sharding.reshard(arrays, shardings))


def automatically(site: Site, avals: Sequence[Any], bind: _Bind) -> Any:
    """A function of the operands, which XLA partitions once it has chosen their shardings."""
    factors = _Factors(site, avals)

    def whole(*arrays: Any) -> tuple[Any, ...]:
        return tuple(bind(site, arrays))

    def partition(mesh: Any, operands: Sequence[Any], results: Sequence[Any]) -> Any:
        # Without a mesh, only whole copies can be named.
        if mesh.empty:
            copy = operands[0].sharding.get_replicated(operands[0].sharding._device_assignment)
            return mesh, whole, (copy,) * len(results), (copy,) * len(operands)
        specs = [x.sharding.spec for x in (*operands, *results) if x.sharding]
        chosen = factors.choose(mesh, specs)
        inward, outward = (
            tuple(NamedSharding(mesh, spec) for spec in side) for side in factors.specs(chosen)
        )
        return mesh, functools.partial(factors.run_part, bind, chosen), outward, inward

    if not factors.sizes:
        return whole
    rule, options = factors.rule()
    partitioned = custom_partitioning(whole)
    partitioned.def_partition(
        partition,
        infer_sharding_from_operands=lambda mesh, xs, ys: partition(mesh, xs, ys)[2],
        sharding_rule=rule,
        **options,
    )
    return partitioned
