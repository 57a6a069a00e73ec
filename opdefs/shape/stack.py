from typing import Any

import numpy as np
from numpy.typing import NDArray


def stack(xs: list[NDArray[Any]], axis: int) -> NDArray[Any]:
    return np.stack(xs, axis)
