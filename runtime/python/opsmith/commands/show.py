"""`opsmith show`."""

from __future__ import annotations

import argparse
from pathlib import Path

from opsmith import paths
from opsmith.commands import add_path, library_at
from opsmith_codegen.diagnostics import GenerationError, did_you_mean
from opsmith_codegen.emit import reference

SUMMARY = "print an op's signature, checks, gradient, and what was fused"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("op", metavar="OP", help="an op's name, or its spec file")
    add_path(parser, default=None)


def run(args: argparse.Namespace) -> int:
    if Path(args.op).is_file():
        library = library_at(Path(args.op))
        wanted = library.layout.only or library.layout.specs
        ops = [op for op in library.ops if op.spec.position.source.path.samefile(wanted)]
    else:
        has_own = args.path is not None or Path("opdefs").is_dir()
        places = [*([args.path or Path()] if has_own else []), paths.BUILTIN_SPECS]
        known = {op.name: op for place in reversed(places) for op in library_at(place).ops}
        if args.op not in known:
            hint = did_you_mean(args.op, known)
            raise GenerationError(
                f"error: there is no op named '{args.op}'{f'; {hint}' if hint else ''}"
            )
        ops = [known[args.op]]
    print("\n\n".join(map(reference.describe_op, ops)))
    return 0
