"""The subcommands. Each module has `SUMMARY`, `add_arguments(parser)` and `run(args)`.

All are imported to parse any command line, even before anything is compiled, so each imports what
is compiled or slow to load inside `run`.
"""

from __future__ import annotations

import argparse
from collections.abc import Sized
from pathlib import Path

from opsmith import paths
from opsmith_codegen.library import Layout, Library


def add_path(parser: argparse.ArgumentParser, default: Path | None = Path()) -> None:
    parser.add_argument(
        "path",
        metavar="PATH",
        nargs="?",
        type=Path,
        default=default,
        help="a spec file or a library's folder (default: .)",
    )


def library_at(path: Path) -> Library:
    return Library(Layout.at(path), paths.BUILTIN_SPECS)


def count(ops: Sized) -> str:
    return f"{len(ops)} op{'s' * (len(ops) != 1)}"
