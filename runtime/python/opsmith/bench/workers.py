"""A process for each engine. It is stopped between its turns, so none of its threads can spin."""

from __future__ import annotations

import contextlib
import ctypes
import multiprocessing
import os
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from opsmith.bench.call import UnsupportedError

_T = TypeVar("_T")

_PR_SET_PDEATHSIG = 1
_THREAD_COUNTS = "OPSMITH_NUM_THREADS OMP_NUM_THREADS MKL_NUM_THREADS OPENBLAS_NUM_THREADS"


class WorkerError(Exception):
    """What was called raised, crashed or took too long."""


class Worker:
    """It starts on its first call, and again after a crash."""

    def __init__(self, threads: int, environment: Mapping[str, str]) -> None:
        self._threads = threads
        self._environment = {**dict.fromkeys(_THREAD_COUNTS.split(), str(threads)), **environment}
        self._process: subprocess.Popen[bytes] | None = None

    def _start(self) -> subprocess.Popen[bytes]:
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            # The group holds the compilers that it starts too, and Ctrl-C does not reach it.
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=2,
                pass_fds=[theirs.fileno()],
                env=os.environ | self._environment,
                process_group=0,
            )
        # XLA has no other setting for its threads.
        os.sched_setaffinity(process.pid, sorted(os.sched_getaffinity(0))[: self._threads])
        self._connection.send(sys.path)
        return process

    def call(self, function: Callable[..., _T], *args: Any, timeout: float) -> _T:
        process = self._process = self._process or self._start()
        try:
            os.killpg(process.pid, signal.SIGCONT)
            self._connection.send((function, args))
            if not self._connection.poll(timeout):
                self.close()
                raise WorkerError(f"it took over {timeout:g} s")
            outcome, value = self._connection.recv()
        except (EOFError, OSError):
            code = process.wait()
            self.close()
            cause = signal.Signals(-code).name if code < 0 else f"exit status {code}"
            raise WorkerError(f"its process ended with {cause}") from None
        os.killpg(process.pid, signal.SIGSTOP)
        if outcome != "returned":
            raise (UnsupportedError if outcome == "unsupported" else WorkerError)(value)
        result: _T = value
        return result

    def close(self) -> None:
        if process := self._process:
            self._process = None
            self._connection.close()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _serve(connection: Connection) -> None:
    # A stopped process would not notice by itself that its parent was killed.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    sys.path[:] = connection.recv()
    while True:
        try:
            function, args = connection.recv()
        except EOFError:
            return
        try:
            connection.send(("returned", function(*args)))
        except UnsupportedError as error:
            connection.send(("unsupported", str(error)))
        except Exception as error:
            connection.send(("raised", "".join(traceback.format_exception_only(error)).strip()))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
