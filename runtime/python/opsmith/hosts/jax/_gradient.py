"""grad. A call's tangents pass through a linear primitive, whose transpose is the grad op.

That primitive cannot be run. So a derivative that does not exist raises if it is really needed,
and only then.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from opsmith.hosts import Role, Schema, Slot
from opsmith.hosts._schema import FLOATING
from opsmith.hosts.jax._primitive import bind
from opsmith.hosts.jax._site import NO_DATA, WORDS, Operand, Result, Site

_TANGENTS = Primitive("opsmith_tangents")
"""From the saved arrays and the tangents of `moving`, to those of `carrying`."""


@dataclass(frozen=True, repr=False)
class _Linear:
    site: Site
    moving: tuple[int, ...]
    """The operands that have tangents."""
    results: tuple[Result, ...]
    """All that the call could give."""
    extents: tuple[Any, ...]
    carrying: tuple[Result, ...]
    avals: tuple[Any, ...]
    """Of the tangents of `carrying`."""
    saved: tuple[Operand, ...] = ()
    """The operands of the grad op, but for the gradients."""

    def __repr__(self) -> str:
        return repr(self.site)


def _refuse_tensor(schema: Schema, slot: Slot, prefix: str = "") -> NoReturn:
    advice = "pass it through jax.lax.stop_gradient"
    schema.refuse(f"{prefix}{slot.name} has no gradient; {advice}", slot.where)


def _gradient_name(site: Site, position: int) -> tuple[str, int]:
    """The output of the grad op, and its item, that holds an operand's gradient."""
    schema, slot = site.schema, site.operands[position].slot
    if not schema.grad or slot not in schema.grad_outputs:
        _refuse_tensor(schema, schema.inputs[slot])
    name = schema.grad.outputs[schema.grad_outputs.index(slot)].name
    return name, site.positions(slot).index(position)


def _without_data(operand: Operand, x: Any) -> tuple[Operand, Any]:
    shape = x.shape[: x.ndim - len(operand.tail)]
    return operand._replace(tail=NO_DATA), jnp.zeros((*shape, *NO_DATA), x.dtype)


def _save(
    site: Site, moving: Sequence[int], arrays: Sequence[Any], outputs: dict[Result, Any]
) -> list[tuple[Operand, Any]]:
    """What the grad op takes of a call. Data that the wanted gradients do not read is not kept."""
    schema, grad = site.schema, site.schema.grad
    assert grad
    slots = {site.operands[i].slot for i in moving}
    wanted = sum(1 << i for i, slot in enumerate(schema.grad_outputs) if slot in slots)
    saved = []
    for index, (role, slot) in enumerate(schema.grad_inputs):
        pairs = []
        if role is Role.FORWARD_INPUT:
            pairs = [
                (site.operands[i]._replace(slot=index), arrays[i]) for i in site.positions(slot)
            ]
        elif role is Role.FORWARD_OUTPUT:
            pairs = [
                (Operand(index, result.dtype, (True,) * site.depth, result.tail), x)
                for result, x in outputs.items()
                if result.slot is schema.outputs[slot]
            ]
        # A second derivative may read more than the first.
        if not grad.grad and not grad.inputs[index].is_read(wanted):
            pairs = [_without_data(*pair) for pair in pairs]
        saved += pairs
    return saved


def _carries(result: Result) -> bool:
    """A hidden output or a mutable input has a tangent too, if only so that its use is refused."""
    is_constant = result.slot.no_gradient and not (result.slot.intermediate or result.slot.mutated)
    return result.dtype in FLOATING and not result.tail and not is_constant


def _jvp(arrays: Sequence[Any], tangents: Sequence[Any], *, site: Site) -> tuple[Any, Any]:
    schema = site.schema
    moving = tuple(
        i
        for i, (operand, tangent) in enumerate(zip(site.operands, tangents, strict=True))
        if type(tangent) is not ad.Zero and operand.dtype in FLOATING and not operand.tail
    )
    results, full = site.results(arrays), replace(site, wanted=None)
    saves_outputs = moving and any(role is Role.FORWARD_OUTPUT for role, _ in schema.grad_inputs)
    computed = full if saves_outputs else site
    outputs = dict(zip(computed.results(arrays), bind(computed, arrays), strict=True))
    avals = {result: jax.typeof(outputs[result]).to_tangent_aval() for result in results}
    found = {result: ad.Zero(aval) for result, aval in avals.items()}
    carrying = tuple(result for result in results if _carries(result))
    if moving and carrying:
        saved = _save(site, moving, arrays, outputs) if schema.grad else []
        linear = _Linear(
            site,
            moving,
            tuple(full.results(arrays)),
            site.extents(arrays),
            carrying,
            tuple(avals[result] for result in carrying),
            tuple(operand for operand, _ in saved),
        )
        given = [*(x for _, x in saved), *(tangents[i] for i in moving)]
        found |= zip(carrying, _TANGENTS.bind(*given, linear=linear), strict=True)
    return [outputs[result] for result in results], [found[result] for result in results]


