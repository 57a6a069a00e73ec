"""NVIDIA GPUs: what there is, streams, memory and precision."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from opsmith import _core
from opsmith.errors import SignatureError

__all__ = [
    "allow_tf32",
    "allows_tf32",
    "device_count",
    "empty_cache",
    "is_available",
    "is_built",
    "memory_stats",
    "stream",
    "synchronize",
]


def is_built() -> bool:
    """Whether this build of opsmith has CUDA kernels."""
    return _core.cuda_is_built()


def device_count() -> int:
    """How many GPUs can be used: none without a driver, or without CUDA kernels."""
    return _core.cuda_device_count()


def is_available() -> bool:
    return device_count() > 0


def synchronize(device: str = "cuda") -> None:
    """Waits for all work on the device, and raises the error of any check that failed there."""
    _core.cuda_synchronize(device)


@contextlib.contextmanager
def stream(chosen: Any) -> Iterator[None]:
    """Sends this thread's ops to a stream: PyTorch's, CuPy's, or the address of a `cudaStream_t`.

    The stream must outlive the tensors that are used on it.
    """
    if hasattr(chosen, "__cuda_stream__"):
        chosen = chosen.__cuda_stream__()[1]
    address = getattr(chosen, "cuda_stream", getattr(chosen, "ptr", chosen))
    if not isinstance(address, int) or address < 0:
        raise SignatureError(f"{chosen!r} is not a CUDA stream, or the address of one")
    previous = _core.cuda_exchange_stream(address)
    try:
        yield
    finally:
        _core.cuda_exchange_stream(previous)


def allow_tf32(allowed: bool = True) -> None:
    """Lets float32 products and convolutions round their operands to 11 bits, which is faster."""
    _core.cuda_set_allow_tf32(allowed)


def allows_tf32() -> bool:
    return _core.cuda_allows_tf32()


def memory_stats(device: str = "cuda") -> dict[str, int]:
    """The bytes that opsmith is using, and those that it has taken from the driver."""
    return dict(zip(("in_use", "reserved"), _core.cuda_memory_stats(device), strict=True))


def empty_cache(device: str = "cuda") -> None:
    """Waits for the device, and gives the memory that is not in use back to the driver."""
    _core.cuda_empty_cache(device)
