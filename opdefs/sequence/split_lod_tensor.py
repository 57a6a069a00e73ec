from typing import Any

import numpy as np
from numpy.typing import NDArray


def split_lod_tensor(
    x: NDArray[Any], mask: NDArray[Any], offsets: NDArray[Any] | None
) -> tuple[Any, ...]:
    lengths = np.ones(len(x), int) if offsets is None else np.diff(offsets)
    rows = np.repeat(mask, lengths)
    return x[rows], x[~rows], np.cumsum([0, *lengths[mask]]), np.cumsum([0, *lengths[~mask]])
