"""Runs the checks of one op in this process."""

from __future__ import annotations

import functools
import os
import unittest
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import opsmith
from opsmith import builder, paths
from opsmith._op import lookup
from opsmith.testing import plan, snippet
from opsmith.testing.case import Case
from opsmith.testing.checks.base import Check
from opsmith.testing.checks.gradients import Gradients
from opsmith.testing.checks.refusals import Refusals
from opsmith.testing.checks.shapes import Shapes
from opsmith.testing.checks.values import Values
from opsmith.testing.choices import Choices
from opsmith.testing.conditioning import IllConditionedError
from opsmith.testing.failure import ConformanceError, Failure, Fault
from opsmith.testing.oracle import complete_attrs
from opsmith.testing.sampling import Sample, Sampler, generator
from opsmith.testing.search import FoundError, Search
from opsmith.testing.snippet import Drawn
from opsmith_codegen.library import Layout, Library

CHECKS: Mapping[str, type[Check]] = {
    "values": Values,
    "gradients": Gradients,
    "shapes": Shapes,
    "checks": Refusals,
}

_STUB_EXAMPLES = 8
_MOST_NOTES = 3

Runner = Callable[[Drawn, Callable[[], Set[str]]], Set[str]]
"""Is given each case with the work to do for it, which it may watch or move to another process."""

_load = functools.cache(builder.load)


@functools.cache
def library_of(specs: Path) -> Library:
    """`specs` is a library's folder of specs, or a spec that stands alone."""
    kernels = specs.with_name("kernels") if specs.is_dir() else None
    return Library(Layout(specs, kernels, specs.with_name("generated")), paths.BUILTIN_SPECS)


def devices() -> list[str]:
    """Those to test on: all that there are, or those that OPSMITH_TEST_DEVICES lists."""
    listed = os.environ.get("OPSMITH_TEST_DEVICES", "").split()
    return listed or ["cpu", *["cuda"] * opsmith.cuda.is_available()]


def setting(name: str, default: int) -> int:
    given = os.environ.get(name) or str(default)
    if not given.isdecimal():
        raise opsmith.CheckError(f"{name} is '{given}', but must be a whole number")
    return int(given)


@dataclass(frozen=True)
class Passed:
    cases: int
    notes: Sequence[str] = field(default_factory=list)
    """What the check could not show."""


