"""The right gradients of a case: central differences of the oracle, away from kinks."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from opsmith.testing.case import each_array, repeated
from opsmith.testing.expectations import EPSILON, Expected, allowance
from opsmith.testing.oracle import Oracle, tensors_in, widened
from opsmith.testing.sampling import Sample
from opsmith.testing.sizes import InvalidCaseError
from opsmith_codegen.dtypes import FLOATING
from opsmith_codegen.library import Library
from opsmith_codegen.model import Spec, Tolerance

_STEP = 1e-6
_PROBES = 12


class Differences:
    def __init__(self, library: Library, spec: Spec, sample: Sample) -> None:
        self._library = library
        self._spec = spec
        self._case = case = sample.case
        self._rng = np.random.default_rng([case.seed, 1])
        self.upstream = {
            t.name: self._upstream(t.name, sample.results[t.name], t.dtype_in(case.types))
            for t in spec.differentiable_outputs
            if t.name in sample.results and t.dtype_in(case.types) in FLOATING
        }
        """A random gradient for each output that has one."""

    def _upstream(self, name: str, result: Any, dtype: str) -> Any:
        def draw(like: Any) -> Any:
            array = np.asarray(self._rng.normal(size=like.shape)).astype(dtype)
            return repeated(array) if self._case.layouts.get(name) == "broadcast" else array

        return each_array(result, draw)

    def allowed(self, name: str, values: Any) -> Any:
        """The error allowed in each element of an input's gradient."""
        types = self._case.types
        epsilon = max(EPSILON.get(t.dtype_in(types), 0) for t in self._spec.tensors.values())
        tolerance = max(4 * epsilon, 2e-5 if epsilon > EPSILON["float64"] else 1e-6)
        # An element that many outputs use has the errors of all of them.
        largest = max((x.size for v in self.upstream.values() for x in tensors_in(v)), default=0)
        uses = max(largest / max(values.size, 1), 1)
        own = self._spec.tolerances.get(name, Tolerance(0, 0, ""))
        return allowance(values, max(tolerance, own.rtol), max(tolerance * uses**0.5, own.atol))

    def expected(self) -> Iterator[Expected]:
        """At the first, the last and some other elements of each input."""
        if not self.upstream:
            return
        spec, case, oracle = self._spec, self._case, Oracle(self._library, is_smooth=True)
        inputs = {name: widened(value) for name, value in case.inputs.items()}
        # The function is differentiated as if nothing were rounded.
        types = {name: "float64" if t in FLOATING else t for name, t in case.types.items()}
        attrs = {name: types.get(name, value) for name, value in case.attrs.items()}
        results = oracle.results(spec, inputs, attrs, types)
        base = {name: [x.copy() for x in tensors_in(results[name])] for name in self.upstream}
        weights = {name: tensors_in(widened(value)) for name, value in self.upstream.items()}

        def slope(array: Any, at: int, step: float) -> float:
            before = array.flat[at]
            array.flat[at] += step
            oracle.hold()
            try:
                moved = oracle.results(spec, inputs, attrs, types)
                # An infinity that stays, as in a masked score, has not moved.
                changes = (
                    np.where(new == old, 0, new - old) * weight
                    for name, own in weights.items()
                    for new, old, weight in zip(
                        tensors_in(moved[name]), base[name], own, strict=True
                    )
                )
                return float(sum(change.sum() for change in changes)) / step
            finally:
                array.flat[at] = before

        for tensor in (t for t in spec.differentiable_inputs if t.dtype_in(case.types) in FLOATING):
            for item, array in enumerate(tensors_in(inputs[tensor.name])):
                values, is_smooth = np.zeros(array.shape), np.zeros(array.shape, bool)
                count = min(array.size, _PROBES if array.size < 1000 else 2)
                others = self._rng.choice(array.size, count, replace=False)
                for at in {0, array.size - 1, *others} if array.size else ():
                    with contextlib.suppress(InvalidCaseError), np.errstate(all="ignore"):
                        left, right = slope(array, at, -_STEP), slope(array, at, _STEP)
                        values.flat[at] = (left + right) / 2
                        is_smooth.flat[at] = abs(left - right) <= 1e-3 * max(abs(left), 1)
                allowed = np.where(is_smooth, self.allowed(tensor.name, values), np.inf)
                yield Expected(tensor.name, item, values, allowed)
