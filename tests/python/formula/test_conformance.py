from contextlib import nullcontext

import pytest

from helpers import ROOT, write_library
from opsmith.builder import read_library
from opsmith.testing import run_library
from quick_builds import quick_builds
from random_formulas import random_spec


@pytest.mark.parametrize(
    "folder",
    ["examples/llm", "examples/digits", "examples/detection", "tests/python/libraries/features"],
)
def test_a_library_agrees_with_its_oracles(folder):
    assert run_library(read_library(ROOT / folder), examples=8)


@pytest.mark.parametrize(
    ("seeds", "dtypes", "builds"),
    [
        (range(24), "[float64]", quick_builds),
        (range(24, 32), "[bfloat16, float32]", nullcontext),
        pytest.param(range(100, 500), "[float32, float64]", quick_builds, marks=pytest.mark.slow),
    ],
    ids=["float64", "optimised", "many"],
)
def test_random_formulas_agree_with_numpy_and_finite_differences(seeds, dtypes, builds, tmp_path):
    write_library(tmp_path, **{f"random_{seed}": random_spec(seed, dtypes) for seed in seeds})
    with builds():
        assert run_library(read_library(tmp_path), examples=8)
