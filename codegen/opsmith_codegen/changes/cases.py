"""Applies both revisions of an op to the arguments of the old one, as a formula would call them.

Dims, lets and callees then disappear: both revisions speak of the same inputs and attrs.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

from opsmith_codegen.changes.meaning import Meanings, conjuncts
from opsmith_codegen.changes.pair import Pair
from opsmith_codegen.changes.signature import takes_all_values
from opsmith_codegen.diagnostics import Mistake
from opsmith_codegen.formula import inline
from opsmith_codegen.formula.autodiff import differentiate
from opsmith_codegen.formula.builder import Builder, Guard
from opsmith_codegen.formula.calls import Functions, derivative
from opsmith_codegen.formula.frame import bind_callee, own_frame, require_step, shapes_of
from opsmith_codegen.formula.graph import Column, Node
from opsmith_codegen.formula.lower import is_absent
from opsmith_codegen.formula.shapes import Shape
from opsmith_codegen.formula.simplify import simplify
from opsmith_codegen.model import Attr, Binding, Check, Spec, Tensor
from opsmith_codegen.shape_rule import Axis, Step
from opsmith_codegen.sizes import build
from opsmith_codegen.sizes.expr import INT, Expr, make

MAX_CASES = 4096


@dataclass(frozen=True, eq=False)
class _Narrowed(Spec):
    """With only some of its combinations of dtypes."""

    kept: tuple[Binding, ...] = ()

    @cached_property
    def bindings(self) -> tuple[Binding, ...]:
        return self.kept


@dataclass
class _JointBuilder(Builder):
    """Shares its decisions with the other revision's, however each spells its conditions."""

    meanings: Meanings = field(default_factory=Meanings)

    def decide(self, condition: Expr) -> bool:
        return super().decide(self.meanings.question(condition))


