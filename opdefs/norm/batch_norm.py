from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def batch_norm(
    x: Floats,
    running_mean: Floats | None,
    running_var: Floats | None,
    weight: Floats | None,
    bias: Floats | None,
    *,
    training: bool,
    momentum: float,
    eps: float,
    channels_last: bool,
) -> tuple[Floats, Floats | None, Floats | None]:
    axis = -1 if channels_last else 1
    last = np.moveaxis(x, axis, -1)
    others = tuple(range(x.ndim - 1))
    mean, var = last.mean(others), last.var(others)
    if running_mean is not None and running_var is not None:
        if not training:
            mean, var = running_mean, running_var
        elif x.size:
            running_mean = (1 - momentum) * running_mean + momentum * mean
            running_var = (1 - momentum) * running_var + momentum * last.var(others, ddof=1)
    out = (last - mean) / np.sqrt(var + eps) * (1 if weight is None else weight)
    return np.moveaxis(out + (0 if bias is None else bias), -1, axis), running_mean, running_var


def sample(rng: np.random.Generator) -> dict[str, Any]:
    shape = (rng.choice([0, 3, 4, 5, 9]), *rng.choice([1, 2, 3, 7, 19], rng.integers(1, 5)))
    channels_last, has_running = rng.random() < 0.4, rng.random() < 0.8
    channels = shape[-1 if channels_last else 1]
    return {
        "x": rng.uniform(-1, 3, shape),
        "running_mean": rng.uniform(-1, 1, channels) if has_running else None,
        "running_var": rng.uniform(0.5, 2, channels) if has_running else None,
        "weight": rng.uniform(-2, 2, channels) if rng.random() < 0.7 else None,
        "bias": rng.uniform(-2, 2, channels) if rng.random() < 0.7 else None,
        "training": bool(rng.random() < 0.6),
        "momentum": rng.random(),
        "eps": float(rng.choice([1e-5, 0.1])),
        "channels_last": bool(channels_last),
    }
