import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Pair = tuple[int, int]


def pool2d(
    x: NDArray[np.float64],
    *,
    size: Pair | None,
    pool_type: str,
    stride: Pair | None,
    padding: Pair,
    ceil_mode: bool,
) -> NDArray[np.float64]:
    window = size or x.shape[2:]
    reduce = np.max if pool_type == "max" else np.mean
    # Either reduction can be taken one axis after the other.
    for axis, width, step, pad in zip((2, 3), window, stride or window, padding, strict=True):
        length = x.shape[axis]
        count = (math.ceil if ceil_mode else math.floor)((length + 2 * pad - width) / step) + 1
        starts = range(-pad, length, step)[:count]
        parts = (x.take(range(max(s, 0), min(s + width, length)), axis) for s in starts)
        x = np.stack([reduce(part, axis) for part in parts], axis)
    return x


def sample(rng: np.random.Generator) -> dict[str, Any]:
    shape = (rng.choice([0, 1, 1, 2, 2, 3]), rng.integers(1, 4), *rng.choice([1, 4, 7, 12, 41], 2))
    common = {"x": rng.uniform(-2, 2, shape), "pool_type": str(rng.choice(["max", "average"]))}
    if rng.random() < 0.15:
        return common
    size = rng.integers(1, 5, 2)
    return {
        **common,
        "size": tuple(size.tolist()),
        "stride": tuple(rng.integers(1, 4, 2).tolist()) if rng.random() < 0.7 else None,
        "padding": tuple(rng.integers(size // 2 + 1).tolist()),
        "ceil_mode": bool(rng.random() < 0.5),
    }
