"""Ops in PyTorch. Importing a library's `torch` module registers each as `torch.ops.<lib>.<op>`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch.autograd import forward_ad

from opsmith import _core
from opsmith.hosts import Schema
from opsmith.hosts.torch import _arguments
from opsmith.hosts.torch._operator import Operator

Input: TypeAlias = torch.Tensor | float | Sequence[Any]
DType: TypeAlias = torch.dtype | str
Device: TypeAlias = torch.device | str | int

_core.torch_load(
    torch._C.__file__,
    [torch.Tensor, torch.nn.Parameter],
    list(_arguments.DTYPES.values()),
    # While any of these holds, something other than our kernel must see each call.
    [
        torch._C._are_functorch_transforms_active,
        torch._C._is_any_autocast_enabled,
        torch._C._is_torch_function_mode_enabled,
        torch._C._len_torch_dispatch_stack,
        torch._C._is_tracing,
        torch.autograd._profiler_enabled,
    ],
    forward_ad,
    torch.is_grad_enabled,
)

_operators: dict[Schema, Operator] = {}


def _operator(schema: Schema) -> Operator:
    if schema not in _operators:
        _operators[schema] = Operator(schema)
    return _operators[schema]


def overload(schema: Schema) -> Any:
    """The op's `torch.ops.<lib>.<op>.default`, which this registers if need be."""
    return _operator(schema).overload


def registered() -> dict[Any, Schema]:
    """The overload of each op that has been registered, grad ops aside."""
    return {operator.overload: schema for schema, operator in _operators.items()}


@functools.cache
def function(schema: Schema) -> Callable[..., Any]:
    """What `lib.torch.<op>` calls. Unlike the overload, it hides intermediate outputs."""
    call = _operator(schema).call
    visible = tuple(i for i, slot in enumerate(schema.outputs) if not slot.intermediate)
    if len(visible) == len(schema.outputs):
        return call

    def call_and_hide(*arguments: Any) -> Any:
        results = call(*arguments)
        if len(visible) > 1:
            return tuple(results[i] for i in visible)
        return results[visible[0]] if visible else None

    return call_and_hide
