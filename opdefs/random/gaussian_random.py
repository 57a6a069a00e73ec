import math
import runpy
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_bits = runpy.run_path(str(Path(__file__).with_name("philox.py")))["bits"]


def gaussian_random(
    seed: NDArray[np.int64], shape: tuple[int, ...], mean: float, std: float, dtype: str
) -> NDArray[np.float64]:
    count = math.prod(shape)
    radius_bits, angle_bits = _bits(seed, count + count % 2, dtype).reshape(-1, 2).T
    largest = np.iinfo(radius_bits.dtype).max
    # The logarithm magnifies any rounding near 1, so the fraction is rounded as in the kernel.
    steps = (radius_bits & largest).astype(f"f{radius_bits.itemsize}") + 1
    radius = np.sqrt(-2 * np.log(steps.astype(np.float64) / (largest + 1.0)))
    radius = np.where(radius_bits < 0, -radius, radius)
    angle = angle_bits / (largest + 1.0) * (np.pi / 2)
    pairs = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=-1)
    return np.asarray(mean + std * pairs.ravel()[:count]).reshape(shape)
