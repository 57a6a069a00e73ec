"""The changes in what an op accepts and computes, for calls that suit the old revision."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence

from opsmith_codegen.changes.cases import MAX_CASES, Side, cases
from opsmith_codegen.changes.meaning import conjuncts
from opsmith_codegen.changes.pair import Pair
from opsmith_codegen.changes.rules import EVERYONE, KERNELS, USERS, Change, Rule
from opsmith_codegen.diagnostics import Mistake
from opsmith_codegen.formula.builder import Guard
from opsmith_codegen.formula.graph import Node, walk
from opsmith_codegen.formula.shapes import Shape
from opsmith_codegen.grad_spec import floating_only
from opsmith_codegen.model import Binding, Check, Tensor
from opsmith_codegen.shape_rule import Axis, Step
from opsmith_codegen.sizes import build
from opsmith_codegen.sizes.expr import INT, Expr
from opsmith_codegen.sizes.text import show


class _Case:
    def __init__(self, pair: Pair, old: Side, new: Side) -> None:
        self.pair, self.old, self.new = pair, old, new
        self.meanings = old.b.meanings
        self.known = [condition for _, parts in old.requirements() for condition in parts]

    def _is_known(self, condition: Expr) -> bool:
        decided = (c if holds else build.invert(c) for c, holds in self.old.b.decisions.items())
        known = (build.TRUE, *self.known, *decided)
        return any(self.meanings.implies(fact, condition) for fact in known)

    def _narrowed(self, tensor: Tensor) -> Change:
        was = self.pair.old.tensors[self.new.name(tensor)].type_text
        message = (
            f"the input '{tensor.name}' was {was}, and as {tensor.type_text} takes fewer shapes"
        )
        return self.pair.change(Rule.SHAPE_NARROWED, tensor.position, message)

    def _unmet(self, step: Step) -> Change:
        if isinstance(step, Check):
            return self.pair.change(Rule.CHECK_ADDED, step.position, f"it now needs `{step.text}`")
        if isinstance(step, Axis):
            message = f"'{step.attr.name}' must now be {step.attr.type_text}"
            return self.pair.change(Rule.CHECK_ADDED, step.attr.position, message)
        return self._narrowed(step.tensor)

    def _items(self, side: Side, tensor: Tensor) -> list[object]:
        return [i.value and self.meanings.size(side.size(i.value)) for i in tensor.shape or ()]

    def acceptance(self) -> Iterator[Change]:
        for step, conditions in self.new.requirements():
            if not all(map(self._is_known, conditions)):
                yield self._unmet(step)
        for old, new in self.pair.inputs:
            # A call leaves the shapes within a list to its callee, so no step has compared them.
            has_signature = old.is_list and new.is_list and new.shape is not None
            if has_signature and (
                old.shape is None or self._items(self.old, old) != self._items(self.new, new)
            ):
                yield self._narrowed(new)
        for guard in self._new_guards(self.old.own_guards, self.new.own_guards):
            tensor = self.pair.new.tensors.get(guard.name.split()[0])
            if tensor and tensor.name in self.pair.old_name:
                at = tensor.values.condition.position if tensor.values else tensor.position
                message = f"the values of '{tensor.name}' now need `{guard.text}`"
                yield self.pair.change(Rule.CHECK_ADDED, at, message)

    @staticmethod
    def _demands(side: Side, guard: Guard) -> set[tuple[int, int]]:
        """Each part of the condition, for each choice of dtypes."""

        def is_both(node: Node) -> bool:
            return node.applies("bitwise_and")

        nodes = walk([side.simplified(guard.condition)], lambda n: n.args if is_both(n) else ())
        parts = [side.meaning(n) for n in nodes if not is_both(n) and not n.equals(True)]
        return {(part, i) for part in parts for i, applies in enumerate(guard.applies) if applies}

    def _new_guards(self, old: Sequence[Guard], new: Sequence[Guard]) -> list[Guard]:
        known = {demand for guard in old for demand in self._demands(self.old, guard)}
        return [guard for guard in new if not self._demands(self.new, guard) <= known]

    def _shape(self, side: Side, output: Tensor) -> int:
        node = side.output(output, "")
        if node.each:
            return self.meanings.size(node.each)
        return self.meanings.shape(node.shape, self.old.b.graph.shapes)

    def shapes(self) -> Iterator[Change]:
        for old, new in self.pair.outputs:
            if old.name not in self.old.op.shapes or new.name not in self.new.op.shapes:
                continue
            only, title = KERNELS if new.intermediate else EVERYONE, f"the output '{new.name}'"
            if self.old.is_present(old) != self.new.is_present(new):
                was, now = (f"if {show(t.when)}" if t.when else "always" for t in (old, new))
                message = f"{title} was given {was}, and is given {now}"
                yield self.pair.change(Rule.SHAPE_CHANGED, new.position, message, only)
            elif (
                self.old.is_present(old)
                and old.is_list == new.is_list
                and self._shape(self.old, old) != self._shape(self.new, new)
            ):
                nodes = (self.old.output(old, ""), self.new.output(new, ""))
                was, now = (show(n.each) if n.each else str(n.shape) for n in nodes)
                message = f"the shape of {title} was {was}, and is {now}"
                yield self.pair.change(Rule.SHAPE_CHANGED, new.position, message, only)

    def kernel_sizes(self) -> Iterator[Change]:
        """A kernel that reads a name which is gone does not compile. This would go unnoticed."""
        old, new = self.pair.old, self.pair.new
        for name in (name for name in new.symbols if name in old.symbols and self.pair.has_kernels):
            before, after = old.symbols[name], new.symbols[name]
            if after.op not in ("dim", "let"):
                continue
            was = self.old.size(old.dynamic.get(before, before))
            now = self.new.size(new.dynamic.get(after, after))
            if self._size(was) != self._size(now):
                message = f"`args.{name}` was {show(was)}, and is {show(now)}"
                yield self.pair.change(Rule.KERNEL_ARGUMENTS_CHANGED, new.position, message)

    def _size(self, value: Expr) -> int:
        shape = Shape.of(build.list_of([value])) if value.type == INT else None
        equal = self.old.b.graph.shapes
        return self.meanings.shape(shape, equal) if shape else self.meanings.size(value)

    def results(self) -> Iterator[Change]:
        formula = self.pair.new.formula
        if not (formula and self.pair.old.formula):
            return
        is_same = True
        for old, new in (*self.pair.outputs, *self.pair.inputs):
            before, after = self.old.results.get(old.name), self.new.results.get(new.name)
            if before and after and self.old.meaning(before) != self.new.meaning(after):
                is_same = False
                message = f"the formula gives another '{new.name}'"
                only = KERNELS if new.intermediate else EVERYONE
                yield self.pair.change(Rule.FORMULA_CHANGED, formula.position, message, only)
        if is_same:
            self.known += [part for check in self.old.b.checks for part in conjuncts(check)]
            needs = [
                check.text
                for condition, check in self.new.b.checks.items()
                if not all(map(self._is_known, conjuncts(condition)))
            ]
            own = self.new.own_guards
            guards = [guard for guard in self.new.b.guards.values() if guard not in own]
            needs += [g.text for g in self._new_guards([*self.old.b.guards.values()], guards)]
            for text in needs:
                message = f"its formula now needs `{text}`"
                yield self.pair.change(Rule.CHECK_ADDED, formula.position, message)

    def gradients(self) -> Iterator[Change]:
        old_spec, new_spec = self.pair.old, self.pair.new
        for old, new in self.pair.inputs:
            if old in old_spec.differentiable_inputs and new in new_spec.differentiable_inputs:
                before, after = self.old.gradient(old), self.new.gradient(new)
                if before and after and self.old.meaning(before) != self.new.meaning(after):
                    rule = new_spec.grad.rules.get(new.name) or new_spec.formula or new_spec
                    message = f"the gradient of '{new.name}' is computed another way"
                    only = EVERYONE if self.pair.has_grad_kernels else USERS
                    yield self.pair.change(Rule.GRADIENT_CHANGED, rule.position, message, only)


def _in_all_cases(
    pair: Pair,
    bindings: Sequence[tuple[Binding, Binding]],
    *aspects: Callable[[_Case], Iterator[Change]],
) -> list[Change]:
    found: dict[object, Change] = {}

    def cannot_compare(reason: str) -> None:
        message = f"the two revisions cannot be shown to agree: {reason}"
        found.setdefault(None, pair.change(Rule.FORMULA_CHANGED, pair.new.position, message))

    every = cases(pair, bindings) if bindings else iter(())
    for sides in itertools.islice(every, MAX_CASES):
        case = _Case(pair, *sides)
        if build.FALSE in case.known or case.new.lacks_input:
            continue
        try:
            for aspect in aspects:
                for change in aspect(case):
                    # Each case has its own words for a shape.
                    is_shape = change.rule is Rule.SHAPE_CHANGED
                    found.setdefault(change.position if is_shape else change, change)
        except Mistake as mistake:
            if not any(change.breaks & USERS for change in found.values()):
                cannot_compare(f"on the old arguments, {mistake.message}")
    if next(every, None):
        cannot_compare(f"there are more than {MAX_CASES} cases")
    return list(found.values())


def newly_refused(pair: Pair) -> list[Change]:
    return _in_all_cases(pair, pair.shared_bindings, _Case.acceptance)


def _on_old_arguments(pair: Pair) -> list[Change]:
    shared = pair.shared_bindings
    aspects = (_Case.acceptance, _Case.kernel_sizes, _Case.shapes, _Case.results)
    found = _in_all_cases(pair, shared, *aspects)
    is_comparable = not {Rule.FORMULA_CHANGED, Rule.SHAPE_CHANGED} & {c.rule for c in found}
    if is_comparable and pair.old.has_gradient and pair.new.has_gradient:
        floating = floating_only(pair.old).bindings
        found += _in_all_cases(pair, [b for b in shared if b[0] in floating], _Case.gradients)
    return found


def changes(pair: Pair) -> list[Change]:
    found = _on_old_arguments(pair)
    narrowed = [c for c in found if c.rule is Rule.SHAPE_NARROWED]
    if not narrowed:
        return found
    # Some of the old arguments no longer fit, and make all that follows from them look changed.
    # What has really changed also differs on the new arguments.
    real = {change.rule for change in _on_old_arguments(pair.reversed())} | {Rule.CHECK_ADDED}
    edited = [new.position for old, new in pair.inputs if old.shape_text != new.shape_text]
    causes = [change for change in narrowed if change.position in edited] or narrowed
    return causes + [c for c in found if c.rule in real and c not in narrowed]
