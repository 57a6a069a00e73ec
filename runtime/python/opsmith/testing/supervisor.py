"""The process behind `opsmith test`. It loads no op library, GPU or host itself, and so can fork.

Each op gets a child of its own, so that a kernel that damages memory cannot fail another op. Each
host gets one for all ops, since it takes seconds to import.
"""

from __future__ import annotations

import functools
import importlib
import pickle
import resource
import signal
import sys
import time
import traceback
import unittest
from collections import deque
from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from types import ModuleType
from typing import Any

from hypothesis.configuration import set_hypothesis_home_dir

from opsmith import builder, paths
from opsmith.testing import snippet
from opsmith.testing.child import Child, allow, run_apart
from opsmith.testing.conformance import CHECKS, Conformance
from opsmith.testing.failure import ConformanceError, Failure, Fault
from opsmith.testing.report import Result, Task
from opsmith.testing.runner import Order
from opsmith.testing.snippet import Drawn
from opsmith_codegen.library import Library

_UNSAFE = ("crash", "hang", "overrun", "input changed")
_HOST_PATIENCE = 10
"""A host imports and compiles within one task, so it gets this many times as long."""


@dataclass
class _Batch:
    """Tasks for one child, to do in order."""

    tasks: deque[Task]
    crash: Failure | None = None
    """Of the first task, which is then run again with a process for each case, to shrink it."""
    latest: Drawn | None = None
    started: float = 0


class Supervisor:
    def __init__(self, order: Order, publish: Callable[[Result], None]) -> None:
        self._order = order
        self._options = order.options
        self._publish = publish
        self._library = Library(order.layout, paths.BUILTIN_SPECS)
        self._failed: set[str] = set()

    def run(self) -> None:
        own: dict[str, deque[Task]] = {}
        hosts: dict[str, deque[Task]] = {}
        for task in self._order.tasks:
            group, key = (own, task.op) if task.check in CHECKS else (hosts, task.check)
            group.setdefault(key, deque()).append(task)
        self._drain(map(_Batch, own.values()))
        for task in (task for tasks in hosts.values() for task in tasks):
            if task.op in self._failed:
                self._publish(Result(task, skipped="the op failed its own checks"))
        sound = (deque(t for t in tasks if t.op not in self._failed) for tasks in hosts.values())
        self._drain(map(_Batch, filter(None, sound)))

    def _drain(self, batches: Iterable[_Batch]) -> None:
        waiting = deque(batches)
        running: dict[Any, tuple[Child, _Batch]] = {}
        try:
            while waiting or running:
                while waiting and len(running) < self._options.jobs:
                    batch = waiting.popleft()
                    batch.latest, batch.started = None, time.monotonic()
                    child = Child(functools.partial(self._serve, batch))
                    running[child.messages] = child, batch
                for pipe in wait(list(running)):
                    child, batch = running[pipe]
                    if not self._listen(child, batch):
                        del running[pipe]
                        waiting.extendleft([batch] if batch.tasks else [])
        finally:
            for child, _ in running.values():
                child.kill()

    def _listen(self, child: Child, batch: _Batch) -> bool:
        """Takes one message: the case that is about to run, or a result. False once it is gone."""
        try:
            message = child.messages.recv()
        except (EOFError, OSError):
            self._bury(child, batch)
            return False
        if isinstance(message, Drawn):
            batch.latest = message
            return True
        # After a failure of its own, the op may have damaged the child's memory.
        is_spent = batch.crash or (message.failure and message.task.check in CHECKS)
        self._record(batch, message)
        if is_spent or not batch.tasks:
            child.kill()
            return False
        return True

    def _record(self, batch: _Batch, message: Result) -> None:
        # A crash that does not happen again is a failure all the same.
        if batch.crash and not message.failure:
            message = Result(message.task, message.seconds, failure=batch.crash)
        batch.tasks.popleft()
        batch.crash, batch.latest, batch.started = None, None, time.monotonic()
        self._failed |= {message.task.op} if message.failure else set()
        self._publish(message)
        failure, task = message.failure, message.task
        # Its other checks would only find the same.
        if failure and failure.kind in _UNSAFE and task.check == "values":
            while batch.tasks:
                self._publish(
                    Result(batch.tasks.popleft(), skipped=f"its values failed ({failure.kind})")
                )

    def _bury(self, child: Child, batch: _Batch) -> None:
        task = batch.tasks[0]
        fault = child.end(self._timeout(task))
        failure = self._failure(task, fault, batch.latest)
        # Each smaller case of a hang would take as long again.
        if fault.kind == "crash" and batch.latest and not batch.crash:
            batch.crash = failure
        else:
            seconds = time.monotonic() - batch.started
            self._record(batch, Result(task, seconds, failure=batch.crash or failure))

    def _timeout(self, task: Task) -> float:
        return self._options.timeout * (1 if task.check in CHECKS else _HOST_PATIENCE)

    def _failure(self, task: Task, fault: Fault, drawn: Drawn | None) -> Failure:
        if drawn:
            op = Conformance(lambda: self._library, task.op)
            return op.failure(task.check, task.device, fault, drawn)
        if task.check in CHECKS:
            return Failure(fault.kind, fault.message)
        code = snippet.for_host(self._library, task.op, task.check, self._options.seed)
        return Failure(fault.kind, fault.message, snippet=code)

    # The rest runs in a child.

    def _serve(self, batch: _Batch, send: Callable[[Any], None]) -> None:
        allow(self._timeout(batch.tasks[0]))
        module = _import(self._order.package)
        for task in batch.tasks:
            allow(self._timeout(task))
            started = time.monotonic()
            outcome = self._outcome(task, module, send, is_careful=batch.crash is not None)
            sys.stdout.flush()
            send(Result(task, time.monotonic() - started, **outcome))

    def _outcome(
        self, task: Task, module: ModuleType, send: Callable[[Any], None], is_careful: bool
    ) -> dict[str, Any]:
        options, op = self._options, Conformance(lambda: self._library, task.op, module)

        def runner(drawn: Drawn, work: Callable[[], Set[str]]) -> Set[str]:
            send(drawn)
            allow(options.timeout * (1 + is_careful))
            shown: Set[str] = run_apart(work, options.timeout) if is_careful else work()
            return shown

        try:
            if task.check not in CHECKS:
                op.check_host(task.check, options.seed)
                return {}
            passed = op.run(task.check, task.device, options.seed, options.examples, runner)
        except ConformanceError as error:
            return {"failure": error.failure}
        except unittest.SkipTest as reason:
            return {"skipped": str(reason)}
        except AssertionError as error:
            return {"failure": self._failure(task, Fault("mismatch", str(error).strip()), None)}
        except Exception as error:
            trace = "".join(traceback.format_exception(error, limit=-4)).strip()
            fault = Fault("error", f"{type(error).__name__}: {error}\n{trace}")
            return {"failure": self._failure(task, fault, None)}
        return {"cases": passed.cases, "notes": passed.notes}


def _import(package: Path | None) -> ModuleType:
    return builder.import_package(package) if package else importlib.import_module("opsmith.ops")


def main() -> None:
    """It reads an Order from its input, and writes Results to the descriptor in its argument."""
    results = Connection(int(sys.argv[1]), readable=False)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    # Shrinking a crash would leave hundreds of core files.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Otherwise shrinking would leave a folder among the user's files.
    set_hypothesis_home_dir(paths.cache_folder() / "hypothesis")
    Supervisor(pickle.load(sys.stdin.buffer), results.send).run()


if __name__ == "__main__":
    main()
