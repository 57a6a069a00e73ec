"""The cases of an op that follow from its spec, with its formula as the peer."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from opsmith import builder
from opsmith.bench import dialects, interfaces
from opsmith.bench.agreement import TOLERANCES, Agreement
from opsmith.bench.call import Call, Shape, UnsupportedError, describe, size_in_bytes
from opsmith.bench.formula import Peer
from opsmith.bench.limits import Cost
from opsmith.bench.sizing import Size, choose_shapes, settable
from opsmith.bench.timing import Work
from opsmith.testing import Case, draw_inputs, sample_arguments
from opsmith.testing.case import typed_case
from opsmith.testing.oracle import beside, complete_attrs, has_steps
from opsmith.testing.sizes import shape_of
from opsmith_codegen.dtypes import FLOATING, accumulator
from opsmith_codegen.library import Library
from opsmith_codegen.model import Binding, Spec

_SAMPLES = 20

library_at = functools.cache(builder.read_library)


@functools.cache
def built(path: Path) -> ModuleType:
    return builder.load(library_at(path))


@dataclass(frozen=True)
class SpecCase:
    path: Path
    op: str
    types: Binding
    shapes: Mapping[str, Any]
    attrs: Mapping[str, Any]
    with_backward: bool = False
    sample_seed: int | None = None
    """If the arguments are from the `sample` function beside the spec."""

    @property
    def _library(self) -> Library:
        return library_at(self.path)

    @property
    def _spec(self) -> Spec:
        return self._library.spec_of(self.op)

    @property
    def _dtype(self) -> str:
        dtypes = [t.dtype_in(self.types) for t in (*self._spec.inputs, *self._spec.outputs)]
        return next((dtype for dtype in dtypes if dtype in FLOATING), dtypes[0])

    @property
    def name(self) -> str:
        spec = self._spec
        given = ((t, self.shapes[t.name]) for t in spec.inputs if not t.random)
        shapes = [s for t, shape in given if shape for s in (shape if t.is_list else [shape])]
        usual = complete_attrs(spec, {})
        attrs = {name: value for name, value in self.attrs.items() if value != usual[name]}
        return describe(self.op, shapes, attrs, self._dtype, self.with_backward)

    @property
    def agreement(self) -> Agreement:
        spec = self._spec
        dtypes = {tensor.dtype_in(self.types) for tensor in spec.tensors.values()} & {*FLOATING}
        bounds = [TOLERANCES[dtype] for dtype in dtypes or ["float64"]]
        bounds += [max(declared.rtol, declared.atol) for declared in spec.tolerances.values()]
        has_edges = has_steps(spec) or any(accumulator(dtype) != dtype for dtype in dtypes)
        return Agreement(max(bounds), 0.01 * has_edges, any(t.random for t in spec.inputs))

    def arguments(self) -> Case:
        rng = np.random.default_rng(self.sample_seed or 0)
        if self.sample_seed is not None and (sample := beside(self._spec, "sample")):
            return typed_case(self._spec, self.types, sample(rng))
        return draw_inputs(self._library, self._spec, self.types, self.shapes, self.attrs, rng)

    def _call(self, with_seeds: bool) -> Call:
        spec, arrays = self._spec, self.arguments().inputs
        tensors = [tensor for tensor in spec.inputs if with_seeds or not tensor.random]
        wanted = [
            tensor in spec.differentiable_inputs
            and tensor.dtype_in(self.types) in FLOATING
            and arrays[tensor.name] is not None
            for tensor in tensors
        ]
        inputs = [arrays[tensor.name] for tensor in tensors]
        return Call(inputs, self.attrs, wanted if self.with_backward else ())

    def peer(self, dialect: dialects.Dialect, call: Call | None = None) -> Peer:
        inputs = (call or self._call(with_seeds=True)).inputs
        return Peer(dialect, self._library, self._spec, self.types, inputs, self.attrs)

    def _in_numpy(self, call: Call) -> Work:
        if self.with_backward:
            raise UnsupportedError("it has no gradients")
        np.seterr(all="ignore")
        if self._spec.formula or not (reference := beside(self._spec, self.op)):
            return functools.partial(self.peer(dialects.numpy(), call).function, *call.inputs)
        work = functools.partial(reference, *call.inputs, **self.attrs)
        # It gives the new values of mutable inputs after the outputs.
        kept = len(self._spec.visible_outputs) or 1
        has_more = sum(not tensor.intermediate for tensor in self._spec.results) > kept
        return (lambda: work()[:kept]) if has_more else work

    def prepare(self, engine: str) -> Work:
        if engine.startswith("opsmith"):
            target = interfaces.Target(built(self.path), self.op)
            return interfaces.prepare(engine, target, self._call(with_seeds=False))
        call = self._call(with_seeds=True)
        if engine == "numpy":
            return self._in_numpy(call)
        if engine == "jax":
            from opsmith.bench import in_jax  # noqa: PLC0415

            return in_jax.work(self.peer(dialects.jax(), call).function, call)
        from opsmith.bench import in_torch  # noqa: PLC0415

        function = self.peer(dialects.torch(), call).function
        return in_torch.work(function if engine == "torch" else in_torch.compiled(function), call)

    def cost(self) -> Cost | None:
        call, op = (
            self._call(with_seeds=True),
            self._library.compiled(self._spec, self._spec.position),
        )
        try:
            peer = self.peer(dialects.shapes_only(), call)
            read, flops = peer.bytes_read, peer.flops * (1 + (self._dtype == "float64"))
        except UnsupportedError:
            read, flops = size_in_bytes(call.inputs), 0
        pairs = list(zip(op.spec.inputs, call.inputs, strict=True))
        read = min(read, size_in_bytes([x for tensor, x in pairs if not op.is_shape_only(tensor)]))
        target = interfaces.Target(built(self.path), self.op)
        written = size_in_bytes(target.outputs(self._call(with_seeds=False)))
        written += size_in_bytes([x for tensor, x in pairs if tensor.mutable])
        return Cost(read + written, flops).with_backward(
            written, size_in_bytes(call.chosen(call.inputs))
        )


def types_for(spec: Spec, dtype: str | None) -> Binding | None:
    """None if the op cannot take the dtype. With none given, float32 is preferred."""
    defaults = {attr.name: attr.default for attr in spec.attrs}

    def choose(name: str, dtypes: Sequence[str]) -> str:
        liked = (defaults.get(name), dtype, "float32", "float64", "int64", dtypes[-1])
        return next(str(option) for option in liked if option in dtypes)

    types = {variable.name: choose(variable.name, variable.dtypes) for variable in spec.types}
    dtypes = {tensor.dtype_in(types) for tensor in spec.inputs or spec.outputs}
    return types if dtype is None or dtype in dtypes else None


def _largest_sample(first: SpecCase, spec: Spec) -> SpecCase:
    drawn = [replace(first, sample_seed=seed).arguments() for seed in range(_SAMPLES)]
    seed = max(range(_SAMPLES), key=lambda i: size_in_bytes([*drawn[i].inputs.values()]))
    shapes = {name: shape_of(value) for name, value in drawn[seed].inputs.items()}
    return replace(first, shapes=shapes, attrs=drawn[seed].attrs, sample_seed=seed)


def attrs_for(path: Path, spec: Spec, types: Binding, given: Mapping[str, Any]) -> dict[str, Any]:
    """All of the op's attrs: as given, or else the default, or else drawn."""
    known = {**types, **given}
    needed = [a.name for a in spec.attrs if not (a.has_default or a.optional or a.name in known)]
    drawn = sample_arguments(library_at(path), spec.name, size="odd").attrs if needed else {}
    return complete_attrs(spec, known | {name: drawn[name] for name in needed})


def cases_of(
    path: Path,
    name: str,
    types: Binding,
    sizes: Sequence[Size],
    dims: Mapping[str, Shape],
    attrs: Mapping[str, Any],
) -> Iterator[SpecCase]:
    """Forward and backward at each size. Raises InvalidCaseError if a size cannot be had."""
    library = library_at(path)
    spec = library.spec_of(name)
    op = library.compiled(spec, spec.position)
    given = {attr.name: attrs[attr.name] for attr in spec.attrs if attr.name in attrs}
    first = SpecCase(path, name, types, {}, {})
    if beside(spec, "sample") and not given and not dims.keys() & settable(spec):
        forward = [_largest_sample(first, spec)]
    else:
        whole = attrs_for(path, spec, types, given)
        first = replace(first, types={t: whole.get(t, types[t]) for t in types}, attrs=whole)
        forward = [replace(first, shapes=choose_shapes(op, whole, size, dims)) for size in sizes]
    ends = spec.differentiable_inputs, spec.differentiable_outputs
    for case in {case.name: case for case in forward}.values():
        yield case
        if op.grad and all(any(t.dtype_in(case.types) in FLOATING for t in end) for end in ends):
            yield replace(case, with_backward=True)
