from typing import Any

import numpy as np
from numpy.typing import NDArray


def concat(xs: list[NDArray[Any]], axis: int) -> NDArray[Any]:
    return np.concatenate(xs, axis)


def sample(rng: np.random.Generator) -> dict[str, Any]:
    shape = rng.choice([1, 2, 3, 17], rng.integers(1, 4))
    axis = int(rng.integers(-len(shape), len(shape)))
    xs = []
    for size in rng.choice([0, 1, 2, 5, 19], rng.integers(1, 5)):
        shape[axis] = size
        xs.append(rng.uniform(0, 9, shape))
    return {"xs": xs, "axis": axis}
