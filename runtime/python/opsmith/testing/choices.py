"""Every decision that shapes a case is a bounded integer, so that Hypothesis can make it, shrink
it, and have it made again from a list."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

_T = TypeVar("_T")


class Choices:
    """A lower number makes a simpler case."""

    def __init__(self, draw: Callable[[int, int], int], is_fresh: bool = True) -> None:
        """Choices that are not fresh come from an earlier case, and may go below their range."""
        self._draw = draw
        self.is_fresh = is_fresh
        self.made: list[int] = []

    @staticmethod
    def seeded(rng: np.random.Generator) -> Choices:
        return Choices(lambda low, high: int(rng.integers(low, high + 1)))

    @staticmethod
    def replayed(made: Sequence[int]) -> Choices:
        remaining = iter(made)
        return Choices(lambda low, high: next(remaining), is_fresh=False)

    def integer(self, low: int, high: int, least: int | None = None) -> int:
        """From `low` to `high`. It shrinks as far as `least`."""
        floor = low if self.is_fresh or least is None else min(low, least)
        self.made.append(self._draw(floor, high))
        return self.made[-1]

    def pick(self, options: Sequence[_T]) -> _T:
        return options[self.integer(0, len(options) - 1)]

    def chance(self, tenths: int) -> bool:
        return self.integer(0, 9) >= 10 - tenths
