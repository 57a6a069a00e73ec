"""`opsmith schema`."""

from __future__ import annotations

import argparse

from opsmith_codegen.schema import schema_text

SUMMARY = "print the JSON Schema of a spec, for completion in an editor"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(args: argparse.Namespace) -> int:
    print(schema_text(), end="")
    return 0
