"""The least time that this machine needs for some work: its copy bandwidth, and its FMA peak."""

from __future__ import annotations

import ctypes
import functools
import math
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from opsmith.compiler import Toolchain

_BLOCK = 256
_LARGEST_COPY = 2**29


class Cost(NamedTuple):
    traffic: int
    """The bytes that must be read or written, each counted once."""
    flops: int = 0
    """Of matrix products, each float64 one counted twice."""

    def with_backward(self, outputs: int, gradients: int) -> Cost:
        """Given the bytes of the outputs, and of the inputs' gradients if any are taken."""
        return Cost(self.traffic + outputs + gradients, 3 * self.flops) if gradients else self


class Limit(NamedTuple):
    seconds: float
    bound: str


def _aligned(size: int) -> Any:
    memory = np.ones(size + _BLOCK, np.uint8)
    return memory[-memory.ctypes.data % _BLOCK :]


class Limits:
    def __init__(self, threads: int, seconds: float) -> None:
        """Each measurement takes the best of a few rounds of `seconds`."""
        self._threads = threads
        self._seconds = ctypes.c_double(seconds)
        self._bandwidths: dict[int, float] = {}

    @functools.cached_property
    def _probes(self) -> ctypes.CDLL:
        toolchain = Toolchain.find()
        with tempfile.TemporaryDirectory() as folder:
            built, source = Path(folder, "limits.so"), Path(__file__).with_suffix(".cc")
            flags = [*toolchain.compile_flags, "-ffp-contract=fast", "-shared"]
            toolchain.run([*flags, source, "-o", built], "compile the probes of the machine")
            probes = ctypes.CDLL(str(built))
        for name in ("copies_by_memcpy", "copies_by_vectors", "flops_per_second"):
            getattr(probes, name).restype = ctypes.c_double
        return probes

    def _rate(
        self, probe: Callable[..., float], arguments: Callable[[int], Any], rounds: int = 3
    ) -> float:
        """Of all threads together, where `arguments` gives those of each."""
        barrier = threading.Barrier(self._threads)

        def run(thread: int) -> float:
            barrier.wait()
            return probe(*arguments(thread), self._seconds)

        with ThreadPoolExecutor(self._threads) as pool:
            return max(sum(pool.map(run, range(self._threads))) for _ in range(rounds))

    @functools.cached_property
    def flops_per_second(self) -> float:
        # Every product is judged by this one figure, so a busy moment must not set it.
        return self._rate(self._probes.flops_per_second, lambda _: [ctypes.c_float(0.5)], 50)

    def bytes_per_second(self, traffic: int) -> float:
        """Of a copy that reads and writes about this much in all."""
        share = min(max(traffic / 2 / self._threads, _BLOCK), _LARGEST_COPY / self._threads)
        size = int(2 ** (round(4 * math.log2(share)) / 4)) // _BLOCK * _BLOCK
        if size not in self._bandwidths:
            buffers = [(_aligned(size), _aligned(size)) for _ in range(self._threads)]

            def arguments(thread: int) -> list[Any]:
                addresses = (ctypes.c_void_p(buffer.ctypes.data) for buffer in buffers[thread])
                return [*addresses, ctypes.c_size_t(size)]

            probes = self._probes.copies_by_memcpy, self._probes.copies_by_vectors
            self._bandwidths[size] = 2 * size * max(self._rate(p, arguments) for p in probes)
        return self._bandwidths[size]

    def of(self, cost: Cost) -> Limit:
        copying = Limit(cost.traffic / self.bytes_per_second(cost.traffic), "copy")
        return max(copying, Limit(cost.flops / self.flops_per_second, "FMA"))
