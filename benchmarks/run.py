"""Times opsmith beside its peers and the machine's limits, and checks that the results agree."""

from __future__ import annotations

import argparse
import re
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import chart
import contests
import edit_loop
import memory
import scale
import scores
import with_cpp
from results import Results
from task import Task

import opsmith
from opsmith.bench import report, timing
from opsmith.bench.contest import KEEP, Contest, Referee
from opsmith.bench.rows import Row
from opsmith.commands.bench import add_method, positive

SECTIONS = ("calls", "training", "memory", "loops", "kernels", "formulas", "edit", "scale")
ON_REQUEST = ("drawn", "build")
_PEERS = ("numpy", "torch", "onnxruntime", "jax")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    names = ", ".join(SECTIONS)
    add("sections", nargs="*", metavar="SECTION", help=f"{names}; only if named: drawn, build")
    add("-k", dest="pattern", default="", help="only the rows whose name this regex is found in")
    add("--without", metavar="REGEX", help="leave out the other engines that this matches in full")
    add("--seed", type=positive, help="draw other sizes, and add the section of drawn formulas")
    add("--rounds", type=positive, default=1, help="the lowest median of these counts")
    add("--minutes", type=float, help="start no row after this long")
    add("--full", action="store_true", help="sample the kernels as fully as the other sections")
    add_method(parser)
    add("--output", type=Path, metavar="FILE", help="for the rows (default: in build/bench/)")
    add("--report", type=Path, nargs="+", metavar="FILE", help="time nothing; merge saved runs")
    add("--rows", type=positive, default=20, help="how many of each table's worst are printed")
    add("--chart", type=Path, metavar="FILE", help="for the SVG (default: beside the rows)")
    return parser


def _section(name: str, args: argparse.Namespace) -> Iterable[Contest | Task]:
    match name:
        case "calls":
            return contests.calls()
        case "memory":
            return memory.tasks(args.seed)
        case "edit":
            return edit_loop.tasks(args.check)
        case "scale":
            return scale.tasks(args.check)
        case "build":
            return [edit_loop.CLEAN_BUILD]
        case "drawn":
            return contests.drawn_formulas(args.seed or 0, with_cpp.BUILD / "bench/drawn")
    return contests.of_cases(name, args.seed)


def _plan(args: argparse.Namespace) -> Iterator[Contest | Task]:
    def stays(engine: str) -> bool:
        is_needless = args.keep_memory and engine.endswith(KEEP)
        return not (is_needless or re.fullmatch(args.without or "", engine))

    for section in dict.fromkeys(args.sections or [*SECTIONS, *["drawn"] * bool(args.seed)]):
        for item in _section(section, args):
            if not re.search(args.pattern, item.name):
                continue
            if isinstance(item, Contest):
                yield replace(item, engines=[item.engines[0], *filter(stays, item.engines[1:])])
            else:
                yield item


def _measure(item: Contest | Task, referee: Referee, args: argparse.Namespace) -> Iterator[Row]:
    is_quick = args.quick or (item.section == "kernels" and not args.full)
    effort = timing.ONCE if args.check else timing.QUICK if is_quick else timing.FULL
    try:
        if isinstance(item, Contest):
            yield referee.run(item, effort, args.rounds)
        else:
            yield from item.measure(referee)
    except Exception as error:
        yield Row(item.section, item.name, errors={"its task": f"{type(error).__name__}: {error}"})


def _run(args: argparse.Namespace, output: Path) -> tuple[Results, bool]:
    """The results, and whether all that was asked for is among them."""
    if not (plan := list(_plan(args))):
        raise SystemExit(f"error: no row matches '{args.pattern}'")
    if any("c++" in e for item in plan if isinstance(item, Contest) for e in item.engines):
        with_cpp.build()
    with Referee(args.threads, args.timeout, args.keep_memory, args.check) as referee:
        results = Results(referee.machine(_PEERS) | {"seed": args.seed, "is_check": args.check})
        results.start(output)
        started, done = time.monotonic(), 0
        try:
            for item in plan:
                if args.minutes is not None and time.monotonic() - started > 60 * args.minutes:
                    break
                for row in _measure(item, referee, args):
                    results.add(row, output)
                    place = f"{done + 1}/{len(plan)}, {time.monotonic() - started:.0f} s"
                    print(f"[{place}] {report.progress(row)}", file=sys.stderr)
                done += 1
        except KeyboardInterrupt:
            pass
    if done < len(plan):
        left = ", ".join(dict.fromkeys(item.section for item in plan[done:]))
        print(f"stopped after {done} of {len(plan)}; unfinished: {left}", file=sys.stderr)
    return results, done == len(plan)


def main(argv: list[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    if unknown := [name for name in args.sections if name not in SECTIONS + ON_REQUEST]:
        parser.error(f"there is no section '{unknown[0]}'; to pick rows by name, use -k")
    stamp = time.strftime("%Y%m%d-%H%M%S")
    output = args.output or with_cpp.BUILD / f"bench/{stamp}{'-report' * bool(args.report)}.jsonl"
    try:
        results, is_whole = (Results.read(args.report), True) if args.report else _run(args, output)
    except (opsmith.Error, OSError, re.error) as error:
        raise SystemExit(f"error: {str(error).removeprefix('error: ')}") from None
    print(results.text(args.rows))
    tables, picture = output.with_suffix(".md"), args.chart or output.with_suffix(".svg")
    tables.parent.mkdir(parents=True, exist_ok=True)
    tables.write_text(results.text() + "\n", encoding="utf-8")
    svg = chart.draw(list(scores.scores(results.rows)), results.caption.splitlines()[0])
    picture.write_text(svg, encoding="utf-8")
    print(f"\nAll rows are in {tables}, and the chart is {picture}.")
    return 0 if is_whole and not any(row.errors for row in results.rows) else 1


if __name__ == "__main__":
    sys.exit(main())
