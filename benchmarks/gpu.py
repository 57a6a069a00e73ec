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
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

import torch
import with_opsmith
import with_torch
from case import Case
from gpu_cases import gpu_cases

import opsmith
from opsmith.bench import in_torch, interfaces, report, timing
from opsmith.bench.call import each
from opsmith.bench.rows import Row
from opsmith.bench.timing import Work

_BY_THE_CLOCK = ("calls", "training")


class _HostEvent:
    """What a rehearsal has for a `torch.cuda.Event`."""

    def record(self) -> None:
        self.time = time.perf_counter()

    def synchronize(self) -> None:
        """The CPU's work is done already."""

    def elapsed_time(self, end: _HostEvent) -> float:
        return (end.time - self.time) * 1e3


@dataclass(frozen=True)
class Device:
    name: str

    @property
    def is_gpu(self) -> bool:
        return self.name == "cuda"

    def seconds(self, work: Work) -> float:
        """The median of five samples of five calls."""
        calls, samples = 5 if self.is_gpu else 1, []
        work()
        started = time.perf_counter()
        work()
        delay = 3e9 * calls * (time.perf_counter() - started) + 1e5
        for _ in range(calls):
            start, end = (
                torch.cuda.Event(enable_timing=True) if self.is_gpu else _HostEvent()
                for _ in range(2)
            )
            if self.is_gpu:
                torch.cuda._sleep(int(delay))
            start.record()
            for _ in range(calls):
                work()
            end.record()
            end.synchronize()
            samples.append(start.elapsed_time(end) / 1e3 / calls)
        return float(statistics.median(samples))


@functools.cache
def copy_seconds(device: Device, size: int) -> float:
    """Of a copy that reads and writes this many bytes in all."""
    source = torch.rand(size // 8, device=device.name)
    return device.seconds(functools.partial(torch.empty_like(source).copy_, source))


def prepare(case: Case, engine: str, device: Device) -> Work:
    if not engine.startswith("opsmith"):
        work = with_torch.prepare(case, engine, device.name)
        # opsmith's step gives its loss to the host.
        return (lambda: work().cpu()) if case.group == "training" else work
    convert = functools.partial(opsmith.Tensor, device=device.name)
    if case.group == "training":
        return with_opsmith.training_step(case, device.name, convert)
    target, call = with_opsmith.op_and_call(case)
    if engine == "opsmith.torch":
        return in_torch.work(target.in_host(target.library.torch, call), call, device.name)
    return interfaces.on_arrays(target, call, convert)


def compile_ahead(case: Case, device: Device) -> None:
    """Fills the cache of torch.compile."""
    prepare(case, "torch.compile", device)()


def _take_turn(row: Row, case: Case, engine: str, device: Device, ours: list[Any]) -> None:
    """The first engine leaves its fingerprints in `ours`."""
    work, agreement = prepare(case, engine, device), case.agreement
    results = [work() for _ in range(agreement.calls)][-1]
    # As PyTorch's tensors they are sampled on the device.
    tensors = each(lambda x: torch.from_dlpack(x) if isinstance(x, opsmith.Tensor) else x, results)
    theirs = agreement.fingerprints(tensors)
    ours += theirs if engine == row.ours else []
    if difference := agreement.difference(ours, theirs):
        raise AssertionError(difference)
    if case.group in _BY_THE_CLOCK:
        seconds = timing.seconds_per_call(work, timing.FULL if device.is_gpu else timing.ONCE)
    else:
        seconds = device.seconds(work)
    if case.group == "training" and engine == row.ours and device.is_gpu:
        assert isinstance(work, functools.partial)
        assert work.func.__self__.replayed_runs, "no step was replayed as a graph"  # type: ignore[attr-defined]
    row.values[engine] = seconds * 1e6
    if engine == row.ours and (cost := case.cost()):
        if cost.flops:
            row.target = 0.95
        else:
            row.limit, row.bound = copy_seconds(device, cost.traffic) * 1e6, "copy"


def measure(case: Case, rivals: list[str], device: Device) -> Row:
    row = Row(case.group, case.name, "opsmith", rivals)
    row.target = {"training": 2, "calls": None}.get(case.group, 1)
    ours: list[Any] = []
    for engine in ("opsmith", *["opsmith.torch"] * (case.group != "training"), *rivals):
        try:
            _take_turn(row, case, engine, device, ours)
        except Exception as error:
            row.errors[engine] = f"{type(error).__name__}: {error}"
            if engine == row.ours:
                break
    return row


def _rehearsed(case: Case) -> Case:
    shrunk = case.resized(lambda size: size if size < 64 else min(size // 32, 140))
    return case if case.group == "training" else shrunk


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the cases that match")
    parser.add_argument("--eager", action="store_true", help="leave out torch.compile")
    parser.add_argument(
        "--rehearse", action="store_true", help="run small cases on the CPU, to see that all works"
    )
    args = parser.parse_args(argv)
    device = Device("cpu" if args.rehearse else "cuda")
    if device.is_gpu and not (torch.cuda.is_available() and opsmith.cuda.is_available()):
        parser.error("PyTorch and opsmith must both find a GPU; without one, use --rehearse")
    # In both engines, float32 means float32.
    torch.backends.cudnn.allow_tf32 = False
    cases = [c for c in gpu_cases() if re.search(args.pattern, f"{c.group} {c.name}")]
    if not cases:
        parser.error(f"no case matches '{args.pattern}'")
    cases = cases if device.is_gpu else list(map(_rehearsed, cases))
    compiled = [case for case in cases if case.group == "formulas" and not args.eager]
    if compiled:
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
        with ProcessPoolExecutor(os.cpu_count(), multiprocessing.get_context("spawn")) as pool:
            # A case that fails here fails again below, where it is reported.
            for case in compiled:
                pool.submit(compile_ahead, case, device)

    size = 2**30 if device.is_gpu else 2**20
    name = torch.cuda.get_device_name() if device.is_gpu else "A rehearsal on the CPU"
    print(f"{name}, PyTorch {torch.__version__}.")
    print(f"A copy moves {size / copy_seconds(device, size) / 1e12:.2f} TB/s.", flush=True)
    rows = []
    for case in cases:
        rows.append(measure(case, ["torch", *["torch.compile"] * (case in compiled)], device))
        print(report.progress(rows[-1]), file=sys.stderr)
    for section in dict.fromkeys(row.section for row in rows):
        print(f"\n{report.table(section.title(), [r for r in rows if r.section == section])}")
    failures = report.failures(rows)
    print("", *failures, f"{len(rows)} rows, {len(failures)} failures", sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
