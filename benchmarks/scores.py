"""Sums up the rows against the targets."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from contests import COMPILERS, INTERFACES

from opsmith.bench import report
from opsmith.bench.contest import KEEP
from opsmith.bench.rows import Row


class Score(NamedTuple):
    title: str
    ratio: float
    target: float | None = None
    note: str = ""

    @property
    def misses(self) -> bool:
        return self.ratio < (self.target or 0)


def _mean(title: str, ratios: Iterable[float | None], target: float | None = None) -> list[Score]:
    known = [ratio for ratio in ratios if ratio]
    if not known:
        return []
    note = f"Geometric mean of {len(known)} rows; the worst is {min(known):.2f}"
    return [Score(title, statistics.geometric_mean(known), target, note)]


def _worst(title: str, rows: Sequence[Row]) -> list[Score]:
    """A row that is at the machine's limit has met its target, whatever its ratio."""
    open_rows = [row for row in rows if row.ratio and row.target and not row.is_at_limit]
    if not open_rows:
        return []
    worst = min(open_rows, key=lambda row: (row.ratio or 0) / (row.target or 1))
    note = f"{worst.name}; {sum(row.misses for row in rows)} of {len(rows)} rows miss"
    return [Score(title, worst.ratio or 0, worst.target, note)]


def _means(title: str, rows: Sequence[Row], rivals: Sequence[str]) -> Iterator[Score]:
    yield from _mean(title, (row.against(rivals) for row in rows), 2)
    kept = [rival + KEEP for rival in rivals]
    yield from _mean("The same, with no page faults", (row.against(kept) for row in rows))
    for engine in INTERFACES[1:]:
        yield from _mean(f"The same, through {engine}", (r.against(rivals, engine) for r in rows))


def scores(rows: Sequence[Row]) -> Iterator[Score]:
    def of(*sections: str) -> list[Row]:
        return [row for row in rows if row.section in sections]

    def each(*sections: str) -> Iterator[Score]:
        for row in (row for row in of(*sections) if row.target and row.ratio):
            against = f", against {row.rivals[0]}" * (row.section not in ("edit", "build"))
            name = f"Training {row.name.split()[0]}" if row.section == "training" else row.name
            yield Score(name + against, row.ratio or 0, row.target)

    def passes(section: str, with_backward: bool) -> list[Row]:
        return [row for row in of(section) if row.name.endswith("backward") == with_backward]

    yield from each("calls")
    yield from _means("Built-in kernels, against torch", of("kernels"), ["torch"])
    yield from _mean(
        "The same, forward alone", (r.against(["torch"]) for r in passes("kernels", False))
    )
    yield from _worst("Worst kernel or loop, against torch and onnxruntime", of("kernels", "loops"))
    for section, title in (("formulas", "Formulas"), ("drawn", "Drawn formulas")):
        title += " + backward, against torch.compile and jax"  # noqa: PLW2901
        yield from _means(title, passes(section, True), COMPILERS)
        yield from _mean("The same, forward alone", (row.ratio for row in passes(section, False)))
    yield from _worst("Worst formula, against torch.compile and jax", of("formulas", "drawn"))
    yield from each("training", "memory", "edit", "build")
    yield from _worst("Worst growth at ten times the size, against linear", of("scale"))


def table(listed: Sequence[Score]) -> str:
    def cells(score: Score) -> list[str]:
        verdict = "MISSED" if score.misses else "met"
        target = "" if score.target is None else f"{score.target:g}: {verdict}"
        return [score.title, f"{score.ratio:.2f}", target, score.note]

    return report.markdown([["Against the targets", "Ratio", "Target", "Of"], *map(cells, listed)])
