"""Runs an op's trials through its Python functions."""

from __future__ import annotations

import functools
import importlib
import os
import unittest
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import opsmith
from opsmith import builder, paths
from opsmith._op import lookup
from opsmith.testing.alone import gradients_alone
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


def devices() -> list[str]:
    """Those to test on: all that there are, or those that OPSMITH_TEST_DEVICES lists."""
    present = ["cpu", *["cuda"] * opsmith.cuda.is_available()]
    return os.environ.get("OPSMITH_TEST_DEVICES", "").split() or present


def _copied(value: Any, is_strided: bool, device: str) -> Any:
    """A copy, perhaps with its axes in the opposite order in memory."""
    if isinstance(value, list):
        return [_copied(item, is_strided, device) for item in value]
    if value is None or device == "cpu":
        return None if value is None else np.array(value, order="F" if is_strided else "C")
    if not is_strided:
        return opsmith.Tensor(np.array(value), device)
    return opsmith.Tensor(np.array(value).T, device).T


def _fetched(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_fetched, value))
    return value.numpy() if isinstance(value, opsmith.Tensor) else value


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

    def _setup(self, device: str = "cpu") -> Trials:
        library = self._find_library()
        self._spec = library.spec_of(self._name)
        self._module = _load(library)
        if self._name not in self._module.__all__:
            raise opsmith.BuildError(f"'{self._name}' has not been built yet; run ./dev build")
        self._function = getattr(self._module, self._name)
        self._device = device
        seed = int(os.environ.get("OPSMITH_TEST_SEED", "0"))
        return Trials(library, self._spec, seed, device)

    def _keywords(self, case: Case) -> dict[str, Any]:
        has_inputs = not all(tensor.random for tensor in self._spec.inputs)
        return {**case.attrs, **({} if has_inputs else {"device": self._device})}

    def _inputs(self, case: Case, is_strided: bool) -> dict[str, Any]:
        return {name: _copied(x, is_strided, self._device) for name, x in case.inputs.items()}

    def runs_on(self, device: str, gradient: bool = False) -> bool:
        """Whether it has kernels there. A library may have been built without CUDA."""
        library = self._find_library()
        if device == "cuda":
            built = lookup(f"{_load(library).__name__}._{self._name}")
            return built.has_cuda_kernels and (
                not gradient or bool(built.grad and built.grad.has_cuda_kernels)
            )
        spec = library.spec_of(self._name)
        op = library.compiled(spec, spec.position)
        return op.runs_on(device) and (not gradient or bool(op.grad and op.grad.runs_on(device)))

    def _each(self, trials: Iterable[Trial], check: Callable[[Trial, bool], None]) -> None:
        for index, trial in enumerate(trials):
            try:
                check(trial, index % 3 == 2)
            except (AssertionError, opsmith.CheckError) as error:
                raise AssertionError(f"{self._name}({trial.case}): {error}") from None

    def _call(self, case: Case, is_strided: bool) -> dict[str, Any]:
        inputs = self._inputs(case, is_strided)
        returned = self._function(**inputs, **self._keywords(case))
        inputs = {name: _fetched(value) for name, value in inputs.items()}
        names = [tensor.name for tensor in self._spec.visible_outputs]
        for tensor in self._spec.inputs:
            for before, after in zip(
                tensors_in(case.inputs[tensor.name]), tensors_in(inputs[tensor.name]), strict=True
            ):
                if not tensor.mutable and before.tobytes() != after.tobytes():
                    raise AssertionError(f"the kernel changed its input {tensor.name}")
        results = inputs | dict(
            zip(names, map(_fetched, returned if len(names) > 1 else [returned]), strict=False)
        )
        for tensor in self._spec.visible_outputs:
            for array in tensors_in(results[tensor.name]):
                if array.dtype.name != tensor.dtype_in(case.types):
                    raise AssertionError(f"{tensor.name} has dtype {array.dtype}")
        return results

    def check_values(self, device: str = "cpu") -> None:
        """Results agree with the oracle and with the spec's examples."""
        trials = self._setup(device).values()
        self._each(
            trials,
            lambda trial, is_strided: _compare(trial.expected, self._call(trial.case, is_strided)),
        )

    def check_on_cuda(self) -> None:
        """For pytest: the same checks on a GPU. It is skipped without one."""
        if "cuda" not in devices():
            raise unittest.SkipTest("there is no CUDA device")
        if not self.runs_on("cuda"):
            raise unittest.SkipTest("it was built with no CUDA kernel")
        self.check_values("cuda")
        if self.runs_on("cuda", gradient=True):
            self.check_gradients("cuda")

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

    def check_gradients(self, device: str = "cpu") -> None:
        """Gradients agree with finite differences, under random upstream gradients."""

        def check(trial: Trial, is_strided: bool) -> None:
            assert trial.upstream
            inputs = self._inputs(trial.case, is_strided)
            seeds = {t.name: inputs.pop(t.name) for t in self._spec.inputs if t.random}
            upstream = [
                _copied(trial.upstream.get(t.name), is_strided, device)
                for t in self._spec.visible_outputs
            ]
            gradients = opsmith.vjp(
                self._function, list(inputs.values()), upstream, **trial.case.attrs, **seeds
            )
            _compare(trial.expected, dict(zip(inputs, map(_fetched, gradients), strict=True)))
            layer = getattr(self._module.layers, self._name)
            for expected, alone in gradients_alone(layer, self._spec, trial, device):
                expected.check(alone)

        self._each(self._setup(device).gradients(), check)


_load = functools.cache(builder.load)


def run_library(library: Library) -> bool:
    """Checks every op and prints a line for each. True if all pass."""
    _load(library)
    failures = 0
    for op in library.callable_ops:
        conformance = Conformance(lambda: library, op.name)
        checks: dict[str, Callable[[], None]] = {}
        for device in filter(conformance.runs_on, devices()):
            on = f" on {device}" * (device != "cpu")
            checks[f"values{on}"] = functools.partial(conformance.check_values, device)
            checks |= {} if on else {"shapes": conformance.check_shape_rule}
            if conformance.runs_on(device, gradient=True):
                checks[f"gradients{on}"] = functools.partial(conformance.check_gradients, device)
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
