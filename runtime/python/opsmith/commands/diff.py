"""`opsmith diff`."""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

from opsmith import paths
from opsmith_codegen.diagnostics import GenerationError

SUMMARY = "say whom each change to the specs breaks; exit 1 unless it is allowed"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    either = "a spec file, a library's folder, a git ref, or REF:PATH"
    parser.add_argument("old", metavar="OLD", help=either)
    parser.add_argument("new", metavar="NEW", nargs="?", default=".", help=f"{either} (default: .)")
    parser.add_argument(
        "path",
        metavar="PATH",
        nargs="?",
        type=Path,
        help="where the library is in a ref (default: the path of the other side, or .)",
    )
    parser.add_argument("--format", choices=("text", "json", "github"), default="text")


def run(args: argparse.Namespace) -> int:
    from opsmith_codegen.changes import compare, formats, revisions  # noqa: PLC0415

    with tempfile.TemporaryDirectory() as scratch:
        try:
            old, new = revisions.revisions(
                args.old, args.new, args.path, paths.BUILTIN_SPECS, Path(scratch).resolve()
            )
            changes = compare.compare(old, new)
        except (GenerationError, OSError) as error:
            print(error, file=sys.stderr)
            return 2
    located = [(c, new.shown(old.shown(c.position.source.path))) for c in changes]
    print(formats.FORMATS[args.format](located))
    return int(any(change.fails for change in changes))
