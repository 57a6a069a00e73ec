"""The cases in PyTorch, eager and compiled, written as its users would write them.

Where opsmith gives a new dense array and PyTorch a view, the view is made dense.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from case import LEARNING_RATE, Case
from torch.nn import functional

from opsmith.bench import in_torch
from opsmith.bench.timing import Work


def rms_norm(x: Any, weight: Any) -> Any:
    return functional.rms_norm(x, weight.shape, weight, 1e-6)


def layer_norm(x: Any, weight: Any, bias: Any) -> Any:
    return functional.layer_norm(x, weight.shape, weight, bias)


def pool2d(x: Any, size: int, pool_type: str = "max", **attrs: Any) -> Any:
    if pool_type == "max":
        return functional.max_pool2d(x, size, **attrs)
    return functional.avg_pool2d(x, size, count_include_pad=False, **attrs)


def accuracy(x: Any, label: Any, k: int) -> Any:
    correct = (x.topk(k).indices == label[:, None]).sum()
    return correct / len(x), correct, torch.tensor(len(x))


def sequence_pool(x: Any, offsets: Any, pool_type: str) -> Any:
    rows, mode = torch.arange(len(x), device=x.device), pool_type.replace("average", "mean")
    return functional.embedding_bag(rows, x, offsets, mode=mode, include_last_offset=True)


def sequence_unfold(x: Any, offsets: Any) -> Any:
    before = x.roll(1, 0).index_fill_(0, offsets[:-1], 0)
    after = x.roll(-1, 0).index_fill_(0, offsets[1:] - 1, 0)
    return torch.cat([before, x, after], 1)


def merge_lod_tensor(in_true: Any, in_false: Any, mask: Any) -> Any:
    out = in_true.new_empty(len(mask), in_true.shape[1])
    out[mask], out[~mask] = in_true, in_false
    return out


def static_rnn(xs: Any, state: Any, weight: Any) -> Any:
    for x in xs:
        state = torch.addmm(x, state, weight).tanh()
    return state


_FUSED = {"lr": LEARNING_RATE, "weight_decay": 0.0, "maximize": False}


def momentum(param: Any, gradient: Any, velocity: Any, _: Any) -> Any:
    options = {"momentum": 0.9, "dampening": 0.0, "nesterov": False, "is_first_step": False}
    torch._fused_sgd_([param], [gradient], [velocity], **options, **_FUSED)
    return param


def adam(param: Any, gradient: Any, mean: Any, square: Any, step: Any, _: Any) -> Any:
    options = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False}
    steps = [step.add_(1).float()]
    torch._fused_adam_([param], [gradient], [mean], [square], [], steps, **options, **_FUSED)
    return param


_SAME_NAMES = """
    abs add bitwise_and bitwise_or bitwise_xor ceil cos divide erf erfc exp expm1 floor floor_divide
    greater greater_equal isinf isnan less less_equal log log1p matmul maximum minimum multiply
    negative not_equal relu remainder round rsqrt sigmoid sign sin sqrt subtract tanh where reshape
"""
OPS: dict[str, Callable[..., Any]] = {
    **{name: getattr(torch, name) for name in _SAME_NAMES.split()},
    **{name: getattr(functional, name) for name in ("gelu", "silu", "conv2d", "batch_norm")},
    **{name: getattr(functional, name) for name in ("dropout", "embedding")},
    **{op.__name__: op for op in (rms_norm, layer_norm, pool2d, accuracy, momentum, adam)},
    **{op.__name__: op for op in (sequence_pool, sequence_unfold, merge_lod_tensor)},
    "equal": torch.eq,
    "invert": torch.bitwise_not,
    "power": torch.pow,
    "mul": torch.mm,
    "fill_zeros_like": torch.zeros_like,
    "stop_gradient": lambda x: x.detach().clone(),
    "clip": lambda x, low, high: x.clamp(low, high),
    "scale": lambda x, scale, bias: torch.add(bias, x, alpha=scale),
    "cast": lambda x, to: x.to(getattr(torch, to)),
    "sums": lambda x, y, *rest: functools.reduce(torch.Tensor.add_, rest, x + y),
    "arange": lambda stop: torch.arange(0, stop),
    "fill_constant": lambda shape, value: torch.full(shape, fill_value=value),
    "fill_batch": lambda x, shape, value: x.new_full((len(x), *shape), value),
    "static_rnn": static_rnn,
    "while_loop": lambda x, state, weight, steps: static_rnn([x] * steps, state, weight),
    "uniform_random": lambda shape: torch.rand(*shape),
    "gaussian_random": lambda shape: torch.randn(*shape),
    "sgd": lambda param, gradient, _: param.add_(gradient, alpha=-LEARNING_RATE),
    "sum": lambda x, axis: x.sum(axis),
    "mean": lambda x, axis: x.mean(axis),
    "max": lambda x, axis: x.amax(axis),
    "min": lambda x, axis: x.amin(axis),
    "softmax": lambda x, axis=-1: x.softmax(axis),
    "log_softmax": lambda x, axis=-1: x.log_softmax(axis),
    "cos_sim": functional.cosine_similarity,
    "softmax_cross_entropy": lambda x, label: functional.cross_entropy(x, label, reduction="none"),
    "cross_entropy": lambda x, label: -x.gather(1, label[:, None])[:, 0].log(),
    "sigmoid_cross_entropy_with_logits": functools.partial(
        functional.binary_cross_entropy_with_logits, reduction="none"
    ),
    "top_k": torch.topk,
    "take_along_axis": lambda x, indices: x.gather(-1, indices),
    "broadcast_to": lambda x, shape: x.expand(shape).contiguous(),
    "transpose": lambda x, axes: x.permute(axes).contiguous(),
    "concat": lambda *xs, axis: torch.cat(xs, axis),
    "stack": lambda *xs, axis: torch.stack(xs, axis),
    "split": lambda x, sizes, axis: torch.split_with_sizes_copy(x, sizes, dim=axis),
    "slice": lambda x, axes, starts, ends: torch.slice_copy(x, *axes, *starts, *ends),
    "sequence_conv": lambda x, offsets, weight: sequence_unfold(x, offsets) @ weight,
    "split_lod_tensor": lambda x, mask: (x[mask], x[~mask]),
}
"""The built-in ops. Each takes the case's tensors, and then its attrs by name."""


