"""What is timed. Each engine's module says how it does each op."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import ml_dtypes  # noqa: F401  (It teaches NumPy the name "bfloat16".)
import numpy as np

Shape: TypeAlias = tuple[int, ...]
Work: TypeAlias = Callable[[], Any]
"""One timed call. It gives an array, or a sequence of them, for the engines to be compared on."""

CHAIN = 1000
MLP = (784, 128, 64, 10)


@dataclass(frozen=True)
class Case:
    group: str
    op: str
    shapes: tuple[Shape, ...]
    dtype: str = "float32"
    with_backward: bool = False

    @property
    def name(self) -> str:
        shown = self.shapes[: 2 if self.op in ("matmul", "add", "linear_gelu") else 1]
        sizes = ", ".join(dict.fromkeys("×".join(map(str, shape)) for shape in shown))  # noqa: RUF001
        dtype = "" if self.dtype == "float32" else f" {self.dtype}"
        return f"{self.op} {sizes}{dtype}{' + backward' * self.with_backward}"

    def arrays(self) -> list[Any]:
        rng = np.random.default_rng(0)
        arrays = [
            rng.standard_normal(shape, np.float32).astype(self.dtype) for shape in self.shapes
        ]
        if "cross_entropy" in self.op or self.op == "mlp":
            classes = MLP[-1] if self.op == "mlp" else self.shapes[0][-1]
            arrays[1] = rng.integers(0, classes, self.shapes[1])
        if self.op == "mlp":
            arrays[2:] = [array / np.float32(len(array) ** 0.5) for array in arrays[2:]]
        return arrays

    def upstream(self, shape: Shape) -> Any:
        return np.random.default_rng(1).standard_normal(shape, np.float32).astype(self.dtype)


def _kernels() -> Iterator[Case]:
    for size in (2**14, 2**20, 2**24):
        yield Case("kernels", "add", ((size,), (size,)))
        yield from (Case("kernels", op, ((size,),)) for op in ("sigmoid", "gelu"))
    yield from (Case("kernels", op, ((300_007,),)) for op in ("exp", "sin", "tanh", "relu"))
    yield from (
        Case("kernels", op, ((300_007,),), with_backward=True) for op in ("sigmoid", "gelu")
    )
    for shapes in (((1000, 1003), (1003,)), ((1000, 1003), (1000, 1)), ((100_001, 3), (3,))):
        yield Case("kernels", "add", shapes)
    yield Case("kernels", "add", ((1000, 1003), (1003,)), with_backward=True)
    for dtype in ("float16", "bfloat16", "float64"):
        yield Case("kernels", "add", ((2**20,), (2**20,)), dtype)
        yield Case("kernels", "gelu", ((2**20,),), dtype)
    yield from (Case("kernels", op, ((1000, 1003),)) for op in ("sum", "sum_rows", "sum_columns"))
    yield Case("kernels", "softmax_cross_entropy", ((512, 1000), (512,)), with_backward=True)
    for m, k, n in ((64,) * 3, (256,) * 3, (1024,) * 3, (97, 333, 211), (1, 1024, 1024)):
        yield Case("kernels", "matmul", ((m, k), (k, n)))
    yield Case("kernels", "matmul", ((64, 784), (784, 128)), with_backward=True)


def _formula_shapes() -> Iterator[tuple[str, tuple[Shape, ...], str]]:
    for rows, width in ((4096, 1024), (61, 771), (100_000, 3), (30_000, 11), (3, 131_072)):
        yield "rms_norm", ((rows, width), (width,)), "float32"
    yield "rms_norm", ((1024, 4096), (4096,)), "bfloat16"
    yield "add_rms_norm", ((1024, 2048), (1024, 2048), (2048,)), "float32"
    yield "layer_norm", ((4096, 1024), (1024,), (1024,)), "float32"
    yield "layer_norm", ((3001, 96), (96,), (96,)), "float64"
    yield "swiglu", ((4096, 1024), (4096, 1024)), "float32"
    yield "swiglu", ((128, 2816), (128, 2816)), "float16"
    yield "geglu", ((512, 4096),), "float32"
    for op in ("rotary", "rotary_interleaved"):
        yield op, ((2, 512, 16, 128), (512, 64), (512, 64)), "float32"
    yield "soft_cap", ((64, 32_000),), "float32"
    yield "cross_entropy", ((128, 32_000), (128,)), "float32"
    yield "quantize_per_token", ((1024, 4096),), "float32"
    yield "linear_gelu", ((256, 512), (512, 1024), (1024,)), "float32"


def all_cases() -> list[Case]:
    layers = [shape for pair in itertools.pairwise(MLP) for shape in (pair, pair[1:])]
    return [
        Case("calls", "add", ((4,), (4,))),
        Case("calls", "chain", ((4,), (4,))),
        *_kernels(),
        Case("training", "mlp", ((64, MLP[0]), (64,), *layers)),
        *(
            Case("formulas", op, shapes, dtype, with_backward)
            for op, shapes, dtype in _formula_shapes()
            for with_backward in (False, True)
            if not (with_backward and op == "quantize_per_token")
        ),
    ]
