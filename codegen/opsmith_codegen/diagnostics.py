"""Source positions, and the mistakes that are reported at them."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

_WIDEST_EXCERPT = 160
_LONGEST_MESSAGE = 400
MOST_MISTAKES = 100
_OTHER_WORDS = {
    "name": "op",
    "description": "doc",
    "dtype": "type",
    "attributes": "attrs",
    "gradient": "grad",
    "backward": "grad",
    "returns": "outputs",
    "gpu": "cuda",
    "half": "float16",
    "fp16": "float16",
    "bf16": "bfloat16",
    "fp32": "float32",
    "double": "float64",
    "fp64": "float64",
    "long": "int64",
    "string": "str",
    "ndim": "rank",
    "numel": "size",
    "dim": "axis",
    "cat": "concat",
    "clamp": "clip",
    "ln": "log",
}
"""What other frameworks call things, where the spelling is no guide."""


@dataclass(frozen=True, eq=False)
class Source:
    path: Path
    label: str
    """The path within the library, which is all that generated code may mention."""
    text: str

    @cached_property
    def lines(self) -> list[str]:
        """Split where YAML counts a new line."""
        return re.split("[\n\x85\u2028\u2029]", self.text)


# Nothing changes one, but a frozen class takes three times as long to make, and a spec has many.
@dataclass(slots=True, unsafe_hash=True)
class Position:
    source: Source
    line: int = 0
    column: int = 0
    length: int = 1

    @property
    def where(self) -> str:
        """How a run-time error cites this place."""
        return f"{self.source.label}:{self.line + 1}"

    def __str__(self) -> str:
        return f"{self.source.path}:{self.line + 1}:{self.column + 1}"

    def excerpt(self) -> str:
        lines = self.source.lines
        line = lines[self.line] if self.line < len(lines) else ""
        start = max(0, self.column - _WIDEST_EXCERPT // 2) if len(line) > _WIDEST_EXCERPT else 0
        shown = "".join(
            c if c.isprintable() else " " for c in line[start : start + _WIDEST_EXCERPT]
        )
        column = self.column - start
        marks = "^".ljust(min(self.length, len(shown) - column), "~")
        return f"{self.line + 1:5} | {shown}\n      | {' ' * column}{marks}"


def _one_line(message: str) -> str:
    """A message may quote any text of a spec."""
    if len(message) > _LONGEST_MESSAGE:
        message = f"{message[: _LONGEST_MESSAGE // 2]} ... {message[-_LONGEST_MESSAGE // 4 :]}"
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in message)


class Mistake(Exception):  # noqa: N818
    """One thing that is wrong with a spec."""

    def __init__(self, position: Position, message: str, note: str | None = None) -> None:
        super().__init__(message)
        self.position = position
        self.message = message
        self.note = note

    def __str__(self) -> str:
        text = f"{self.position}: error: {_one_line(self.message)}\n{self.position.excerpt()}"
        return f"{text}\nnote: {self.note}" if self.note else text


class LimitMistake(Mistake):
    """The spec is past a limit. The rest of it may be as costly, and so is not read."""


class AlreadyReportedError(Exception):
    """Abandons work that depends on something whose mistake is on record."""


class StopReadingError(Exception):
    """Abandons a file that is past a limit, or has so many mistakes that it is hardly a spec."""


class GenerationError(Exception):
    """Everything that stopped a run of the generator, ready to print."""


class Report:
    """Gathers mistakes, so that one run shows them all."""

    def __init__(self, most: int | None = None) -> None:
        """A report with a `most` is that of one file, and may raise StopReadingError."""
        self.mistakes: list[Mistake] = []
        self._most = most

    def add(self, *mistakes: Mistake) -> None:
        for mistake in mistakes:
            if len(self.mistakes) == self._most:
                message = f"there are more than {self._most} mistakes in this file; stopping here"
                self.mistakes.append(Mistake(mistake.position, message))
                raise StopReadingError
            self.mistakes.append(mistake.with_traceback(None))
            if self._most and isinstance(mistake, LimitMistake):
                raise StopReadingError

    def attempt(self) -> _Attempt:
        """Records a mistake raised in the block, and carries on after it."""
        return _Attempt(self)

    def finish(self) -> None:
        ordered = sorted(
            self.mistakes,
            key=lambda m: (str(m.position.source.path), m.position.line, m.position.column),
        )
        if ordered:
            raise GenerationError("\n".join(dict.fromkeys(map(str, ordered))))


@dataclass(slots=True)
class _Attempt:
    report: Report

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        if isinstance(error, Mistake):
            self.report.add(error)
        return isinstance(error, Mistake | AlreadyReportedError)


def nearest(name: str, candidates: Iterable[str]) -> str | None:
    by_lower = {candidate.lower(): candidate for candidate in candidates}
    if (word := _OTHER_WORDS.get(name.lower())) and word in by_lower:
        return by_lower[word]
    matches = difflib.get_close_matches(name.lower()[:100], by_lower, n=1)
    return by_lower[matches[0]] if matches else None


def did_you_mean(name: str, candidates: Iterable[str]) -> str | None:
    match = nearest(name, candidates)
    return f"did you mean '{match}'?" if match else None
