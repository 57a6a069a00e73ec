"""The random bits of kernels/random/philox.h, for the oracles of the random ops."""

import numpy as np
from numpy.typing import NDArray

_LOW = 0xFFFFFFFF


def blocks(key: int, counter: int, indices: NDArray[np.uint64]) -> NDArray[np.uint32]:
    """Philox4x32-10's four words for each index, which is the low half of its counter."""
    w0, w1 = indices & _LOW, indices >> 32
    w2, w3 = np.full_like(w0, counter & _LOW), np.full_like(w0, counter >> 32 & _LOW)
    for step in range(10):
        first, second = w0 * 0xD2511F53, w2 * 0xCD9E8D57
        w0 = second >> 32 ^ w1 ^ (key + step * 0x9E3779B9 & _LOW)
        w2 = first >> 32 ^ w3 ^ ((key >> 32) + step * 0xBB67AE85 & _LOW)
        w1, w3 = second & _LOW, first & _LOW
    return np.stack([w0, w1, w2, w3], axis=-1).astype(np.uint32)


def bits(seed: NDArray[np.int64], count: int, dtype: str) -> NDArray[np.signedinteger]:
    """An int32 for each of `count` elements, or for float64 an int64."""
    words = blocks(int(seed[0]), int(seed[1]), np.arange(count // 2 + 1, dtype=np.uint64))
    return np.asarray(words.ravel().view(np.int64 if dtype == "float64" else np.int32)[:count])
