"""Gradients agree with finite differences, whichever of them are wanted."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from typing import Any

import numpy as np

import opsmith
from opsmith.testing import plan
from opsmith.testing.case import Case
from opsmith.testing.checks.alone import gradients_alone
from opsmith.testing.checks.base import Check, fetched
from opsmith.testing.differences import Differences
from opsmith.testing.expectations import Expected
from opsmith.testing.failure import Fault
from opsmith.testing.oracle import has_oracle, tensors_in, widened
from opsmith.testing.probe import Probe, Results, label
from opsmith.testing.sampling import Sample

_SMALL = 200
_MOST_SUBSETS = 62
_KIND = "wrong gradient"


def _subsets(items: Sequence[Expected], is_small: bool) -> Iterator[Sequence[Expected]]:
    """All but the whole set: each one alone, all but one, then the sizes between."""
    sizes = sorted(range(1, len(items)), key=lambda size: min(size, len(items) - size))
    subsets = (s for size in sizes for s in itertools.combinations(items, size))
    return itertools.islice(subsets, _MOST_SUBSETS if is_small else len(items))


class Gradients(Check):
    def slots(self, examples: int) -> Iterator[plan.Slot]:
        assert self.op.grad
        if not has_oracle(self.spec):
            name = self.spec.name
            raise Fault(
                "no oracle", f"to test its gradient, '{name}' needs a function in {name}.py"
            )
        bindings = plan.bindings_on(self.op.grad, self.device)
        return plan.for_each(bindings, plan.FOR_GRADIENTS, (examples + 1) // 2)

    def examine(self, sample: Sample) -> Set[str]:
        case, differences = sample.case, Differences(self.library, self.spec, sample)
        if not (expected := list(differences.expected())):
            return set()
        probe = self._probe(case, differences.upstream)
        together = probe.thoroughly()
        for each in expected:
            each.check(together[self._label(each)], self._title(each), _KIND)

        # The differences cover a few elements. Every other way to ask must agree at all of them.
        agreed = []
        for each in expected:
            values = widened(together[self._label(each)])
            agreed.append(
                replace(each, values=values, allowed=differences.allowed(each.name, values))
            )
        is_small = case.size <= _SMALL
        for subset in _subsets(agreed, is_small):
            self._check_subset(probe, subset)
        if self.device == "cpu" or is_small:
            through_vjp = self._vjp(case, differences.upstream)
            for each in (*expected, *agreed):
                each.check(through_vjp[each.name][each.item], self._title(each), _KIND)
        if self.device == "cpu" and is_small and len(expected) > 1:
            layer = self.generated.layer
            for each, alone in gradients_alone(
                layer, self.spec, case, differences.upstream, expected
            ):
                each.check(alone, f"in a program, {self._title(each)}", _KIND)
        return {each.name for each in expected if np.isfinite(each.allowed).any()}

    def conclude(self) -> list[str]:
        if not self.shown:
            message = "no element of any gradient could be checked by finite differences"
            raise Fault("no cases", message)
        names = (t.name for t in self.spec.differentiable_inputs if t.name not in self.shown)
        return [f"no case gave {name} a slope to compare with" for name in names]

    def _slot(self, each: Expected) -> str:
        wires = self.op.wires
        return next(w.slot for w in wires if w.role == "input_grad" and w.forward == each.name)

    def _label(self, each: Expected) -> str:
        assert self.op.grad
        return label(self.op.grad.spec.tensors[self._slot(each)], each.item)

    def _title(self, each: Expected) -> str:
        return f"the gradient of {label(self.spec.tensors[each.name], each.item)}"

    def _probe(self, case: Case, upstream: dict[str, Any]) -> Probe:
        assert self.built.grad
        given = {name: case.laid_out(name, value) for name, value in case.inputs.items()}
        gradients = {name: case.laid_out(name, value) for name, value in upstream.items()}
        wires = [wire for wire in self.op.wires if wire.role != "input_grad"]
        sources = [gradients if wire.role == "output_grad" else given for wire in wires]
        # An output that is not floating in this case has no gradient, and itself will do for one.
        needs_forward = any(w.forward not in own for w, own in zip(wires, sources, strict=True))
        forward: Results = {}
        if needs_forward:
            forward = Probe(self.built, given, case.attrs, self.device).once()

        def output(name: str) -> list[Any]:
            return [x for key, x in forward.items() if key.partition("[")[0] == name]

        inputs = {
            wire.slot: own[wire.forward] if wire.forward in own else output(wire.forward)
            for wire, own in zip(wires, sources, strict=True)
        }
        return Probe(self.built.grad, inputs, case.attrs, self.device)

    def _check_subset(self, probe: Probe, subset: Sequence[Expected]) -> None:
        wanted: dict[str, set[int]] = {}
        for each in subset:
            wanted.setdefault(self._slot(each), set()).add(each.item)
        names = " and ".join(map(self._label, subset))
        try:
            results = replace(probe, wanted=wanted).once()
            for each in subset:
                each.check(results[self._label(each)], self._title(each), "gradient subset")
        except Fault as fault:
            raise Fault(fault.kind, f"with only {names} wanted, {fault.message}") from None

    def _vjp(self, case: Case, upstream: dict[str, Any]) -> dict[str, list[Any]]:
        inputs = self.inputs(case)
        seeds = {t.name: inputs.pop(t.name) for t in self.spec.inputs if t.random}
        given = [self.placed(case, t.name, upstream.get(t.name)) for t in self.spec.visible_outputs]
        function = self.generated.array_function
        gradients = opsmith.vjp(function, list(inputs.values()), given, **case.attrs, **seeds)
        return {name: tensors_in(fetched(x)) for name, x in zip(inputs, gradients, strict=True)}
