"""Derives an op's grad op from its formula, its `grad` rules, or its promise of a kernel."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from opsmith_codegen.diagnostics import Mistake
from opsmith_codegen.formula import inline, variants
from opsmith_codegen.formula.autodiff import differentiate
from opsmith_codegen.formula.builder import Builder, Catalog, Guard
from opsmith_codegen.formula.calls import Functions
from opsmith_codegen.formula.graph import Node, walk
from opsmith_codegen.formula.shapes import Shape
from opsmith_codegen.formula.typing_rules import Typing, plain
from opsmith_codegen.grad_spec import GradNames, floating_only, grad_spec
from opsmith_codegen.model import DEVICES, Spec, Tensor
from opsmith_codegen.op import Op, Wire, output_shapes
from opsmith_codegen.shape_rule import shape_rule
from opsmith_codegen.sizes import build
from opsmith_codegen.sizes.expr import Expr


@dataclass(frozen=True)
class _Backward:
    """One variant of a grad op."""

    inputs: Mapping[str, Node]
    results: Mapping[str, Node]
    forward: Mapping[str, Node]
    """The forward formula's results."""
    sites: Mapping[Hashable, Node]
    """The results of the forward formula's calls."""


@dataclass(frozen=True)
class Derived:
    spec: Spec
    """The forward op's, with any outputs that were added to keep the results of its calls."""
    shapes: Mapping[str, Expr]
    kept: Mapping[Hashable, str]
    """The added output for each call site."""
    grad: Op
    wires: tuple[Wire, ...]


def _is_given(b: Builder, tensor: Tensor) -> bool:
    return not b.decide(build.is_none(b.spec.symbols[tensor.name]))


def _like(b: Builder, name: str, x: Node) -> Node:
    return b.input(name, plain(x.dtype), x.shape, x.each)


def _first_order(b: Builder, shapes: Mapping[str, Expr], names: GradNames) -> _Backward:
    spec = b.spec
    forward = variants.lower_forward(b)
    sites = dict(b.sites)
    inputs = {name: x for name, x in forward.frame.values.items() if isinstance(x, Node)}
    outputs: dict[str, Node] = {}
    for tensor in spec.outputs:
        if tensor.when is None or b.decide(b.spell_out(tensor.when)):
            value, shape = forward.results.get(tensor.name), b.spell_out(shapes[tensor.name])
            known = (
                (Shape(), shape)
                if tensor.is_list
                else (value.shape if value else Shape.of(shape), None)
            )
            outputs[tensor.name] = b.input(tensor.name, b.types.of(tensor), *known)
    seeds = {
        name: _like(b, names.outputs[name], x)
        for name, x in outputs.items()
        if name in names.outputs
    }

    # A second derivative must see how an output depends on the inputs, so it is computed again.
    visible = {**outputs, **(forward.results if spec.grad.order > 1 else {})}
    absent = dict.fromkeys((t.name for t in spec.outputs), build.NOTHING)
    frame = replace(
        forward.frame, values={**forward.frame.values, **absent, **visible}, gradients=seeds
    )
    wanted = [tensor.name for tensor in spec.differentiable_inputs if _is_given(b, tensor)]
    derived = [name for name in wanted if name not in spec.grad.rules]
    if derived and not spec.formula:
        note = "add a `formula`, a `grad` formula or a `grad_kernel` for it; or write `grad: none`"
        raise Mistake(spec.tensors[derived[0]].position, f"'{derived[0]}' has no gradient", note)
    pairs = [(forward.results[name], seed) for name, seed in seeds.items() if derived]
    gradients = dict(
        zip(derived, differentiate(b, pairs, [inputs[x] for x in derived]), strict=True)
    )
    for name in wanted:
        if name not in derived:
            gradients[name] = _by_rule(
                b, inline.apply_rule(b, frame, name, Functions()), inputs[name]
            )
    every = {x.data: x for x in (*inputs.values(), *outputs.values(), *seeds.values())}
    return _Backward(every, {names.inputs[x]: gradients[x] for x in wanted}, forward.results, sites)


def _by_rule(b: Builder, value: Node, x: Node) -> Node:
    """A rule's value, repeated or summed to the shape of its input."""
    b.position = (b.spec.grad.rules[x.data] or b.spec).position
    if bool(x.each) != bool(value.each):
        raise b.mistake("the gradient of a list is a list that a call gives, and only of a list")
    if x.each:
        return value
    spread = b.graph.broadcast(
        b.convert(value, b.types.as_float(x.dtype)), b.broadcast_shapes([value.shape, x.shape])
    )
    return b.graph.sum_to(spread, x.shape)


