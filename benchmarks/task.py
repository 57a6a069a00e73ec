"""A measurement that is not one call timed in several engines."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from opsmith.bench.contest import Referee
from opsmith.bench.rows import Row

_T = TypeVar("_T")


@dataclass(frozen=True)
class Task:
    section: str
    name: str
    measure: Callable[[Referee], Iterator[Row]]


def in_a_new_process(
    referee: Referee, function: Callable[..., _T], *args: Any, threads: int | None = None
) -> _T:
    with contextlib.closing(referee.new_worker(threads=threads)) as worker:
        return worker.call(function, *args, timeout=referee.timeout)
