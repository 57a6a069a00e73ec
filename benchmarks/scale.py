"""Whether ten times the work takes no more than ten times the time and the memory."""

from __future__ import annotations

import functools
import os
import re
import resource
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from edit_loop import write_library
from task import Task, in_a_new_process

import opsmith
from opsmith import cli, layers, ops
from opsmith.bench import timing
from opsmith.bench.call import normal
from opsmith.bench.contest import Referee
from opsmith.bench.rows import Row
from opsmith.bench.timing import Work

STEPS = 100_000
SLACK_KIB = 1024
"""Resident memory moves by about this much for no reason of ours."""

_TARGET = 0.8
"""Growth in step with the work is 1. The rest allows for noise, and for outgrowing a cache."""


def _kib(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    assert found
    return int(found[1])


def _cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def _generate(count: int, folder: Path) -> Work:
    write_library(folder, count)

    def generate() -> None:
        if cli.main(["generate", str(folder)]) != 0:
            raise RuntimeError("the library could not be generated")

    return generate


def _build(count: int, folder: Path) -> Work:
    (folder / "opdefs").mkdir()
    for i in range(count):
        text = (
            f"op: op{i}\ninputs:\n  x: float32\noutputs:\n  out: float32\nformula: tanh(x) + {i}\n"
        )
        (folder / f"opdefs/op{i}.yaml").write_text(text)
    return lambda: opsmith.build(folder).op0(1.0)


def _chain(count: int) -> tuple[opsmith.Program, opsmith.Variable]:
    with opsmith.Program() as program:
        value = x = layers.data("x", [4])
        for _ in range(count // 2):
            value = layers.tanh(value) + x
        (gradient,) = opsmith.gradients(layers.sum(value), [x])
    assert gradient is not None
    return program, gradient


def _program_from_start_to_end(count: int, folder: Path) -> Work:
    def work() -> Any:
        (program, gradient), executor = _chain(count), opsmith.Executor()
        executor.run(program, {"x": np.ones(4, np.float32)}, [gradient])
        return opsmith.Program.from_bytes(program.to_bytes())

    return work


def _program_run(count: int, folder: Path) -> Work:
    (program, gradient), run = _chain(count), opsmith.Executor().run
    return functools.partial(run, program, {"x": np.ones(4, np.float32)}, [gradient])


def _both_ways(op: str, width: int | None, count: int, folder: Path) -> Work:
    x = normal((count,) if width is None else (max(count // width, 1), width), "float32", 0)
    function = getattr(ops, op)
    return lambda: (function(x), opsmith.vjp(function, (x,), (x,)))


def _sequence_step(count: int, length: int) -> Work:
    with opsmith.Program(seed=0) as program:
        words = layers.data("words", [None], "int64", lod_level=1)
        phrases = layers.sequence_conv(layers.embedding(words, (1000, 32)), 32, act="relu")
        loss = layers.mean(layers.fc(layers.sequence_pool(phrases, "max"), 2))
        opsmith.optim.Adam().minimize(loss)
    rng = np.random.default_rng(0)
    offsets = [0, *np.cumsum(rng.integers(length // 2, 3 * length // 2 + 1, count)).tolist()]
    batch = opsmith.LoDTensor(rng.integers(0, 1000, offsets[-1]), [offsets])
    return functools.partial(opsmith.Executor().run, program, {words: batch}, [loss])


def _many_sequences(count: int, folder: Path) -> Work:
    return _sequence_step(count, 20)


def _long_sequences(length: int, folder: Path) -> Work:
    return _sequence_step(32, length)


def _recurrent_step(steps: int, folder: Path) -> Work:
    with opsmith.Program(seed=0) as program:
        x = layers.data("x", [None, 16, 32])
        with layers.StaticRNN().step() as rnn:
            word, state = rnn.step_input(x), rnn.memory(shape=[32])
            rnn.update_memory(state, layers.fc([word, state], 32, act="tanh"))
        opsmith.optim.Adam().minimize(loss := layers.mean(rnn.final(state)))
    feed = {x: normal((steps, 16, 32), "float32", 0)}
    return functools.partial(opsmith.Executor().run, program, feed, [loss])


class Load(NamedTuple):
    name: str
    usual: int
    prepare: Callable[[int, Path], Work]
    repeats: bool = True
    """Otherwise it is done once, on one core, and its time is the CPU's."""


# The usual arrays are larger than a cache already, so that both sizes stream from memory.
LOADS = (
    Load("ops in a library, generated", 100, _generate, repeats=False),
    Load("ops in a library, built and loaded", 4, _build, repeats=False),
    Load("ops in a program, built, run and saved", 5000, _program_from_start_to_end, repeats=False),
    Load("ops in a program, run again", 5000, _program_run),
    Load("elements of gelu + backward", 2**23, functools.partial(_both_ways, "gelu", None)),
    Load("elements of softmax + backward", 2**23, functools.partial(_both_ways, "softmax", 1024)),
    Load("elements in one row of softmax", 2**23, functools.partial(_both_ways, "softmax", None)),
    Load("sequences in a training step", 4000, _many_sequences),
    Load("rows in each sequence", 2500, _long_sequences),
    Load("steps of a StaticRNN, trained", 2000, _recurrent_step),
)


def _spend(load: Load, size: int) -> tuple[float, int]:
    """The seconds of the work, and the most that it adds to the process, in KiB."""
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        os.environ["OPSMITH_CACHE_DIR"] = str(Path(first, "cache"))
        load.prepare(2, Path(first))()  # What is paid only once would hide the growth.
        before = _kib("VmRSS")
        Path("/proc/self/clear_refs").write_text("5")  # This resets the peak.
        work = load.prepare(size, Path(second))
        started = _cpu_seconds()
        work()
        seconds, grown = _cpu_seconds() - started, _kib("VmHWM") - before
    return timing.seconds_per_call(work, timing.QUICK) if load.repeats else seconds, grown


def _growth(load: Load, referee: Referee) -> Iterator[Row]:
    threads = None if load.repeats else 1
    usual, tenfold = (
        in_a_new_process(referee, _spend, load, size, threads=threads)
        for size in (load.usual, 10 * load.usual)
    )
    for unit, few, many, least in (
        ("ms", usual[0] * 1e3, tenfold[0] * 1e3, 0),
        ("KiB", usual[1], tenfold[1], SLACK_KIB),
    ):
        values = {"usual": few, "tenfold": many, "linear": 10 * max(few, least)}
        yield Row(
            "scale", f"{load.usual:,} {load.name}", "tenfold", ["linear"], _TARGET, unit, values
        )


def resident_over_steps(steps: int) -> tuple[int, int]:
    """KiB after a tenth of the steps and after all. There are more batch sizes than kept plans."""
    with opsmith.Program(seed=0) as program:
        x, label = layers.data("x", [None, 16]), layers.data("label", [None], "int64")
        logits = layers.fc(layers.fc(x, 32, act="relu"), 4)
        opsmith.optim.Adam().minimize(layers.mean(layers.softmax_cross_entropy(logits, label)))
    executor, rng = opsmith.Executor(), np.random.default_rng(0)
    images, labels = normal((256, 16), "float32", 0), rng.integers(0, 4, 256)
    resident = []
    for count in (steps // 10, steps - steps // 10):
        for _ in range(count):
            size = rng.integers(1, 257)
            (scores,) = executor.run(program, {x: images[:size], label: labels[:size]}, [logits])
            ops.softmax(scores)
        resident.append(_kib("VmRSS"))
    return resident[0], resident[1]


def _flatness(steps: int, referee: Referee) -> Iterator[Row]:
    early, last = in_a_new_process(referee, resident_over_steps, steps)
    values: dict[str, float] = {"usual": early, "tenfold": last, "flat": early + SLACK_KIB}
    name = f"{steps // 10:,} training steps with changing batch sizes"
    yield Row("scale", name, "tenfold", ["flat"], 1, "KiB", values)


def tasks(is_check: bool) -> Iterator[Task]:
    for load in LOADS:
        sized = load._replace(usual=max(load.usual // 100, 1)) if is_check else load
        yield Task("scale", load.name, functools.partial(_growth, sized))
    steps = STEPS // 100 if is_check else STEPS
    yield Task("scale", "steps with changing batch sizes", functools.partial(_flatness, steps))
