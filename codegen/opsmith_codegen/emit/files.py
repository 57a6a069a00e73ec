"""Every generated file of a library, by its path under `generated/`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import PurePath

from opsmith_codegen.emit import header, python, reference, registration
from opsmith_codegen.emit.hosts import HOSTS
from opsmith_codegen.emit.outline import Outline, outlines
from opsmith_codegen.emit.render import render
from opsmith_codegen.library import Library, deep_recursion
from opsmith_codegen.op import Op


@deep_recursion()
def _op_runtime_files(op: Op, library: Library) -> dict[str, str]:
    sources = registration.registration(op, library)
    files = {
        f"ops/{op.name}.h": header.header(op),
        **{f"ops/{op.name}{suffix}": text for suffix, text in sources.items()},
    }
    return files if op.spec.is_control else files | {f"python/_{op.name}.py": python.module(op)}


def op_files(op: Op, library: Library) -> dict[str, str]:
    if op.spec.is_control:
        return _op_runtime_files(op, library) | {f"docs/{op.name}.md": reference.entry(op)}
    layout = library.layout
    specs = PurePath(os.path.relpath(layout.specs.absolute(), layout.generated.absolute()))
    return _op_runtime_files(op, library) | {
        f"tests/{op.name}_test.cc": render("test.cc", op.spec, op=op),
        f"tests/test_{op.name}.py": render(
            "test.py", op.spec, op=op, specs=ascii(f"../{specs.as_posix()}")
        ),
        f"docs/{op.name}.md": reference.entry(op),
    }


def _shared_runtime_files(ops: Sequence[Outline]) -> dict[str, str]:
    imports = sorted({item for op in ops for item in op.imports.items()})
    functions = [op for op in ops if not op.is_control]
    return {
        "library.cc": render("library.cc", None, ops=ops, imports=imports),
        "python/__init__.py": render("package.py", None, ops=functions),
        "python/__init__.pyi": render(
            "package.pyi", None, ops=functions, function="array_function"
        ),
        "python/layers.pyi": render("package.pyi", None, ops=functions, function="layer"),
        **{f"python/{h.name}.py": render("host.py", None, ops=functions, host=h) for h in HOSTS},
    }


def shared_files(ops: Sequence[Outline]) -> dict[str, str]:
    rows = [(op.name, op.summary.replace("|", "\\|")) for op in ops]
    return _shared_runtime_files(ops) | {"docs/README.md": render("index.md", None, rows=rows)}


def runtime_files(library: Library) -> dict[str, str]:
    """Those that are compiled or imported."""
    files = _shared_runtime_files(outlines(library))
    for op in library.ops:
        files |= _op_runtime_files(op, library)
    return files


def library_files(library: Library) -> dict[str, str]:
    files = shared_files(outlines(library))
    for op in library.ops:
        files |= op_files(op, library)
    return files
