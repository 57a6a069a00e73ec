from typing import Any

import numpy as np
from numpy.typing import NDArray


def top_k(x: NDArray[Any], k: int) -> tuple[NDArray[Any], NDArray[Any]]:
    # The end of a stable rising sort of the reversed row.
    order = x.shape[-1] - 1 - np.argsort(x[..., ::-1], axis=-1, kind="stable")
    indices = order[..., ::-1][..., :k]
    return np.take_along_axis(x, indices, -1), indices


def sample(rng: np.random.Generator) -> dict[str, Any]:
    """Floats are distinct in every dtype, since there is no slope at a tie. Integers tie."""
    count = int(rng.choice([1, 5, 18, 70, 250]))
    rows = np.broadcast_to(
        np.arange(count) - count // 2, (*rng.integers(1, 4, rng.integers(3)), count)
    )
    return {"x": rng.permuted(rows, axis=-1) / 4, "k": min(count, int(rng.choice([1, 2, 5, 40])))}
