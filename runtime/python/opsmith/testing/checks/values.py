"""Results agree with the oracle and with the spec's examples, and the kernel behaves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from functools import cached_property

from opsmith.testing import plan
from opsmith.testing.case import Case
from opsmith.testing.checks.base import Check
from opsmith.testing.conditioning import IllConditionedError, is_ill_conditioned
from opsmith.testing.expectations import Expectations, Expected
from opsmith.testing.failure import Fault
from opsmith.testing.oracle import has_oracle, tensors_in
from opsmith.testing.probe import Probe, Results, label
from opsmith.testing.sampling import Sample

_SMALL_ON_GPU = 64


class Values(Check):
    @cached_property
    def expectations(self) -> Expectations:
        return Expectations(self.library, self.spec)

    def slots(self, examples: int) -> Iterator[plan.Slot]:
        if not has_oracle(self.spec) and not self.spec.examples:
            name = self.spec.name
            message = f"'{name}' has no formula, no examples and no function in {name}.py"
            raise Fault("no oracle", message)
        return plan.for_each(self.bindings, plan.FOR_VALUES, examples)

    def examine(self, sample: Sample) -> Set[str]:
        return self.examine_against(sample.case, self.expectations.of(sample), is_drawn=True)

    def examine_against(
        self, case: Case, expected: Sequence[Expected], is_drawn: bool = False
    ) -> Set[str]:
        inputs = {name: case.laid_out(name, value) for name, value in case.inputs.items()}
        runs = [Probe(self.built, inputs, case.attrs, self.device).thoroughly()]
        # On the CPU, an ordinary call splits the work in another way than a probe does.
        if self.device == "cpu" or case.size <= _SMALL_ON_GPU:
            results = {
                label(self.spec.tensors[name], item): array
                for name, value in self.call(case, self.inputs(case)).items()
                for item, array in enumerate(tensors_in(value))
            }
            runs.append(results)
        for run in runs:
            try:
                self._compare(case, expected, run)
            except Fault as fault:
                if (
                    is_drawn
                    and fault.kind == "wrong value"
                    and self._is_excused(case, expected, runs)
                ):
                    raise IllConditionedError("the case is ill-conditioned") from None
                raise
        return set()

    def _is_excused(
        self, case: Case, expected: Sequence[Expected], runs: Sequence[Results]
    ) -> bool:
        pairs = [
            (e, run.get(label(self.spec.tensors[e.name], e.item))) for run in runs for e in expected
        ]
        if any(got is None or got.shape != each.values.shape for each, got in pairs):
            return False
        misses = [(each, each.errors(got)) for each, got in pairs]
        return is_ill_conditioned(self.library, self.spec, case, misses)

    def _compare(self, case: Case, expected: Sequence[Expected], results: Results) -> None:
        for each in expected:
            tensor = self.spec.tensors[each.name]
            name = label(tensor, each.item)
            if name not in results:
                raise Fault("wrong shape", f"{name} is missing")
            if results[name].dtype.name != (dtype := tensor.dtype_in(case.types)):
                raise Fault(
                    "wrong dtype", f"{name} is {results[name].dtype}, but should be {dtype}"
                )
            each.check(results[name], name)
