"""Runs a function in a forked process, which may crash or hang without harm to this one."""

from __future__ import annotations

import multiprocessing
import os
import signal
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from opsmith.testing.failure import Fault

_HINTS = {
    signal.SIGSEGV: "; it may have read past the end of a tensor, where a page is kept unreadable, "
    "or used a gradient that is not wanted",
    signal.SIGFPE: "; it may have divided an integer by zero",
}


def allow(seconds: float) -> None:
    """In a child: it dies unless it calls this again in time. So none outlives its parent long."""
    signal.setitimer(signal.ITIMER_REAL, seconds)


class Child:
    """Only a process with no threads of its own may start one, so none that has loaded a host."""

    def __init__(self, work: Callable[[Callable[[Any], None]], None]) -> None:
        """`work` is given the function that sends a message here."""
        self.messages, theirs = multiprocessing.Pipe(duplex=False)
        self._pid = os.fork()
        if self._pid == 0:
            self.messages.close()
            os._exit(self._serve(work, theirs))
        theirs.close()

    @staticmethod
    def _serve(work: Callable[[Callable[[Any], None]], None], pipe: Connection) -> int:
        for number in (signal.SIGALRM, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        try:
            work(pipe.send)
        except BrokenPipeError:
            return 1
        except BaseException:
            traceback.print_exc()
            return 1
        return 0

    def kill(self) -> None:
        os.kill(self._pid, signal.SIGKILL)
        self.end(0)

    def end(self, timeout: float) -> Fault:
        """Waits for it. Gives what to report, should it have left its work undone."""
        self.messages.close()
        status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        if status == -signal.SIGALRM:
            return Fault("hang", f"there was no result after {timeout:g} s")
        if status >= 0:
            return Fault("crash", f"the process exited with status {status}")
        name = next((s.name for s in signal.Signals if s == -status), f"signal {-status}")
        hint = next((text for number, text in _HINTS.items() if number == -status), "")
        return Fault("crash", f"the process died of {name}{hint}")


def run_apart(work: Callable[[], Any], timeout: float) -> Any:
    """What `work` gives or raises in a child. If that dies, it raises a Fault."""

    def serve(send: Callable[[Any], None]) -> None:
        allow(timeout)
        try:
            send((work(), None))
        except Exception as error:
            send((None, error))

    child = Child(serve)
    try:
        value, error = child.messages.recv()
    except EOFError:
        raise child.end(timeout) from None
    child.end(timeout)
    if error:
        raise error
    return value
