import pytest

import opsmith
from saved_nets import Classifier


@pytest.fixture
def executor():
    return opsmith.Executor("cpu")


@pytest.fixture
def net(executor):
    """Trained for a few steps, so that no value is its first."""
    built = Classifier()
    built.train(executor, range(3))
    return built


@pytest.fixture
def saved(tmp_path, net, executor):
    opsmith.save_model(tmp_path / "model", net.program, executor, fetch=[net.logits])
    return tmp_path / "model"
