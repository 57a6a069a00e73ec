"""The cases that an op is tested on, each with its right results and the error allowed in them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opsmith.testing.oracle import Oracle, has_oracle, has_steps, tensors_in, typical_size, widened
from opsmith.testing.sampling import EMPTY, ODD, SMALL, THREADED, Case, Sample, Sampler, typed_case
from opsmith.testing.sizes import InvalidCaseError
from opsmith_codegen.dtypes import FLOATING
from opsmith_codegen.formula.plan import Call
from opsmith_codegen.library import Library
from opsmith_codegen.model import Binding, Constant, Example, Spec, Tensor, Tolerance
from opsmith_codegen.op import Op

_EPSILON = {"float16": 2**-10, "bfloat16": 2**-7, "float32": 2**-23, "float64": 2**-52}
_NUDGE = 4 * _EPSILON["float32"]
_STEP = 1e-6
_PROBES = 12
_WRITTEN_DIGITS = 1e-6


@dataclass(frozen=True)
class Expected:
    """One tensor of a result, or of an input's gradient."""

    name: str
    item: int
    values: Any
    allowed: Any
    """The largest error of each element. Infinite where it is not checked."""

    def or_like(self, other: Expected) -> Expected:
        with np.errstate(invalid="ignore"):
            gap = np.nan_to_num(np.abs(other.values.astype(np.float64) - self.values))
        return replace(self, allowed=self.allowed + gap)

    def check(self, actual: Any) -> None:
        if actual.shape != self.values.shape:
            raise AssertionError(
                f"{self.name} has shape {actual.shape}, but should have {self.values.shape}"
            )
        got = widened(actual)
        with np.errstate(invalid="ignore"):
            error = (
                np.abs(got.astype(np.float64) - self.values)
                if got.dtype.kind == "f"
                else np.where(
                    got == self.values,
                    0,
                    np.maximum(np.abs(got - self.values.astype(np.float64)), 1),
                )
            )
            same = (got == self.values) | (np.isnan(got) & np.isnan(self.values))
            wrong = ~(same | (error <= self.allowed) | np.isinf(self.allowed))
        if wrong.any():
            at = tuple(map(int, np.argwhere(wrong)[0]))
            raise AssertionError(
                f"{self.name}{list(at)} is {got[at]}, but should be {self.values[at]} within "
                f"{self.allowed[at]:.2g}; {wrong.sum()} of {wrong.size} elements are wrong"
            )


@dataclass(frozen=True)
class Trial:
    case: Case
    expected: list[Expected]
    upstream: Mapping[str, Any] | None = None
    """For a test of gradients: that of each output."""


def _numbers(value: Constant) -> list[Constant]:
    return [x for item in value for x in _numbers(item)] if isinstance(value, tuple) else [value]


def _allowed(values: Any, rtol: float, atol: float, scale: float = 1) -> Any:
    """`atol` grows with the typical element, since a sum's error follows its terms, not itself."""
    size = np.where(np.isfinite(values), np.abs(values.astype(np.float64)), 0)
    return np.asarray(rtol * size + atol * max(typical_size(values), scale, 1))


