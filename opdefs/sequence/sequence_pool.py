import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray


def sequence_pool(x: NDArray[Any], offsets: NDArray[Any], pool_type: str) -> NDArray[Any]:
    out = np.zeros((len(offsets) - 1, *x.shape[1:]))
    for i, (begin, end) in enumerate(itertools.pairwise(offsets)):
        if len(rows := x[begin:end]):
            out[i] = {
                "sum": rows.sum(0),
                "average": rows.mean(0),
                "sqrt": rows.sum(0) / np.sqrt(len(rows)),
                "max": rows.max(0),
                "first": rows[0],
                "last": rows[-1],
            }[pool_type]
    return out
