"""`opsmith new`."""

from __future__ import annotations

import argparse
import keyword
import re
import shlex
import sys
from pathlib import Path

from opsmith import skeleton
from opsmith.commands import library_at
from opsmith.errors import Error
from opsmith_codegen import output
from opsmith_codegen.emit.files import library_files

SUMMARY = "make a library that builds, tests and installs as it stands"

_FILES = {
    "README.md": "README.md",
    "pyproject.toml": "pyproject.toml",
    "CMakeLists.txt": "CMakeLists.txt",
    ".gitignore": "gitignore",
    ".vscode/settings.json": "vscode.json",
    ".github/workflows/ci.yml": "ci.yml",
    "opdefs/softplus.yaml": "softplus.yaml",
    "opdefs/running_sum.yaml": "running_sum.yaml",
    "opdefs/running_sum.py": "running_sum.py",
    "kernels/running_sum.cc": "running_sum.cc",
}
_PACKAGES = (
    *("opsmith", "opsmith_codegen", "numpy", "ml_dtypes", "yaml", "jinja2", "hypothesis", "pip"),
    *("torch", "jax", "jaxlib", "onnx", "onnxscript", "onnxruntime"),
)
_CMAKE_TARGETS = ("all", "clean", "help", "install", "preinstall", "edit_cache", "rebuild_cache")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="it is made if need be")
    parser.add_argument("--name", help="what Python imports it as (default: the folder's name)")


def _objection(name: str) -> str | None:
    # The rule of Python's names and that of its distributions, together.
    if not re.fullmatch(r"[A-Za-z]([A-Za-z0-9_]*[A-Za-z0-9])?", name):
        return "a name has ASCII letters, digits and '_', starts with a letter and ends in no '_'"
    if keyword.iskeyword(name):
        return "that is a Python keyword"
    if name in sys.stdlib_module_names or name.lower() in _PACKAGES:
        return "Python has a module of that name"
    return "CMake has a target of that name" if name in _CMAKE_TARGETS else None


def run(args: argparse.Namespace) -> int:
    from importlib import metadata  # noqa: PLC0415

    from opsmith.skeleton.origin import Origin  # noqa: PLC0415
    from opsmith_codegen.schema import schema_text  # noqa: PLC0415

    folder: Path = args.folder
    name = re.sub(r"[-. ]+", "_", folder.resolve().name) if args.name is None else args.name
    if objection := _objection(name):
        raise Error(f"error: a library cannot be called '{name}': {objection}; pass --name")
    if taken := [str(folder / n) for n in ("opdefs", "generated") if (folder / n).exists()]:
        raise Error(f"error: nothing was written, as {taken[0]} is there already")
    origin = Origin.of(metadata.distribution("opsmith"))
    files = {
        folder / path: skeleton.render(template, name=name, origin=origin)
        for path, template in _FILES.items()
    }
    skeleton.write_new(files | {folder / "opsmith.schema.json": schema_text()})
    library = library_at(folder)
    output.write(library.layout.generated, library_files(library))
    print(f"made the library {name}; next, run `opsmith test {shlex.quote(str(folder))}`")
    return 0
