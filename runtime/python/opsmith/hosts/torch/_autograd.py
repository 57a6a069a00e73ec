"""Records calls for autograd, and runs their grad ops.

`torch.library.register_autograd` would not do: under it `torch.func.grad` fails, and forward mode
gives zeros. A function for one level of the transforms, applied from the Autograd kernel, behaves
as PyTorch's own ops do.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from opsmith.hosts import Role, Schema, Slot
from opsmith.hosts.torch import _arguments


class _Plan(NamedTuple):
    """What one kind of call keeps, and how it is differentiated.

    The call's values are its flat inputs, then its flat outputs. In backward, the pool is the kept
    values, then the outlined ones, then the gradients of the outputs, then some None.
    """

    constant: Sequence[int]
    """The values that are outputs with no gradient."""
    kept: Sequence[int] = ()
    outlined: Sequence[int] = ()
    """The values of which only the shape, dtype and device are kept."""
    wanted: int = 0
    gather: Sequence[int | list[int]] = ()
    """Where each input of the grad op is in the pool."""
    zeros: Sequence[tuple[int, int]] = ()
    """Where an output's gradient is, and where its outline, from which to make it if it is None."""
    padding: Sequence[None] = ()
    scatter: Sequence[tuple[int, int | None] | None] = ()
    """For each flat input: the grad op's output, and the item of it, that is its gradient."""
    missing: Slot | None = None
    """An input that needs a gradient, and has none."""


def _flat(slots: Sequence[Slot], values: Sequence[Any]) -> list[Any]:
    """Autograd looks into no lists. None keeps its place."""
    pairs = zip(slots, values, strict=False)
    return [x for slot, value in pairs for x in (value if slot.duplicable else (value,))]


def _counts(slots: Sequence[Slot], values: Sequence[Any]) -> tuple[int, ...]:
    return tuple(len(x) if slot.duplicable else 1 for slot, x in zip(slots, values, strict=False))


def _spans(counts: Sequence[int]) -> list[range]:
    ends = list(itertools.accumulate(counts, initial=0))
    return [range(*pair) for pair in itertools.pairwise(ends)]


def _is_constant(slot: Slot) -> bool:
    return slot.no_gradient or slot.intermediate


def _inputs_kept(schema: Schema, wanted: int) -> set[int]:
    """The inputs whose data the gradient needs, or whose history a second derivative does."""
    assert schema.grad
    wires = zip(schema.grad_inputs, schema.grad.inputs, strict=True)
    read = [wire for wire, slot in wires if slot.is_read(wanted)]
    kept = {i for role, i in read if role is Role.FORWARD_INPUT}
    if schema.grad.grad:
        return {i for i, slot in enumerate(schema.inputs) if not slot.mutated}
    # Such an output has no history, so a second derivative through it alone would be taken for 0.
    saved = [schema.outputs[i] for role, i in read if role is Role.FORWARD_OUTPUT]
    if any(_is_constant(s) and not s.type.startswith(("int", "uint", "bool")) for s in saved):
        kept.update(schema.grad_outputs)
    return kept


