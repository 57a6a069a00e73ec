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
from case import Case
from cases import CHAIN, RANDOM

ENGINES = {
    "opsmith": ("calls", "kernels", "loops", "training", "formulas"),
    "opsmith.Tensor": ("calls",),
    "numpy": ("calls", "kernels"),
    "torch": ("calls", "kernels", "loops", "training", "formulas"),
    "onnxruntime": ("calls", "kernels", "loops"),
    "torch.compile": ("formulas",),
    "jax": ("formulas",),
}
RIVALS = {
    "calls": ("numpy", "onnxruntime"),
    "kernels": ("torch", "onnxruntime"),
    "loops": ("torch", "onnxruntime"),
    "training": ("torch",),
    "formulas": ("torch.compile", "jax"),
}
"""Each ratio is against the fastest of these."""

KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**31), "MALLOC_TRIM_THRESHOLD_": str(2**32)}
Times = dict[Case, dict[str, float]]


def agree(case: Case, ours: list[Any], theirs: list[Any]) -> bool:
    if [x.shape for x in ours] != [x.shape for x in theirs]:
        return False
    tolerance = {"float16": 5e-3, "bfloat16": 4e-2}.get(case.dtype, 2e-4)
    if case.op in RANDOM:
        tolerance = 0.05  # For the mean and the spread of at least 16,384 draws.
    if (case.group, case.op) == ("formulas", "cross_entropy"):
        tolerance = 1e-3  # Over so long a row, torch.compile strays that far from float64.
    for mine, other in zip(ours, theirs, strict=True):
        scale = np.sqrt(np.nanmean(other**2))
        is_close = np.isclose(mine, other, tolerance, tolerance * scale, equal_nan=True)
        # A quantised value may fall on either side of a half.
        if is_close.mean() < (0.99 if case.op == "quantize_per_token" else 1):
            return False
    return True


def measure(pattern: str, rounds: int, effort: str, environment: dict[str, str]) -> Times:
    times: Times = defaultdict(dict)
    ours: dict[Case, list[Any]] = {}
    for _ in range(rounds):
        for engine, groups in ENGINES.items():
            print(f"running {engine}", file=sys.stderr)
            with tempfile.NamedTemporaryFile() as file:
                command = [sys.executable, str(Path(__file__).with_name("worker.py")), engine]
                command += [",".join(groups), pattern, effort, file.name]
                subprocess.run(command, env=environment, check=True)
                results = pickle.load(file)
            disagreements = []
            for case, (seconds, values) in results.items():
                if not agree(case, ours.setdefault(case, values), values):
                    disagreements.append(f"{case.name}: opsmith and {engine} disagree")
                each = seconds / (CHAIN if case.op == "chain" else 1)
                times[case][engine] = min(each, times[case].get(engine, each))
            if disagreements:
                raise SystemExit("\n".join(disagreements))
    if not times:
        raise SystemExit(f"no case matches '{pattern}'")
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
            half = "with backward" if case.with_backward else "forward"
            for title in ("against PyTorch", f"against PyTorch, {half}"):
                means[title].append(ratio(case, ("torch",)))
        elif group == "formulas":
            means["with backward" if case.with_backward else "forward"].append(ratio(case))
    if group == "kernels":
        misses = sum(ratio(case) < (0.8 if case.op == "conv2d" else 0.9) for case in rows)
        print(f"{misses} of {len(rows)} rows are under 0.9 (conv2d: 0.8).")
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
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="one round of fewer, shorter samples")
    mode.add_argument("--check", action="store_true", help="only check that the engines agree")
    args = parser.parse_args()
    environment = os.environ | (KEEP_MEMORY if args.keep_memory else {})
    if args.check:
        print(f"The engines agree on {len(measure(args.pattern, 1, 'check', environment))} cases.")
        return
    if args.pattern not in ("edit", "memory"):
        rounds, effort = (1, "quick") if args.quick else (args.rounds, "full")
        times = measure(args.pattern, rounds, effort, environment)
        for group in RIVALS:
            print_group(group, times)
    if re.search(args.pattern, "memory"):
        print("\n| Memory, KiB | Inputs and results | Peak beyond them |\n|---|--:|--:|")
        for title, needed, extra in memory.measure():
            print(f"| {title} | {needed / 1024:,.0f} | {extra / 1024:,.0f} |")
        print("\n| Training, peak KiB | opsmith | torch | Blocks a step | From the system |")
        print("|---|--:|--:|--:|--:|")
        for title, ours, theirs, blocks, new in memory.measure_training():
            print(f"| {title} | {ours / 1024:,.0f} | {theirs / 1024:,.0f} | {blocks} | {new} |")
    if re.search(args.pattern, "edit"):
        print("\n| Edit loop | Seconds |\n|---|--:|")
        for title, seconds in edit_loop.measure():
            print(f"| {title} | {seconds:.2f} |")


if __name__ == "__main__":
    main()
