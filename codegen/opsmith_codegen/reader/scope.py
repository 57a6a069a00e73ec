"""The one namespace that a spec's types, inputs, attrs, dims, lets and outputs share."""

from __future__ import annotations

import ast
import keyword
import re
from collections.abc import Callable
from dataclasses import dataclass

from opsmith_codegen.diagnostics import AlreadyReportedError, Mistake, Position, Report
from opsmith_codegen.dtypes import DTYPES
from opsmith_codegen.reader.forms import NAME
from opsmith_codegen.sizes import build
from opsmith_codegen.sizes.expr import MAX_DEPTH, Expr
from opsmith_codegen.sizes.parse import CONSTANTS, SizeParser, unknown_name
from opsmith_codegen.snippet import MAX_NESTING, Snippet


def check_name(name: str, position: Position) -> None:
    if not re.fullmatch(NAME, name):
        note = "a name starts with an ASCII letter, and has up to 100 letters, digits and '_'"
        raise Mistake(position, f"'{name}' cannot be a name", note)
    if keyword.iskeyword(name):
        raise Mistake(position, f"'{name}' is a Python keyword", f"call it '{name}_'")


@dataclass
class _Entry:
    kind: str
    position: Position
    meaning: Expr | Callable[[], Expr] | None = None
    """A `let` is read when first used. None if the name's own declaration had a mistake."""


class Scope:
    def __init__(self, report: Report) -> None:
        self.report = report
        self.choices: dict[Expr, tuple[str, ...]] = {}
        self._entries: dict[str, _Entry] = {}
        self._reading: set[str] = set()
        self._complete = True

    def tolerate_unknown_names(self) -> None:
        """For when an input could not be read, since its dims are then missing."""
        self._complete = False

    def declare(self, name: str, kind: str, position: Position) -> None:
        if earlier := self._entries.get(name):
            note = f"it is the {earlier.kind} on line {earlier.position.line + 1}"
            raise Mistake(position, f"the name '{name}' is already taken", note)
        self._entries[name] = _Entry(kind, position)
        check_name(name, position)
        if name in DTYPES:
            raise Mistake(position, f"'{name}' is the name of a dtype")

    def define(self, name: str, meaning: Expr | Callable[[], Expr]) -> None:
        self._entries[name].meaning = meaning

    def kind(self, name: str) -> str | None:
        return self._entries[name].kind if name in self._entries else None

    def names(self, *kinds: str) -> list[str]:
        return [name for name, entry in self._entries.items() if entry.kind in kinds]

    def meaning(self, name: str) -> Expr:
        entry = self._entries[name]
        if name in self._reading:
            raise Mistake(entry.position, f"'{name}' is defined in terms of itself")
        if callable(read := entry.meaning):
            entry.meaning = None
            self._reading.add(name)
            with self.report.attempt():
                if len(self._reading) > MAX_NESTING or (value := read()).depth > MAX_DEPTH:
                    raise Mistake(entry.position, f"'{name}' nests too deeply, through `let`")
                entry.meaning = value
            self._reading.remove(name)
        if not isinstance(entry.meaning, Expr):
            raise AlreadyReportedError
        return entry.meaning

    def parser(self, snippet: Snippet) -> SizeParser:
        def lookup(node: ast.Name) -> Expr:
            kind = self.kind(node.id)
            if kind in ("type", "output"):
                raise snippet.mistake(node, f"a size expression cannot use the {kind} '{node.id}'")
            if kind:
                return self.meaning(node.id)
            if node.id in CONSTANTS:
                return build.const(CONSTANTS[node.id])
            if any(node.id in choices for choices in self.choices.values()):
                return build.const(node.id)
            if not self._complete:
                raise AlreadyReportedError
            raise unknown_name(snippet, node, {n: e.kind for n, e in self._entries.items()})

        return SizeParser(snippet, lookup, self.choices)