def _plan(schema: Schema, needs: Sequence[bool], counts: Sequence[int]) -> _Plan:
    spans = _spans(counts)
    inputs, outputs = spans[: len(schema.inputs)], spans[len(schema.inputs) :]
    constant = [
        i for s, span in zip(schema.outputs, outputs, strict=True) if _is_constant(s) for i in span
    ]
    needed = [slot for slot, span in enumerate(inputs) if any(needs[i] for i in span)]
    missing = [schema.inputs[slot] for slot in needed if slot not in schema.grad_outputs]
    if missing or not needed or not schema.grad:
        return _Plan(constant, missing=missing[0] if missing else None)

    wanted = sum(1 << schema.grad_outputs.index(slot) for slot in needed)
    inputs_kept = _inputs_kept(schema, wanted)
    kept: list[int] = []
    outlined: list[int] = []
    seeds: list[range] = []
    for (role, slot), info in zip(schema.grad_inputs, schema.grad.inputs, strict=True):
        if role is Role.FORWARD_INPUT:
            (kept if slot in inputs_kept else outlined).extend(inputs[slot])
        elif role is Role.FORWARD_OUTPUT:
            (kept if schema.grad.grad or info.is_read(wanted) else outlined).extend(outputs[slot])
        elif schema.forward:
            # The output may have been declined, but is like the input whose gradient it is.
            like = (Role.FORWARD_INPUT, schema.forward.grad_outputs[slot])
            seeds.append(inputs[schema.forward.grad_inputs.index(like)])
        else:
            seeds.append(outputs[slot])
    stored = {value: at for at, value in enumerate(kept + outlined)}
    # A lone gradient is never None while there is something to do.
    likes = [i for span in seeds for i in span] if sum(map(len, seeds)) > 1 else []
    first_like = len(stored)
    first_gradient = first_like + len(likes) - len(needs)
    spare = itertools.count(first_gradient + sum(counts))

    gather: list[int | list[int]] = []
    gradients: list[int] = []
    remaining = iter(seeds)
    for (role, slot), info in zip(schema.grad_inputs, schema.grad.inputs, strict=True):
        if role is Role.OUTPUT_GRADIENT:
            like_span = next(remaining)
            places = [first_gradient + i for i in outputs[slot]] or [next(spare) for _ in like_span]
            gradients += places
        else:
            places = [stored[i] for i in (inputs if role is Role.FORWARD_INPUT else outputs)[slot]]
        gather.append(places if info.duplicable else places[0])
    scatter = [
        (schema.grad_outputs.index(slot), item if info.duplicable else None) if needs[i] else None
        for slot, info in enumerate(schema.inputs)
        for item, i in enumerate(inputs[slot])
    ]
    zeros = list(zip(gradients, range(first_like, first_like + len(likes)), strict=False))
    padding = [None] * len(gradients)
    return _Plan(constant, kept, outlined + likes, wanted, gather, zeros, padding, scatter)


