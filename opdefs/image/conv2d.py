from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Pair = tuple[int, int]


def conv2d(
    x: NDArray[np.float64],
    filter: NDArray[np.float64],  # noqa: A002
    bias: NDArray[np.float64] | None,
    *,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
    groups: int,
) -> NDArray[np.float64]:
    padded = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in padding)])
    span = [d * (k - 1) + 1 for d, k in zip(dilation, filter.shape[2:], strict=True)]
    windows = sliding_window_view(padded, tuple(span), axis=(2, 3))
    windows = windows[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    shares = zip(np.split(windows, groups, 1), np.split(filter, groups), strict=True)
    out = np.concatenate([np.tensordot(f, w, ((1, 2, 3), (1, 4, 5))) for w, f in shares])
    return np.asarray(out.swapaxes(0, 1) + (0 if bias is None else bias[:, None, None]))


def sample(rng: np.random.Generator) -> dict[str, Any]:
    groups = int(rng.choice([1, 1, 2, 3]))
    images, channels, filters = rng.choice([0, 1, 2, 3, 7], 3, p=[0.04, 0.3, 0.26, 0.2, 0.2])
    return {
        "x": rng.uniform(-1, 1, (images, groups * channels, *rng.choice([1, 4, 7, 10, 21], 2))),
        "filter": rng.uniform(-1, 1, (groups * filters, channels, *rng.integers(1, 5, 2))),
        "bias": rng.uniform(-1, 1, groups * filters) if rng.random() < 0.6 else None,
        "stride": tuple(rng.choice([1, 1, 1, 2, 3], 2).tolist()),
        "padding": tuple(rng.integers(0, 3, 2).tolist()),
        "dilation": tuple(rng.choice([1, 1, 2, 3], 2).tolist()),
        "groups": groups,
    }
