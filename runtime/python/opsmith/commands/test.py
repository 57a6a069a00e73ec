"""`opsmith test`."""

from __future__ import annotations

import argparse
import secrets
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from opsmith.commands import add_path, library_at
from opsmith.errors import CheckError
from opsmith_codegen.model import DEVICES

SUMMARY = "check each op against its spec: values, gradients, shapes, checks and memory"


def _at_least(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"'{text}' is not a whole number of {least} or more")
        return int(text)

    return parse


def _seed(text: str) -> int:
    return secrets.randbelow(10**9) if text == "random" else _at_least(0)(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_path(parser)
    add, count = parser.add_argument, _at_least(1)
    add(
        "-k",
        "--op",
        dest="ops",
        action="append",
        metavar="NAME",
        help="only this op, or these ('conv*'); it may be repeated",
    )
    add("--seed", type=_seed, help="a number, or 'random' (default: 0)")
    add("-n", "--examples", type=count, metavar="N", help="cases for each dtype (default: 24)")
    add("-j", "--jobs", type=count, metavar="N", help="ops to test at once (default: the CPUs)")
    add(
        "--device",
        dest="devices",
        action="append",
        choices=DEVICES,
        help="(default: all there are)",
    )
    hosts = parser.add_mutually_exclusive_group()
    hosts.add_argument(
        "--host",
        dest="hosts",
        action="append",
        metavar="NAME",
        help="torch, jax or onnxruntime (default: all that are installed)",
    )
    hosts.add_argument(
        "--no-hosts", dest="hosts", action="store_const", const=[], help="test in none"
    )
    add("--timeout", type=count, metavar="SECONDS", help="when one case has hung (default: 60)")
    add("--junit", type=Path, metavar="FILE", help="also write JUnit XML")


def _show_progress(done: int, total: int) -> None:
    if sys.stderr.isatty():
        line = f"{done} of {total} checks" if done < total else ""
        print(f"\r\033[K{line}", end="", file=sys.stderr, flush=True)


def run(args: argparse.Namespace) -> int:
    from opsmith.testing import Options, check_library, hosts  # noqa: PLC0415

    installed = hosts.installed()
    for host in args.hosts or ():
        if host not in installed:
            known = ", ".join(installed) or "none"
            raise CheckError(f"error: '{host}' is not one of the installed hosts ({known})")
    given: dict[str, Any] = {"hosts": installed}
    for name in ("seed", "examples", "ops", "devices", "hosts", "jobs", "timeout"):
        if (value := getattr(args, name)) is not None:
            given[name] = list(dict.fromkeys(value)) if isinstance(value, list) else value
    report = check_library(library_at(args.path), Options(**given), _show_progress)
    print(report.text())
    if args.junit:
        args.junit.parent.mkdir(parents=True, exist_ok=True)
        args.junit.write_bytes(report.junit())
    return 0 if report.ok else 1
