import numpy as np
from numpy.typing import NDArray


def maxout(x: NDArray[np.float64], pieces: int) -> NDArray[np.float64]:
    return np.asarray(np.max(np.split(x, pieces, axis=-1), axis=0))
