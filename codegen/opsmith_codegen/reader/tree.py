"""Reads YAML into a tree of text, lists and mappings, each with its position."""

from __future__ import annotations

import gc
import io
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import yaml

from opsmith_codegen.diagnostics import Mistake, Position, Report, Source, did_you_mean
from opsmith_codegen.reader.advice import advice
from opsmith_codegen.reader.forms import Record
from opsmith_codegen.snippet import MAX_NESTING, Snippet

MAX_BYTES = 2**20


@dataclass(slots=True)
class Items:
    position: Position
    items: list[Node] = field(default_factory=list)


@dataclass(slots=True)
class Table:
    position: Position
    entries: dict[str, tuple[Snippet, Node]] = field(default_factory=dict)

    def get(self, key: str) -> Node | None:
        return self.entries[key][1] if key in self.entries else None

    def key(self, key: str) -> Position:
        return self.entries[key][0].position

    def allow(self, form: Record, report: Report) -> None:
        previous: Snippet | None = None
        for key, (name, value) in self.entries.items():
            if key not in form.keys:
                note = previous.cut_at_comma if previous and _is_blank(value) else None
                note = note or did_you_mean(key, form.keys)
                note = note or f"the keys here are {', '.join(form.keys)}"
                report.add(Mistake(name.position, f"unknown key '{key}'", note))
            previous = value if isinstance(value, Snippet) else None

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
    note = None
    if isinstance(node, Items):
        note = "this is a list; leave out the '- ' or the brackets"
    elif "\uff1a" in node.text:
        note = "this has a full-width colon; retype it as ': '"
    elif ":" in node.text:
        note = "put a space after the colon"
    raise Mistake(node.position, "expected a mapping, with a `name: value` on each line", note)


def items(node: Node | None) -> list[Node]:
    """A list, for which a lone value may stand."""
    if node is None or _is_blank(node):
        return []
    return node.items if isinstance(node, Items) else [node]


def read_bytes(path: Path) -> bytes:
    """No more than it takes to tell that a file is too long."""
    with path.open("rb") as file:
        # Room for the whole limit would cost more than the reading of a usual spec.
        data = file.read(io.DEFAULT_BUFFER_SIZE)
        return data + file.read(MAX_BYTES) if file.peek(1) else data


def read_source(path: Path, label: str) -> Source:
    nowhere = Position(Source(path, label, ""))
    try:
        data = read_bytes(path)
        if len(data) > MAX_BYTES:
            raise Mistake(nowhere, "a spec may be at most 1 MiB")
        return Source(path, label, io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read())
    except UnicodeDecodeError as error:
        position = replace(nowhere, line=error.object.count(b"\n", 0, error.start))
        raise Mistake(position, "this file is not UTF-8", "save it as UTF-8") from None
    except OSError as error:
        raise Mistake(nowhere, f"cannot read this file: {error.strerror}") from None


def _events(source: Source) -> Iterator[Any]:
    return iter(yaml.CSafeLoader(source.text).get_event, None)


def _position(source: Source, event: Any) -> Position:
    start, end = event.start_mark, event.end_mark
    length = end.column - start.column if end.line == start.line else 1
    return Position(source, start.line, start.column, length or 1)


def _check_limits(source: Source) -> None:
    """Of the tree with its aliases expanded, before any memory is spent on it."""
    size = 0
    deepest = 0
    anchors: dict[str, tuple[int, int]] = {}
    """The size and the height of each."""
    around: list[tuple[str | None, int, int]] = []
    """For each open list or mapping: its anchor, and `size` and `deepest` as it began."""
    for event in _events(source):
        if type(event) is yaml.ScalarEvent:
            size += (length := len(event.value) + 1)
            if event.anchor:
                anchors[event.anchor] = (length, 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            around.append((event.anchor, size, deepest))
            size, deepest = size + 1, len(around)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size_before, deepest_before = around.pop()
            if anchor:
                anchors[anchor] = (size - size_before, deepest - len(around))
            deepest = max(deepest, deepest_before)
        elif isinstance(event, yaml.AliasEvent):
            length, height = anchors.get(event.anchor or "", (1, 0))
            size, deepest = size + length, max(deepest, len(around) + height)
        if deepest > MAX_NESTING:
            message = f"this nests more than {MAX_NESTING} levels deep"
            raise Mistake(_position(source, event), message)
        if size > MAX_BYTES:
            message = "with its aliases expanded, this spec is over 1 MiB"
            raise Mistake(_position(source, event), message)


class _Composer:
    def __init__(self, source: Source, report: Report) -> None:
        self._source = source
        self._report = report
        self._events = _events(source)
        self._anchors: dict[str, Node] = {}

    def document(self) -> Node:
        nodes = (self._node(e) for e in self._events if isinstance(e, yaml.NodeEvent))
        documents = list(itertools.islice((node for node in nodes if not _is_blank(node)), 2))
        if len(documents) > 1:
            raise Mistake(documents[1].position, "a file holds one op, but here a second begins")
        if not documents:
            raise Mistake(Position(self._source), "this file is empty")
        return documents[0]

    def _children(self) -> list[Node]:
        children = []
        while isinstance(event := next(self._events), yaml.NodeEvent):
            children.append(self._node(event))
        return children

    def _node(self, event: Any) -> Node:
        position = _position(self._source, event)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                note = advice(self._source, [position.line])
                raise Mistake(position, f"YAML reads '*{event.anchor}' as an alias", note)
            return self._anchors[event.anchor]
        if event.tag:
            note = advice(self._source, [position.line])
            raise Mistake(position, "YAML reads '!' as a tag, which specs do not use", note)
        node: Node
        if isinstance(event, yaml.ScalarEvent):
            node = Snippet(event.value, position, event.style or "")
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Items(position, self._children())
        else:
            node = self._table(position, self._children())
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _table(self, position: Position, children: list[Node]) -> Table:
        own = Table(position)
        merged: list[Table] = []
        for key_node, value in zip(children[::2], children[1::2], strict=True):
            key = text(key_node)
            if key.text == "<<":
                merged += (table(other, position) for other in items(value))
            elif key.text in own.entries:
                note = f"it first appears on line {own.key(key.text).line + 1}"
                self._report.add(Mistake(key.position, f"the key '{key.text}' is repeated", note))
            else:
                own.entries[key.text] = (key, value)
        if not merged:
            return own
        tables = (*reversed(merged), own)
        return Table(position, {k: entry for each in tables for k, entry in each.entries.items()})


def compose(source: Source, report: Report) -> Node:
    # A tree has no cycles, and to search a large one for them would take as long as to make it.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        _check_limits(source)
        return _Composer(source, report).document()
    except yaml.MarkedYAMLError as error:
        marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
        position = Position(source, marks[0].line, marks[0].column)
        note = advice(source, [mark.line for mark in marks], error.problem or "")
        raise Mistake(position, f"invalid YAML: {error.problem}", note) from None
    except yaml.reader.ReaderError as error:
        before = source.text.encode()[: error.position].decode(errors="ignore").split("\n")
        position = Position(source, len(before) - 1, len(before[-1]))
        raise Mistake(position, f"invalid YAML: {error.reason}") from None
    finally:
        if was_collecting:
            gc.enable()
