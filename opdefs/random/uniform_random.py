import math
import runpy
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_bits = runpy.run_path(str(Path(__file__).with_name("philox.py")))["bits"]


def uniform_random(
    seed: NDArray[np.int64], shape: tuple[int, ...], low: float, high: float, dtype: str
) -> NDArray[np.float64]:
    steps = 2**53 if dtype == "float64" else 2**24
    unit = _bits(seed, math.prod(shape), dtype) % steps / steps
    return np.asarray(low + (high - low) * unit).reshape(shape)
