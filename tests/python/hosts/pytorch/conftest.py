import importlib.util

import pytest

import opsmith

if importlib.util.find_spec("torch") is None:

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makemodule():
        pytest.skip("PyTorch is not installed")


@pytest.fixture(autouse=True)
def _repeatable():
    pytest.importorskip("torch").manual_seed(0)


@pytest.fixture
def ops():
    return opsmith.ops.torch


@pytest.fixture(params=["lib.torch", "torch.ops"])
def route(request):
    """Gives a library's ops by each of the two routes."""

    def ops_of(library):
        functions = library.torch
        if request.param == "lib.torch":
            return functions
        name = opsmith.hosts.schema_of(library.__name__, library.__all__[0]).library
        return getattr(pytest.importorskip("torch").ops, name)

    return ops_of
