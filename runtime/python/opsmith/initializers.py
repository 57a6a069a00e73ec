"""The first values of parameters. An executor computes them when it first needs them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

__all__ = ["Initializer", "constant", "kaiming_uniform", "normal", "uniform", "xavier_uniform"]

Initializer: TypeAlias = Callable[[tuple[int, ...]], tuple[str, dict[str, Any]]]
"""Given a shape, names an op that has no input but a seed, and its attrs but shape and dtype."""


def constant(value: float) -> Initializer:
    return lambda shape: ("fill_constant", {"value": value})


def uniform(low: float, high: float) -> Initializer:
    return lambda shape: ("uniform_random", {"low": low, "high": high})


def normal(mean: float = 0.0, std: float = 1.0) -> Initializer:
    return lambda shape: ("gaussian_random", {"mean": mean, "std": std})


def _fans(shape: tuple[int, ...]) -> tuple[int, int]:
    """A weight of rank 4 is a filter of `conv2d`. In any other, the last dim is the output's."""
    if len(shape) == 4:
        return math.prod(shape[1:]) or 1, shape[0] * math.prod(shape[2:])
    return math.prod(shape[:-1]) or 1, math.prod(shape[-1:])


def _scaled(variance: Callable[[int, int], float]) -> Initializer:
    """`variance` takes the fan-in and fan-out of a weight."""

    def initialize(shape: tuple[int, ...]) -> tuple[str, dict[str, Any]]:
        bound = math.sqrt(3 * variance(*_fans(shape)))
        return uniform(-bound, bound)(shape)

    return initialize


def xavier_uniform() -> Initializer:
    """Has the variance 2 / (fan_in + fan_out)."""
    return _scaled(lambda fan_in, fan_out: 2 / (fan_in + fan_out))


def kaiming_uniform() -> Initializer:
    """Has the variance 2 / fan_in, which suits relu."""
    return _scaled(lambda fan_in, _: 2 / fan_in)
