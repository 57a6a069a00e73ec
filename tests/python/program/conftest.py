import pytest

import opsmith


@pytest.fixture
def program():
    """The current program, for the length of a test."""
    with opsmith.Program(seed=0) as entered:
        yield entered


@pytest.fixture
def executor():
    return opsmith.Executor("cpu")
