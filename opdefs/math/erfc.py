import math

import numpy as np
from numpy.typing import NDArray


def erfc(x: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(np.vectorize(math.erfc, otypes=[np.float64])(x))
