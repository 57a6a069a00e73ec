"""The cases in opsmith."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

from cases import CHAIN, Case, Work

import opsmith
from opsmith import layers

LLM = Path(__file__).parents[1] / "examples" / "llm"
VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    "sum_rows": ("sum", {"axis": -1}),
    "sum_columns": ("sum", {"axis": 0}),
    "rotary_interleaved": ("rotary", {"layout": "interleaved"}),
    "cross_entropy": ("cross_entropy", {"label_smoothing": 0.1}),
}
_library = functools.cache(opsmith.build)


def _chain(x: Any, y: Any) -> Work:
    with opsmith.Program() as program:
        total, step = layers.data("x", [4], "float32"), layers.data("y", [4], "float32")
        for _ in range(CHAIN):
            total = total + step
    executor = opsmith.Executor("cpu")
    return lambda: executor.run(program, feed={"x": x, "y": y}, fetch=[total])


def _mlp(images: Any, labels: Any, *weights: Any) -> Work:
    with opsmith.Program() as program:
        hidden = layers.data("x", [None, images.shape[1]], "float32")
        for weight, bias in zip(weights[::2], weights[1::2], strict=True):
            act = None if bias is weights[-1] else "relu"
            hidden = layers.fc(hidden, len(bias), act=act, weight_init=weight, bias_init=bias)
        loss = layers.mean(layers.softmax_cross_entropy(hidden, layers.data("y", [None], "int64")))
        opsmith.optim.Adam(1e-3).minimize(loss)
    executor = opsmith.Executor("cpu")
    return lambda: executor.run(program, feed={"x": images, "y": labels}, fetch=[loss])


def prepare(case: Case, engine: str) -> Work | None:
    arrays = case.arrays()
    if engine == "opsmith.Tensor":
        arrays = list(map(opsmith.Tensor, arrays))
        return functools.partial(opsmith.ops.add, *arrays) if case.op == "add" else None
    if case.op in ("chain", "mlp"):
        return _chain(*arrays) if case.op == "chain" else _mlp(*arrays)
    name, attrs = VARIANTS.get(case.op, (case.op, {}))
    op = getattr(_library(LLM) if case.group == "formulas" else opsmith.ops, name)
    forward = functools.partial(op, *arrays, **attrs)
    if not case.with_backward:
        return forward
    first = forward()
    upstream = [
        case.upstream(out.shape) for out in (first if isinstance(first, tuple) else [first])
    ]

    def both() -> list[Any]:
        # vjp runs the forward op itself where the gradient needs its results.
        if name not in ("sigmoid", "linear_gelu"):
            forward()
        return [grad for grad in opsmith.vjp(op, arrays, upstream, **attrs) if grad is not None]

    return both
