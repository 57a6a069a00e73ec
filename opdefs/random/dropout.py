import runpy
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_bits = runpy.run_path(str(Path(__file__).with_name("philox.py")))["bits"]


def dropout(
    x: NDArray[np.float64], seed: NDArray[np.int64], p: float, training: bool
) -> NDArray[np.float64]:
    if not training:
        return x
    kept = _bits(seed, x.size, "float32").reshape(x.shape) % 2**24 / 2**24 >= p
    return np.asarray(x * kept / (1 - p if p < 1 else 1))
