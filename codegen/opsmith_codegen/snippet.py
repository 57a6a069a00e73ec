"""A piece of text from a spec, which knows where each of its characters came from."""

from __future__ import annotations

import ast
import itertools
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from opsmith_codegen.diagnostics import LimitMistake, Mistake, Position

MAX_NESTING = 100
MAX_CODE = 2**16
"""Python's parser takes some hundred bytes for each character."""
_VISIBLE = re.compile(r"\S")


@dataclass(frozen=True, eq=False)
class Snippet:
    text: str
    position: Position
    style: str = ""
    """YAML's mark for how it was written: a quote, `|`, `>`, or nothing."""

    @cached_property
    def _origins(self) -> list[tuple[int, int]]:
        """The source line and column of each character, found by walking both in step."""
        lines = self.position.source.lines
        line, column = self.position.line, self.position.column
        if self.style in ("|", ">"):
            line, column = line + 1, 0
        elif self.style:
            column += 1
        origins = []
        for character in self.text:
            if not character.isspace():
                while line + 1 < len(lines) and not _VISIBLE.search(lines[line], column):
                    line, column = line + 1, 0
                found = lines[line].find(character, column) if line < len(lines) else -1
                column = max(found, column)
            origins.append((line, column))
            column += not character.isspace()
        return origins

    @cached_property
    def _is_verbatim(self) -> bool:
        at, lines = self.position, self.position.source.lines
        return (
            not self.style
            and at.line < len(lines)
            and lines[at.line].startswith(self.text, at.column)
        )

    def span(self, start: int, end: int) -> Position:
        if not self.text:
            return self.position
        first = min(start, len(self.text) - 1)
        if self._is_verbatim:
            line, column = self.position.line, self.position.column + first
        else:
            line, column = self._origins[first]
        return Position(self.position.source, line, column, max(end - start, 1))

    @cached_property
    def _lines(self) -> list[tuple[int, bytes]]:
        """Where each line starts in the text, and its bytes, which `ast` counts columns in."""
        lines = self.text.split("\n")
        starts = itertools.accumulate((len(line) + 1 for line in lines), initial=0)
        return [(start, line.encode()) for start, line in zip(starts, lines, strict=False)]

    def _offset(self, line: int, utf8_column: int) -> int:
        start, data = self._lines[min(line, len(self._lines)) - 1]
        if data.isascii():
            return start + min(utf8_column, len(data))
        return start + len(data[:utf8_column].decode(errors="ignore"))

    def _bounds(self, node: ast.expr | ast.stmt | ast.keyword) -> tuple[int, int]:
        if node.end_lineno == 1 and self.text.isascii():
            return node.col_offset, node.end_col_offset or 0
        start = self._offset(node.lineno, node.col_offset)
        return start, self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)

    def at(self, node: ast.expr | ast.stmt | ast.keyword) -> Position:
        return self.span(*self._bounds(node))

    def written(self, node: ast.expr) -> str:
        return self.text[slice(*self._bounds(node))]

    @property
    def cut_at_comma(self) -> str | None:
        """A note, if YAML has ended this text at a comma, as it does within brackets."""
        at = self.position
        line = at.source.lines[at.line] if at.line < len(at.source.lines) else ""
        if self.style or not line.startswith(",", at.column + len(self.text)):
            return None
        return "inside YAML's [...] and {...} a comma ends the text; put quotes around all of it"

    def _syntax_note(self) -> str | None:
        if self.style != "|" and len(re.findall(r"\w *=[^=]", self.text)) > 1:
            lines = {line for line, _ in self._origins}
            if len(lines) > self.text.count("\n") + 1:
                return "YAML has joined these lines; to keep them apart, start with '|'"
        return self.cut_at_comma

    def _too_deep(self) -> Mistake:
        return LimitMistake(self.position, f"this nests more than {MAX_NESTING} levels deep")

    def mistake(
        self, node: ast.expr | ast.stmt | ast.keyword, message: str, note: str | None = None
    ) -> Mistake:
        return Mistake(self.at(node), message, note)

    @cached_property
    def statements(self) -> list[ast.stmt]:
        """The text as Python statements. They are only ever read."""
        if len(self.text) > MAX_CODE:
            message = f"an expression or a formula may have at most {MAX_CODE:,} characters"
            raise LimitMistake(self.position, message)
        try:
            with warnings.catch_warnings(action="ignore"):
                module = ast.parse(self.text)
        except (SyntaxError, ValueError) as raised:
            # Before Python 3.11.4, a NUL is a ValueError.
            error = raised if isinstance(raised, SyntaxError) else SyntaxError(str(raised))
            if "too many nested" in error.msg:
                raise self._too_deep() from None
            start = self._offset(error.lineno or 1, 0) + max((error.offset or 1) - 1, 0)
            message = f"cannot read this: {error.msg}"
            raise Mistake(self.span(start, start), message, self._syntax_note()) from None
        except (RecursionError, MemoryError):
            raise self._too_deep() from None
        if len(self.text) > MAX_NESTING and any(depth > MAX_NESTING for depth in _depths(module)):
            raise self._too_deep()
        if not module.body:
            raise Mistake(self.position, "expected an expression, but this is empty")
        return module.body

    @property
    def expression(self) -> ast.expr:
        first, *rest = self.statements
        if rest or not isinstance(first, ast.Expr):
            note = "to compare, write '=='" if isinstance(first, ast.Assign) else None
            raise self.mistake(rest[0] if rest else first, "expected one expression", note)
        return first.value


def _depths(module: ast.Module) -> Iterator[int]:
    pending: list[tuple[ast.AST, int]] = [(module, -2)]
    while pending:
        node, depth = pending.pop()
        yield depth
        pending.extend((child, depth + 1) for child in ast.iter_child_nodes(node))
