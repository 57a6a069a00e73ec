"""How generated kernels differ from one device to the next."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    device: str
    title: str
    suffix: str
    """Of its generated and handwritten sources."""
    context: str
    vectors: str
    """The namespace of Vec and its functions."""
    passes: str
    """The namespace of `map`, `rows` and what only they use."""

    @property
    def is_host(self) -> bool:
        return self.device == "cpu"


CPU = Target("cpu", "CPU", ".cc", "CpuContext", "simd", "sdk")
CUDA = Target("cuda", "CUDA", ".cu", "CudaContext", "cuda", "cuda")
TARGETS = (CPU, CUDA)
