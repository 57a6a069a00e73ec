"""What formula ops and training steps allocate, by the count of each engine's own allocator."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import with_opsmith
from case import Case, flatten
from cases import all_cases

import opsmith


def measure() -> Iterator[tuple[str, int, int]]:
    """Each case's name, the bytes of its inputs and results, and the most that it held besides."""
    for case in all_cases():
        if case.group == "formulas" and (work := with_opsmith.prepare(case, "opsmith")):
            before = opsmith.memory_stats()["in_use"]
            opsmith.reset_peak_memory()
            results = work()
            peak = opsmith.memory_stats()["peak"] - before
            arrays = flatten(results)
            written = sum(array.nbytes for array in arrays)
            del results, arrays
            yield case.name, written + sum(array.nbytes for array in case.arrays()), peak - written


def _torch_peak(case: Case) -> int:
    import torch  # noqa: PLC0415
    import with_torch  # noqa: PLC0415

    with torch.profiler.profile(profile_memory=True) as profile:
        step = with_torch.training_step(case)
        for _ in range(3):
            step()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return int(max(itertools.accumulate(event.nbytes() for event in events)))


def measure_training() -> Iterator[tuple[str, int, int, int, int]]:
    """Each case's name, the peak bytes of opsmith and PyTorch, and two counts for a steady step.

    A peak counts the batch, the parameters, the optimiser's state and all temporaries. The counts
    are of the blocks that opsmith's allocator gave out, and of those that it took from the system.
    """
    for case in all_cases():
        if case.group == "training":
            step = with_opsmith.training_step(case)
            before = opsmith.memory_stats()["in_use"]
            opsmith.reset_peak_memory()
            step()
            step()
            steady = opsmith.memory_stats()
            step()
            last = opsmith.memory_stats()
            peak = last["peak"] - before + sum(array.nbytes for array in case.arrays()[:2])
            blocks, new = (last[key] - steady[key] for key in ("allocations", "system_allocations"))
            yield case.name, peak, _torch_peak(case), blocks, new
