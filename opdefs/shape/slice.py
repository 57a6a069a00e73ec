import builtins
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = tuple[int, ...]


def slice(  # noqa: A001
    x: NDArray[Any], axes: Ints, starts: Ints, ends: Ints, steps: Ints | None
) -> NDArray[Any]:
    index = [builtins.slice(None)] * x.ndim
    for axis, *bounds in zip(axes, starts, ends, steps or [1] * len(axes), strict=True):
        index[axis] = builtins.slice(*bounds)
    return x[tuple(index)]


def sample(rng: np.random.Generator) -> dict[str, Any]:
    shape = rng.choice([1, 4, 9, 35], rng.integers(1, 4))
    axes = rng.permutation(len(shape))[: rng.integers(len(shape)) + 1]
    steps = rng.choice([1, 1, 2, 3, -1, -2], len(axes))
    low, high = rng.choice([0, 0, 1, -3, -99], len(axes)), rng.choice([-1, 3, 8, 99], len(axes))
    return {
        "x": rng.uniform(0, 9, shape),
        "axes": axes.tolist(),
        "starts": np.where(steps > 0, low, high).tolist(),
        "ends": np.where(steps > 0, high, low).tolist(),
        "steps": None if (steps == 1).all() else steps.tolist(),
    }
