from typing import Any

import numpy as np
from numpy.typing import NDArray


def split(x: NDArray[Any], sizes: tuple[int, ...], axis: int) -> list[NDArray[Any]]:
    return np.split(x, np.cumsum(sizes)[:-1], axis)


def sample(rng: np.random.Generator) -> dict[str, Any]:
    shape = rng.choice([1, 2, 3, 17], rng.integers(1, 4))
    axis = int(rng.integers(-len(shape), len(shape)))
    sizes = rng.choice([0, 1, 2, 5, 19], rng.integers(1, 5)).tolist()
    shape[axis] = sum(sizes)
    return {"x": rng.uniform(0, 9, shape), "sizes": sizes, "axis": axis}