class Side:
    """One revision in one case. Tensors go by their old names."""

    def __init__(self, pair: Pair, b: _JointBuilder, bindings: Sequence[Binding]) -> None:
        is_new = b.catalog is pair.new_library
        self.b = b
        self.spec, self.op = (pair.new, pair.new_op) if is_new else (pair.old, pair.old_op)
        self._pair = pair
        self._own = own_frame(b).values
        self.lacks_input = False
        """Whether an input is absent that this revision requires."""
        self._old_name = (
            pair.old_name if is_new else {n: n for n in (*b.spec.symbols, *b.spec.tensors)}
        )
        self._types = {t.name: tuple(each[t.name] for each in bindings) for t in self.spec.types}
        self._inputs = {tensor.name: self._input(tensor) for tensor in self.spec.inputs}
        # A new input is reported as such, and has no say in the dims.
        steps = (
            s for s in self.op.rule.steps if isinstance(s, Check | Axis) or self._is_old(s.tensor)
        )
        self._rule = replace(self.op.rule, steps=tuple(steps))
        attrs = {attr.name: self._attr(attr) for attr in self.spec.attrs}
        frame, self._arguments = bind_callee(b, self._rule, self._inputs, attrs, self._types)
        self.frame = replace(
            frame, spec=self.spec, sizes={**self._dynamic(), **(frame.sizes or {})}
        )

    def name(self, tensor: Tensor) -> str:
        return self._old_name.get(tensor.name, f"new {tensor.name}")

    def _is_old(self, tensor: Tensor) -> bool:
        old = self.b.spec.tensors.get(self.name(tensor))
        return tensor.optional or (old is not None and old.is_list == tensor.is_list)

    def _input(self, tensor: Tensor) -> list[Node]:
        old = self.b.spec.tensors.get(self.name(tensor))
        if old and old.is_list == tensor.is_list:
            node = self._own[old.name]
            assert isinstance(node, Node)
            if not is_absent(self.b, node):
                return [node]
            self.lacks_input |= not tensor.optional
        if tensor.optional:
            return []
        symbol = self.spec.symbols[tensor.name]
        dtype = self.b.type_of(tensor, self._types)
        known = (Shape(), shapes_of(symbol)) if tensor.is_list else (Shape.of(build.shape(symbol)),)
        return [self.b.input(f"new {tensor.name}", dtype, *known)]

    def _attr(self, attr: Attr) -> Expr | Column:
        if attr.name in self._types:
            return self._types[attr.name]
        old = next((a for a in self.b.spec.attrs if a.name == self._old_name.get(attr.name)), None)
        if old is None and attr.has_default:
            return build.literal(attr.default)
        if old is None or not takes_all_values(old, attr):
            return self.spec.symbols[attr.name]
        value = self.b.spec.symbols[old.name]
        if old.kind == "enum" and not old.is_list:
            value = self._choice(old, value)
        if value is build.NOTHING:
            return value if attr.optional else self.spec.symbols[attr.name]
        if attr.is_list and not old.is_list:
            is_none = self.b.decide(build.is_none(value))
            return build.NOTHING if is_none else build.list_of([build.present(value)])
        return value

    def _choice(self, attr: Attr, symbol: Expr) -> Expr:
        """One case for each choice, of those that both revisions have."""
        if self.b.decide(build.is_none(symbol)):
            return build.NOTHING
        others = (new.choices for old, new in self._pair.attrs if old is attr)
        allowed = next(others, ()) or attr.choices
        *first, last = map(build.const, [c for c in attr.choices if c in allowed] or attr.choices)
        return next((c for c in first if self.b.decide(build.compare("==", symbol, c))), last)

    def _dynamic(self) -> dict[Expr, Expr]:
        """Each is named after the first place where it stands."""
        places = [
            (f"dim {index} of {self.name(output)}", item.value)
            for output in self.spec.outputs
            for index, item in enumerate(output.shape or ())
            if item.value and item.value in self.spec.dynamic
        ]
        places.sort(key=lambda place: place[0], reverse=True)
        return {dim: make("dim", INT, value=place) for place, dim in places}

    def size(self, expr: Expr) -> Expr:
        return self.frame.translate(self.b, expr)

    def requirements(self) -> Iterator[tuple[Step, list[Expr]]]:
        """What each step of the shape rule asks for, beyond what the old signature ensures."""
        for step in (*self._rule.attr_checks, *self._rule.steps):
            self.b.checks = {}
            try:
                require_step(self.b, self.frame, self._arguments, step)
            except Mistake:
                yield step, [build.FALSE]
            else:
                yield step, [part for check in self.b.checks for part in conjuncts(check)]
        self.b.checks = {}

    @cached_property
    def own_guards(self) -> list[Guard]:
        """To be asked for before `results`, which adds those of the callees."""
        inline.guard_values(self.b, self.frame, Functions())
        return list(self.b.guards.values())

    def is_present(self, output: Tensor) -> bool:
        return output.when is None or self.b.decide(self.size(output.when))

    @cached_property
    def results(self) -> dict[str, Node]:
        """By the formula, if there is one."""
        if not self.spec.formula:
            return {}
        frame = replace(self.frame, values=dict(self.frame.values))
        return inline.run_formula(self.b, frame, Functions())

    def output(self, tensor: Tensor, name: str) -> Node:
        """Something with the dtype and shape of an output."""
        dtype = self.b.type_of(tensor, self._types)
        if value := self.results.get(tensor.name):
            return self.b.input(name, dtype, value.shape, value.each)
        shape = self.size(self.op.shapes[tensor.name])
        return self.b.input(
            name, dtype, *((Shape(), shape) if tensor.is_list else (Shape.of(shape),))
        )

    def gradient(self, tensor: Tensor) -> Node | None:
        """None if the input is absent, or no formula gives its gradient."""
        spec, given = self.spec, self._inputs[tensor.name]
        has_rule = tensor.name in spec.grad.rules
        is_derived = spec.formula and self.op.grad and self.op.grad.has_fallback
        if not given or not (has_rule or is_derived):
            return None
        outputs = [output for output in spec.outputs if self.is_present(output)]
        seeds = {
            output.name: self.output(output, f"{self.name(output)}.grad")
            for output in outputs
            if output in spec.differentiable_outputs
        }
        if not has_rule:
            pairs = [(self.results[name], seed) for name, seed in seeds.items()]
            return differentiate(self.b, pairs, given)[0]
        values = self.frame.values | dict.fromkeys((t.name for t in spec.outputs), build.NOTHING)
        for output in outputs:
            values[output.name] = self.results.get(output.name) or self.output(
                output, self.name(output)
            )
        frame = replace(self.frame, values=values, gradients=seeds)
        return inline.apply_rule(self.b, frame, tensor.name, Functions())

    def simplified(self, node: Node) -> Node:
        return simplify(self.b, [node], {})[0]

    def meaning(self, node: Node) -> int:
        return self.b.meanings.value(self.simplified(node), self.b.graph.shapes)


def cases(pair: Pair, shared: Sequence[tuple[Binding, Binding]]) -> Iterator[tuple[Side, Side]]:
    """One for each outcome of the choices that are made while the caller looks at the sides."""
    values: Mapping[str, object] = {f.name: getattr(pair.old, f.name) for f in fields(Spec)}
    spec = _Narrowed(**values, kept=tuple(old for old, _ in shared))  # type: ignore[arg-type]
    pending: list[list[bool]] = [[]]
    while pending:
        answers = pending.pop()
        given, meanings = len(answers), Meanings()
        decisions: dict[Expr, bool] = {}
        old, new = (
            Side(
                pair,
                _JointBuilder(
                    spec, library, answers, derivative, decisions=decisions, meanings=meanings
                ),
                [binding[index] for binding in shared],
            )
            for index, library in enumerate((pair.old_library, pair.new_library))
        )
        yield old, new
        pending += [[*answers[:i], False] for i in range(given, len(answers))]
