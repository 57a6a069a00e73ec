from typing import Any

import numpy as np
from numpy.typing import NDArray


def nms(boxes: NDArray[Any], scores: NDArray[Any], iou: float) -> NDArray[Any]:
    low = np.maximum(boxes[:, None, :2], boxes[None, :, :2])
    high = np.minimum(boxes[:, None, 2:], boxes[None, :, 2:])
    shared = np.maximum(high - low, 0).prod(-1)
    area = (boxes[:, 2:] - boxes[:, :2]).prod(-1)
    overlaps = (shared > 0) & (shared > iou * (area[:, None] + area - shared))
    keep: list[int] = []
    for box in np.argsort(-scores, kind="stable"):
        if not overlaps[box, keep].any():
            keep.append(box)
    return np.array(keep, np.int64)


def sample(rng: np.random.Generator) -> dict[str, Any]:
    """Corners (x1, y1, x2, y2) on a grid, so that every overlap is exact, and scores that tie."""
    count = rng.choice([0, 1, 7, 60, 300])
    corners = rng.integers(0, 30, (count, 2))
    boxes = np.hstack([corners, corners + rng.integers(0, 12, (count, 2))])
    return {"boxes": boxes, "scores": rng.integers(0, 50, count), "iou": rng.integers(9) / 8}
