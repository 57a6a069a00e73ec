"""`opsmith cmakedir`."""

from __future__ import annotations

import argparse

from opsmith import paths

SUMMARY = "print the folder to give CMake as opsmith_ROOT"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(args: argparse.Namespace) -> int:
    print(paths.installed().cmake_package)
    return 0
