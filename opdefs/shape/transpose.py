from typing import Any

import numpy as np
from numpy.typing import NDArray


def transpose(x: NDArray[Any], axes: tuple[int, ...] | None) -> NDArray[Any]:
    return np.transpose(x, axes)


def sample(rng: np.random.Generator) -> dict[str, Any]:
    rank = int(rng.integers(5))
    x = rng.uniform(0, 9, rng.choice([1, 2, 3, 9, 19] if rank > 2 else [0, 5, 16, 37], rank))
    axes = rng.permutation(rank) - rank * rng.integers(2, size=rank)
    return {"x": x, "axes": axes.tolist() if rng.random() < 0.8 else None}
