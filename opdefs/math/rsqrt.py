import numpy as np
from numpy.typing import NDArray


def rsqrt(x: NDArray[np.float64]) -> NDArray[np.float64]:
    return 1 / np.sqrt(x)
