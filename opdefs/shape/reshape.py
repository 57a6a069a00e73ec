from typing import Any

import numpy as np


def sample(rng: np.random.Generator) -> dict[str, Any]:
    a, b, c = map(int, rng.integers(1, 5, 3))
    shapes = [(a * b, c), (-1,), (a, -1, 1), (c, b, a), (a, b * c)]
    return {"x": rng.uniform(0, 9, (a, b, c)), "shape": shapes[rng.integers(len(shapes))]}