def add_rms_norm(x: Any, residual: Any, weight: Any) -> Any:
    stream = x + residual
    return rms_norm(stream, weight), stream


def geglu(x: Any) -> Any:
    gate, up = x.chunk(2, -1)
    return functional.gelu(gate, approximate="tanh") * up


def rotary(x: Any, cos: Any, sin: Any, layout: str = "halves") -> Any:
    interleaved = layout == "interleaved"
    a, b = (x[..., 0::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
    turned = [a * cos[:, None] - b * sin[:, None], b * cos[:, None] + a * sin[:, None]]
    return torch.stack(turned, -1).flatten(-2) if interleaved else torch.cat(turned, -1)


def quantize_per_token(x: Any) -> Any:
    scale = x.abs().amax(-1, keepdim=True).clamp_min(1e-10) / 127
    return (x / scale).round().to(torch.int8), scale


FORMULAS: dict[str, Callable[..., Any]] = {
    **{op.__name__: op for op in (rms_norm, layer_norm, add_rms_norm, geglu, rotary)},
    "quantize_per_token": quantize_per_token,
    "swiglu": lambda gate, up: functional.silu(gate) * up,
    "soft_cap": lambda logits: 30 * torch.tanh(logits / 30),
    "cross_entropy": lambda x, labels, label_smoothing=0.0: functional.cross_entropy(
        x, labels, reduction="none", label_smoothing=label_smoothing
    ),
    "linear_gelu": lambda x, weight, bias: functional.gelu(torch.addmm(bias, x, weight)),
}
"""The same for the ops of examples/llm."""


@functools.cache
def custom_op(name: str) -> Any:
    """`add` or `multiply`, wrapped in the way that PyTorch recommends for a kernel of one's own."""
    kernel = OPS[name]
    schema = "(Tensor x, Tensor y) -> Tensor"
    op = torch.library.custom_op(
        f"peer::{name}",
        lambda x, y: kernel(x, y),  # noqa: PLW0108
        mutates_args=(),
        schema=schema,
    )

    def save(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.save_for_backward(*inputs)

    def of_product(ctx: Any, gradient: Any) -> Any:
        x, y = ctx.saved_tensors
        return gradient * y, gradient * x

    if name == "add":
        op.register_autograd(lambda _, gradient: (gradient, gradient))
    else:
        op.register_autograd(of_product, setup_context=save)
    return op


def training_step(case: Case, device: str = "cpu") -> Work:
    images, labels, *weights = (in_torch.to_torch(array, device) for array in case.arrays())
    parameters = [weight.requires_grad_() for weight in weights]
    optimiser = torch.optim.Adam(parameters, LEARNING_RATE, fused=True)

    def step() -> Any:
        optimiser.zero_grad()
        hidden = images
        for weight, bias in zip(weights[::2], weights[1::2], strict=True):
            if weight.ndim == 4:
                hidden = functional.max_pool2d(functional.conv2d(hidden, weight, bias), 2)
            else:
                hidden = torch.addmm(bias, hidden.flatten(1), weight)
            hidden = hidden if bias is weights[-1] else hidden.relu()
        loss = functional.cross_entropy(hidden, labels)
        loss.backward()
        optimiser.step()
        return loss

    return step


def prepare(case: Case, engine: str, device: str = "cpu") -> Work:
    if case.group == "training":
        return training_step(case, device)
    op = (FORMULAS if case.group == "formulas" else OPS)[case.op]
    if engine == "custom_op":
        op = custom_op(case.op)
    elif engine == "torch.compile":
        op = in_torch.compiled(op, device)
    return in_torch.work(functools.partial(op, **case.attrs), case.call(), device)
