"""The formula cases, and a small call, under `jax.jit`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from case import Case

from opsmith.bench import in_jax
from opsmith.bench.timing import Work


def rms_norm(x: Any, weight: Any) -> Any:
    return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) * weight


def add_rms_norm(x: Any, residual: Any, weight: Any) -> Any:
    return rms_norm(x + residual, weight), x + residual


def layer_norm(x: Any, weight: Any, bias: Any) -> Any:
    centred = x - x.mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * weight + bias


def geglu(x: Any) -> Any:
    gate, up = jnp.split(x, 2, -1)
    return jax.nn.gelu(gate) * up


def rotary(x: Any, cos: Any, sin: Any, layout: str = "halves") -> Any:
    interleaved = layout == "interleaved"
    a, b = (x[..., 0::2], x[..., 1::2]) if interleaved else jnp.split(x, 2, -1)
    turned = [a * cos[:, None] - b * sin[:, None], b * cos[:, None] + a * sin[:, None]]
    return jnp.stack(turned, -1).reshape(x.shape) if interleaved else jnp.concatenate(turned, -1)


def cross_entropy(logits: Any, labels: Any, label_smoothing: float) -> Any:
    scores = jax.nn.log_softmax(logits)
    picked = jnp.take_along_axis(scores, labels[:, None], -1)[:, 0]
    loss = (label_smoothing - 1) * picked - label_smoothing * scores.mean(-1)
    return jnp.where(labels != -100, loss, 0)


def quantize_per_token(x: Any) -> Any:
    scale = jnp.maximum(jnp.abs(x).max(-1, keepdims=True), 1e-10) / 127
    return jnp.round(x / scale).astype(jnp.int8), scale


OPS: dict[str, Callable[..., Any]] = {
    **{
        op.__name__: op
        for op in (
            rms_norm,
            add_rms_norm,
            layer_norm,
            geglu,
            rotary,
            cross_entropy,
            quantize_per_token,
        )
    },
    "add": jnp.add,
    "swiglu": lambda gate, up: jax.nn.silu(gate) * up,
    "soft_cap": lambda logits: 30 * jnp.tanh(logits / 30),
    "linear_gelu": lambda x, weight, bias: jax.nn.gelu(x @ weight + bias, approximate=False),
}


def prepare(case: Case, engine: str) -> Work:
    def op(*inputs: Any) -> Any:
        """Half types are computed in float32, as the other engines do."""
        if case.dtype in ("float32", "float64"):
            return OPS[case.op](*inputs, **case.attrs)
        return OPS[case.op](*(x.astype(jnp.float32) for x in inputs)).astype(case.dtype)

    return in_jax.work(op, case.call())
