from typing import Any

import numpy as np
from numpy.typing import NDArray


def merge_lod_tensor(
    in_true: NDArray[Any],
    in_false: NDArray[Any],
    mask: NDArray[Any],
    true_offsets: NDArray[Any] | None,
    false_offsets: NDArray[Any] | None,
) -> tuple[Any, ...]:
    lengths = np.ones(len(mask), int)
    if true_offsets is not None and false_offsets is not None:
        lengths[mask], lengths[~mask] = np.diff(true_offsets), np.diff(false_offsets)
    rows = np.repeat(mask, lengths)
    out = np.empty((len(rows), *in_true.shape[1:]), in_true.dtype)
    out[rows], out[~rows] = in_true, in_false
    return out, np.cumsum([0, *lengths])


def sample(rng: np.random.Generator) -> dict[str, Any]:
    mask = rng.random(rng.choice([0, 1, 5, 40])) < rng.random()
    rest, has_sequences = rng.choice([1, 3, 19], rng.integers(3)), rng.random() < 0.6
    lengths = rng.integers(5, size=len(mask)) if has_sequences else np.ones(len(mask), int)
    case: dict[str, Any] = {"mask": mask}
    for side, own in (("true", lengths[mask]), ("false", lengths[~mask])):
        case[f"in_{side}"] = rng.uniform(0, 9, (own.sum(), *rest))
        case[f"{side}_offsets"] = np.cumsum([0, *own]) if has_sequences else None
    return case
