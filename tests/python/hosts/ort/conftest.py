import pytest

import opsmith
from helpers import ROOT
from opsmith.hosts.onnxruntime import ADAPTER


@pytest.fixture(scope="session", autouse=True)
def _needs_the_adapter():
    if not ADAPTER.exists():
        pytest.skip("opsmith was built without ONNX Runtime's header")


@pytest.fixture(scope="session")
def probes(_private_cache):
    return opsmith.build(ROOT / "tests/python/libraries/probes")
