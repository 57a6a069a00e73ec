"""An operator's kernel for the dispatch key Autograd.

`torch.library.register_autograd` would not do: under it `torch.func.grad` fails, and forward mode
gives zeros. A function for one level of the transforms, applied from this kernel, behaves as
PyTorch's own ops do.
"""

from __future__ import annotations

import functools
from typing import Any, NoReturn

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from opsmith import _core
from opsmith.hosts import Schema


class Autograd:
    def __init__(self, schema: Schema, overload: Any, native: _core.TorchOp) -> None:
        self._schema, self._overload, self._record = schema, overload, native.record
        self._is_constant = native.is_constant
        self._mutates = any(slot.mutated for slot in schema.inputs)
        methods = {
            "forward": native.forward,
            "backward": native.backward,
            "jvp": self._refuse_tangents,
            "_compiled_autograd_key": torch.autograd.Function._compiled_autograd_key,
        }
        members = {name: staticmethod(method) for name, method in methods.items()}
        function: Any = type(f"{schema.library}_{schema.name}", (_SingleLevelFunction,), members)
        # The engine calls this. The one that it replaces looks for `backward` anew each time.
        backward = native.backward
        function._backward_cls.apply = lambda ctx, *gradients: backward(ctx, *gradients)  # noqa: PLW0108
        native.set_apply(function.apply)

    def kernel(self, keys: Any, *arguments: Any) -> Any:
        keys &= torch._C._after_autograd_keyset
        is_reverse = torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments)
        if self._is_constant or not (is_reverse or forward_ad._current_level >= 0):
            return self._below(keys, arguments)
        if self._mutates:
            self._check_before_writing(arguments, is_reverse)
        if not torch._C._are_functorch_transforms_active():
            return self._record(functools.partial(self._below, keys), arguments)
        modes = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()
        with enable_single_level_autograd_function():
            return self._record(functools.partial(self._outer, keys, *modes), arguments)

    def _below(self, keys: Any, arguments: tuple[Any, ...]) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return self._overload.redispatch(keys, *arguments)

    def _outer(self, keys: Any, reverse: bool, forward: bool, arguments: tuple[Any, ...]) -> Any:
        """A function's forward runs with both modes off, but outer transforms need them."""
        with torch.set_grad_enabled(reverse), forward_ad._set_fwd_grad_enabled(forward):
            return self._below(keys, arguments)

    def _check_before_writing(self, arguments: tuple[Any, ...], is_reverse: bool) -> None:
        schema = self._schema
        pairs = zip(schema.inputs, arguments, strict=False)
        tensors = [(slot, x) for slot, value in pairs for x in slot.items(value)]
        if not any(slot.mutated for slot, _ in tensors):
            return
        for slot, x in tensors:
            if forward_ad.unpack_dual(x).tangent is not None:
                self._refuse_tangents()
            if is_reverse and x.requires_grad and (slot.mutated or not schema.grad):
                schema.refuse(
                    f"there is no gradient through an update in place, but {slot.name} "
                    "requires one; call the op under torch.no_grad()",
                    slot.where,
                )

    def _refuse_tangents(self, *_: Any) -> NoReturn:
        self._schema.refuse(
            "there is no forward-mode derivative; use reverse mode, such as torch.func.jacrev"
        )
