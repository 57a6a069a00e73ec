"""Turns a spec into an op: its shape rule, its kernels' plans and its grad op."""

from __future__ import annotations

from dataclasses import replace

from opsmith_codegen import gradient
from opsmith_codegen.diagnostics import Mistake
from opsmith_codegen.formula import variants
from opsmith_codegen.formula.batching import batching
from opsmith_codegen.formula.builder import Catalog
from opsmith_codegen.model import DEVICES, Spec
from opsmith_codegen.op import Op, output_shapes
from opsmith_codegen.shape_rule import shape_rule
from opsmith_codegen.snippet import Snippet


def _with_primitive_formula(spec: Spec) -> Spec:
    """A primitive with no kernel is the formula that applies it."""
    if not spec.primitive or spec.kernels:
        return spec
    arguments = [tensor.name for tensor in spec.inputs] + [attr.name for attr in spec.attrs]
    return replace(spec, formula=Snippet(f"{spec.name}({', '.join(arguments)})", spec.position))


def compile_spec(spec: Spec, catalog: Catalog) -> Op:
    if spec.is_control:
        return Op(spec, shape_rule(spec), {})
    spec = _with_primitive_formula(spec)
    rule = shape_rule(spec)
    forwards = variants.explore(spec, catalog, variants.lower_forward) if spec.formula else []
    shapes = output_shapes(spec)
    for output in spec.outputs:
        if output.name in shapes:
            continue
        values = [(b, forward.results.get(output.name)) for b, forward in forwards]
        inferred = [(b, value.shape.expr) for b, value in values if value]
        if not inferred:
            note = f"write it in the type, as in {output.dtype}[*x.shape]"
            raise Mistake(output.position, f"nothing gives the shape of '{output.name}'", note)
        shapes[output.name] = variants.by_variant(inferred)

    derived = None
    if spec.has_gradient:
        derived = gradient.derive(spec, shapes, [b for b, _ in forwards], catalog)
        spec, shapes = derived.spec, dict(derived.shapes)
    op = Op(
        spec,
        rule,
        shapes,
        grad=derived.grad if derived else None,
        wires=derived.wires if derived else (),
        batching=batching(spec, forwards),
    )
    is_covered = all(all(spec.coverage(device)) for device in DEVICES)
    if is_covered or not forwards:
        # The kernel runs, but a formula beside it still says which shapes and values make sense.
        forwards = forwards or variants.explore(spec, catalog, variants.lower_forward)
        checks = [variants.plan_variant(b, spec, {}, list(b.guards.values())) for b, _ in forwards]
        return replace(op, variants=variants.with_work(checks))

    planned = []
    for b, forward in forwards:
        sites = derived.kept.items() if derived else ()
        results = {**forward.results, **{name: b.sites[s] for s, name in sites if s in b.sites}}
        planned.append(variants.plan_variant(b, spec, results, list(b.guards.values())))
    op = replace(op, variants=tuple(planned), has_fallback=True)
    if spec.kernels:
        return op
    # Backward follows what an op reads, and a rule may give a gradient to an unread input.
    ruled = {name: frozenset[str]() for name, rule in spec.grad.rules.items() if rule}
    return replace(
        op,
        spec=variants.with_strides(spec, planned),
        unread_by=variants.unread_by(spec, planned) | ruled,
        in_place=variants.works_in_place(planned),
    )
