"""One op, through each interface that opsmith has for it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

import opsmith
from opsmith import layers
from opsmith.bench.call import Call, each, flatten, upstream
from opsmith.bench.timing import Work
from opsmith.hosts._schema import Role, Schema, schema_of


@dataclass(frozen=True)
class Target:
    """An op of a built library."""

    library: ModuleType
    name: str

    @property
    def schema(self) -> Schema:
        return schema_of(self.library.__name__, self.name)

    @property
    def output_count(self) -> int:
        return sum(not output.intermediate for output in self.schema.outputs)

    @property
    def first_mutable(self) -> int:
        """It stands for the result of an op that has no outputs."""
        return next(slot for slot, given in enumerate(self.schema.inputs) if given.mutated)

    @property
    def has_dynamic_dims(self) -> bool:
        return any(output.dynamic for output in self.schema.outputs)

    @property
    def vjp_runs_forward(self) -> bool:
        roles = (role for role, _ in self.schema.grad_inputs)
        return Role.FORWARD_OUTPUT in roles or self.has_dynamic_dims

    def named(self, call: Call) -> dict[str, Any]:
        """A call leaves out the seed of a random op."""
        names = (given.name for given in self.schema.inputs if not given.random)
        return dict(zip(names, call.inputs, strict=False))

    def outputs(self, call: Call) -> list[Any]:
        """One for each output. The call's own arrays are left as they are."""
        pairs = zip(self.schema.inputs, call.inputs, strict=False)
        inputs = [each(np.array, value) if slot.mutated else value for slot, value in pairs]
        returned = getattr(self.library, self.name)(*inputs, **call.attrs)
        return list(returned) if self.output_count > 1 else [returned] * self.output_count

    def upstream(self, call: Call) -> list[Any]:
        """The gradient of each output."""
        gradients = iter(upstream(outputs := self.outputs(call)))
        return [each(lambda _: next(gradients), output) for output in outputs]

    def in_host(self, host: Any, call: Call) -> Callable[..., Any]:
        """A function of the inputs alone, which gives the op's results."""
        function = functools.partial(getattr(host, self.name), **call.attrs)
        if self.output_count:
            return function
        slot = self.first_mutable
        return lambda *inputs: function(*inputs) or inputs[slot]


def on_arrays(target: Target, call: Call, convert: Callable[[Any], Any] = np.asarray) -> Work:
    inputs = call.converted(convert)
    forward = functools.partial(target.in_host(target.library, call), *inputs)
    if not call.wanted:
        return forward
    function, gradients = getattr(target.library, target.name), each(convert, target.upstream(call))
    backward = functools.partial(opsmith.vjp, function, inputs, gradients, **call.attrs)
    if target.vjp_runs_forward:
        return lambda: call.chosen(backward())
    return lambda: call.chosen((forward(), backward())[1])


def in_a_program(target: Target, call: Call) -> Work:
    feed: dict[opsmith.Variable, Any] = {}

    def declare(array: Any) -> opsmith.Variable:
        variable = layers.data(f"input{len(feed)}", array.shape, array.dtype)
        feed[variable] = array
        return variable

    with opsmith.Program() as program:
        inputs = {name: each(declare, value) for name, value in target.named(call).items()}
        fetch = flatten(getattr(target.library.layers, target.name)(**inputs, **call.attrs))
        first = len(fetch) if call.wanted else 0
        if call.wanted:
            given = each(declare, upstream(target.outputs(call)))
            pairs = [pair for pair in zip(fetch, given, strict=True) if pair[1] is not None]
            fetch += _gradients(pairs, flatten(call.chosen(list(inputs.values()))))
    run = functools.partial(opsmith.Executor("cpu").run, program, feed, fetch)
    if not target.output_count:
        updated = call.inputs[target.first_mutable]
        return lambda: run() or updated
    return (lambda: run()[first:]) if first else run


def _gradients(pairs: list[tuple[Any, Any]], inputs: list[Any]) -> list[Any]:
    """A program has one loss, so several outputs are weighted by their gradients and summed."""
    loss, loss_grad = pairs[0]
    if len(pairs) > 1:
        terms = [layers.cast(layers.sum(out * weight), "float64") for out, weight in pairs]
        loss, loss_grad = layers.sums(terms), None
    found = opsmith.gradients(loss, inputs, loss_grad=loss_grad)
    pairs = list(zip(inputs, found, strict=True))
    return [layers.fill_zeros_like(x) if gradient is None else gradient for x, gradient in pairs]


def prepare(engine: str, target: Target, call: Call) -> Work:
    match engine:
        case "opsmith":
            return on_arrays(target, call)
        case "opsmith.Tensor":
            return on_arrays(target, call, opsmith.Tensor)
        case "opsmith.program":
            return in_a_program(target, call)
        case "opsmith.torch":
            from opsmith.bench import in_torch  # noqa: PLC0415

            return in_torch.work(target.in_host(target.library.torch, call), call)
        case "opsmith.jax":
            from opsmith.bench import in_jax  # noqa: PLC0415

            return in_jax.through_the_adapter(target, call)
    raise ValueError(f"opsmith has no interface '{engine}'")
