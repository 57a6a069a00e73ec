"""A run's file, which has the machine on its first line and a row on each other, and its report."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import scores

from opsmith.bench import report
from opsmith.bench.contest import describe_machine
from opsmith.bench.rows import Row


@dataclass
class Results:
    machine: dict[str, Any]
    rows: list[Row] = field(default_factory=list)

    def start(self, path: Path) -> None:
        """Refuses to replace a file."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x") as file:
            print(json.dumps(self.machine), file=file)

    def add(self, row: Row, path: Path) -> None:
        self.rows.append(row)
        with path.open("a") as file:
            print(json.dumps(row.to_json()), file=file)

    @staticmethod
    def read(paths: Sequence[Path]) -> Results:
        """Where several files have a row, the last one's counts."""
        machine: dict[str, Any] = {}
        rows: dict[tuple[str, str, str], Row] = {}
        for path in paths:
            try:
                # A run that was killed may have left half a line.
                first, *others = map(json.loads, path.read_text().split("\n")[:-1])
                rows |= {(r.section, r.name, r.unit): r for r in map(Row.from_json, others)}
                for key in ("cpu", "threads", "keeps_memory", "seed", "is_check"):
                    if machine.get(key, first[key]) != first[key]:
                        raise SystemExit(f"{path}: error: its {key} is not that of the other files")
            except (OSError, ValueError, LookupError, TypeError) as error:
                raise SystemExit(f"{path}: error: could not read it as results: {error}") from None
            machine = first
        return Results(machine, list(rows.values()))

    @property
    def caption(self) -> str:
        seed = self.machine["seed"]
        return (
            "This was only a check, so its figures mean nothing. " * bool(self.machine["is_check"])
            + f"Sizes are drawn from seed {seed}. " * (seed is not None)
            + describe_machine(self.machine)
        )

    def text(self, most: int | None = None) -> str:
        """With at most `most` rows in each table."""
        tables: dict[tuple[str, str], list[Row]] = {}
        for row in self.rows:
            tables.setdefault((row.section, row.unit), []).append(row)
        listed = list(scores.scores(self.rows))
        parts = [
            self.caption,
            *(report.table(section.title(), rows, most) for (section, _), rows in tables.items()),
            scores.table(listed) if listed else "",
            "\n".join(report.omissions(self.rows) + report.failures(self.rows)),
        ]
        return "\n\n".join(filter(None, parts))
