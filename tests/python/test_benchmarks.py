"""The benchmarks cover every built-in op. Nothing here is timed."""

import importlib
import math
import subprocess
import sys

import opsmith.ops
import pytest

from helpers import ROOT

BENCHMARKS = ROOT / "benchmarks"


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return importlib.import_module


def test_every_op_has_three_sizes_each_way(module):
    cases = module("cases")
    # A grad op is timed in the backward cases of its op.
    ops = [
        name.removeprefix("opsmith.")
        for name in opsmith._core.op_types()
        if name.startswith("opsmith.")
    ]
    forms = {(op, both): set() for op in ops if not op.endswith("_grad") for both in (False, True)}
    for case in cases.all_cases():
        if case.group in ("kernels", "loops"):
            forms[case.op, case.with_backward].add(case.shapes or case.name)
    lacking = [
        f"{op}{' + backward' * backward}"
        for (op, backward), sizes in forms.items()
        if len(sizes) < 3 and not (backward and op in cases.FORWARD_ONLY)
    ]
    assert lacking == [], "add these to benchmarks/cases.py, and to the peers' tables"


def test_the_smallest_case_of_each_op_runs(module):
    cases = [case for case in module("cases").all_cases() if case.group != "formulas"]
    assert len({(case.group, case.name) for case in cases}) == len(cases)
    cases.sort(key=lambda case: -sum(map(math.prod, case.shapes)))
    for case in {(case.op, case.with_backward): case for case in cases}.values():
        results = module("case").flatten(module("with_opsmith").prepare(case, "opsmith")())
        assert results, case.name
        if case.with_backward:
            pairs = zip(case.shapes, case.differentiable, strict=True)
            assert [x.shape for x in results] == [shape for shape, has in pairs if has], case.name


@pytest.mark.slow
def test_the_engines_agree():
    command = [sys.executable, BENCHMARKS / "run.py", "--check", "^(calls|kernels|loops|training)"]
    subprocess.run(command, check=True)
