from typing import Any

import numpy as np
from numpy.typing import NDArray


def sums(xs: list[NDArray[Any]]) -> NDArray[Any]:
    return np.asarray(np.sum(xs, axis=0))
