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
from cases import Work, all_cases

SAMPLE_SECONDS = 0.01
SAMPLES = 15


def seconds_per_call(work: Work) -> float:
    """The median of several samples, after a warm-up."""
    calls, started = 0, time.perf_counter()
    while time.perf_counter() - started < 5 * SAMPLE_SECONDS or calls < 2:
        work()
        calls += 1
    number = max(calls // 5, 1)
    return statistics.median(timeit.repeat(work, number=number, repeat=SAMPLES)) / number


def fingerprint(results: Any) -> list[Any]:
    """A spread of each result's elements."""
    arrays = results if isinstance(results, tuple | list) else [results]
    plain = (x.detach().double() if hasattr(x, "detach") else x for x in arrays)
    return [
        flat[:: flat.size // 997 + 1].astype(np.float64)
        for x in plain
        for flat in [np.asarray(x).ravel()]
    ]


def main(engine: str, groups: str, pattern: str, path: str) -> None:
    module = importlib.import_module(f"with_{engine.partition('.')[0]}")
    results = {}
    for case in all_cases():
        is_wanted = case.group in groups.split(",") and re.search(
            pattern, f"{case.group} {case.name}"
        )
        if is_wanted and (work := module.prepare(case, engine)):
            first = fingerprint(work())
            results[case] = (seconds_per_call(work), first)
    Path(path).write_bytes(pickle.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
