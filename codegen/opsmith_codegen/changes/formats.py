"""Prints changes: for people, for programs, and as annotations in GitHub Actions."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from opsmith_codegen.changes.revisions import ACCEPTED
from opsmith_codegen.changes.rules import Change, Rule

Located = Sequence[tuple[Change, Path]]


def _level(change: Change) -> str:
    return "error" if change.fails else "warning" if change.breaks else "note"


def _sentence(change: Change) -> str:
    text = f"{change.op}: {change.message}"
    text += f"; breaks {', '.join(change.parties)}" if change.breaks else ""
    return f"{text} (allowed: {change.allowed_by})" if change.allowed_by else text


def _printable(text: str) -> str:
    """On one line, so that a spec's text cannot pass for another line of output."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _summary(changes: Located) -> Iterator[str]:
    failing = [change for change, _ in changes if change.fails]
    breaking = sum(bool(change.breaks) for change, _ in changes)
    if changes:
        total = f"{len(changes)} change{'s' * (len(changes) > 1)}"
        yield f"{total}: {breaking} breaking, of which {len(failing)} not allowed"
    else:
        yield "no change of meaning"
    if ops := dict.fromkeys(c.op for c in failing if c.rule is not Rule.OP_REMOVED):
        yield f"note: raise `version` in {', '.join(ops)}"
    if failing:
        line = f"{failing[0].op} {failing[0].rule.id}: REASON"
        yield f"note: to accept a change as it is, add a line like `{line}` to {ACCEPTED}"


def _text(changes: Located) -> str:
    lines = [
        f"{path}:{c.position.line + 1}:{c.position.column + 1}: "
        f"{_level(c)}: {_sentence(c)} [{c.rule.id}]"
        for c, path in changes
    ]
    return "\n".join([*map(_printable, lines), *_summary(changes)])


def _json(changes: Located) -> str:
    entries = [
        {
            "op": change.op,
            "rule": change.rule.id,
            "level": _level(change),
            "breaks": change.parties,
            "allowed_by": change.allowed_by,
            "message": change.message,
            "file": str(path),
            "line": change.position.line + 1,
            "column": change.position.column + 1,
        }
        for change, path in changes
    ]
    return json.dumps({"ok": not any(c.fails for c, _ in changes), "changes": entries}, indent=2)


def _escaped(text: str, more: str = "") -> str:
    return text.translate({ord(c): f"%{ord(c):02X}" for c in "%\r\n" + more})


def _annotation(change: Change, path: Path) -> str:
    # GitHub looks for the file from the top of the checkout, wherever the step runs.
    workspace = os.environ.get("GITHUB_WORKSPACE")
    properties = {
        "file": os.path.relpath(path, workspace) if workspace else str(path),
        "line": str(change.position.line + 1),
        "col": str(change.position.column + 1),
        "title": change.rule.id,
    }
    written = ",".join(f"{key}={_escaped(value, ':,')}" for key, value in properties.items())
    return f"::{_level(change).replace('note', 'notice')} {written}::{_escaped(_sentence(change))}"


def _github(changes: Located) -> str:
    return "\n".join([*(_annotation(*located) for located in changes), *_summary(changes)])


FORMATS: dict[str, Callable[[Located], str]] = {"text": _text, "json": _json, "github": _github}
