"""The results of a run, as a table and as JUnit XML."""

from __future__ import annotations

import itertools
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple
from xml.etree import ElementTree

from opsmith.testing.failure import Failure

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Task(NamedTuple):
    """One cell of the table."""

    op: str
    check: str
    """One of the op's own checks, or a host."""
    device: str = "cpu"

    @property
    def column(self) -> str:
        return self.check if self.device == "cpu" else f"{self.device} {self.check}"


@dataclass(frozen=True)
class Result:
    task: Task
    seconds: float = 0
    cases: int = 0
    notes: Sequence[str] = ()
    failure: Failure | None = None
    skipped: str | None = None
    """The reason, if it was."""

    @property
    def cell(self) -> str:
        if self.failure:
            return "FAIL"
        return "skip" if self.skipped is not None else f"ok {self.cases or ''}".rstrip()


@dataclass(frozen=True)
class Report:
    library: str
    seed: int
    columns: Sequence[str]
    results: Sequence[Result]
    """Those of one op are together."""

    @property
    def ok(self) -> bool:
        return not any(result.failure for result in self.results)

    def _by_op(self) -> dict[str, list[Result]]:
        groups = itertools.groupby(self.results, lambda result: result.task.op)
        return {op: list(results) for op, results in groups}

    def _table(self) -> str:
        rows = [["op", *self.columns, ""]]
        for op, results in self._by_op().items():
            cells = {result.task.column: result.cell for result in results}
            kinds = dict.fromkeys(result.failure.kind for result in results if result.failure)
            rows.append([op, *(cells.get(name, "-") for name in self.columns), ", ".join(kinds)])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def _notes(self) -> str:
        """Ops that have the same one share a line."""
        ops: dict[tuple[str, str], list[str]] = {}
        for result in self.results:
            skipped = [] if result.skipped is None else [f"skipped: {result.skipped}"]
            for note in (*result.notes, *skipped):
                ops.setdefault((result.task.column, note), []).append(result.task.op)
        return "\n".join(
            f"note: {', '.join(names)}: {column}: {note}" for (column, note), names in ops.items()
        )

    def text(self) -> str:
        """The failures come last, where they are seen."""
        failures = [
            f"FAIL {r.task.op}: {r.task.column}\n{textwrap.indent(str(r.failure), '  ')}"
            for r in self.results
            if r.failure
        ]
        ops = self._by_op()
        failed = sum(any(result.failure for result in results) for results in ops.values())
        skipped = sum(all(r.skipped is not None for r in results) for results in ops.values())
        counts = f"{len(ops) - failed - skipped} passed, {failed} failed"
        counts += f", {skipped} skipped" * bool(skipped)
        total = f"{counts} ({sum(r.cases for r in self.results):,} cases, seed {self.seed})"
        return "\n\n".join(filter(None, [self._table(), self._notes(), *failures, total]))

    def junit(self) -> bytes:
        """A suite for each op, with a test for each cell."""
        root = _element(None, "testsuites", name=self.library, **_totals(self.results))
        for op, results in self._by_op().items():
            suite = _element(root, "testsuite", name=op, **_totals(results))
            _element(_element(suite, "properties"), "property", name="seed", value=self.seed)
            for result in results:
                names = {"classname": f"{self.library}.{op}", "name": result.task.column}
                test = _element(suite, "testcase", **names, time=f"{result.seconds:.3f}")
                if failure := result.failure:
                    summary = failure.message.partition("\n")[0]
                    _element(test, "failure", str(failure), type=failure.kind, message=summary)
                if result.skipped is not None:
                    _element(test, "skipped", message=result.skipped)
                if result.notes:
                    _element(test, "system-out", "\n".join(result.notes))
        ElementTree.indent(root)
        return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _totals(results: Sequence[Result]) -> dict[str, str]:
    return {
        "tests": str(len(results)),
        "failures": str(sum(result.failure is not None for result in results)),
        "errors": "0",
        "skipped": str(sum(result.skipped is not None for result in results)),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }


def _element(
    parent: ElementTree.Element | None, tag: str, text: str | None = None, /, **attributes: object
) -> ElementTree.Element:
    def legal(value: object) -> str:
        """A kernel's message may hold characters that XML cannot."""
        return _NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], str(value))

    element = ElementTree.Element(tag, {name: legal(value) for name, value in attributes.items()})
    element.text = text and legal(text)
    if parent is not None:
        parent.append(element)
    return element
