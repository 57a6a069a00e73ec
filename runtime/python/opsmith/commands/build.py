"""`opsmith build`."""

from __future__ import annotations

import argparse
from pathlib import Path

from opsmith.commands import add_path, count, library_at

SUMMARY = "compile the library into the cache"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_path(parser)


def run(args: argparse.Namespace) -> int:
    from opsmith.builder import load  # noqa: PLC0415

    library = library_at(args.path)
    print(f"built {count(library.ops)} in {Path(load(library).__file__ or '').parent}")
    return 0
