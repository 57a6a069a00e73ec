"""`opsmith generate`."""

from __future__ import annotations

import argparse
import sys
from dataclasses import replace

from opsmith import paths
from opsmith.commands import add_path, count
from opsmith_codegen import incremental, output
from opsmith_codegen.emit.files import library_files
from opsmith_codegen.library import Layout, Library

SUMMARY = "write the library's generated/ folder"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_path(parser)
    parser.add_argument(
        "--check", action="store_true", help="print a diff and exit 1 if it is not current"
    )


def run(args: argparse.Namespace) -> int:
    layout = replace(Layout.at(args.path), only=None)
    folder = layout.generated
    if not args.check:
        ops, files = incremental.generate(layout, paths.BUILTIN_SPECS, paths.cache_folder())
        print(f"{count(ops)}; {len(output.write(folder, files))} files changed in {folder}")
        return 0
    # A check trusts no cache.
    library = Library(layout, paths.BUILTIN_SPECS)
    if differences := output.diff(folder, library_files(library)):
        print(differences)
        print(f"error: {folder} is not current; run `opsmith generate`", file=sys.stderr)
        return 1
    print(f"{count(library.ops)}; {folder} is current")
    return 0
