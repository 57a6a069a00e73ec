"""What `opsmith bench` does: times the ops of a library against their own formulas."""

from __future__ import annotations

import importlib.util
import json
import statistics
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opsmith.bench import report
from opsmith.bench.call import Shape
from opsmith.bench.contest import Contest, Referee, describe_machine
from opsmith.bench.rows import Row, worst_first
from opsmith.bench.sizing import SIZES, settable
from opsmith.bench.spec_cases import attrs_for, built, cases_of, library_at, types_for
from opsmith.bench.timing import Effort
from opsmith.errors import Error
from opsmith.hosts._schema import schema_of
from opsmith.testing.sizes import InvalidCaseError
from opsmith_codegen.diagnostics import did_you_mean
from opsmith_codegen.model import Binding, Spec

_SECTION = "ops"


@dataclass(frozen=True)
class Request:
    path: Path
    ops: Sequence[str]
    dtypes: Sequence[str]
    sizes: Sequence[str]
    dims: Mapping[str, Shape]
    attrs: Mapping[str, Any]
    peers: Sequence[str]
    interfaces: Sequence[str]

    @property
    def engines(self) -> list[str]:
        return ["opsmith", *(f"opsmith.{name}" for name in self.interfaces), *self.peers]

    @property
    def frameworks(self) -> list[str]:
        named = (engine.partition(".")[0] for engine in (*self.peers, *self.interfaces))
        return sorted({"numpy", *named} - {"program", "Tensor"})


def _require_known(kind: str, given: Sequence[str], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            hint = (
                did_you_mean(name, known) or f"there are: {', '.join(sorted({*known})) or 'none'}"
            )
            raise Error(f"error: there is no {kind} named '{name}'; {hint}")


def _specs(request: Request) -> list[Spec]:
    library = library_at(request.path)
    names = [op.name for op in library.callable_ops]
    _require_known("op", request.ops, names)
    specs = [library.spec_of(name) for name in dict.fromkeys(request.ops or names)]
    if (only := library.layout.only) and not request.ops:
        specs = [spec for spec in specs if spec.position.source.path.samefile(only)]
    _require_known("dim", [*request.dims], [name for spec in specs for name in settable(spec)])
    _require_known("attr", [*request.attrs], [attr.name for spec in specs for attr in spec.attrs])
    for dtype in request.dtypes:
        if all(types_for(spec, dtype) is None for spec in specs):
            raise Error(f"error: none of these ops takes {dtype}")
    for framework in request.frameworks:
        if not importlib.util.find_spec(framework):
            raise Error(f"error: {framework} is not installed; run `pip install {framework}`")
    return specs


def _contests(request: Request, spec: Spec, types: Binding) -> list[Contest]:
    path, sizes = request.path, [SIZES[name] for name in request.sizes]
    schema = schema_of(built(path).__name__, spec.name)
    if any(attr.name in request.attrs for attr in spec.attrs):
        # A mistaken value is refused in the op's own words.
        schema.complete_attrs(attrs_for(path, spec, types, request.attrs))
    cases = cases_of(path, spec.name, types, sizes, request.dims, request.attrs)
    return [Contest(_SECTION, case, request.engines, request.peers) for case in cases]


def plan(request: Request) -> Iterator[Contest | Row]:
    """The row of an op that cannot be sized says so."""
    dtypes: Sequence[str | None] = request.dtypes or (None,)
    for spec in _specs(request):
        for types in (types_for(spec, dtype) for dtype in dtypes):
            try:
                yield from () if types is None else _contests(request, spec, types)
            except (InvalidCaseError, AssertionError) as error:
                advice = f"give some with --dim and --attr, or write sample(rng) in {spec.name}.py"
                reason = f"found no valid arguments ({error}); {advice}"
                yield Row(_SECTION, spec.name, errors={"opsmith": reason})
                break


def _text(machine: dict[str, Any], rows: Sequence[Row]) -> str:
    notes = []
    if ratios := [row.ratio for row in rows if row.ratio]:
        mean = statistics.geometric_mean(ratios)
        notes.append(f"Ratio: the fastest peer's time over opsmith's. Geometric mean: {mean:.2f}.")
    if unchecked := sum(row.ratio is None and not row.errors for row in rows):
        notes.append(f"With no peer, the results of {unchecked} rows were not checked.")
    notes += [*report.omissions(rows), *report.failures(rows)]
    return "\n\n".join([describe_machine(machine), report.table("Time", rows), "\n".join(notes)])


def run(request: Request, referee: Referee, effort: Effort, as_json: bool) -> bool:
    """Prints what was measured, even if interrupted. True if everything ran and agreed."""
    planned, rows = list(plan(request)), []
    if not planned:
        raise Error(f"{request.path}: error: there is no op to time")
    machine = referee.machine(["opsmith", *request.frameworks])
    try:
        for item in planned:
            rows.append(item if isinstance(item, Row) else referee.run(item, effort))
            if sys.stderr.isatty():
                print(f"[{len(rows)}/{len(planned)}] {report.progress(rows[-1])}", file=sys.stderr)
    except KeyboardInterrupt:
        print(f"stopped after {len(rows)} of {len(planned)} rows", file=sys.stderr)
    if as_json:
        listed = [row.to_json() for row in worst_first(rows)]
        print(json.dumps({"machine": machine, "rows": listed}, indent=1))
    elif rows:
        print(_text(machine, rows))
    return len(rows) == len(planned) and not any(row.errors for row in rows)
