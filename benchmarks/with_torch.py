"""The cases in PyTorch, eager and compiled, written as its users would write them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from cases import Case, Work
from torch.nn import functional


def rms_norm(x: Any, weight: Any) -> Any:
    return functional.rms_norm(x, weight.shape, weight, 1e-6)


def add_rms_norm(x: Any, residual: Any, weight: Any) -> Any:
    stream = x + residual
    return rms_norm(stream, weight), stream


def geglu(x: Any) -> Any:
    gate, up = x.chunk(2, -1)
    return functional.gelu(gate, approximate="tanh") * up


def rotary(x: Any, cos: Any, sin: Any, interleaved: bool = False) -> Any:
    a, b = (x[..., 0::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
    turned = [a * cos[:, None] - b * sin[:, None], b * cos[:, None] + a * sin[:, None]]
    return torch.stack(turned, -1).flatten(-2) if interleaved else torch.cat(turned, -1)


def quantize_per_token(x: Any) -> Any:
    scale = x.abs().amax(-1, keepdim=True).clamp_min(1e-10) / 127
    return (x / scale).round().to(torch.int8), scale


OPS: dict[str, Callable[..., Any]] = {
    **{
        n: getattr(torch, n)
        for n in ("add", "sigmoid", "exp", "sin", "tanh", "relu", "sum", "matmul")
    },
    **{op.__name__: op for op in (rms_norm, add_rms_norm, geglu, rotary, quantize_per_token)},
    "gelu": functional.gelu,
    "sum_rows": lambda x: x.sum(-1),
    "sum_columns": lambda x: x.sum(0),
    "softmax_cross_entropy": lambda x, label: functional.cross_entropy(x, label, reduction="none"),
    "layer_norm": lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
    "swiglu": lambda gate, up: functional.silu(gate) * up,
    "rotary_interleaved": lambda x, cos, sin: rotary(x, cos, sin, interleaved=True),
    "soft_cap": lambda logits: 30 * torch.tanh(logits / 30),
    "cross_entropy": lambda x, labels: functional.cross_entropy(
        x, labels, reduction="none", label_smoothing=0.1
    ),
    "linear_gelu": lambda x, weight, bias: functional.gelu(torch.addmm(bias, x, weight)),
}


def to_torch(array: Any) -> Any:
    if array.dtype.name == "bfloat16":
        return torch.tensor(array.astype(np.float32)).bfloat16()
    return torch.tensor(array)


def _mlp(images: Any, labels: Any, *weights: Any) -> Work:
    optimiser = torch.optim.Adam([weight.requires_grad_() for weight in weights], 1e-3, fused=True)

    def step() -> Any:
        hidden = images
        for weight, bias in zip(weights[::2], weights[1::2], strict=True):
            hidden = torch.addmm(bias, hidden, weight)
            hidden = hidden if bias is weights[-1] else hidden.relu()
        loss = functional.cross_entropy(hidden, labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss

    return step


def prepare(case: Case, engine: str) -> Work | None:
    tensors = list(map(to_torch, case.arrays()))
    if case.op not in OPS:
        return _mlp(*tensors) if case.op == "mlp" else None
    op = OPS[case.op]
    if engine == "torch.compile":
        from torch._inductor import cpu_vec_isa  # noqa: PLC0415

        assert cpu_vec_isa.pick_vec_isa(), "torch.compile would fall back to scalar code"
        torch.compiler.reset()
        op = torch.compile(op, fullgraph=True, dynamic=False)
    if not case.with_backward:
        return functools.partial(op, *tensors)
    leaves = [tensor.requires_grad_() for tensor in tensors if tensor.is_floating_point()]
    first = op(*tensors)
    upstream = [
        to_torch(case.upstream(out.shape))
        for out in (first if isinstance(first, tuple) else [first])
    ]
    return lambda: torch.autograd.grad(op(*tensors), leaves, upstream)
