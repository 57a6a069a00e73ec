from typing import Any

import numpy as np
from numpy.typing import NDArray


def embedding(ids: NDArray[Any], table: NDArray[Any]) -> NDArray[Any]:
    return np.take(table, ids, axis=0)


def sample(rng: np.random.Generator) -> dict[str, Any]:
    rows, width = rng.choice([1, 4, 30]), rng.choice([0, 1, 5, 37, 70])
    ids = rng.integers(rows, size=rng.choice([0, 2, 3, 11, 40], rng.integers(3)))
    return {"ids": ids, "table": rng.uniform(-2, 2, (rows, width))}
