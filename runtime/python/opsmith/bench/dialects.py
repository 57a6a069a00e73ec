"""How NumPy, PyTorch and JAX spell each built-in op. Any other is written out by its formula."""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from opsmith_codegen.formula.lower import OPERATORS

Form: TypeAlias = "str | Callable[..., str]"
"""Text with the op's inputs and attrs in braces, or a function of them that chooses the text."""


@dataclass(frozen=True)
class Dialect:
    forms: Mapping[str, Form]
    names: Mapping[str, Any]
    """What the forms refer to."""
    convert: Callable[[Any], Any]
    """Makes one of its arrays from NumPy's."""
    copy: str
    """The form of a dense copy of `x`."""
    is_dense: Callable[[Any], bool]
    has_half_arithmetic: bool = False
    has_negative_steps: bool = True
    updates_in_place: bool = True


def _is_tensor(value: Any) -> bool:
    return isinstance(value, np.ndarray)


def _functions(module: str, names: str, arguments: str = "{x}") -> dict[str, Form]:
    return {name: f"{module}.{name}({arguments})" for name in names.split()}


_UNARY = "abs ceil cos exp expm1 floor isinf isnan log log1p round sign sin sqrt tanh"
_OPERATORS: dict[str, Form] = {
    name: f"{symbol}{{x}}" if name in ("negative", "invert") else f"{{x}} {symbol} {{y}}"
    for symbol, name in OPERATORS.values()
}

_NUMPY: dict[str, Form] = {
    **_OPERATORS,
    **_functions("np", _UNARY),
    **_functions("np", "maximum minimum", "{x}, {y}"),
    **_functions("np", "sum mean max min", "{x}, {axis}, keepdims={keepdims}"),
    **_functions("np", "reshape broadcast_to", "{x}, {shape}"),
    "rsqrt": "1 / np.sqrt({x})",
    "sigmoid": "1 / (1 + np.exp(-{x}))",
    "relu": "np.maximum({x}, 0)",
    "where": "np.where({condition}, {x}, {y})",
    "clip": "np.clip({x}, {low}, {high})",
    "cast": "{x}.astype({to})",
    "stop_gradient": "{x}",
    "arange": "np.arange({stop}, dtype={dtype})",
    "concat": "np.concatenate({xs}, {axis})",
    "stack": "np.stack({xs}, {axis})",
    "split": "np.split({x}, tuple(accumulate({sizes}))[:-1], {axis})",
    "transpose": "np.transpose({x}, {axes})",
    "take_along_axis": "np.take_along_axis({x}, {indices}, -1)",
    "embedding": "{table}[{ids}]",
}


def numpy() -> Dialect:
    dialect = Dialect(_NUMPY, {"np": np}, np.array, "{x}.copy()", lambda x: x.flags.c_contiguous)
    if not importlib.util.find_spec("scipy"):
        return dialect
    names = {"np": np, "special": importlib.import_module("scipy.special")}
    return replace(dialect, forms=_NUMPY | _functions("special", "erf erfc"), names=names)


def shapes_only() -> Dialect:
    """Its values are wrong, but it needs no SciPy to tell what a formula reads and multiplies."""
    return replace(numpy(), forms=_NUMPY | {"erf": "+{x}", "erfc": "+{x}"})


def jax() -> Dialect:
    module = importlib.import_module("jax")
    forms = {
        **_NUMPY,
        **_functions("jax.lax", "erf erfc rsqrt stop_gradient"),
        **_functions("jax.nn", "sigmoid relu silu"),
        **_functions("jax.nn", "softmax log_softmax", "{x}, {axis}"),
        "gelu": "jax.nn.gelu({x}, {approximate} == 'tanh')",
        "top_k": "jax.lax.top_k({x}, {k})",
    }
    names = {"np": module.numpy, "jax": module}
    return Dialect(
        forms, names, module.numpy.asarray, "{x}", lambda _: True, updates_in_place=False
    )


def _extreme(name: str, clamp: str) -> Form:
    def choose(x: Any, y: Any) -> str:
        if _is_tensor(x) and _is_tensor(y):
            return f"torch.{name}({{x}}, {{y}})"
        return f"{{x}}.{clamp}({{y}})" if _is_tensor(x) else f"{{y}}.{clamp}({{x}})"

    return choose


def _clip(low: Any, high: Any, **_: Any) -> str:
    if low is not None and high is not None and _is_tensor(low) == _is_tensor(high):
        return "{x}.clamp({low}, {high})"
    return (
        "{x}" + ".clamp_min({low})" * (low is not None) + ".clamp_max({high})" * (high is not None)
    )


def _take(x: Any, indices: Any, **_: Any) -> str:
    if x.shape[:-1] == indices.shape[:-1]:
        return "{x}.gather(-1, {indices}.long())"
    return "{x}.take_along_dim({indices}.long(), -1)"


def _transpose(x: Any, axes: Any) -> str:
    return f"{{x}}.permute({tuple(reversed(range(x.ndim))) if axes is None else axes})"


_TORCH: dict[str, Form] = {
    **_OPERATORS,
    **_functions("torch", f"{_UNARY} erf erfc relu rsqrt sigmoid"),
    **_functions("torch", "sum mean", "{x}, {axis}, {keepdims}"),
    **_functions("torch", "reshape broadcast_to", "{x}, {shape}"),
    **_functions("torch", "softmax log_softmax", "{x}, {axis}"),
    "floor_divide": "({x} // {y}).detach()",  # Autograd refuses it, where its slope is 0.
    "max": "torch.amax({x}, {axis} or (), {keepdims})",
    "min": "torch.amin({x}, {axis} or (), {keepdims})",
    "maximum": _extreme("maximum", "clamp_min"),
    "minimum": _extreme("minimum", "clamp_max"),
    "where": "torch.where({condition}, {x}, {y})",
    "clip": _clip,
    "cast": lambda to, **_: f"{{x}}.to(torch.{to})",
    "stop_gradient": "{x}.detach()",
    "arange": lambda dtype, **_: f"torch.arange({{stop}}, dtype=torch.{dtype})",
    "concat": "torch.cat({xs}, {axis})",
    "stack": "torch.stack({xs}, {axis})",
    "split": "{x}.split({sizes}, {axis})",
    "transpose": _transpose,
    "take_along_axis": _take,
    "top_k": "{x}.topk({k})",
    "embedding": "F.embedding({ids}, {table})",
    "silu": "F.silu({x})",
    "gelu": "F.gelu({x}, approximate={approximate})",
    "layer_norm": "F.layer_norm({x}, {x}.shape[-1:], {weight}, {bias}, {eps})",
    "rms_norm": "F.rms_norm({x}, {x}.shape[-1:], {weight}, {eps})",
    "conv2d": "F.conv2d({x}, {filter}, {bias}, {stride}, {padding}, {dilation}, {groups})",
}


def torch() -> Dialect:
    from opsmith.bench import in_torch  # noqa: PLC0415

    module = importlib.import_module("torch")
    return Dialect(
        _TORCH,
        {"torch": module, "F": module.nn.functional},
        in_torch.to_torch,
        "{x}.clone(memory_format=torch.contiguous_format)",
        lambda x: x.is_contiguous(),
        has_half_arithmetic=True,
        has_negative_steps=False,
    )
