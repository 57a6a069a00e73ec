"""Rows as Markdown tables, padded so that they also read in a terminal."""

from __future__ import annotations

from collections.abc import Sequence

from opsmith.bench.rows import Row, worst_first


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def markdown(lines: Sequence[Sequence[str]]) -> str:
    """The first line is the heading. A column with nothing under its heading is left out."""
    columns = [
        [cell.replace("|", r"\|") for cell in column]
        for index, column in enumerate(zip(*lines, strict=True))
        if index == 0 or any(column[1:])
    ]
    padded = []
    for index, (heading, *cells) in enumerate(columns):
        width = max(map(len, [heading, *cells, "---"]))
        rule, pad = ("-" * (width - 1) + ":", str.rjust) if index else ("-" * width, str.ljust)
        padded.append([pad(cell, width) for cell in (heading, rule, *cells)])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*padded, strict=True))


def _verdict(row: Row) -> str:
    if row.target is None or row.ratio is None:
        return ""
    verdict = "MISSED" if row.misses else "met" if row.ratio >= row.target else "at the limit"
    return f"{row.target:g}: {verdict}"


def _cells(row: Row, engines: Sequence[str]) -> list[str]:
    values = {name: number(value) for name, value in row.values.items()}
    values |= dict.fromkeys(row.errors, "FAILED")
    return [
        *(values.get(engine, "") for engine in engines),
        "" if row.ratio is None else f"{row.ratio:.2f}",
        "" if row.of_limit is None else f"{row.of_limit:.0%} of {row.bound}",
        _verdict(row),
    ]


def _engines(rows: Sequence[Row]) -> list[str]:
    """In the order of the row that has the most."""
    named = sorted(([*row.values, *row.errors] for row in rows), key=len, reverse=True)
    return list(dict.fromkeys(engine for engines in named for engine in engines))


def table(title: str, rows: Sequence[Row], most: int | None = None) -> str:
    """The worst `most` rows, which all have one unit."""
    engines, shown = _engines(rows), worst_first(rows)[:most]
    heading = [f"{title}, {rows[0].unit}", *engines, "Ratio", "Speed", "Target"]
    text = markdown([heading, *([row.name, *_cells(row, engines)] for row in shown)])
    rest = len(rows) - len(shown)
    return f"{text}\n\n{rest} better rows are left out." if rest else text


def failures(rows: Sequence[Row]) -> list[str]:
    return [
        f"FAILED {row.name}, in {engine}: {error}"
        for row in rows
        for engine, error in row.errors.items()
    ]


def omissions(rows: Sequence[Row]) -> list[str]:
    reasons = (f"Not in {engine}: {why}." for row in rows for engine, why in row.skipped.items())
    return list(dict.fromkeys(reasons))


def progress(row: Row) -> str:
    values = ", ".join(f"{engine} {number(value)}" for engine, value in row.values.items())
    ratio = "" if row.ratio is None else f"; ratio {row.ratio:.2f}"
    return "\n".join([f"{row.name}: {values} {row.unit}{ratio}"] * bool(values) + failures([row]))
