"""What a check finds."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass


class Fault(AssertionError):  # noqa: N818
    """Something wrong in one case. Shrinking keeps to the `kind`, such as "overrun"."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(kind, message)
        self.kind = kind
        self.message = message

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


@dataclass(frozen=True)
class Failure:
    kind: str
    message: str
    call: str = ""
    """The op with the shapes and attrs of the case."""
    snippet: str = ""
    """A Python program that fails in the same way."""

    def __str__(self) -> str:
        parts = [f"{self.kind}: {self.message}", *[f"in {self.call}"] * bool(self.call)]
        if self.snippet:
            parts.append(f"To reproduce it:\n\n{textwrap.indent(self.snippet, '    ')}")
        return "\n".join(parts)


class ConformanceError(AssertionError):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure)
        self.failure = failure