class Trials:
    def __init__(self, library: Library, spec: Spec, seed: int = 0, device: str = "cpu") -> None:
        self._device = device
        self._library = library
        self._spec = spec
        self._op = library.compiled(spec, spec.position)
        self._sampler = Sampler(library, spec, seed)

    def _bindings(self, op: Op) -> list[Binding]:
        return [
            b
            for b in op.spec.bindings
            if op.falls_back_on(self._device) or op.spec.kernel_covers(self._device, b)
        ]

    def _expect(
        self, tensor: Tensor, types: Binding, value: Any, least: float = 0, scale: float = 1
    ) -> Iterator[Expected]:
        dtype = tensor.dtype_in(types)
        epsilon = _EPSILON.get(dtype, 0)
        # A half type is computed in float32 and rounded once, unless it passes between ops.
        rounds_between = any(isinstance(s, Call) for v in self._op.variants for s in v.plan.stages)
        inner = epsilon if dtype == "float64" else min(epsilon, _EPSILON["float32"])
        rtol, atol = max(epsilon, 16 * inner), max(32 * inner, 2 * epsilon * rounds_between)
        if own := self._spec.tolerances.get(tensor.name):
            rtol, atol = max(rtol, own.rtol), max(atol, own.atol)
        rtol = max(rtol, least) if epsilon else rtol
        for item, values in enumerate(tensors_in(value)):
            overflows = dtype == "float16" and np.abs(values) >= 65520
            wanted = np.where(overflows, np.copysign(np.inf, values), values) if epsilon else values
            yield Expected(tensor.name, item, wanted, _allowed(wanted, rtol, atol, scale))

    def _types_for(self, example: Example) -> Binding:
        """The widest dtypes of the kind that the example's numbers are written in."""
        written = [*example.inputs.items(), *example.outputs.items()]

        def misfit(name: str, dtype: str) -> int:
            kinds = {
                type(x)
                for key, v in written
                if self._spec.tensors[key].dtype == name
                for x in _numbers(v)
            }
            order = [
                *["bool"] * (kinds == {bool}),
                *["int64", "int32"] * (float not in kinds),
                *FLOATING[::-1],
            ]
            return order.index(dtype) if dtype in order else len(order)

        return min(
            self._bindings(self._op), key=lambda types: [misfit(*pair) for pair in types.items()]
        )

    def _examples(self) -> Iterator[Trial]:
        spec = self._spec
        for example in spec.examples:
            case = typed_case(spec, self._types_for(example), {**example.inputs, **example.attrs})
            results = ((spec.tensors[name], value) for name, value in example.outputs.items())
            arrays = (
                (t, [np.array(x) for x in v] if t.is_list and isinstance(v, tuple) else np.array(v))
                for t, v in results
            )
            yield Trial(
                case,
                [e for t, v in arrays for e in self._expect(t, case.types, v, _WRITTEN_DIGITS)],
            )

    def values(self) -> Iterator[Trial]:
        spec = self._spec
        if not has_oracle(spec) and not spec.examples:
            raise AssertionError(
                f"'{spec.name}' has no formula, no examples and no function in {spec.name}.py"
            )
        yield from self._examples()
        bindings = self._bindings(self._op) if has_oracle(spec) else []
        for types in bindings:
            is_usual = "float32" in types.values() or len(bindings) == 1
            scales = (
                (SMALL,) * (6 if len(bindings) < 10 else 1)
                + (EMPTY, ODD)
                + (ODD, THREADED) * is_usual
            )
            for sample in self._sampler.cases(types, scales):
                case, expected = sample.case, self._expect_all(sample)
                # At the edge of a step, either side of it is right.
                for nudge in (-_NUDGE, _NUDGE) if has_steps(spec) else ():
                    oracle = Oracle(self._library, nudge)
                    results = oracle.results(spec, case.inputs, case.attrs, case.types)
                    others = self._expect_all(sample._replace(results=results))
                    expected = list(map(Expected.or_like, expected, others))
                yield Trial(case, expected)

    def _expect_all(self, sample: Sample) -> list[Expected]:
        tensors, types, scale = self._spec.tensors, sample.case.types, sample.kernel_scale
        groups = (
            self._expect(tensors[n], types, x, scale=scale) for n, x in sample.results.items()
        )
        return [expected for group in groups for expected in group]

    def gradients(self) -> Iterator[Trial]:
        assert self._op.grad
        if not has_oracle(self._spec):
            name = self._spec.name
            raise AssertionError(f"to test its gradient, '{name}' needs a function in {name}.py")
        bindings, checked = self._bindings(self._op.grad), 0
        for types in bindings:
            is_usual = "float32" in types.values() and len(bindings) < 10
            scales = (SMALL, SMALL, SMALL, EMPTY, ODD) + (THREADED,) * is_usual
            for case, results, _ in self._sampler.cases(types, scales):
                outputs = [
                    t
                    for t in self._spec.differentiable_outputs
                    if t.name in results and t.dtype_in(case.types) in FLOATING
                ]
                upstream = {
                    t.name: self._upstream(results[t.name], t.dtype_in(case.types)) for t in outputs
                }
                expected = list(self._differences(case, upstream)) if upstream else []
                checked += sum(np.isfinite(each.allowed).sum() for each in expected)
                yield from [Trial(case, expected, upstream)] if expected else []
        if not checked:
            raise AssertionError(
                "no element of any gradient could be checked by finite differences"
            )

    def _upstream(self, result: Any, dtype: str) -> Any:
        if isinstance(result, list):
            return [self._upstream(item, dtype) for item in result]
        return np.asarray(self._sampler.rng.normal(size=result.shape)).astype(dtype)

    def _differences(self, case: Case, upstream: Mapping[str, Any]) -> Iterator[Expected]:
        """Central differences of the oracle, at some elements of each input, away from kinks."""
        spec, oracle = self._spec, Oracle(self._library, is_smooth=True)
        inputs = {name: widened(value) for name, value in case.inputs.items()}
        # The function is differentiated as if nothing were rounded.
        types = {
            name: "float64" if dtype in FLOATING else dtype for name, dtype in case.types.items()
        }
        attrs = {name: types.get(name, value) for name, value in case.attrs.items()}
        base = oracle.results(spec, inputs, attrs, types)

        def slope(array: Any, at: int, step: float) -> float:
            before = array.flat[at]
            array.flat[at] += step
            oracle.hold()
            try:
                moved = oracle.results(spec, inputs, attrs, types)
                pairs = (
                    pair
                    for name in upstream
                    for pair in zip(
                        *(tensors_in(d[name]) for d in (moved, base, upstream)), strict=True
                    )
                )
                # An infinity that stays, as in a masked score, has not moved.
                changes = (np.where(new == old, 0, new - old) * widened(w) for new, old, w in pairs)
                return float(sum(change.sum() for change in changes)) / step
            finally:
                array.flat[at] = before

        base = {name: [x.copy() for x in tensors_in(value)] for name, value in base.items()}
        epsilon = max(
            _EPSILON.get(tensor.dtype_in(case.types), 0) for tensor in spec.tensors.values()
        )
        tolerance = max(4 * epsilon, 2e-5 if epsilon > _EPSILON["float64"] else 1e-6)
        for tensor in (t for t in spec.differentiable_inputs if t.dtype_in(case.types) in FLOATING):
            for item, array in enumerate(tensors_in(inputs[tensor.name])):
                values, is_smooth = np.zeros(array.shape), np.zeros(array.shape, bool)
                ends = [0, array.size - 1] if array.size else []
                for at in {
                    *ends,
                    *self._sampler.rng.permutation(array.size)[
                        : _PROBES if array.size < 1000 else 2
                    ],
                }:
                    with contextlib.suppress(InvalidCaseError), np.errstate(all="ignore"):
                        left, right = slope(array, at, -_STEP), slope(array, at, _STEP)
                        values.flat[at] = (left + right) / 2
                        is_smooth.flat[at] = abs(left - right) <= 1e-3 * max(abs(left), 1)
                # An element that many outputs use has the errors of all of them.
                uses = max(x.size for value in upstream.values() for x in tensors_in(value)) / max(
                    array.size, 1
                )
                own = spec.tolerances.get(tensor.name, Tolerance(0, 0, ""))
                atol = max(tolerance * max(uses, 1) ** 0.5, own.atol)
                allowed = _allowed(values, max(tolerance, own.rtol), atol)
                yield Expected(tensor.name, item, values, np.where(is_smooth, allowed, np.inf))
