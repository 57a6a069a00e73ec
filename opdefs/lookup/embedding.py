from typing import Any

import numpy as np
from numpy.typing import NDArray


def embedding(ids: NDArray[Any], table: NDArray[Any]) -> NDArray[Any]:
    return np.take(table, ids, axis=0)
