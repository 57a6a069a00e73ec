"""`opsmith test`."""

from __future__ import annotations

import argparse

from opsmith.commands import add_path, library_at

SUMMARY = "check each op's values, shapes and gradients"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_path(parser)


def run(args: argparse.Namespace) -> int:
    from opsmith.testing import run_library  # noqa: PLC0415

    return 0 if run_library(library_at(args.path)) else 1
