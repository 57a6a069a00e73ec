"""The `opsmith` command. `check`, `generate` and `show` need nothing compiled."""

from __future__ import annotations

import argparse
import io
import sys
from collections.abc import Sequence, Sized
from dataclasses import replace
from pathlib import Path

from opsmith import paths
from opsmith.errors import Error
from opsmith_codegen import incremental, output
from opsmith_codegen.diagnostics import GenerationError, did_you_mean
from opsmith_codegen.emit import reference
from opsmith_codegen.emit.files import library_files
from opsmith_codegen.library import Layout, Library


def _library(path: Path) -> Library:
    return Library(Layout.at(path), paths.BUILTIN_SPECS)


def _count(ops: Sized) -> str:
    return f"{len(ops)} op{'s' * (len(ops) != 1)}"


def _check(args: argparse.Namespace) -> int:
    library = _library(args.path)
    library_files(library)
    print(f"{_count(library.ops)}, no mistakes")
    return 0


def _generate(args: argparse.Namespace) -> int:
    layout = replace(Layout.at(args.path), only=None)
    folder = layout.generated
    if not args.check:
        ops, files = incremental.generate(layout, paths.BUILTIN_SPECS, paths.cache_folder())
        print(f"{_count(ops)}; {len(output.write(folder, files))} files changed in {folder}")
        return 0
    # A check trusts no cache.
    library = Library(layout, paths.BUILTIN_SPECS)
    if differences := output.diff(folder, library_files(library)):
        print(differences)
        print(f"error: {folder} is not current; run `opsmith generate`", file=sys.stderr)
        return 1
    print(f"{_count(library.ops)}; {folder} is current")
    return 0


def _build(args: argparse.Namespace) -> int:
    from opsmith.builder import load  # noqa: PLC0415

    library = _library(args.path)
    print(f"built {_count(library.ops)} in {Path(load(library).__file__ or '').parent}")
    return 0


def _test(args: argparse.Namespace) -> int:
    from opsmith.testing import run_library  # noqa: PLC0415

    return 0 if run_library(_library(args.path)) else 1


def _show(args: argparse.Namespace) -> int:
    if Path(args.op).is_file():
        library = _library(Path(args.op))
        wanted = library.layout.only or library.layout.specs
        ops = [op for op in library.ops if op.spec.position.source.path.samefile(wanted)]
    else:
        has_own = args.path is not None or Path("opdefs").is_dir()
        places = [*([args.path or Path()] if has_own else []), paths.BUILTIN_SPECS]
        known = {op.name: op for place in reversed(places) for op in _library(place).ops}
        if args.op not in known:
            hint = did_you_mean(args.op, known)
            raise GenerationError(
                f"error: there is no op named '{args.op}'{f'; {hint}' if hint else ''}"
            )
        ops = [known[args.op]]
    print("\n\n".join(map(reference.describe_op, ops)))
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="opsmith", description="Write a tensor op once, as a YAML spec."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, run, summary in (
        ("check", _check, "report every mistake in the specs"),
        ("generate", _generate, "write the library's generated/ folder"),
        ("build", _build, "compile the library into the cache"),
        ("test", _test, "check each op's values, shapes and gradients"),
        ("show", _show, "print an op's signature, checks, gradient, and what was fused"),
    ):
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(run=run)
        if run is _show:
            command.add_argument("op", metavar="OP", help="an op's name, or its spec file")
        default = None if run is _show else Path()
        command.add_argument(
            "path",
            metavar="PATH",
            nargs="?",
            type=Path,
            default=default,
            help="a spec file or a library's folder (default: .)",
        )
        if run is _generate:
            command.add_argument(
                "--check", action="store_true", help="print a diff and exit 1 if it is not current"
            )
    args = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A spec's text may hold what the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return int(args.run(args))
    except (GenerationError, Error, OSError) as error:
        print(error, file=sys.stderr)
        return 1
