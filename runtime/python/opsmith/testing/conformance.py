"""Runs an op's trials through its Python functions."""

from __future__ import annotations

import functools
import importlib
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import opsmith
from opsmith import builder, paths
from opsmith.testing.expectations import Expected, Trial, Trials
from opsmith.testing.oracle import tensors_in
from opsmith.testing.sampling import Case
from opsmith.testing.sizes import fits, shape_of
from opsmith_codegen.library import Layout, Library


@functools.cache
def library_of(specs: Path) -> Library:
    """`specs` is a library's folder of specs, or a spec that stands alone."""
    kernels = specs.with_name("kernels") if specs.is_dir() else None
    return Library(Layout(specs, kernels, specs.with_name("generated")), paths.BUILTIN_SPECS)


def _copied(value: Any, is_strided: bool) -> Any:
    """A copy, perhaps with its axes in the opposite order in memory."""
    if isinstance(value, list):
        return [_copied(item, is_strided) for item in value]
    return None if value is None else np.array(value, order="F" if is_strided else "C")


def _compare(expected: Iterable[Expected], actual: Mapping[str, Any]) -> None:
    for each in expected:
        if each.item >= len(tensors_in(actual[each.name])):
            raise AssertionError(f"{each.name} is missing")
        each.check(tensors_in(actual[each.name])[each.item])


class Conformance:
    """The checks of one op. Each raises AssertionError. OPSMITH_TEST_SEED picks other cases."""

    def __init__(self, library: Callable[[], Library], name: str) -> None:
        self._find_library = library
        self._name = name

    @staticmethod
    def beside(stub: str, specs: str, name: str) -> Conformance:
        """For a generated test, whose library's specs are at `specs` from its own folder."""
        return Conformance(lambda: library_of((Path(stub).parent / specs).resolve()), name)

    def _setup(self) -> Trials:
        library = self._find_library()
        self._spec = library.spec_of(self._name)
        self._module = _load(library)
        if self._name not in self._module.__all__:
            raise opsmith.BuildError(f"'{self._name}' has not been built yet; run ./dev build")
        self._function = getattr(self._module, self._name)
        return Trials(library, self._spec, int(os.environ.get("OPSMITH_TEST_SEED", "0")))

    def _each(self, trials: Iterable[Trial], check: Callable[[Trial, bool], None]) -> None:
        for index, trial in enumerate(trials):
            try:
                check(trial, index % 3 == 2)
            except (AssertionError, opsmith.CheckError) as error:
                raise AssertionError(f"{self._name}({trial.case}): {error}") from None

    def _call(self, case: Case, is_strided: bool) -> dict[str, Any]:
        inputs = {name: _copied(value, is_strided) for name, value in case.inputs.items()}
        returned = self._function(**inputs, **case.attrs)
        names = [tensor.name for tensor in self._spec.visible_outputs]
        for tensor in self._spec.inputs:
            for before, after in zip(
                tensors_in(case.inputs[tensor.name]), tensors_in(inputs[tensor.name]), strict=True
            ):
                if not tensor.mutable and before.tobytes() != after.tobytes():
                    raise AssertionError(f"the kernel changed its input {tensor.name}")
        results = inputs | dict(
            zip(names, returned if len(names) > 1 else [returned], strict=False)
        )
        for tensor in self._spec.visible_outputs:
            for array in tensors_in(results[tensor.name]):
                if array.dtype.name != tensor.dtype_in(case.types):
                    raise AssertionError(f"{tensor.name} has dtype {array.dtype}")
        return results

    def check_values(self) -> None:
        """Results agree with the oracle and with the spec's examples."""
        trials = self._setup().values()
        self._each(
            trials,
            lambda trial, is_strided: _compare(trial.expected, self._call(trial.case, is_strided)),
        )

    def check_shape_rule(self) -> None:
        """The Python shape rule gives the shapes that the C++ one does."""
        trials = self._setup().values()
        rule = importlib.import_module(f"{self._module.__name__}._{self._name}").shapes

        def check(trial: Trial, is_strided: bool) -> None:
            shapes = rule(*map(shape_of, trial.case.inputs.values()), *trial.case.attrs.values())
            results = self._call(trial.case, is_strided)
            for tensor, shape in zip(self._spec.outputs, shapes, strict=False):
                if not tensor.intermediate and not fits(
                    shape, real := shape_of(results[tensor.name])
                ):
                    raise AssertionError(f"{tensor.name} has shape {real}, but Python says {shape}")

        self._each(trials, check)

    def check_gradients(self) -> None:
        """Gradients agree with finite differences, under random upstream gradients."""

        def check(trial: Trial, is_strided: bool) -> None:
            assert trial.upstream
            inputs = {name: _copied(value, is_strided) for name, value in trial.case.inputs.items()}
            seeds = {t.name: inputs.pop(t.name) for t in self._spec.inputs if t.random}
            upstream = [
                _copied(trial.upstream.get(t.name), is_strided) for t in self._spec.visible_outputs
            ]
            gradients = opsmith.vjp(
                self._function, list(inputs.values()), upstream, **trial.case.attrs, **seeds
            )
            _compare(trial.expected, dict(zip(inputs, gradients, strict=True)))

        self._each(self._setup().gradients(), check)


_load = functools.cache(builder.load)


def run_library(library: Library) -> bool:
    """Checks every op and prints a line for each. True if all pass."""
    _load(library)
    failures = 0
    for op in library.callable_ops:
        conformance = Conformance(lambda: library, op.name)
        checks = {"values": conformance.check_values, "shapes": conformance.check_shape_rule}
        checks |= {"gradients": conformance.check_gradients} if op.grad else {}
        problems = []
        for name, check in checks.items():
            try:
                check()
            except AssertionError as error:
                problems.append(f"     {name}: {error}")
        failures += bool(problems)
        print(
            f"{'FAIL' if problems else 'ok':4} {op.name}  ({', '.join(checks)})",
            *problems,
            sep="\n",
        )
    print(f"{len(library.callable_ops) - failures} passed, {failures} failed")
    return not failures
