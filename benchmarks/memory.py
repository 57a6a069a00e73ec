"""What formula ops and training steps allocate, by the count of each engine's own allocator."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator

import with_opsmith
from case import Case
from cases import all_cases
from task import Task, in_a_new_process

import opsmith
from opsmith.bench.call import size_in_bytes
from opsmith.bench.contest import Referee
from opsmith.bench.rows import Row


def _formula_bytes(cases: list[Case]) -> list[tuple[int, int]]:
    """For each, the bytes of its inputs and results, and the most that it held besides."""
    found = []
    for case in cases:
        work = case.prepare("opsmith")
        before = opsmith.memory_stats()["in_use"]
        opsmith.reset_peak_memory()
        written = size_in_bytes(work())
        peak = opsmith.memory_stats()["peak"] - before
        found.append((written + size_in_bytes(case.arrays()), peak - written))
    return found


def _formulas(cases: list[Case], referee: Referee) -> Iterator[Row]:
    for case, sizes in zip(cases, in_a_new_process(referee, _formula_bytes, cases), strict=True):
        values = {"inputs and results": sizes[0] / 1024, "peak beyond them": sizes[1] / 1024}
        yield Row("memory", case.name, unit="KiB", values=values)


def _torch_peak(case: Case) -> int:
    import torch  # noqa: PLC0415

    with torch.profiler.profile(profile_memory=True) as profile:
        step = case.prepare("torch")
        for _ in range(3):
            step()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return int(max(itertools.accumulate(event.nbytes() for event in events)))


def _peak_and_blocks(case: Case) -> tuple[int, int, int]:
    """A peak counts the batch, the parameters, the optimiser's state and all temporaries.

    The blocks are those of a steady step: all that the allocator gave out, and those of them that
    it took from the system.
    """
    step = with_opsmith.training_step(case)
    before = opsmith.memory_stats()["in_use"]
    opsmith.reset_peak_memory()
    step()
    step()
    steady = opsmith.memory_stats()
    step()
    last = opsmith.memory_stats()
    blocks, new = (last[key] - steady[key] for key in ("allocations", "system_allocations"))
    return last["peak"] - before + size_in_bytes(case.arrays()[:2]), blocks, new


def _training(case: Case, referee: Referee) -> Iterator[Row]:
    peak, blocks, new = in_a_new_process(referee, _peak_and_blocks, case)
    counts: dict[str, float] = {"from the cache": blocks - new, "from the system": new}
    yield Row("memory", f"A steady step of {case.op}", unit="allocations", values=counts)
    peaks = {"opsmith": peak / 1024, "torch": in_a_new_process(referee, _torch_peak, case) / 1024}
    yield Row("memory", f"Peak bytes of {case.op}", "opsmith", ["torch"], 1, "KiB", peaks)


def tasks(seed: int | None) -> Iterator[Task]:
    cases = all_cases(seed)
    for case in (case for case in cases if case.group == "training"):
        yield Task("memory", case.op, functools.partial(_training, case))
    formulas = [case for case in cases if case.group == "formulas"]
    yield Task("memory", "formulas", functools.partial(_formulas, formulas))
