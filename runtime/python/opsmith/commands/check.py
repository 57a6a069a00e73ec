"""`opsmith check`."""

from __future__ import annotations

import argparse

from opsmith.commands import add_path, count, library_at
from opsmith_codegen.emit.files import library_files

SUMMARY = "report every mistake in the specs"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_path(parser)


def run(args: argparse.Namespace) -> int:
    library = library_at(args.path)
    library_files(library)
    print(f"{count(library.ops)}, no mistakes")
    return 0
