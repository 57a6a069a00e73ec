"""The signature of an op's grad op, which is an ordinary op."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from opsmith_codegen.dtypes import FLOATING
from opsmith_codegen.formula.frame import shapes_of
from opsmith_codegen.model import Check, Gradient, ShapeItem, Spec, Tensor
from opsmith_codegen.op import Wire
from opsmith_codegen.sizes import build
from opsmith_codegen.sizes.expr import TENSOR, Expr, Type, make
from opsmith_codegen.sizes.text import show


def floating_only(spec: Spec) -> Spec:
    """Without the dtypes for which there can be no gradient."""
    needed = set()
    for tensors in (spec.differentiable_inputs, spec.differentiable_outputs):
        if len(dtypes := {tensor.dtype for tensor in tensors}) == 1:
            needed |= dtypes
    types = tuple(
        replace(t, dtypes=tuple(d for d in t.dtypes if d in FLOATING)) if t.name in needed else t
        for t in spec.types
    )
    return replace(spec, types=types)


@dataclass(frozen=True)
class GradNames:
    """What the grad op calls the gradient of each differentiable input and output."""

    inputs: Mapping[str, str]
    outputs: Mapping[str, str]

    @staticmethod
    def of(spec: Spec) -> GradNames:
        taken = {*spec.symbols, *spec.tensors, *(variable.name for variable in spec.types)}

        def fresh(tensor: Tensor) -> str:
            name = f"{tensor.name}_grad"
            while name in taken:
                name += "_"
            taken.add(name)
            return name

        outputs = {tensor.name: fresh(tensor) for tensor in spec.differentiable_outputs}
        return GradNames(
            {tensor.name: fresh(tensor) for tensor in spec.differentiable_inputs}, outputs
        )


def _symbol(tensor: Tensor) -> Expr:
    kind = Type("list", TENSOR) if tensor.is_list else replace(TENSOR, optional=tensor.optional)
    return make("input", kind, value=tensor.name)


def _starred(shape: Expr) -> tuple[ShapeItem, ...]:
    return (ShapeItem(f"*{show(shape)}", True, shape),)


def _like_output(
    spec: Spec, output: Tensor, name: str, shape: Expr, doc: str
) -> tuple[Tensor, list[Check]]:
    """An input that must be just like an output of the forward op. It binds its dynamic dims."""
    signature = (
        None if output.is_list else output.shape if output.shape is not None else _starred(shape)
    )
    signature = signature and tuple(replace(i, binds=i.value in spec.dynamic) for i in signature)
    tensor = Tensor(name, output.position, output.dtype, signature, None, output.accumulator)
    tensor = replace(tensor, optional=output.optional, is_list=output.is_list, doc=doc)
    checks = []
    if output.when:
        given = build.compare("==", build.invert(build.is_none(_symbol(tensor))), output.when)
        checks.append(Check(given, f"{name} exactly when {show(output.when)}", output.position))
    if output.is_list:
        fits = build.compare("==", shapes_of(_symbol(tensor)), shape)
        checks.append(Check(fits, f"{name} with the shapes of {output.name}", output.position))
    return tensor, checks


def _like_input(spec: Spec, tensor: Tensor, name: str) -> Tensor:
    """The output that holds an input's gradient."""
    symbol = spec.symbols[tensor.name]
    return Tensor(
        name,
        tensor.position,
        tensor.dtype,
        shape=None if tensor.is_list else _starred(build.shape(build.present(symbol))),
        each=shapes_of(symbol) if tensor.is_list else None,
        accumulator=tensor.accumulator,
        optional=tensor.optional,
        is_list=tensor.is_list,
        doc=f"The gradient of `{tensor.name}`.",
        on_request=True,
        when=build.invert(build.is_none(symbol)) if tensor.optional else None,
    )


def grad_spec(
    spec: Spec, shapes: Mapping[str, Expr], names: GradNames, saved: Collection[str]
) -> tuple[Spec, tuple[Wire, ...]]:
    """It takes all forward inputs, if only for their shapes; the `saved` outputs; and gradients."""
    inputs = [replace(t, mutable=False, random=False, values=None) for t in spec.inputs]
    wires = [Wire("pass_input", tensor.name, tensor.name) for tensor in spec.inputs]
    checks = list(spec.checks)
    passed = [Wire("pass_output", t.name, t.name) for t in spec.outputs if t.name in saved]
    for wire in (*passed, *(Wire("output_grad", *pair) for pair in names.outputs.items())):
        doc = "The forward op's output." if wire in passed else f"The gradient of `{wire.forward}`."
        tensor, more = _like_output(
            spec, spec.tensors[wire.forward], wire.slot, shapes[wire.forward], doc
        )
        inputs.append(tensor)
        checks += more
        wires.append(wire)
    bound = {item.value for tensor in inputs for item in tensor.shape or ()}
    symbols = {n: s for n, s in spec.symbols.items() if s in bound or s not in spec.dynamic}
    for dim in (dim for dim in spec.dynamic if dim in bound):
        fits = build.compare("<=", dim, spec.dynamic[dim])
        checks.append(Check(fits, show(fits), spec.position))
    views = {t.view_of: names.outputs.get(t.name) for t in spec.outputs if len(names.inputs) == 1}
    outputs = (
        replace(_like_input(spec, spec.tensors[x], name), view_of=views.get(x))
        for x, name in names.inputs.items()
    )
    wires += [Wire("input_grad", *pair) for pair in names.inputs.items()]
    grad = Spec(
        name=f"{spec.name}_grad",
        position=spec.position,
        doc=f"The gradient of `{spec.name}`.",
        version=spec.version,
        types=spec.types,
        inputs=tuple(inputs),
        attrs=spec.attrs,
        outputs=tuple(outputs),
        symbols={**symbols, **{t.name: _symbol(t) for t in inputs}},
        checks=tuple(checks),
        kernels=dict.fromkeys(
            spec.grad.devices, tuple(d for t in spec.types[:1] for d in t.dtypes) or FLOATING
        ),
        grad=Gradient(
            exists=spec.grad.order > 1,
            rules={name: None for name, rule in spec.grad.rules.items() if rule is None},
        ),
    )
    return grad, tuple(wires)