def _refuse_gradient(schema: Schema) -> NoReturn:
    if schema.forward:
        schema.forward.refuse(
            "there is no second derivative; give the spec `grad_order: 2`"
            if not schema.forward.forward
            else "there is no third derivative"
        )
    schema.refuse(
        "there is no gradient; give the spec a `formula`, a `grad` or a `grad_kernel`, or pass its "
        "inputs through jax.lax.stop_gradient"
    )


def _transpose(cotangents: Sequence[Any], *arguments: Any, linear: _Linear) -> list[Any]:
    site, schema, count = linear.site, linear.site.schema, len(linear.saved)
    pairs = zip(linear.carrying, cotangents, strict=True)
    given = {result: x for result, x in pairs if type(x) is not ad.Zero}
    if not given:
        return [None] * len(arguments)
    if not schema.grad:
        _refuse_gradient(schema)
    for result in given:
        if result.slot.mutated:
            _refuse_tensor(schema, result.slot, "the new value of ")
    is_hidden = any(operand.tail == WORDS for operand in site.operands)
    if is_hidden or any(result.slot.intermediate for result in given):
        schema.refuse("there is no second derivative, since the first reads a hidden output")

    operands = list(zip(linear.saved, arguments[:count], strict=True))
    for index, (role, slot) in enumerate(schema.grad_inputs):
        operands += [
            (
                Operand(index, result.dtype, (True,) * site.depth),
                given[result]
                if result in given
                else jnp.zeros((*linear.extents, *result.shape), site.dtype_in_jax(result)),
            )
            for result in linear.results
            if role is Role.OUTPUT_GRADIENT and result.slot is schema.outputs[slot]
        ]
    described, arrays = zip(*sorted(operands, key=lambda pair: pair[0].slot), strict=True)
    # A tangent may turn out to be a constant, such as the zeros that begin a scan.
    names = {
        count + i: _gradient_name(site, position)
        for i, position in enumerate(linear.moving)
        if ad.is_undefined_primal(arguments[count + i])
    }
    backward = replace(site, schema=schema.grad, operands=described, wanted=tuple(names.values()))
    results = ((result.slot.name, result.item) for result in backward.results(arrays))
    gradients = dict(zip(results, bind(backward, arrays), strict=True))

    found: list[Any] = [None] * len(arguments)
    for i, name in names.items():
        loops = site.operands[linear.moving[i - count]].loops
        shared = tuple(level for level, has in enumerate(loops) if not has)
        found[i] = gradients[name].sum(shared) if shared else gradients[name]
        if jax.typeof(found[i]).sharding.spec != (sharding := arguments[i].aval.sharding).spec:
            found[i] = jax.sharding.reshard(found[i], sharding)
    return found


def _refuse_forward_mode(*_: Any, linear: _Linear) -> NoReturn:
    schema = linear.site.schema
    if not schema.grad:
        _refuse_gradient(schema)
    schema.refuse(
        "forward mode (jvp, jacfwd, hessian) is not available; use reverse mode (grad, vjp, jacrev)"
    )


_TANGENTS.multiple_results = True
_TANGENTS.def_abstract_eval(lambda *_, linear: list(linear.avals))
_TANGENTS.def_impl(_refuse_forward_mode)
mlir.register_lowering(_TANGENTS, _refuse_forward_mode)
batching.primitive_batchers[_TANGENTS] = _refuse_forward_mode
ad.primitive_jvps[_TANGENTS] = _refuse_forward_mode
ad.primitive_transposes[_TANGENTS] = _transpose


def register(primitive: Any) -> None:
    ad.primitive_jvps[primitive] = _jvp
