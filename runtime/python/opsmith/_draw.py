"""Pictures of programs."""

from __future__ import annotations

import subprocess
from dataclasses import dataclass
from typing import Any

from opsmith import _core
from opsmith.errors import Error

_INLINE_SECONDS = 10
"""A layout that takes longer is too large to read, and a notebook should not hang on it."""


@dataclass(frozen=True, repr=False)
class Drawing:
    """A graph of a program. A notebook shows it inline, and `str` gives its Graphviz text."""

    source: str

    def __str__(self) -> str:
        return self.source

    __repr__ = __str__

    def svg(self, timeout: float | None = None) -> str:
        """Lays it out with Graphviz's `dot`, which may take `timeout` seconds."""
        try:
            result = subprocess.run(
                ["dot", "-Tsvg"],
                input=self.source.encode(),
                capture_output=True,
                timeout=timeout,
                check=True,
            )
        except OSError as error:
            raise Error(f"a picture needs Graphviz, but `dot` cannot be run: {error}") from None
        except subprocess.TimeoutExpired:
            raise Error(f"Graphviz did not lay the program out in {timeout} seconds") from None
        except subprocess.CalledProcessError as error:
            raise Error(f"Graphviz failed: {error.stderr.decode(errors='replace')}") from None
        return result.stdout.decode()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        try:
            return {"image/svg+xml": self.svg(_INLINE_SECONDS)}
        except Error as error:
            return {"text/plain": f"// {error}\n{self.source}"}


def draw(program: _core.Program) -> Drawing:
    source = _core.draw(program).decode(errors="replace")
    # Like the control characters, these two cannot be in an SVG file.
    return Drawing(source.replace("\ufffe", r"\\ufffe").replace("\uffff", r"\\uffff"))
