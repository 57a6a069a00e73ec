"""What a formula op allocates besides its results, by the count of opsmith's allocator."""

from __future__ import annotations

from collections.abc import Iterator

import with_opsmith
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
            arrays = results if isinstance(results, tuple | list) else [results]
            written = sum(array.nbytes for array in arrays)
            del results, arrays
            yield case.name, written + sum(array.nbytes for array in case.arrays()), peak - written
