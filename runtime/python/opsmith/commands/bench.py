"""`opsmith bench`."""

from __future__ import annotations

import argparse
import ast
import importlib.util
import re
from typing import Any

from opsmith.commands import add_path
from opsmith_codegen.dtypes import DTYPES

SUMMARY = "time each op beside its formula in NumPy and PyTorch, and beside the machine's limits"

_SIZES = ("small", "odd", "large")
_PEERS = ("numpy", "torch", "torch.compile", "jax")


def _dim(text: str) -> tuple[str, tuple[int, ...]]:
    if not (found := re.fullmatch(r"(\w+)=(\d+(?:[x,]\d+)*|)", text)):
        raise argparse.ArgumentTypeError(f"'{text}' is not like D=1024 or batch=8x512")
    return found[1], tuple(map(int, re.findall(r"\d+", found[2])))


def _attr(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"'{text}' is not like eps=1e-5 or layout=halves")
    try:
        return name, ast.literal_eval({"true": "True", "false": "False"}.get(value, value))
    except (ValueError, SyntaxError):
        return name, value


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive whole number")
    return int(text)


def add_method(parser: argparse.ArgumentParser) -> None:
    """The options that say how things are timed."""
    parser.add_argument("--threads", type=positive, help="for every engine (default: all cores)")
    parser.add_argument(
        "--timeout",
        type=positive,
        default=120,
        metavar="SECONDS",
        help="for one case in one engine (default: %(default)s)",
    )
    parser.add_argument(
        "--keep-memory",
        action="store_true",
        help="stop glibc from returning freed memory, so that no engine pays for page faults",
    )
    effort = parser.add_mutually_exclusive_group()
    effort.add_argument("--quick", action="store_true", help="take fewer, shorter samples")
    effort.add_argument(
        "--check", action="store_true", help="only see that all runs and agrees; times mean nothing"
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_path(parser)
    group = parser.add_argument_group("what is timed", "Each of these may be given more than once.")

    def several(name: str, text: str, **options: Any) -> None:
        group.add_argument(name, action="append", default=[], help=text, **options)

    several("--op", "only this op")
    several("--size", "only this size", choices=_SIZES)
    several("--dtype", "in place of float32", choices=DTYPES, metavar="DTYPE")
    several(
        "--dim", "fix a dim, or the shape of an input of any shape", type=_dim, metavar="D=8x64"
    )
    several("--attr", "in place of an attr's default", type=_attr, metavar="NAME=VALUE")
    several("--peer", "in place of numpy and, if installed, torch", choices=_PEERS)
    several("--through", "also call the op this way", choices=("Tensor", "program", "torch", "jax"))
    parser.add_argument("--compile", action="store_true", help="add torch.compile to the peers")
    parser.add_argument("--format", choices=("text", "json"), default="text")
    add_method(parser)


def run(args: argparse.Namespace) -> int:
    from opsmith.bench import library, timing  # noqa: PLC0415
    from opsmith.bench.contest import Referee  # noqa: PLC0415

    peers = args.peer or ["numpy", *["torch"] * bool(importlib.util.find_spec("torch"))]
    request = library.Request(
        args.path,
        args.op,
        list(dict.fromkeys(args.dtype)),
        args.size or _SIZES,
        dict(args.dim),
        dict(args.attr),
        list(dict.fromkeys(peers + ["torch.compile"] * args.compile)),
        list(dict.fromkeys(args.through)),
    )
    effort = timing.ONCE if args.check else timing.QUICK if args.quick else timing.FULL
    with Referee(args.threads, args.timeout, args.keep_memory, args.check) as referee:
        return 0 if library.run(request, referee, effort, args.format == "json") else 1
