import numpy as np
import pytest

import opsmith


@pytest.fixture(scope="session", autouse=True)
def _needs_a_device():
    if not opsmith.cuda.is_available():
        pytest.skip("there is no CUDA device")


@pytest.fixture(autouse=True)
def _leaves_no_error(_needs_a_device):
    yield
    opsmith.cuda.synchronize()


@pytest.fixture
def rng():
    return np.random.default_rng(0)
