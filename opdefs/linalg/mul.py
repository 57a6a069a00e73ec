import math
from typing import Any

import numpy as np


def sample(rng: np.random.Generator) -> dict[str, Any]:
    rows, depth, cols = (rng.choice([0, 1, 2, 3, 3, 5, 7], rng.integers(3)) for _ in range(3))
    y_depth = depth if rng.random() < 0.5 else [math.prod(depth)]
    return {
        "x": rng.uniform(-1, 1, (*rows, *depth)),
        "y": rng.uniform(-1, 1, (*y_depth, *cols)),
        "x_num_col_dims": len(rows),
        "y_num_col_dims": len(y_depth),
    }