def _second_order(b: Builder, first: Callable[[Builder], _Backward], names: GradNames) -> _Backward:
    lower = first(b)
    seeds = {name: _like(b, names.outputs[name], x) for name, x in lower.results.items()}
    wanted = [
        name
        for name in names.inputs
        if name in lower.inputs
        and (name not in b.spec.symbols or _is_given(b, b.spec.tensors[name]))
    ]
    pairs = [(lower.results[name], seed) for name, seed in seeds.items()]
    gradients = differentiate(b, pairs, [lower.inputs[name] for name in wanted])
    results = {names.inputs[name]: x for name, x in zip(wanted, gradients, strict=True)}
    return _Backward({**lower.inputs, **{x.data: x for x in seeds.values()}}, results, {}, {})


def _needed(roots: Sequence[Node], saved: Mapping[Node, object]) -> list[Node]:
    """The nodes whose data is used, short of those that are saved."""

    def into(node: Node) -> Sequence[Node]:
        if node.op == "call":
            op = node.data.op
            tensors = [
                t for t, n in zip(op.spec.inputs, node.data.counts, strict=True) for _ in range(n)
            ]
            return [
                arg for arg, t in zip(node.args, tensors, strict=True) if not op.is_shape_only(t)
            ]
        return () if node in saved else node.args[:1] if node.op == "custom" else node.args

    return walk(roots, into)


def _output_for(
    spec: Spec, name: str, options: Sequence[tuple[Builder, Node]], everywhere: bool
) -> tuple[Tensor, Expr] | None:
    """A hidden output that can hold a call's result, if the spec's types can name its dtype."""
    typing = Typing(spec)
    columns = {plain(node.dtype) for _, node in options}
    kinds = [(t.name, acc) for t in spec.types for acc in (False, True)] + [
        (min(columns)[0], False)
    ]
    for dtype, accumulator in kinds:
        tensor = Tensor(name, spec.position, dtype, accumulator=accumulator, intermediate=True)
        if {typing.of(tensor)} == columns and not any(node.each for _, node in options):
            when = functools.reduce(build.either, (b.condition for b, _ in options))
            shape = variants.by_variant([(b, node.shape.expr) for b, node in options])
            doc = f"The result of `{options[0][1].args[0].data.op.name}`, kept for the gradient."
            tensor = replace(tensor, doc=doc, differentiable=False)
            return replace(
                tensor, optional=not everywhere, when=None if everywhere else when
            ), shape
    return None


def _keep_call_results(
    spec: Spec, forwards: Sequence[Builder], backwards: Sequence[tuple[Builder, _Backward]]
) -> dict[Hashable, tuple[Tensor, Expr]]:
    """Calls are costly, so the forward op keeps those results that the gradient uses."""
    kept: dict[Hashable, tuple[Tensor, Expr]] = {}
    if spec.kernels or spec.grad.order > 1:
        return kept
    for _, backward in backwards:
        by_node = {node: site for site, node in reversed(list(backward.sites.items()))}
        for node in _needed(list(backward.results.values()), by_node):
            site = by_node.get(node)
            if site and site not in kept and node not in backward.forward.values():
                name = f"saved_{len(kept)}"
                name += "_" * max(
                    (len(n) for n in (*spec.symbols, *spec.tensors) if n == name), default=0
                )
                options = [(b, b.sites[site]) for b in forwards if site in b.sites]
                if output := _output_for(spec, name, options, len(options) == len(forwards)):
                    kept[site] = output
    return kept


def _saved_values(
    b: Builder, backward: _Backward, kept: Mapping[Hashable, str]
) -> dict[Node, Node]:
    saved = {
        node: _like(b, kept[site], node) for site, node in backward.sites.items() if site in kept
    }
    for name, node in backward.forward.items():
        is_output = name in backward.inputs and not b.spec.tensors[name].mutable
        if (
            node.op == "result"
            and is_output
            and b.spec.grad.order == 1
            and node.dtype == backward.inputs[name].dtype
        ):
            saved[node] = backward.inputs[name]
    return saved


def _guards(b: Builder, is_read: Callable[[str], bool]) -> list[Guard]:
    """Those that cost no saved tensor of their own."""
    return [
        guard
        for guard in b.guards.values()
        if all(
            n.op != "call" and (n.op != "input" or is_read(n.data)) for n in walk([guard.condition])
        )
    ]


