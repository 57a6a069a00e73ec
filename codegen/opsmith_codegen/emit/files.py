"""Every generated file of a library, by its path under `generated/`."""

from __future__ import annotations

import os
from pathlib import PurePath

from opsmith_codegen.emit import header, python, reference, registration
from opsmith_codegen.emit.render import render
from opsmith_codegen.library import Library
from opsmith_codegen.op import Op


def runtime_files(library: Library) -> dict[str, str]:
    """Those that are compiled or imported."""
    ops = library.ops
    callees = (callee for op in ops for callee in registration.callees(op))
    imports = {c.name: c.spec.version for c in callees if not library.owns(c.spec)}
    files = {
        "library.cc": render("library.cc", None, ops=ops, imports=sorted(imports.items())),
        "python/__init__.py": render("package.py", None, ops=ops),
        "python/__init__.pyi": render("package.pyi", None, ops=ops, function="array_function"),
        "python/layers.pyi": render("package.pyi", None, ops=ops, function="layer"),
    }
    for op in ops:
        files[f"ops/{op.name}.h"] = header.header(op)
        files[f"ops/{op.name}.cc"] = registration.registration(op, library)
        files[f"python/_{op.name}.py"] = python.module(op)
    return files


def _summary(op: Op) -> str:
    return " ".join(op.spec.doc.split("\n\n")[0].split()).replace("|", "\\|")


def library_files(library: Library) -> dict[str, str]:
    layout, files = library.layout, runtime_files(library)
    specs = PurePath(
        os.path.relpath(layout.specs.absolute(), layout.generated.absolute())
    ).as_posix()
    for op in library.ops:
        files[f"tests/{op.name}_test.cc"] = render("test.cc", op.spec, op=op)
        files[f"tests/test_{op.name}.py"] = render(
            "test.py", op.spec, op=op, specs=ascii(f"../{specs}")
        )
        files[f"docs/{op.name}.md"] = reference.entry(op)
    files["docs/README.md"] = render(
        "index.md", None, rows=[(op.name, _summary(op)) for op in library.ops]
    )
    return files
