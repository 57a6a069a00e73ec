"""Times one engine, in a process of its own so that no other's threads are spinning."""

from __future__ import annotations

import importlib
import pickle
import re
import statistics
import sys
import time
import timeit
from pathlib import Path
from typing import Any

import numpy as np
from case import Case, Work, flatten
from cases import RANDOM, all_cases

EFFORTS = {"full": (15, 0.01), "quick": (7, 0.004)}
"""How many samples are taken, and the least seconds of each."""


def seconds_per_call(work: Work, effort: str = "full") -> float:
    """The median of several samples, after a warm-up."""
    samples, seconds = EFFORTS[effort]
    calls, started = 0, time.perf_counter()
    while time.perf_counter() - started < 5 * seconds or calls < 2:
        work()
        calls += 1
    number = max(calls // 5, 1)
    return statistics.median(timeit.repeat(work, number=number, repeat=samples)) / number


def fingerprint(case: Case, work: Work) -> list[Any]:
    """A spread of each result's elements; or if they are random, their mean and deviation."""
    if case.group == "training":
        work()  # So that the loss shows the gradients and the update too.
    plain = (x.detach().cpu().double() if hasattr(x, "detach") else x for x in flatten(work()))
    results = [np.asarray(x).ravel() for x in plain]
    if case.op in RANDOM:
        return [np.array([x.mean(dtype=np.float64), x.std(dtype=np.float64)]) for x in results]
    # The places are random, since a fixed step could stay in one column.
    rng = np.random.default_rng(0)
    return [x[rng.integers(0, x.size, min(4 * x.size, 4000))].astype(np.float64) for x in results]


def main(engine: str, groups: str, pattern: str, effort: str, path: str) -> None:
    wanted = [
        case
        for case in all_cases()
        if case.group in groups.split(",") and re.search(pattern, f"{case.group} {case.name}")
    ]
    results = {}
    for case in wanted:
        module = importlib.import_module(f"with_{engine.partition('.')[0]}")
        try:
            if work := module.prepare(case, engine):
                first = fingerprint(case, work)
                results[case] = (0 if effort == "check" else seconds_per_call(work, effort), first)
        except Exception as error:
            error.add_note(f"in the case {case.name}")
            raise
    Path(path).write_bytes(pickle.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
