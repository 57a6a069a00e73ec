"""Times opsmith on a GPU beside PyTorch, checks that the results agree, and prints tables.

Kernels are timed on the device, queued behind a delay so that no engine's host code counts. Small
calls and training steps are timed by the clock, since there the host is what users wait for.
"""

from __future__ import annotations

import argparse
import functools
import multiprocessing
import os
import re
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import torch
import with_opsmith
import with_torch
from case import Case, Work, flatten
from cases import RANDOM
from gpu_cases import BOUND_BY_ARITHMETIC, gpu_cases
from run import agree
from worker import seconds_per_call

import opsmith

BY_THE_CLOCK = ("calls", "training")


def device_seconds(work: Work) -> float:
    """The median of five samples of five calls."""
    calls, samples = 5, []
    work()
    started = time.perf_counter()
    work()
    delay = 3e9 * calls * (time.perf_counter() - started) + 1e5
    for _ in range(5):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(int(delay))
        start.record()
        for _ in range(calls):
            work()
        end.record()
        end.synchronize()
        samples.append(start.elapsed_time(end) / 1e3 / calls)
    return float(statistics.median(samples))


@functools.cache
def copy_seconds(size: int) -> float:
    """Of a copy that reads and writes this many bytes in all."""
    source = torch.rand(size // 8, device="cuda")
    return device_seconds(functools.partial(torch.empty_like(source).copy_, source))


def fingerprint(case: Case, results: Any) -> list[Any]:
    arrays = [
        torch.from_dlpack(x) if isinstance(x, opsmith.Tensor) else x for x in flatten(results)
    ]
    flat = [torch.as_tensor(x).detach().reshape(-1) for x in arrays]
    if case.op in RANDOM:
        return [np.array([x.float().mean().item(), x.float().std().item()]) for x in flat]
    rng = np.random.default_rng(0)
    return [x[rng.integers(0, len(x), 4000)].double().cpu().numpy() for x in flat]


def prepare(case: Case, engine: str) -> Work:
    if engine != "opsmith":
        work = with_torch.prepare(case, engine, "cuda")
        assert work
        # opsmith's step gives its loss to the host.
        return (lambda: work().cpu()) if case.group == "training" else work
    convert = functools.partial(opsmith.Tensor, device="cuda")
    if case.group == "training":
        return with_opsmith.training_step(case, "cuda", convert)
    return with_opsmith.call(case, convert)


def compile_ahead(case: Case) -> None:
    """Fills the cache of torch.compile."""
    prepare(case, "torch.compile")()


def measure(case: Case, engines: list[str]) -> tuple[dict[str, float], float | None]:
    """The seconds of each engine, and opsmith's speed as a share of a copy's."""
    seconds, ours, share = {}, None, None
    for engine in engines:
        work = prepare(case, engine)
        results = work()
        values = fingerprint(case, results)
        if not agree(case, ours := ours or values, values):
            raise AssertionError(f"opsmith and {engine} disagree")
        seconds[engine] = (seconds_per_call if case.group in BY_THE_CLOCK else device_seconds)(work)
        if case.group == "training" and engine == "opsmith":
            assert isinstance(work, functools.partial)
            assert work.func.__self__.replayed_runs, "no step was replayed as a graph"  # type: ignore[attr-defined]
        is_streamed = case.op not in (*BOUND_BY_ARITHMETIC, "embedding") and not case.with_backward
        if engine == "opsmith" and is_streamed and case.group not in BY_THE_CLOCK:
            size = sum(x.size * x.dtype.itemsize for x in (*case.arrays(), *flatten(results)))
            share = copy_seconds(size) / seconds[engine]
    return seconds, share


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the cases that match")
    parser.add_argument("--eager", action="store_true", help="leave out torch.compile")
    args = parser.parse_args()
    # In both engines, float32 means float32.
    torch.backends.cudnn.allow_tf32 = False
    cases = [c for c in gpu_cases() if re.search(args.pattern, f"{c.group} {c.name}")]
    compiled = [case for case in cases if case.group == "formulas" and not args.eager]
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    with ProcessPoolExecutor(os.cpu_count(), multiprocessing.get_context("spawn")) as pool:
        list(pool.map(compile_ahead, compiled))

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}.")
    print(f"A copy moves {2**30 / copy_seconds(2**30) / 1e12:.2f} TB/s.\n")
    print(
        "| µs | opsmith | PyTorch | torch.compile | Ratio | Of a copy |\n|---|--:|--:|--:|--:|--:|"
    )
    failures = 0
    for case in cases:
        engines = ["opsmith", "torch", *["torch.compile"] * (case in compiled)]
        try:
            seconds, share = measure(case, engines)
        except Exception as error:
            failures += 1
            print(f"| {case.name} | {error!r} |", flush=True)
            continue
        cells = [f"{seconds[name] * 1e6:,.1f}" for name in engines] + [""] * (3 - len(engines))
        ratio = min(seconds[name] for name in engines[1:]) / seconds["opsmith"]
        cells += [f"{ratio:.2f}", f"{share:.0%}" if share else ""]
        print(f"| {case.name} | {' | '.join(cells)} |", flush=True)
    raise SystemExit(1 if failures else 0)


if __name__ == "__main__":
    main()
