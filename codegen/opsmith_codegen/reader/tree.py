"""Reads YAML into a tree of text, lists and mappings, each with its position."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import yaml

from opsmith_codegen.diagnostics import Mistake, Position, Report, Source, did_you_mean
from opsmith_codegen.snippet import MAX_NESTING, Snippet

MAX_BYTES = 2**20


@dataclass
class Items:
    position: Position
    items: list[Node] = field(default_factory=list)


@dataclass
class Table:
    position: Position
    entries: dict[str, tuple[Snippet, Node]] = field(default_factory=dict)

    def get(self, key: str) -> Node | None:
        return self.entries[key][1] if key in self.entries else None

    def key(self, key: str) -> Position:
        return self.entries[key][0].position

    def allow(self, keys: Collection[str], report: Report) -> None:
        for key, (name, _) in self.entries.items():
            if key not in keys:
                note = did_you_mean(key, keys) or f"the keys here are {', '.join(keys)}"
                report.mistakes.append(Mistake(name.position, f"unknown key '{key}'", note))

    def need(self, key: str) -> Node:
        if key not in self.entries:
            raise Mistake(self.position, f"the key '{key}' is missing")
        return self.entries[key][1]


Node: TypeAlias = Snippet | Items | Table


def text(node: Node) -> Snippet:
    if isinstance(node, Snippet):
        return node
    kind, start = ("list", "'['") if isinstance(node, Items) else ("mapping", "'{', or holds ': ',")
    note = f"text that starts with {start} needs quotes around it in YAML"
    raise Mistake(node.position, f"expected text, but YAML reads this as a {kind}", note)


def _is_blank(node: Node | None) -> bool:
    return node is None or (isinstance(node, Snippet) and not node.text and not node.style)


def table(node: Node | None, position: Position) -> Table:
    """A mapping. A key that is left out, or has nothing after it, gives an empty one."""
    if isinstance(node, Table):
        return node
    if node is None or _is_blank(node):
        return Table(position)
    note = "put a space after the colon" if isinstance(node, Snippet) and ":" in node.text else None
    raise Mistake(node.position, "expected a mapping, with a `name: value` on each line", note)


def items(node: Node | None) -> list[Node]:
    """A list, for which a lone value may stand."""
    if node is None or _is_blank(node):
        return []
    return node.items if isinstance(node, Items) else [node]


def read_source(path: Path, label: str) -> Source:
    nowhere = Position(Source(path, label, ""))
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Mistake(nowhere, "a spec may be at most 1 MiB")
        return Source(path, label, path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        position = replace(nowhere, line=error.object.count(b"\n", 0, error.start))
        raise Mistake(position, "this file is not UTF-8", "save it as UTF-8") from None
    except OSError as error:
        raise Mistake(nowhere, f"cannot read this file: {error.strerror}") from None


def _advice(line: str) -> str | None:
    """How to write a line that YAML has tripped over."""
    if "\t" in line[: len(line) - len(line.lstrip())]:
        return "YAML does not allow tabs in indentation; use spaces"
    if "\xa0" in line:
        return "this line has a no-break space; retype it with plain spaces"
    if re.search(r"\{[^}]*\w\[", line):
        return "inside {...}, quote a type that has brackets, or put each key on its own line"
    if start := re.match(r"\s*(?:- +|\w+: +)+([\[*&!%@`{'\"])", line):
        return f"text that starts with {start[1]!r} needs quotes around all of it in YAML"
    if re.match(r"\s*\w+: .*: ", line):
        return "text that holds ': ' needs quotes around it in YAML"
    return None


class _Composer:
    """Builds the tree from parser events, which lets it enforce limits as it goes."""

    def __init__(self, source: Source, report: Report) -> None:
        self._source = source
        self._report = report
        self._events: Iterator[yaml.Event] = yaml.parse(source.text, Loader=yaml.CSafeLoader)
        self._anchors: dict[str, tuple[Node, int]] = {}
        self._size = 0

    def document(self) -> Node:
        nodes = (self._node(e, 0) for e in self._events if isinstance(e, yaml.NodeEvent))
        documents = [node for node in nodes if not _is_blank(node)]
        if len(documents) > 1:
            raise Mistake(documents[1].position, "a file holds one op, but here a second begins")
        if not documents:
            raise Mistake(Position(self._source), "this file is empty")
        return documents[0]

    def _position(self, event: yaml.Event) -> Position:
        start, end = event.start_mark, event.end_mark
        assert start and end  # noqa: PT018
        length = end.column - start.column if end.line == start.line else 1
        return Position(self._source, start.line, start.column, max(length, 1))

    def _grow(self, size: int, position: Position) -> None:
        self._size += size
        if self._size > MAX_BYTES:
            raise Mistake(position, "with its aliases expanded, this spec is over 1 MiB")

    def _children(self, depth: int) -> Iterator[Node]:
        while isinstance(event := next(self._events), yaml.NodeEvent):
            yield self._node(event, depth + 1)

    def _node(self, event: yaml.NodeEvent, depth: int) -> Node:
        position = self._position(event)
        line = self._source.lines[min(position.line, len(self._source.lines) - 1)]
        if depth > MAX_NESTING:
            raise Mistake(position, f"this nests more than {MAX_NESTING} levels deep")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise Mistake(position, f"YAML reads '*{event.anchor}' as an alias", _advice(line))
            node, size = self._anchors[event.anchor]
            self._grow(size, position)
            return node
        if getattr(event, "tag", None):
            raise Mistake(
                position, "YAML reads '!' as a tag, which specs do not use", _advice(line)
            )

        before = self._size
        self._grow(1 + len(getattr(event, "value", "")), position)
        if isinstance(event, yaml.ScalarEvent):
            node = Snippet(event.value, position, event.style or "")
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Items(position, list(self._children(depth)))
        else:
            node = self._table(position, list(self._children(depth)))
        if event.anchor:
            self._anchors[event.anchor] = (node, self._size - before)
        return node

    def _table(self, position: Position, children: list[Node]) -> Table:
        own = Table(position)
        merged: dict[str, tuple[Snippet, Node]] = {}
        for key_node, value in zip(children[::2], children[1::2], strict=True):
            key = text(key_node)
            if key.text == "<<":
                for other in items(value):
                    merged = table(other, position).entries | merged
            elif key.text in own.entries:
                note = f"it first appears on line {own.key(key.text).line + 1}"
                mistake = Mistake(key.position, f"the key '{key.text}' is repeated", note)
                self._report.mistakes.append(mistake)
            else:
                own.entries[key.text] = (key, value)
        return Table(position, merged | own.entries)


def compose(source: Source, report: Report) -> Node:
    try:
        return _Composer(source, report).document()
    except yaml.MarkedYAMLError as error:
        marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
        lines = (source.lines[min(mark.line, len(source.lines) - 1)] for mark in marks)
        position = Position(source, marks[0].line, marks[0].column)
        note = next(filter(None, map(_advice, lines)), None)
        raise Mistake(position, f"invalid YAML: {error.problem}", note) from None
    except yaml.reader.ReaderError as error:
        before = source.text.encode()[: error.position].decode(errors="ignore").split("\n")
        position = Position(source, len(before) - 1, len(before[-1]))
        raise Mistake(position, f"invalid YAML: {error.reason}") from None
