import os
from pathlib import Path

import ml_dtypes  # noqa: F401  (It teaches NumPy the name "bfloat16".)
import pytest

import opsmith
from helpers import ROOT


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """Every library that a test builds is built afresh, and must compile without a warning."""
    os.environ["OPSMITH_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["OPSMITH_CXXFLAGS"] = "-Werror"


@pytest.fixture(scope="session")
def features(_private_cache):
    return opsmith.build(Path(__file__).parent / "libraries" / "features")


@pytest.fixture(scope="session")
def llm(_private_cache):
    return opsmith.build(ROOT / "examples" / "llm")


@pytest.fixture
def threads():
    """Sets the thread count for one test."""
    before = opsmith.get_num_threads()
    yield opsmith.set_num_threads
    opsmith.set_num_threads(before)
