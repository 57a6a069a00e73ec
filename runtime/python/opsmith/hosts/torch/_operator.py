"""Registers one op, and its grad op, with PyTorch's dispatcher."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from opsmith import _core
from opsmith.hosts import Schema
from opsmith.hosts.torch import _arguments, _autocast, _fake, _vmap
from opsmith.hosts.torch._autograd import Autograd


@functools.cache
def _library(name: str) -> Any:
    """Kept for good, since its operators go with it."""
    return torch.library.Library(name, "FRAGMENT")


def _define(schema: Schema, name: str, signature: str) -> Any:
    tags = [torch.Tag.pt2_compliant_tag]
    if any(slot.dynamic for slot in schema.outputs):
        tags += [torch.Tag.dynamic_output_shape, torch.Tag.cudagraph_unsafe]
    _library(schema.library).define(name + signature, tags=tags)
    # Not `getattr`: the namespace has attributes of its own, such as `name`.
    return getattr(torch.ops, schema.library).__getattr__(name).default


def _as_text(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_as_text, value))
    return None if value is None else repr(int(value) if isinstance(value, bool) else value)


class Operator:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.overload = _define(schema, schema.name, _arguments.signature(schema))
        self._defaults = _arguments.defaults(schema)
        self._ready_types = _arguments.ready_types(schema)
        grad = Operator(schema.grad).native if schema.grad else None
        self.native: _core.TorchOp = _core.TorchOp(schema.op, self._dispatch, grad)
        autograd = Autograd(schema, self.overload, self.native)
        self.call = self._make_call()

        library, name = _library(schema.library), schema.name
        self._implement()
        library.impl(name, self._kernel(autograd.kernel, 1), "Autograd", with_keyset=True)
        fake = self._kernel(functools.partial(_fake.outputs, schema))
        torch.library.register_fake(self.overload, fake, lib=library)
        if schema.inputs:
            batched = self._kernel(functools.partial(_vmap.call, schema, self.overload), 2)
            torch.library.register_vmap(self.overload, batched, lib=library)
        if any(slot.mutated for slot in schema.inputs):
            library.impl(name, self._kernel(self._count_writes), "ADInplaceOrView")
        for key in () if schema.forward else _autocast.KEYS:
            kernel = functools.partial(_autocast.call, schema, self.overload, key)
            library.impl(name, self._kernel(kernel), key)

    def _kernel(self, function: Callable[..., Any], leading: int = 0) -> Callable[..., Any]:
        """Puts back the last arguments, which the dispatcher drops if they are the defaults."""
        defaults = (None,) * leading + self._defaults

        def kernel(*arguments: Any) -> Any:
            return function(*arguments, *defaults[len(arguments) :])

        return kernel

    def _implement(self) -> None:
        schema = self.schema
        scalars = {i for i, a in enumerate(schema.attrs, len(schema.inputs)) if a.kind == "scalar"}
        name = f"_{schema.name}_with_text" if scalars else schema.name
        if scalars:
            native = _define(schema, name, _arguments.signature(schema, scalar="str"))

            def pass_on(*arguments: Any) -> Any:
                return native(
                    *(_as_text(x) if i in scalars else x for i, x in enumerate(arguments))
                )

            _library(schema.library).impl(
                schema.name, self._kernel(pass_on), "CompositeExplicitAutograd"
            )
        _core.torch_implement(schema.op, schema.library, name)

    def _count_writes(self, *arguments: Any) -> Any:
        """So that autograd notices when a tensor that it saved is overwritten."""
        for slot, value in zip(self.schema.inputs, arguments, strict=False):
            if slot.mutated:
                torch.autograd.graph.increment_version(slot.items(value))
        with torch._C._AutoDispatchBelowADInplaceOrView():
            return self.overload(*arguments)

    def _make_call(self) -> Callable[..., Any]:
        """A closure, since that is the cheapest thing to call that `torch.compile` can trace."""
        schema, overload, native = self.schema, self.overload, self.native.call

        def call(*arguments: Any) -> Any:
            if is_dynamo_compiling():
                return overload(*_arguments.prepared(schema, arguments))
            return native(arguments)

        return call

    def _dispatch(self, given: tuple[Any, ...]) -> Any:
        schema = self.schema
        is_ready = all(map(isinstance, given, self._ready_types))
        arguments = given if is_ready else _arguments.prepared(schema, given)
        try:
            return self.overload(*arguments)
        except RuntimeError as error:
            refusal = error
        _core.torch_rethrow(str(refusal))
        attrs = _arguments.own_attrs(schema, arguments)
        if not any(isinstance(x, torch.SymInt) for x in torch.utils._pytree.tree_leaves(attrs)):
            # If PyTorch could not convert an attr, this says so in the spec's terms.
            schema.complete_attrs({a.name: x for a, x in zip(schema.attrs, attrs, strict=True)})
        raise refusal
