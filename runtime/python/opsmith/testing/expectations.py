"""The right results of a case, and the error that is allowed in them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opsmith.testing.case import Case, typed_case
from opsmith.testing.failure import Fault
from opsmith.testing.oracle import Oracle, has_steps, tensors_in, typical_size, widened
from opsmith.testing.plan import bindings_on
from opsmith.testing.sampling import Sample
from opsmith_codegen.dtypes import FLOATING
from opsmith_codegen.formula.plan import Call
from opsmith_codegen.library import Library
from opsmith_codegen.model import Binding, Constant, Example, Spec, Tensor

EPSILON = {"float16": 2**-10, "bfloat16": 2**-7, "float32": 2**-23, "float64": 2**-52}
_NUDGE = 4 * EPSILON["float32"]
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

    def errors(self, actual: Any) -> Any:
        """0 where the two are the same, though NaN or infinite; infinite where only one is NaN."""
        got = widened(actual)
        with np.errstate(invalid="ignore"):
            error = np.abs(got.astype(np.float64) - self.values)
        # Neighbours among large integers are the same float.
        error = error if got.dtype.kind == "f" else np.maximum(error, 1)
        same = (got == self.values) | (np.isnan(got) & np.isnan(self.values))
        return np.where(same, 0, np.where(np.isnan(error), np.inf, error))

    def check(self, actual: Any, label: str, kind: str = "wrong value") -> None:
        if actual.shape != self.values.shape:
            shapes = f"{list(actual.shape)}, but should have {list(self.values.shape)}"
            raise Fault("wrong shape", f"{label} has shape {shapes}")
        wrong = self.errors(actual) > self.allowed
        if wrong.any():
            at = first_of(wrong)
            got, wanted = widened(actual)[at], self.values[at]
            bound = f" within {self.allowed[at]:.2g}" * bool(
                np.isfinite(wanted) and self.allowed[at]
            )
            if kind == "wrong value" and not np.isfinite(wanted):
                kind = "lost NaN" if np.isnan(wanted) else "lost infinity"
            raise Fault(
                kind,
                f"{element(label, at)} is {got}, but should be {wanted}{bound} ({share_of(wrong)})",
            )


def first_of(mask: Any) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmax(mask), mask.shape)))


def element(label: str, at: tuple[int, ...]) -> str:
    return f"{label}{list(at)}" if at else label


def share_of(mask: Any) -> str:
    return f"{mask.sum()} of {mask.size} element{'s' * (mask.size != 1)}"


def _numbers(value: Constant) -> list[Constant]:
    return [x for item in value for x in _numbers(item)] if isinstance(value, tuple) else [value]


def allowance(values: Any, rtol: float, atol: float, scale: float = 1) -> Any:
    """`atol` grows with the typical element, since a sum's error follows its terms, not itself."""
    size = np.where(np.isfinite(values), np.abs(values.astype(np.float64)), 0)
    return np.asarray(rtol * size + atol * max(typical_size(values), scale, 1))


class Expectations:
    def __init__(self, library: Library, spec: Spec) -> None:
        self._library = library
        self._spec = spec
        self._op = library.compiled(spec, spec.position)
        self._has_steps = has_steps(spec)

    def _expect(
        self, tensor: Tensor, types: Binding, value: Any, least: float = 0, scale: float = 1
    ) -> Iterator[Expected]:
        dtype = tensor.dtype_in(types)
        epsilon = EPSILON.get(dtype, 0)
        # A half type is computed in float32 and rounded once, unless it passes between ops.
        rounds_between = any(isinstance(s, Call) for v in self._op.variants for s in v.plan.stages)
        inner = epsilon if dtype == "float64" else min(epsilon, EPSILON["float32"])
        rtol, atol = max(epsilon, 16 * inner), max(32 * inner, 2 * epsilon * rounds_between)
        if own := self._spec.tolerances.get(tensor.name):
            rtol, atol = max(rtol, own.rtol), max(atol, own.atol)
        rtol = max(rtol, least) if epsilon else rtol
        for item, values in enumerate(tensors_in(value)):
            overflows = dtype == "float16" and np.abs(values) >= 65520
            wanted = np.where(overflows, np.copysign(np.inf, values), values) if epsilon else values
            yield Expected(tensor.name, item, wanted, allowance(wanted, rtol, atol, scale))

    def _types_for(self, example: Example, device: str) -> Binding:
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
            bindings_on(self._op, device),
            key=lambda types: [misfit(*pair) for pair in types.items()],
        )

    def examples(self, device: str) -> Iterator[tuple[Case, list[Expected]]]:
        spec = self._spec
        for example in spec.examples:
            case = typed_case(
                spec, self._types_for(example, device), {**example.inputs, **example.attrs}
            )
            results = ((spec.tensors[name], value) for name, value in example.outputs.items())
            arrays = (
                (t, [np.array(x) for x in v] if t.is_list and isinstance(v, tuple) else np.array(v))
                for t, v in results
            )
            yield (
                case,
                [e for t, v in arrays for e in self._expect(t, case.types, v, _WRITTEN_DIGITS)],
            )

    def of(self, sample: Sample) -> list[Expected]:
        case, expected = sample.case, self._expect_all(sample)
        # At the edge of a step, either side of it is right.
        for nudge in (-_NUDGE, _NUDGE) if self._has_steps else ():
            oracle = Oracle(self._library, nudge)
            results = oracle.results(self._spec, case.inputs, case.attrs, case.types)
            others = self._expect_all(sample._replace(results=results))
            expected = list(map(Expected.or_like, expected, others))
        return expected

    def _expect_all(self, sample: Sample) -> list[Expected]:
        tensors, types, scale = self._spec.tensors, sample.case.types, sample.kernel_scale
        groups = (
            self._expect(tensors[n], types, x, scale=scale) for n, x in sample.results.items()
        )
        return [expected for group in groups for expected in group]
