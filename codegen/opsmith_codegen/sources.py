"""What a build compiles: each op's generated file with its kernel, and the shared sources."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from opsmith_codegen.diagnostics import Mistake, Report
from opsmith_codegen.emit import cpp
from opsmith_codegen.emit.outline import Outline
from opsmith_codegen.emit.target import CPU, CUDA, Target
from opsmith_codegen.library import Layout, files_under


@dataclass(frozen=True)
class Unit:
    source: Path
    kernel: Path | None = None
    """The handwritten file that `source` includes, whose folder must be on its include path."""


def _kernel_file(
    op: Outline, candidates: list[Path], layout: Layout, target: Target
) -> Path | None:
    kernels = op.kernels[target]
    if not kernels:
        return None
    found = [path for path in candidates if path.stem == op.name]
    if len(found) > 1:
        raise Mistake(op.position, f"'{op.name}' has two kernel files: {found[0]} and {found[1]}")
    text = found[0].read_text(encoding="utf-8", errors="replace") if found else ""
    missing = [name for name in kernels if not re.search(rf"\b{cpp.identifier(name)}\b", text)]
    if not missing:
        return found[0]
    path = found[0] if found else (layout.kernels or layout.root) / f"{op.name}{target.suffix}"
    code = [f'#include "ops/{op.name}.h"', "namespace opsmith::ops {"]
    code += [f"{kernels[name]} {{\n}}" for name in missing]
    note = f"write it in {path}:\n\n" + "\n\n".join([*code, "}  // namespace opsmith::ops\n"])
    raise Mistake(op.position, f"the {target.title} kernel of '{missing[0]}' is missing", note)


def units(
    ops: Sequence[Outline], layout: Layout, generated: Path, target: Target = CPU
) -> list[Unit]:
    """Raises GenerationError if a spec promises a kernel that has not been written."""
    suffix = target.suffix
    files = (
        files_under(layout.kernels, suffix)
        if layout.kernels
        else sorted(layout.root.glob(f"*{suffix}"))
    )
    report = Report()
    found = []
    for op in (op for op in ops if target in op.kernels):
        with report.attempt():
            kernel = _kernel_file(op, files, layout, target)
            found.append(Unit(generated / "ops" / f"{op.name}{suffix}", kernel))
    report.finish()
    # A file that includes an op's header is a kernel, perhaps of an op that is gone or left out.
    for path in files if layout.kernels else ():
        if (
            f'"ops/{path.stem}.h"'.encode() not in path.read_bytes()
            and Unit(generated / "ops" / path.name, path) not in found
        ):
            found.append(Unit(path))
    seen = {path.resolve() for path in files}
    for path in layout.settings.sources():
        if (path.suffix == CUDA.suffix) == (target is CUDA) and path.resolve() not in seen:
            seen.add(path.resolve())
            found.append(Unit(path))
    return found
