"""How long one call takes."""

from __future__ import annotations

import math
import statistics
import timeit
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

Work: TypeAlias = Callable[[], Any]
"""One timed call. It gives arrays, in any nesting, for the engines to be compared on.

One that must be repeated outside Python also has `timeit(number)`, as a `timeit.Timer` does.
"""


class Effort(NamedTuple):
    samples: int
    seconds: float
    """The least that a sample lasts."""


FULL = Effort(15, 0.01)
QUICK = Effort(7, 0.004)
ONCE = Effort(1, 0)


def seconds_per_call(work: Work, effort: Effort = FULL) -> float:
    """The median of several samples, after a warm-up. A slow call gets fewer, but three."""
    run: Callable[[int], float] = getattr(work, "timeit", None) or timeit.Timer(work).timeit
    number = 1
    while (elapsed := run(number)) < effort.seconds:
        number *= 2
    if effort.samples == 1:
        return elapsed / number
    affordable = int(8 * effort.samples * effort.seconds * number / elapsed)
    number = math.ceil(number * effort.seconds / elapsed)
    samples = min(effort.samples, max(affordable, 3))
    return statistics.median(run(number) for _ in range(samples)) / number
