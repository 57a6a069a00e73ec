import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray


def sequence_unfold(
    x: NDArray[Any],
    offsets: NDArray[Any],
    padding: NDArray[Any] | None,
    length: int,
    start: int | None,
) -> NDArray[Any]:
    first = -(length // 2) if start is None else start
    before, after = max(0, -first), max(0, first + length - 1)
    padding = np.zeros((before + after, x.shape[1])) if padding is None else padding
    out = np.zeros((len(x), length * x.shape[1]))
    for begin, end in itertools.pairwise(offsets):
        padded = np.vstack([padding[:before], x[begin:end], padding[before:]])
        for t in range(end - begin):
            out[begin + t] = padded[before + t + first :][:length].ravel()
    return out
