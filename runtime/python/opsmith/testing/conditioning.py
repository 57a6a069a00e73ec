"""Tells a wrong kernel from a case that no kernel could get right, such as a sum that cancels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opsmith.testing.case import Case, each_array
from opsmith.testing.expectations import EPSILON, Expected
from opsmith.testing.oracle import Oracle, tensors_in, widened
from opsmith.testing.sizes import InvalidCaseError
from opsmith_codegen.dtypes import FLOATING, accumulator
from opsmith_codegen.library import Library
from opsmith_codegen.model import Spec

_TRIES = 20
_JUMP = 1000
"""A result that moves by this many tolerances is at a tie or a step, which a kernel must keep."""


class IllConditionedError(InvalidCaseError):
    """The case proves nothing either way, so another is drawn in its place."""


class _RoundingOracle(Oracle):
    """Each step of a formula is off by one unit of rounding, up or down."""

    def __init__(self, library: Library, epsilon: float, rng: np.random.Generator) -> None:
        super().__init__(library)
        self._epsilon = epsilon
        self._rng = rng

    def moved(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray) or value.dtype.name not in FLOATING:
            return value
        signs = self._rng.choice([-1, 1], value.shape)
        return np.asarray(widened(value) * (1 + self._epsilon * signs))

    def _call(self, *arguments: Any) -> Any:
        return self.moved(super()._call(*arguments))


def is_ill_conditioned(
    library: Library, spec: Spec, case: Case, misses: Sequence[tuple[Expected, Any]]
) -> bool:
    """Whether the oracle itself errs as much, once its inputs and its steps are rounded.

    Each miss has the error of every element. Half types are rounded as float32, as kernels do.
    """
    dtypes = (spec.tensors[expected.name].dtype_in(case.types) for expected, _ in misses)
    epsilon = min((EPSILON[accumulator(t)] for t in dtypes if t in FLOATING), default=0)
    oracle = _RoundingOracle(library, epsilon, np.random.default_rng([case.seed, 2]))
    reach = [np.zeros(expected.values.shape) for expected, _ in misses]
    for _ in range(_TRIES):
        inputs = {
            t.name: case.inputs[t.name]
            if t.values
            else each_array(case.inputs[t.name], oracle.moved)
            for t in spec.inputs
        }
        try:
            results = oracle.results(spec, inputs, case.attrs, case.types)
        except InvalidCaseError:
            return False
        for index, (expected, _) in enumerate(misses):
            result = tensors_in(results[expected.name])[expected.item]
            if result.shape != expected.values.shape:
                return False
            reach[index] = np.maximum(reach[index], expected.errors(result))
    for own, (expected, errors) in zip(reach, misses, strict=True):
        explained = np.where(own <= _JUMP * expected.allowed, own, 0)
        if (errors > expected.allowed + explained).any():
            return False
    return True
