"""The cases of one op, called from C++: by name, or for `add`, through its typed function."""

from __future__ import annotations

import functools
import importlib
import subprocess
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import with_opsmith
from case import Case

import opsmith
from opsmith.bench.call import flatten
from opsmith.bench.timing import Work

BUILD = Path(__file__).parents[1] / "build"


def build() -> None:
    """If it fails, so does each cell that needs it, and the other engines still run."""
    command = ["cmake", "--build", str(BUILD), "--target", "from_cpp"]
    if subprocess.run(command, check=False, stdout=2).returncode != 0:
        for stale in BUILD.glob("benchmarks/from_cpp*.so"):
            stale.unlink()


@functools.cache
def _module() -> Any:
    sys.path.append(str(BUILD / "benchmarks"))
    return importlib.import_module("from_cpp")


def _load(library: ModuleType) -> str:
    return str(_module().load(str(Path(library.__file__ or "").with_name("libops.so"))))


def _sent(slots: list[Any]) -> list[list[Any]]:
    return [[(x.dtype.name, x.shape, x.tobytes()) for x in flatten(slot)] for slot in slots]


def _received(slots: list[list[Any]]) -> list[Any]:
    return [[np.frombuffer(x, dtype).reshape(shape) for dtype, shape, x in slot] for slot in slots]


class _Work:
    def __init__(self, case: Case, is_typed: bool) -> None:
        self._target, self._call = target, call = with_opsmith.op_and_call(case)
        given, attrs = target.named(call), dict(call.attrs)
        for slot in target.schema.inputs:
            if slot.random:
                given[slot.name] = np.zeros(2, np.int64)
            elif slot.name in attrs:  # A number, of which Python's function makes a tensor.
                given[slot.name] = np.array(attrs.pop(slot.name), case.dtype)
        _load(opsmith.ops)  # Another library's formulas may call its ops.
        self._repeated = _module().Repeated(
            f"{_load(target.library)}.{case.op}",
            _sent([given.get(slot.name) for slot in target.schema.inputs]),
            attrs,
            _sent(target.upstream(call) if call.wanted else []),
            not (call.wanted and target.vjp_runs_forward),
        )
        self._is_typed = is_typed

    def __call__(self) -> Any:
        results = _received(self._repeated.results(self._is_typed))
        if self._call.wanted:
            return self._call.chosen(results)
        if count := self._target.output_count:
            return results[:count]
        return _received(self._repeated.inputs())[self._target.first_mutable]

    def timeit(self, number: int) -> float:
        return float(self._repeated.seconds(self._is_typed, number))


def prepare(case: Case, engine: str) -> Work:
    return _Work(case, engine.endswith("typed"))
