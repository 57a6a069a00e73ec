"""What is timed on a GPU. The large cases are several times the size of its cache."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

from case import Case
from cases import all_cases

from opsmith.bench.call import Shape

LARGE, ODD = (16384, 4096), (20011, 3001)


def _cases(
    group: str, op: str, *shapes: Shape, of: str = "float32", both: bool = True, **attrs: Any
) -> list[Case]:
    kinds = attrs.pop("kinds", "")
    passes = (False, True) if both else (False,)
    return [Case(group, op, shapes, of, backward, attrs, kinds) for backward in passes]


def _formulas() -> Iterator[list[Case]]:
    cases = functools.partial(_cases, "formulas")
    for dtype in ("float32", "bfloat16"):
        yield cases("rms_norm", LARGE, LARGE[1:], of=dtype)
        yield cases("layer_norm", LARGE, LARGE[1:], LARGE[1:], of=dtype)
        yield cases("swiglu", LARGE, LARGE, of=dtype)
        yield cases("cross_entropy", (2048, 32_000), (2048,), kinds="xc", of=dtype)
    yield cases("add_rms_norm", LARGE, LARGE, LARGE[1:], of="bfloat16")
    yield cases("geglu", LARGE, of="bfloat16")
    yield cases("soft_cap", LARGE, of="bfloat16")
    yield cases("quantize_per_token", LARGE, of="bfloat16", both=False)
    yield cases("rotary", (8, 2048, 32, 128), (2048, 64), (2048, 64), of="bfloat16")
    for shape in (ODD, (524_288, 128), (3_000_000, 11), (16, 4_000_000)):
        yield cases("rms_norm", shape, shape[1:])


def _kernels() -> Iterator[list[Case]]:
    cases = functools.partial(_cases, "kernels")
    forward = functools.partial(cases, both=False)
    for dtype in ("float32", "bfloat16"):
        yield forward("add", LARGE, LARGE, of=dtype)
        yield from (cases(op, LARGE, of=dtype) for op in ("relu", "sigmoid", "gelu", "softmax"))
        yield from (forward("sum", LARGE, of=dtype, axis=axis) for axis in (None, 0, -1))
        yield forward("transpose", LARGE, of=dtype, axes=[1, 0])
        yield cases("matmul", (4096, 4096), (4096, 4096), of=dtype, kinds="xw")
        yield cases("conv2d", (64, 64, 56, 56), (64, 64, 3, 3), of=dtype, kinds="xw", padding=1)
    yield from (forward(op, LARGE) for op in ("exp", "tanh", "sin", "log_softmax"))
    yield forward("exp", LARGE, of="float64")
    yield from (cases("add", shape, shape[1:]) for shape in (LARGE, ODD))
    yield cases("multiply", LARGE, (LARGE[0], 1))
    yield from (forward("sum", ODD, axis=axis) for axis in (0, -1))
    yield cases("softmax", (1024, 50_257))
    yield cases("dropout", LARGE)
    yield forward("concat", LARGE, LARGE, axis=1)
    yield cases("embedding", (65_536,), (50_000, 1024), kinds="r")
    yield forward("top_k", (1024, 50_257), k=8)
    yield cases("pool2d", (256, 64, 56, 56), size=2)
    channels = [(64,)] * 4
    yield cases("batch_norm", (256, 64, 56, 56), *channels, kinds="xss", training=True)
    yield cases("sequence_pool", (262_144, 256), (4097,), kinds="xo", pool_type="average")
    yield cases("matmul", (64, 1024, 64), (64, 64, 1024), of="float16")
    yield cases("matmul", (1001, 777), (777, 1203), kinds="xw")
    yield cases("conv2d", (64, 3, 224, 224), (64, 3, 7, 7), kinds="xw", stride=2, padding=3)
    yield cases("conv2d", (64, 256, 14, 14), (1024, 256, 1, 1), kinds="xw")
    yield cases("conv2d", (64, 128, 28, 28), (128, 1, 3, 3), kinds="xw", padding=1, groups=128)


def gpu_cases() -> list[Case]:
    small = [Case("calls", "add", ((4,), (4,))), Case("calls", "softmax", ((64, 256),))]
    training = [case for case in all_cases() if case.group == "training"]
    return [*small, *training, *(case for cases in (*_formulas(), *_kernels()) for case in cases)]
