"""Has Hypothesis draw cases until one fails, and then shrink that one."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

import hypothesis
import numpy as np
from hypothesis import strategies
from hypothesis.database import InMemoryExampleDatabase
from hypothesis.errors import Flaky

from opsmith.testing.choices import Choices
from opsmith.testing.failure import Fault
from opsmith.testing.plan import Slot
from opsmith.testing.sampling import Sample, Sampler
from opsmith.testing.sizes import InvalidCaseError
from opsmith.testing.snippet import Drawn

_T = TypeVar("_T")

_RANDOM_BYTES = 2048
_MOST_SHRINKS = 1000

_integers = functools.cache(strategies.integers)


class FoundError(Exception):
    """The smallest case that showed a fault."""

    def __init__(self, fault: Fault, drawn: Drawn) -> None:
        self.fault = fault
        self.drawn = drawn


class _EnoughError(BaseException):
    """Stops the shrinker, which would take an Exception for one more failure."""


class Search(Generic[_T]):
    """Hypothesis draws from bytes that we seed, as it does for a fuzzer.

    Its own generator would spend the few cases that a slot gets on the simplest one and on near
    copies, and would draw others as more modules are imported.
    """

    def __init__(
        self, sampler: Sampler, rng: np.random.Generator, check: Callable[[Sample, Drawn], _T]
    ) -> None:
        self._sampler = sampler
        self._rng = rng
        self._check = check
        self._found: FoundError | None = None
        self._shrinks = 0
        self._outcome: _T | InvalidCaseError

        @strategies.composite
        def cases(draw: strategies.DrawFn) -> tuple[Sample, Drawn] | None:
            return self._draw(draw)

        @hypothesis.settings(
            database=InMemoryExampleDatabase(),
            derandomize=False,
            phases=[hypothesis.Phase.reuse, hypothesis.Phase.shrink],
            deadline=None,
            suppress_health_check=list(hypothesis.HealthCheck),
            verbosity=hypothesis.Verbosity.quiet,
            report_multiple_bugs=False,
            print_blob=False,
        )
        @hypothesis.given(cases())
        def trial(drawn: tuple[Sample, Drawn] | None) -> None:
            if drawn:
                self._try(*drawn)

        self._trial = trial

    def fill(self, slot: Slot) -> _T | None:
        """What the check gave for one valid case; None if there is no such case for the slot."""
        self._slot = slot
        try:
            return self._sampler.insist(slot.kind, self._attempt)
        except Fault:
            if self._found is None:
                raise
        # A race may not show every time, which Hypothesis reports as a flaky test.
        with contextlib.suppress(Fault, Flaky, _EnoughError):
            self._trial()
        raise self._found

    def _attempt(self) -> _T:
        self._seed = int(self._rng.integers(2**31))
        self._outcome = InvalidCaseError("the case takes too many choices")
        self._trial.hypothesis.fuzz_one_input(self._rng.bytes(_RANDOM_BYTES))  # type: ignore[attr-defined]
        if isinstance(self._outcome, InvalidCaseError):
            raise self._outcome
        return self._outcome

    def _draw(self, draw: strategies.DrawFn) -> tuple[Sample, Drawn] | None:
        self._shrinks += self._found is not None
        if self._shrinks > _MOST_SHRINKS:
            raise _EnoughError
        choices = Choices(lambda *bounds: draw(_integers(*bounds)), is_fresh=self._found is None)
        with self._sifting():
            sample = self._sampler.draw(self._slot, self._seed, choices)
            return sample, Drawn(sample.case, self._slot, choices.made)
        return None

    def _try(self, sample: Sample, drawn: Drawn) -> None:
        best = self._found
        if best and sample.case.size > best.drawn.case.size:
            return
        try:
            with self._sifting():
                self._outcome = self._check(sample, drawn)
        except Fault as fault:
            if best is None or fault.kind == best.fault.kind:
                self._found = FoundError(fault, drawn)
                raise

    @contextlib.contextmanager
    def _sifting(self) -> Iterator[None]:
        try:
            yield
        except InvalidCaseError as error:
            self._outcome = error
        except Exception as error:
            # A reference function may fail in a smaller case than it was written for.
            if self._found is None or isinstance(error, Fault):
                raise
