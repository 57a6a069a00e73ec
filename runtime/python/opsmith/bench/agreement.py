"""Whether two engines, each in its own process, gave the same results."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from opsmith.bench.call import flatten

_SAMPLES = 4000
_ENDS = 32

TOLERANCES = {"float16": 5e-3, "bfloat16": 4e-2, "float32": 2e-4, "float64": 1e-9}


class Fingerprint(NamedTuple):
    size: int
    values: Any


@dataclass(frozen=True)
class Agreement:
    tolerance: float
    """Of an element's own size, plus the root mean square of its array."""
    outliers: float = 0
    """The share of elements that may differ, where one may fall on either side of a step."""
    is_random: bool = False
    """Then only the mean and the deviation are compared, as closely as chance allows."""
    calls: int = 1
    """The results are those of the last of these."""

    def fingerprints(self, results: Any) -> list[Fingerprint]:
        return [Fingerprint(math.prod(x.shape), self._values(x)) for x in flatten(results)]

    def _values(self, array: Any) -> Any:
        is_torch = hasattr(array, "detach")
        flat: Any = (array.detach() if is_torch else np.asarray(array)).reshape(-1)
        if len(flat) > _SAMPLES and not self.is_random:
            # The places are random, since a fixed step could stay in one column.
            places = np.random.default_rng(0).integers(0, len(flat), _SAMPLES)
            places[: 2 * _ENDS] = np.arange(-_ENDS, _ENDS) % len(flat)
            flat = flat[places]
        values = np.asarray(flat.cpu().double() if is_torch else flat).astype(np.float64)
        return np.array([values.mean(), values.std()]) if self.is_random and len(flat) else values

    def difference(self, ours: list[Fingerprint], theirs: list[Fingerprint]) -> str | None:
        """In words, if there is one."""
        sizes = [[each.size for each in side] for side in (theirs, ours)]
        if sizes[0] != sizes[1]:
            return "its results have {} elements, and opsmith's have {}".format(*sizes)
        for index, ((size, mine), (_, other)) in enumerate(zip(ours, theirs, strict=True)):
            tolerance = self.tolerance + self.is_random * 10 / math.sqrt(max(size, 1))
            finite = other[np.isfinite(other)]
            scale = np.hypot.reduce(finite, initial=0) / math.sqrt(max(finite.size, 1))
            wrong = ~np.isclose(mine, other, tolerance, tolerance * scale, equal_nan=True)
            if wrong.sum() > self.outliers * wrong.size:
                return (
                    f"result {index} differs in {wrong.sum()} of {wrong.size} places, as where it "
                    f"has {other[wrong][0]:.9g} and opsmith has {mine[wrong][0]:.9g}"
                )
        return None
