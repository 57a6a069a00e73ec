import os

import pytest

from helpers import ROOT, unary_spec, write_files, write_library
from opsmith.builder import read_library
from opsmith.testing import run_library
from random_formulas import random_spec


@pytest.mark.parametrize(
    "folder",
    ["examples/llm", "examples/digits", "examples/detection", "tests/python/libraries/features"],
)
def test_a_library_agrees_with_its_oracles(folder):
    assert run_library(read_library(ROOT / folder))


@pytest.mark.parametrize(
    ("seeds", "dtypes", "flags"),
    [
        (range(24), "[float64]", "-O0"),
        (range(24, 32), "[bfloat16, float32]", "-O2"),
        pytest.param(range(100, 500), "[float32, float64]", "-O0", marks=pytest.mark.slow),
    ],
    ids=["float64", "optimised", "many"],
)
def test_random_formulas_agree_with_numpy_and_finite_differences(
    seeds, dtypes, flags, tmp_path, monkeypatch
):
    monkeypatch.setenv("OPSMITH_CXXFLAGS", f"{os.environ['OPSMITH_CXXFLAGS']} {flags}")
    write_library(tmp_path, **{f"random_{seed}": random_spec(seed, dtypes) for seed in seeds})
    assert run_library(read_library(tmp_path))


def test_the_checks_catch_a_wrong_kernel_a_wrong_gradient_and_a_missing_oracle(tmp_path, capsys):
    def kernel(name, count):
        return f"""\
            #include "ops/{name}.h"
            namespace opsmith::ops {{
            void {name}(const CpuContext&, const {name.title()}Args<float>& args) {{
              for (Index i = 0; i < args.x.size(); ++i)
                args.out[i] = i < {count} ? 2 * args.x[i] : 0;
            }}
            }}
        """

    sized = unary_spec("unproven", "x").replace("out: T", "out: T[*x.shape]")
    files = {
        "opdefs/tail.yaml": unary_spec("tail", "2 * x", "kernel: [cpu]"),
        "kernels/tail.cc": kernel("tail", "args.x.size() / 8 * 8"),
        "opdefs/slope.yaml": unary_spec("slope", "sin(x)", "grad:\n  x: 1.01 * out.grad * cos(x)"),
        "opdefs/unproven.yaml": sized.replace("formula: x", "kernel: [cpu]\ngrad: none"),
        "kernels/unproven.cc": kernel("unproven", "args.x.size()"),
    }
    assert not run_library(read_library(write_files(tmp_path, files)))
    report = capsys.readouterr().out
    assert "values: tail(" in report
    assert "gradients: slope(" in report
    assert "'unproven' has no formula, no examples and no function" in report
    assert "0 passed, 3 failed" in report