def _guarded(work: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return work(*arguments)
    except opsmith.Error as error:
        raise Fault("refused", f"valid arguments raised: {error}") from error


class Conformance:
    """The checks of one op. Each raises AssertionError, with a small case that fails.

    OPSMITH_TEST_SEED draws other cases, and OPSMITH_TEST_EXAMPLES more of them.
    """

    def __init__(
        self, library: Callable[[], Library], name: str, module: ModuleType | None = None
    ) -> None:
        """`module` is the built library. Without it, the library is built on first use."""
        self._find_library = library
        self._name = name
        self._given_module = module

    @staticmethod
    def at(path: str | os.PathLike[str], name: str) -> Conformance:
        """`path` is a spec file or a library's folder."""
        return Conformance(lambda: builder.read_library(path), name)

    @staticmethod
    def beside(stub: str, specs: str, name: str) -> Conformance:
        """For a generated test, whose library's specs are at `specs` from its own folder."""
        return Conformance(lambda: library_of((Path(stub).parent / specs).resolve()), name)

    @functools.cached_property
    def _library(self) -> Library:
        return self._find_library()

    @functools.cached_property
    def _module(self) -> ModuleType:
        module = self._given_module or _load(self._library)
        if self._name not in module.__all__:
            raise opsmith.BuildError(f"'{self._name}' is not in the library as it was last built")
        return module

    def runs_on(self, device: str, gradient: bool = False) -> bool:
        """Whether it has kernels there. A library may have been built without CUDA."""
        if device == "cuda":
            built = lookup(f"{self._module.__name__}._{self._name}")
            return built.has_cuda_kernels and (
                not gradient or bool(built.grad and built.grad.has_cuda_kernels)
            )
        spec = self._library.spec_of(self._name)
        op = self._library.compiled(spec, spec.position)
        return op.runs_on(device) and (not gradient or bool(op.grad and op.grad.runs_on(device)))

    def check_values(self, device: str = "cpu") -> None:
        """Results agree with the oracle and the examples, repeat, and go only where they should."""
        self._check("values", device)

    def check_gradients(self, device: str = "cpu") -> None:
        """Gradients agree with finite differences, under random upstream gradients."""
        self._check("gradients", device)

    def check_shape_rule(self, device: str = "cpu") -> None:
        """Real shapes are those that programs infer, and that the Python rule gives."""
        self._check("shapes", device)

    def check_refusals(self, device: str = "cpu") -> None:
        """Arguments that break a rule of the spec are refused."""
        self._check("checks", device)

    def check_on_cuda(self) -> None:
        """For pytest: values and gradients on a GPU. It is skipped without one."""
        if "cuda" not in devices():
            raise unittest.SkipTest("there is no CUDA device")
        if not self.runs_on("cuda"):
            raise unittest.SkipTest("it was built with no CUDA kernel")
        self.check_values("cuda")
        if self.runs_on("cuda", gradient=True):
            self.check_gradients("cuda")

    def check_host(self, host: str, seed: int = 0) -> None:
        """The op gives the same in a host as it does on arrays."""
        from opsmith.testing import hosts  # noqa: PLC0415

        hosts.check(host, self._library, self._module, self._name, seed)

    def _check(self, check: str, device: str) -> None:
        if not self.runs_on(device, gradient=check == "gradients"):
            raise unittest.SkipTest(f"it has no kernel for {device}")
        examples = max(setting("OPSMITH_TEST_EXAMPLES", _STUB_EXAMPLES), 1)
        self.run(check, device, setting("OPSMITH_TEST_SEED", 0), examples)

    def _setup(self, check: str, device: str) -> tuple[Check, Sampler]:
        own = CHECKS[check](self._library, self._module, self._name, device)
        return own, Sampler(self._library, own.spec, for_gradients=check == "gradients")

    def run(
        self,
        check: str,
        device: str,
        seed: int,
        examples: int,
        runner: Runner = lambda drawn, work: work(),
    ) -> Passed:
        """One of CHECKS, with about `examples` cases for each dtype. It raises ConformanceError."""
        own, sampler = self._setup(check, device)

        replaced: list[str] = []

        def examine(sample: Sample, drawn: Drawn) -> Set[str]:
            try:
                return runner(drawn, functools.partial(_guarded, own.examine, sample))
            except IllConditionedError:
                replaced.append(f"drew another case for an ill-conditioned one: {sample.case}")
                raise

        search = Search(sampler, generator(seed, self._name, check), examine)
        try:
            slots = own.slots(examples)
            cases = self._run_examples(own, runner) if isinstance(own, Values) else 0
            for slot in slots:
                if (shown := search.fill(slot)) is not None:
                    own.shown |= shown
                    cases += 1
            return Passed(cases, [*own.conclude(), *replaced[:_MOST_NOTES]])
        except FoundError as found:
            failure = self.failure(check, device, found.fault, found.drawn)
        except Fault as fault:
            failure = Failure(fault.kind, fault.message)
        raise ConformanceError(failure)

    def _run_examples(self, own: Values, runner: Runner) -> int:
        for case, expected in own.expectations.examples(own.device):
            try:
                runner(
                    Drawn(case), functools.partial(_guarded, own.examine_against, case, expected)
                )
            except Fault as fault:
                raise FoundError(fault, Drawn(case)) from None
        return len(own.spec.examples)

    def failure(self, check: str, device: str, fault: Fault, drawn: Drawn) -> Failure:
        library, name = self._library, self._name
        if drawn.slot is None:
            code = snippet.for_examples(library, name, device)
            return Failure(fault.kind, fault.message, f"the example {name}({drawn.case})", code)
        code = snippet.for_case(library, name, check, device, drawn)
        return Failure(fault.kind, fault.message, f"{name}({drawn.case})", code)

    def replay(
        self,
        check: str,
        inputs: Mapping[str, Any] | None = None,
        attrs: Mapping[str, Any] | None = None,
        types: Mapping[str, str] | None = None,
        layouts: Mapping[str, str] | None = None,
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        """Runs one of CHECKS on one case. The snippet of a failure calls this, or `redraw`."""
        own, sampler = self._setup(check, device)
        given = {tensor.name: (inputs or {}).get(tensor.name) for tensor in own.spec.inputs}
        case = Case(types or {}, given, complete_attrs(own.spec, attrs or {}), layouts or {}, seed)
        _guarded(own.examine, sampler.solve(case))

    def redraw(
        self,
        check: str,
        kind: str,
        types: Mapping[str, str],
        seed: int,
        choices: Sequence[int],
        device: str = "cpu",
    ) -> None:
        """The same for a case that is too large to write out."""
        own, sampler = self._setup(check, device)
        slot = plan.Slot(types, plan.KINDS[kind])
        _guarded(own.examine, sampler.draw(slot, seed, Choices.replayed(choices)))
