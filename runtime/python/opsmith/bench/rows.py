"""One line of results."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

NEAR_THE_LIMIT = 0.85


@dataclass
class Row:
    section: str
    name: str
    ours: str = "opsmith"
    rivals: Sequence[str] = ()
    """The ratio is against the best of these."""
    target: float | None = None
    unit: str = "µs"
    values: dict[str, float] = field(default_factory=dict)
    """For each engine. Less is better."""
    limit: float | None = None
    bound: str = ""
    """What sets the limit."""
    errors: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    """The engines that cannot do this, each with the reason."""

    def against(self, rivals: Iterable[str], ours: str | None = None) -> float | None:
        """How many times better opsmith is than the best of them."""
        mine = self.values.get(ours or self.ours)
        best = min((self.values[rival] for rival in rivals if rival in self.values), default=None)
        return best / mine if best is not None and mine else None

    @property
    def ratio(self) -> float | None:
        return self.against(self.rivals)

    @property
    def of_limit(self) -> float | None:
        mine = self.values.get(self.ours)
        return self.limit / mine if self.limit and mine else None

    @property
    def is_at_limit(self) -> bool:
        return (self.of_limit or 0) >= NEAR_THE_LIMIT

    @property
    def misses(self) -> bool:
        ratio = self.ratio
        return ratio is not None and ratio < (self.target or 0) and not self.is_at_limit

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {"ratio": self.ratio, "of_limit": self.of_limit}

    @staticmethod
    def from_json(data: dict[str, Any]) -> Row:
        return Row(**{each.name: data[each.name] for each in dataclasses.fields(Row)})


def worst_first(rows: Iterable[Row]) -> list[Row]:
    """Failures come before all ratios, and rows with no peer after them."""
    return sorted(rows, key=lambda row: (not row.errors, row.ratio is None, row.ratio or 0))
