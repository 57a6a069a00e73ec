"""Checks a whole library, in other processes."""

from __future__ import annotations

import fnmatch
import multiprocessing
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import opsmith
from opsmith import builder
from opsmith.testing.conformance import CHECKS, Conformance, devices, setting
from opsmith.testing.report import Report, Result, Task
from opsmith_codegen.diagnostics import did_you_mean
from opsmith_codegen.library import Layout, Library


@dataclass(frozen=True)
class Options:
    seed: int = field(default_factory=lambda: setting("OPSMITH_TEST_SEED", 0))
    examples: int = field(default_factory=lambda: max(setting("OPSMITH_TEST_EXAMPLES", 24), 1))
    """About how many cases each dtype gets."""
    ops: Sequence[str] = ("*",)
    """Names, which may have wildcards."""
    devices: Sequence[str] = field(default_factory=devices)
    hosts: Sequence[str] = ()
    jobs: int = field(default_factory=opsmith.get_num_threads)
    timeout: float = 60
    """The seconds after which one case counts as a hang."""


@dataclass(frozen=True)
class Order:
    """All that the supervisor is told."""

    layout: Layout
    package: Path | None
    """None for the built-in library."""
    tasks: Sequence[Task]
    options: Options


def _chosen(library: Library, patterns: Sequence[str]) -> list[str]:
    names = [op.name for op in library.callable_ops]
    for pattern in patterns:
        if not fnmatch.filter(names, pattern):
            hint = did_you_mean(pattern, names)
            raise opsmith.CheckError(
                f"error: no op matches '{pattern}'{f'; {hint}' if hint else ''}"
            )
    return [name for name in names if any(fnmatch.fnmatch(name, each) for each in patterns)]


def _tasks(op: Conformance, name: str, options: Options) -> Iterator[Task]:
    usable = list(filter(op.runs_on, options.devices))
    for device in usable:
        yield Task(name, "values", device)
        yield from [Task(name, "gradients", device)] * op.runs_on(device, gradient=True)
        # All devices share the shape rule, but each has its own code for checks on values.
        yield from [Task(name, "shapes", device)] * (device == usable[0])
        yield Task(name, "checks", device)
    yield from (Task(name, host) for host in options.hosts)


def _supervised(order: Order) -> Iterator[Result]:
    results, theirs = multiprocessing.Pipe(duplex=False)
    command = [sys.executable, "-P", "-m", "opsmith.testing.supervisor", str(theirs.fileno())]
    # The ops already share out the CPUs, and an oracle's products are small.
    environment = {"OPENBLAS_NUM_THREADS": "1", **os.environ}
    with (
        results,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, pass_fds=[theirs.fileno()], env=environment
        ) as supervisor,
    ):
        theirs.close()
        try:
            assert supervisor.stdin
            pickle.dump(order, supervisor.stdin)
            supervisor.stdin.close()
            for _ in order.tasks:
                yield results.recv()
        except (EOFError, BrokenPipeError):
            raise opsmith.Error(f"the tests stopped with status {supervisor.wait()}") from None
        except BaseException:
            supervisor.terminate()
            raise


def check_library(
    library: Library, options: Options, progress: Callable[[int, int], None] = lambda *_: None
) -> Report:
    """`progress` is told how many cells of the table are done, and how many there are."""
    names = _chosen(library, options.ops)
    if "cuda" in options.devices:
        # With no GPU, this says why.
        opsmith.cuda.synchronize()
    module = builder.load(library)
    package = None if library.is_builtin else Path(module.__file__ or "").parent
    own = {n: list(_tasks(Conformance(lambda: library, n, module), n, options)) for n in names}
    tasks = [task for name in names for task in own[name]]
    done: dict[Task, Result] = {}
    for result in _supervised(Order(library.layout, package, tasks, options)):
        done[result.task] = result
        progress(len(done), len(tasks))

    results: list[Result] = []
    for name in names:
        if not any(task.check in CHECKS for task in own[name]):
            reason = f"it has no kernel for {' or '.join(options.devices)}"
            results.append(Result(Task(name, "values", options.devices[0]), skipped=reason))
        results += map(done.__getitem__, own[name])
    cells = [Task("", check, device) for device in options.devices for check in CHECKS]
    used = {result.task.column for result in results}
    columns = [cell.column for cell in cells if cell.column in used]
    title = library.layout.specs.stem if library.layout.stands_alone else None
    title = title or library.layout.root.resolve().name
    return Report(title, options.seed, [*columns, *options.hosts], results)


def run_library(library: Library, **options: Any) -> bool:
    """Checks every op and prints the report. True if all pass. The keywords are of Options."""
    report = check_library(library, Options(**options))
    print(report.text())
    return report.ok
