"""What a build compiles: each op's generated file with its kernel, and the shared sources."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from opsmith_codegen.diagnostics import Mistake, Report
from opsmith_codegen.emit import cpp
from opsmith_codegen.library import Library, files_under
from opsmith_codegen.op import Op


@dataclass(frozen=True)
class Unit:
    source: Path
    kernel: Path | None = None
    """The handwritten file that `source` includes, whose folder must be on its include path."""


def _kernel_file(op: Op, candidates: list[Path], library: Library) -> Path | None:
    promised = [member for member in op.family if "cpu" in member.spec.kernels]
    if not promised:
        return None
    found = [path for path in candidates if path.stem == op.name]
    if len(found) > 1:
        raise Mistake(
            op.spec.position, f"'{op.name}' has two kernel files: {found[0]} and {found[1]}"
        )
    text = found[0].read_text(encoding="utf-8", errors="replace") if found else ""
    missing = [m for m in promised if not re.search(rf"\b{cpp.identifier(m.name)}\b", text)]
    if not missing:
        return found[0]
    path = found[0] if found else (library.layout.kernels or library.layout.root) / f"{op.name}.cc"
    code = [f'#include "ops/{op.name}.h"', "namespace opsmith::ops {"]
    code += [f"{cpp.kernel_signature(member.spec)} {{\n}}" for member in missing]
    note = f"write it in {path}:\n\n" + "\n\n".join([*code, "}  // namespace opsmith::ops\n"])
    raise Mistake(op.spec.position, f"the CPU kernel of '{missing[0].name}' is missing", note)


def units(library: Library, generated: Path) -> list[Unit]:
    """Raises GenerationError if a spec promises a kernel that has not been written."""
    layout = library.layout
    files = (
        files_under(layout.kernels, ".cc") if layout.kernels else sorted(layout.root.glob("*.cc"))
    )
    report = Report()
    found = []
    for op in library.ops:
        with report.attempt():
            found.append(
                Unit(generated / "ops" / f"{op.name}.cc", _kernel_file(op, files, library))
            )
    report.finish()
    # A file that includes an op's header is a kernel, perhaps of an op that is gone or left out.
    for path in files if layout.kernels else ():
        if (
            f'"ops/{path.stem}.h"'.encode() not in path.read_bytes()
            and Unit(generated / "ops" / path.name, path) not in found
        ):
            found.append(Unit(path))
    return found
