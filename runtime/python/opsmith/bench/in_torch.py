"""Any function of PyTorch tensors as timed work, forward or with backward."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from opsmith.bench.call import Call, UnsupportedError, flatten, upstream
from opsmith.bench.timing import Work


def to_torch(array: Any, device: str = "cpu") -> Any:
    if array.dtype.name == "bfloat16":
        return torch.tensor(array.view(np.int16), device=device).view(torch.bfloat16)
    return torch.tensor(array, device=device)


def compiled(function: Callable[..., Any], device: str = "cpu") -> Any:
    from torch._inductor import cpu_vec_isa  # noqa: PLC0415

    if device == "cpu" and not cpu_vec_isa.pick_vec_isa():
        raise RuntimeError("torch.compile found no vector level, and would make scalar code")
    # Otherwise it would give up on a function that has had many shapes.
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, dynamic=False)


def work(function: Callable[..., Any], call: Call, device: str = "cpu") -> Work:
    """`function` takes the call's inputs, and has its attrs already."""
    inputs = call.converted(functools.partial(to_torch, device=device))
    forward = functools.partial(function, *inputs)
    if not call.wanted:
        return forward
    leaves = [tensor.requires_grad_() for tensor in flatten(call.chosen(inputs))]
    first = forward()
    places = [i for i, out in enumerate(flatten(first)) if out.requires_grad]
    if not places:
        raise UnsupportedError("no result depends on an input that has a gradient")
    given = upstream(first)
    backward = functools.partial(
        torch.autograd.grad,
        inputs=leaves,
        grad_outputs=[to_torch(given[i], device) for i in places],
        materialize_grads=True,
    )
    if isinstance(first, torch.Tensor):
        return lambda: backward(forward())

    def both() -> Any:
        outputs = flatten(forward())
        return backward([outputs[i] for i in places])

    return both
