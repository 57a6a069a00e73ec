from typing import Any

import numpy as np


def sample(rng: np.random.Generator) -> dict[str, Any]:
    batch, classes = rng.choice([0, 1, 2, 3, 9], rng.integers(3)), rng.choice([1, 2, 5, 37, 70])
    hard, soft = rng.integers(classes, size=batch), rng.uniform(0, 2, (*batch, classes))
    return {"x": rng.uniform(0.1, 1, soft.shape), "label": hard if rng.random() < 0.5 else soft}
