"""The `opsmith` command. Each of its subcommands is a module of `opsmith.commands`."""

from __future__ import annotations

import argparse
import importlib
import io
import pkgutil
import sys
from collections.abc import Sequence

from opsmith import commands
from opsmith.errors import Error
from opsmith_codegen.diagnostics import GenerationError


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="opsmith", description="Write a tensor op once, as a YAML spec."
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for found in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{found.name}")
        subparser = subparsers.add_parser(
            found.name, help=module.SUMMARY, description=module.SUMMARY
        )
        subparser.set_defaults(run=module.run)
        module.add_arguments(subparser)
    args = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A spec's text may hold what the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return int(args.run(args))
    except (GenerationError, Error, OSError) as error:
        print(error, file=sys.stderr)
        return 1
