"""Runs a case in each engine in turn, checks that they agree, and makes a row of their times."""

from __future__ import annotations

import contextlib
import importlib.metadata
import os
import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import opsmith
from opsmith.bench import timing
from opsmith.bench.agreement import Agreement, Fingerprint
from opsmith.bench.call import UnsupportedError
from opsmith.bench.limits import Cost, Limits
from opsmith.bench.rows import Row
from opsmith.bench.timing import Effort, Work
from opsmith.bench.workers import Worker, WorkerError

KEEP = "+keep"
"""After an engine's name: glibc keeps freed memory for it, so that it pays for no page faults."""

_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**31), "MALLOC_TRIM_THRESHOLD_": str(2**32)}
_SIZES_OF_COPIES = {"256 KiB": 2**18, "8 MiB": 2**23, "256 MiB": 2**28}


class Case(Protocol):
    """It is pickled for each engine's process, and makes its arrays there."""

    @property
    def name(self) -> str: ...

    @property
    def agreement(self) -> Agreement: ...

    def prepare(self, engine: str) -> Work:
        """Raises UnsupportedError if the engine cannot do it."""

    def cost(self) -> Cost | None: ...


@dataclass(frozen=True)
class Contest:
    section: str
    case: Case
    engines: Sequence[str]
    """The first is the one that the ratio is for, and that the others must agree with."""
    rivals: Sequence[str]
    target: float | None = None
    title: str = ""
    """In place of the case's name."""
    per: int = 1
    """How many of what the row counts are in one call."""

    @property
    def name(self) -> str:
        return self.title or self.case.name

    def row(self) -> Row:
        return Row(self.section, self.name, self.engines[0], self.rivals, self.target)


class _Turn(NamedTuple):
    fingerprints: list[Fingerprint]
    seconds: float


def _take_turn(case: Case, engine: str, effort: Effort) -> _Turn:
    work, agreement = case.prepare(engine.removesuffix(KEEP)), case.agreement
    for _ in range(agreement.calls - 1):
        work()
    return _Turn(agreement.fingerprints(work()), timing.seconds_per_call(work, effort))


class Referee(contextlib.AbstractContextManager["Referee"]):
    def __init__(
        self,
        threads: int | None,
        timeout: float,
        keeps_memory: bool = False,
        is_rough: bool = False,
    ) -> None:
        """`timeout` is for one case in one engine. If it `is_rough`, the limits mean little."""
        cores = len(os.sched_getaffinity(0))
        if threads and threads > cores:
            raise opsmith.Error(f"error: {threads} threads are more than the {cores} cores")
        self.threads = threads or min(opsmith.get_num_threads(), cores)
        self.limits = Limits(self.threads, 0 if is_rough else 0.004)
        self.timeout = timeout
        self._keeps_memory = keeps_memory
        self._workers: dict[str, Worker] = {}

    def __exit__(self, *_: object) -> None:
        while self._workers:
            self._workers.popitem()[1].close()

    def new_worker(self, keeps_memory: bool = False, threads: int | None = None) -> Worker:
        environment = _KEEP_MEMORY if keeps_memory or self._keeps_memory else {}
        return Worker(threads or self.threads, environment)

    def _call(self, engine: str, function: Any, *args: Any) -> Any:
        if engine not in self._workers:
            self._workers[engine] = self.new_worker(engine.endswith(KEEP))
        return self._workers[engine].call(function, *args, timeout=self.timeout)

    def run(self, contest: Contest, effort: Effort, rounds: int = 1) -> Row:
        """An engine that fails or disagrees gets an error in place of a time."""
        case, row = contest.case, contest.row()
        ours: list[Fingerprint] = []
        for engine in [*contest.engines] * rounds:
            if engine in row.errors or engine in row.skipped or row.ours in row.errors:
                continue
            try:
                turn = self._call(engine, _take_turn, case, engine, effort)
                if engine == row.ours and not ours:
                    ours = turn.fingerprints
                    if cost := self._call(engine, case.cost):
                        seconds, row.bound = self.limits.of(cost)
                        row.limit = seconds * 1e6
                if difference := case.agreement.difference(ours, turn.fingerprints):
                    raise WorkerError(difference)
                value = turn.seconds * 1e6 / contest.per
                row.values[engine] = min(value, row.values.get(engine, value))
            except UnsupportedError as reason:
                (row.errors if engine == row.ours else row.skipped)[engine] = str(reason)
            except WorkerError as error:
                row.values.pop(engine, None)
                row.errors[engine] = str(error)
        return row

    def machine(self, packages: Sequence[str]) -> dict[str, Any]:
        named = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
        return {
            "cpu": named[1] if named else platform.machine(),
            "level": opsmith.cpu_level(),
            "threads": self.threads,
            "keeps_memory": self._keeps_memory,
            "flops_per_second": self.limits.flops_per_second,
            "copied_bytes_per_second": {
                name: self.limits.bytes_per_second(size) for name, size in _SIZES_OF_COPIES.items()
            },
            "versions": {name: importlib.metadata.version(name) for name in packages},
        }


def describe_machine(machine: dict[str, Any]) -> str:
    copies = machine["copied_bytes_per_second"].items()
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    threads = f"{machine['threads']} thread{'s' * (machine['threads'] != 1)}"
    return (
        f"{machine['cpu']}, {machine['level']}, {threads}; {versions}."
        + " glibc keeps freed memory." * bool(machine["keeps_memory"])
        + f"\nFMA peak: {machine['flops_per_second'] / 1e9:,.0f} GFLOP/s in float32. A copy moves "
        + ", ".join(f"{rate / 1e9:,.0f} GB/s at {size}" for size, rate in copies)
        + "."
    )
