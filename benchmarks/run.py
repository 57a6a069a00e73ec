"""Times opsmith beside its peers, checks that the results agree, and prints Markdown tables."""

from __future__ import annotations

import argparse
import os
import pickle
import re
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import edit_loop
import memory
import numpy as np
from cases import CHAIN, Case

ENGINES = {
    "opsmith": ("calls", "kernels", "training", "formulas"),
    "opsmith.Tensor": ("calls",),
    "numpy": ("calls", "kernels"),
    "torch": ("calls", "kernels", "training", "formulas"),
    "onnxruntime": ("calls", "kernels"),
    "torch.compile": ("formulas",),
    "jax": ("formulas",),
}
RIVALS = {
    "calls": ("numpy", "onnxruntime"),
    "kernels": ("torch", "onnxruntime"),
    "training": ("torch",),
    "formulas": ("torch.compile", "jax"),
}
"""Each ratio is against the fastest of these."""

KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**31), "MALLOC_TRIM_THRESHOLD_": str(2**32)}
Times = dict[Case, dict[str, float]]


def check_agreement(case: Case, engine: str, ours: list[Any], theirs: list[Any]) -> None:
    tolerance = {"float16": 5e-3, "bfloat16": 4e-2}.get(case.dtype, 2e-4)
    for mine, other in zip(ours, theirs, strict=True):
        scale = np.sqrt(np.nanmean(other**2))
        is_close = np.isclose(mine, other, tolerance, tolerance * scale, equal_nan=True)
        # A quantised value may fall on either side of a half.
        if is_close.mean() < (0.99 if case.op == "quantize_per_token" else 1):
            raise SystemExit(f"{case.name}: opsmith and {engine} disagree")


def measure(pattern: str, rounds: int, environment: dict[str, str]) -> Times:
    times: Times = defaultdict(dict)
    ours: dict[Case, list[Any]] = {}
    for _ in range(rounds):
        for engine, groups in ENGINES.items():
            print(f"timing {engine}", file=sys.stderr)
            with tempfile.NamedTemporaryFile() as file:
                command = [sys.executable, str(Path(__file__).with_name("worker.py")), engine]
                subprocess.run(
                    [*command, ",".join(groups), pattern, file.name], env=environment, check=True
                )
                results = pickle.load(file)
            for case, (seconds, values) in results.items():
                check_agreement(case, engine, ours.setdefault(case, values), values)
                each = seconds / (CHAIN if case.op == "chain" else 1)
                times[case][engine] = min(each, times[case].get(engine, each))
    return times


def _microseconds(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1e6:,.0f}" if seconds >= 1e-4 else f"{seconds * 1e6:.3g}"


def print_group(group: str, times: Times) -> None:
    engines = [engine for engine, groups in ENGINES.items() if group in groups]
    rows = {case: row for case, row in times.items() if case.group == group}

    def ratio(case: Case, rivals: tuple[str, ...] = RIVALS[group]) -> float:
        return (
            min(rows[case][rival] for rival in rivals if rival in rows[case])
            / rows[case]["opsmith"]
        )

    if not rows:
        return
    print(f"\n| {group.title()}, µs | {' | '.join(engines)} | Ratio |")
    print("|---|" + "--:|" * (len(engines) + 1))
    for case in sorted(rows, key=ratio):
        cells = " | ".join(_microseconds(rows[case].get(engine)) for engine in engines)
        print(f"| {case.name} | {cells} | {ratio(case):.2f} |")
    print(f"\nRatio: the time of the faster of {' and '.join(RIVALS[group])}, over opsmith's.")
    means: dict[str, list[float]] = defaultdict(list)
    for case in rows:
        if group == "kernels":
            means["against PyTorch"].append(ratio(case, ("torch",)))
        elif group == "formulas":
            means["with backward" if case.with_backward else "forward"].append(ratio(case))
    for title, ratios in sorted(means.items()):
        print(f"Geometric mean, {title}: {statistics.geometric_mean(ratios):.2f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "pattern",
        nargs="?",
        default="",
        help="only the cases whose group or name matches; or 'memory', or 'edit'",
    )
    parser.add_argument("--rounds", type=int, default=3, help="the lowest median of these counts")
    parser.add_argument(
        "--keep-memory",
        action="store_true",
        help="stop glibc from returning freed memory, so that no engine pays for page faults",
    )
    args = parser.parse_args()
    if args.pattern not in ("edit", "memory"):
        times = measure(
            args.pattern, args.rounds, os.environ | (KEEP_MEMORY if args.keep_memory else {})
        )
        for group in RIVALS:
            print_group(group, times)
    if re.search(args.pattern, "memory"):
        print("\n| Memory, KiB | Inputs and results | Peak beyond them |\n|---|--:|--:|")
        for title, needed, extra in memory.measure():
            print(f"| {title} | {needed / 1024:,.0f} | {extra / 1024:,.0f} |")
    if re.search(args.pattern, "edit"):
        print("\n| Edit loop | Seconds |\n|---|--:|")
        for title, seconds in edit_loop.measure():
            print(f"| {title} | {seconds:.2f} |")


if __name__ == "__main__":
    main()
