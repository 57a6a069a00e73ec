"""Builds a formula once for each outcome of its choices, and plans each of those variants."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from opsmith_codegen.diagnostics import Mistake
from opsmith_codegen.formula import inline
from opsmith_codegen.formula.builder import Builder, Catalog, Guard
from opsmith_codegen.formula.calls import Functions, derivative
from opsmith_codegen.formula.expressions import formula_text
from opsmith_codegen.formula.frame import Frame, own_frame
from opsmith_codegen.formula.graph import Node
from opsmith_codegen.formula.plan import Fused
from opsmith_codegen.formula.planner import make_plan
from opsmith_codegen.formula.simplify import simplify
from opsmith_codegen.model import Spec
from opsmith_codegen.op import Variant
from opsmith_codegen.sizes import build
from opsmith_codegen.sizes.expr import Expr

MAX_VARIANTS = 64

_T = TypeVar("_T")


def explore(
    spec: Spec, catalog: Catalog, lower: Callable[[Builder], _T]
) -> list[tuple[Builder, _T]]:
    found: list[tuple[Builder, _T]] = []
    pending: list[list[bool]] = [[]]
    while pending:
        answers = pending.pop()
        given = len(answers)
        b = Builder(spec, catalog, answers, derivative)
        found.append((b, lower(b)))
        pending += [[*answers[:i], False] for i in range(given, len(answers))]
        if len(found) > MAX_VARIANTS:
            message = f"the choices in this formula have more than {MAX_VARIANTS} outcomes"
            raise Mistake(spec.position, message, "use where() for some of them")
    return found


def by_variant(options: Sequence[tuple[Builder, Expr]]) -> Expr:
    """One expression that has, in each variant, the value given for it."""
    value = options[-1][1]
    for b, option in reversed(options[:-1]):
        value = build.choose(b.condition, option, value)
    return value


@dataclass(frozen=True)
class Forward:
    frame: Frame
    """The op's inputs, before the formula assigns to any."""
    results: Mapping[str, Node]
    """Empty if there is no formula."""


def lower_forward(b: Builder, with_formula: bool = True) -> Forward:
    frame = own_frame(b)
    inline.guard_values(b, frame, Functions())
    if not (with_formula and b.spec.formula):
        return Forward(frame, {})
    return Forward(
        frame, inline.run_formula(b, replace(frame, values=dict(frame.values)), Functions())
    )


def plan_variant(
    b: Builder,
    spec: Spec,
    results: Mapping[str, Node],
    guards: Sequence[Guard],
    saved: Mapping[Node, Node] | None = None,
) -> Variant:
    """`spec` is that of the op that `results` belong to, which may be a grad op."""
    b.position = spec.position
    checked = [node for guard in guards for node in (guard.condition, guard.shown)]
    simple = simplify(b, [*results.values(), *checked], saved or {})
    values = dict(zip(results, simple, strict=False))
    pairs = iter(simple[len(results) :])
    guards = [replace(guard, condition=next(pairs), shown=next(pairs)) for guard in guards]
    for guard in guards:
        if guard.condition.equals(False) and all(guard.applies):
            raise Mistake(guard.position, guard.message or f"{guard.name} never has {guard.text}")
    guards = [guard for guard in guards if not guard.condition.equals(True)]
    plan = make_plan(b, [(spec.tensors[name], value) for name, value in values.items()], guards)
    return Variant(b.condition, tuple(b.checks.values()), plan, formula_text(spec, b.graph, values))


def unread_by(spec: Spec, variants: Sequence[Variant]) -> dict[str, frozenset[str]]:
    unread = {}
    for tensor in spec.inputs:
        buffers = [v.plan.inputs[tensor.name] for v in variants if tensor.name in v.plan.inputs]
        readers = {name for buffer in buffers for name in buffer.wanted_by}
        unread[tensor.name] = frozenset(result.name for result in spec.results) - readers
    return unread


def works_in_place(variants: Sequence[Variant]) -> bool:
    """Whether one elementwise pass does all the writing, with no element moved."""
    for variant in variants:
        stages = [stage for stage in variant.plan.stages if stage.targets]
        for stage in stages:
            is_pass = len(stages) == 1 and isinstance(stage, Fused) and not stage.by_rows
            if not is_pass or any(p.views for p in variant.plan.reads[stage] + stage.targets):
                return False
    return bool(variants)


def with_strides(spec: Spec, variants: Sequence[Variant]) -> Spec:
    """Marks the tensors that the formula's kernels take as they lie."""
    targets = [p for v in variants for stage in v.plan.stages for p in stage.targets]
    dense = {p.buffer.name for p in targets if any(view.op == "reshape" for view in p.views)}
    inputs, outputs = (
        tuple(replace(tensor, strided=tensor.name not in dense) for tensor in tensors)
        for tensors in (spec.inputs, spec.outputs)
    )
    return replace(spec, inputs=inputs, outputs=outputs)


def with_work(variants: Sequence[Variant]) -> tuple[Variant, ...]:
    """Nothing, if no variant has anything to do."""
    return tuple(variants) if any(v.plan.stages or v.checks for v in variants) else ()