class Autograd:
    def __init__(self, schema: Schema, overload: Any, grad: Callable[..., Any] | None) -> None:
        self._schema, self._overload, self._grad = schema, overload, grad
        self._count = len(schema.inputs)
        self._has_lists = any(slot.duplicable for slot in (*schema.inputs, *schema.outputs))
        self._mutates = any(slot.mutated for slot in schema.inputs)
        self._is_constant = not self._mutates and all(map(_is_constant, schema.outputs))
        self._plans: dict[Any, _Plan] = {}
        methods = {
            "forward": self._forward,
            "backward": self._backward,
            "jvp": self._jvp,
            "_compiled_autograd_key": torch.autograd.Function._compiled_autograd_key,
        }
        members = {name: staticmethod(method) for name, method in methods.items()}
        function: Any = type(f"{schema.library}_{schema.name}", (_SingleLevelFunction,), members)
        self._apply = function.apply

    def record(self, run: Callable[[tuple[Any, ...]], Any], arguments: tuple[Any, ...]) -> Any:
        """`run(arguments)`, as a node of the graph."""
        if self._is_constant:
            with torch.no_grad():
                return run(arguments)
        if not self._has_lists:
            return self._apply((run, arguments, None), *arguments[: self._count])
        schema = self._schema
        counts: list[int] = []
        flat = self._apply((run, arguments, counts), *_flat(schema.inputs, arguments))
        spans = zip(schema.outputs, _spans(counts), strict=True)
        return _arguments.returned([s.value([flat[i] for i in span]) for s, span in spans])

    def kernel(self, keys: Any, *arguments: Any) -> Any:
        """The operator's kernel for the dispatch key Autograd."""
        keys &= torch._C._after_autograd_keyset
        is_needed = torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments)
        if self._is_constant or not (is_needed or forward_ad._current_level >= 0):
            return self._below(keys, arguments)
        if self._mutates and is_needed:
            self._check_writes(arguments)
        if not torch._C._are_functorch_transforms_active():
            result = self.record(functools.partial(self._below, keys), arguments)
        else:
            modes = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()
            with enable_single_level_autograd_function():
                result = self.record(functools.partial(self._outer, keys, *modes), arguments)
        return result if self._schema.outputs else None

    def _below(self, keys: Any, arguments: tuple[Any, ...]) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return self._overload.redispatch(keys, *arguments)

    def _outer(self, keys: Any, reverse: bool, forward: bool, arguments: tuple[Any, ...]) -> Any:
        """A function's forward runs with both modes off, but outer transforms need them."""
        with torch.set_grad_enabled(reverse), forward_ad._set_fwd_grad_enabled(forward):
            return self._below(keys, arguments)

    def _check_writes(self, arguments: tuple[Any, ...]) -> None:
        schema = self._schema
        for slot, value in zip(schema.inputs, arguments, strict=False):
            if (slot.mutated or not schema.grad) and any(
                x.requires_grad for x in slot.items(value)
            ):
                schema.refuse(
                    f"there is no gradient through an update in place, but {slot.name} requires "
                    "one; call the op under torch.no_grad()",
                    slot.where,
                )

    def _forward(self, ctx: Any, call: tuple[Any, ...], *inputs: Any) -> Any:
        run, arguments, output_counts = call
        schema = self._schema
        result = run(arguments)
        outputs = (result,) if len(schema.outputs) == 1 else result or ()
        counts = None
        if output_counts is not None:
            output_counts += _counts(schema.outputs, outputs)
            counts = (*_counts(schema.inputs, arguments), *output_counts)
            result = outputs = tuple(_flat(schema.outputs, outputs))

        key = ctx.needs_input_grad, counts
        plan = self._plans.get(key)
        if plan is None:
            plan = _plan(schema, key[0][1:], counts or [1] * (len(inputs) + len(outputs)))
            if len(self._plans) < 1024:
                self._plans[key] = plan

        values = inputs + outputs
        if plan.kept:
            ctx.save_for_backward(*[values[i] for i in plan.kept])
        if plan.constant:
            ctx.mark_non_differentiable(
                *[values[i] for i in plan.constant if values[i] is not None]
            )
        outlines = []
        for i in plan.outlined:
            x = values[i]
            outlines.append(x if x is None or type(x) is tuple else (x.shape, x.dtype, x.device))
        ctx.set_materialize_grads(False)
        ctx.state = plan, outlines, arguments[self._count : self._count + len(schema.attrs)]
        return result if schema.outputs else ()

    def _backward(self, ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        plan, outlines, attrs = ctx.state
        for gradient in gradients:
            if gradient is not None:
                break
        else:
            return (None,) * len(ctx.needs_input_grad)
        if plan.missing or not self._grad:
            self._refuse_gradient(plan.missing)
        assert self._grad

        pool = [*ctx.saved_tensors, *outlines, *gradients, *plan.padding]
        for place, like in plan.zeros:
            if pool[place] is None and pool[like] is not None:
                shape, dtype, device = pool[like]
                pool[place] = torch.zeros(shape, dtype=dtype, device=device)
        inputs = [pool[at] if type(at) is int else [pool[i] for i in at] for at in plan.gather]
        results = self._grad(*inputs, *attrs, plan.wanted)
        if len(self._schema.grad_outputs) == 1:
            results = (results,)
        found: list[Any] = [None]
        for at in plan.scatter:
            found.append(at and (results[at[0]] if at[1] is None else results[at[0]][at[1]]))
        return tuple(found)

    def _refuse_gradient(self, missing: Slot | None) -> None:
        schema = self._schema
        if schema.grad and missing:
            schema.refuse(
                f"there is no gradient for {missing.name}, which the spec maps to `none`; "
                f"pass {missing.name}.detach(), or give it a formula in `grad`",
                missing.where,
            )
        if not schema.forward:
            advice = "give the spec a `formula`, a `grad` or a `grad_kernel`, or detach the inputs"
            schema.refuse(f"there is no gradient; {advice}")
        if schema.forward.forward:
            schema.forward.forward.refuse("there is no third derivative")
        schema.forward.refuse("there is no second derivative; give the spec `grad_order: 2`")

    def _jvp(self, ctx: Any, *tangents: Any) -> None:
        self._schema.refuse(
            "there is no forward-mode derivative; use reverse mode, such as torch.func.jacrev"
        )