def _planned(
    spec: Spec, backwards: Sequence[tuple[Builder, _Backward]], saved: Sequence[Mapping[Node, Node]]
) -> Op:
    planned = []
    for (b, backward), known in zip(backwards, saved, strict=True):
        read = _inputs_read(backward, known)
        guards = _guards(b, read.__contains__)
        planned.append(variants.plan_variant(b, spec, backward.results, guards, known))
    spec = variants.with_strides(spec, planned)
    return Op(
        spec,
        shape_rule(spec),
        output_shapes(spec),
        tuple(planned),
        has_fallback=True,
        unread_by=variants.unread_by(spec, planned),
        in_place=variants.works_in_place(planned),
    )


def _inputs_read(backward: _Backward, saved: Mapping[Node, Node]) -> set[str]:
    nodes = (saved.get(node, node) for node in _needed(list(backward.results.values()), saved))
    return {node.data for node in nodes if node.op == "input"}


def _handwritten(forward: Spec, spec: Spec, names: GradNames, catalog: Catalog) -> Op:
    read = {*forward.grad.saves, *names.outputs.values()}
    everything = frozenset(tensor.name for tensor in spec.outputs)
    checks = [
        variants.plan_variant(b, spec, {}, _guards(b, read.__contains__))
        for b, _ in variants.explore(
            forward, catalog, functools.partial(variants.lower_forward, with_formula=False)
        )
    ]
    unread = {tensor.name: everything for tensor in spec.inputs if tensor.name not in read}
    return Op(
        spec,
        shape_rule(spec),
        output_shapes(spec),
        variants=variants.with_work(checks),
        unread_by=unread,
    )


def _explore_formulas(
    spec: Spec, catalog: Catalog, first: Callable[[Builder], _Backward]
) -> list[tuple[Builder, _Backward]]:
    """Nothing, where handwritten kernels are all the gradient that the op has or needs."""
    devices = set(spec.grad.devices)
    if spec.grad.order > 1 or not devices:
        return variants.explore(spec, catalog, first)
    if devices == set(DEVICES) or not (spec.formula or any(spec.grad.rules.values())):
        return []
    # The formula may have no derivative, which can be the very reason for the CPU's kernel.
    with contextlib.suppress(*[Mistake] * ("cpu" in devices)):
        return variants.explore(spec, catalog, first)
    return []


def derive(
    spec: Spec, shapes: Mapping[str, Expr], forwards: Sequence[Builder], catalog: Catalog
) -> Derived:
    narrow, names = floating_only(spec), GradNames.of(spec)
    first = functools.partial(_first_order, shapes=shapes, names=names)
    backwards = _explore_formulas(narrow, catalog, first)
    by_kernel = bool(spec.grad.devices)

    hidden = {} if by_kernel else _keep_call_results(spec, forwards, backwards)
    kept = {site: tensor.name for site, (tensor, _) in hidden.items()}
    outputs = (*spec.outputs, *(tensor for tensor, _ in hidden.values()))
    shapes = {**shapes, **{tensor.name: shape for tensor, shape in hidden.values()}}
    saved = [_saved_values(b, backward, kept) for b, backward in backwards]
    read = {
        name
        for (_, backward), known in zip(backwards, saved, strict=True)
        for name in _inputs_read(backward, known)
    }
    read.update(spec.grad.saves)
    for tensor in spec.inputs:
        if tensor.mutable and tensor.name in read:
            message = f"the gradient needs '{tensor.name}', which the op overwrites"
            raise Mistake(
                tensor.position, message, "write `grad: none`, or a `grad` that does without it"
            )

    signature, wires = grad_spec(replace(narrow, outputs=outputs), shapes, names, read)
    if not backwards or set(spec.grad.devices) == set(DEVICES):
        grad = _handwritten(narrow, signature, names, catalog)
    else:
        grad = _planned(signature, backwards, saved)
        if by_kernel:
            # The kernel of the other device takes dense tensors, and reads all that it saves.
            kept_for_kernel = {*spec.grad.saves, *names.outputs.values()}
            unread = {k: v for k, v in grad.unread_by.items() if k not in kept_for_kernel}
            grad = replace(grad, spec=signature, unread_by=unread, in_place=False)
    if spec.grad.order > 1:
        names = GradNames.of(signature)
        second, second_wires = grad_spec(signature, grad.shapes, names, ())
        again = variants.explore(
            narrow, catalog, functools.partial(_second_order, first=first, names=names)
        )
        grad = replace(grad, grad=_planned(second, again, [{}] * len(again)), wires=second_wires)
    return Derived(replace(spec, outputs=outputs), shapes, kept, grad, wires)
