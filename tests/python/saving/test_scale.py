"""Saves that are long or large."""

import numpy as np
import pytest
import safetensors

import opsmith
from opsmith import layers


@pytest.mark.parametrize("length", [5000, pytest.param(200_000, marks=pytest.mark.slow)])
def test_a_long_chain_with_its_gradient(tmp_path, length):
    with opsmith.Program() as program:
        x = y = layers.data("x", [], "float64")
        for i in range(length):
            y = y + (x if i % 10 else layers.parameter([], "float64", init=1))
        (slope,) = opsmith.gradients(y, [x])
    executor = opsmith.Executor("cpu")
    opsmith.save_model(tmp_path, program, executor, [y, slope], for_inference=False)
    del program, x, y, slope
    model = opsmith.load_model(tmp_path, executor)
    uses = length * 9 // 10 + 1
    assert executor.run(model.program, {"x": 2}, model.fetch) == [2 * uses + length // 10, uses]


@pytest.mark.slow
def test_over_two_gibibytes_in_one_tensor(tmp_path):
    size = int(2.1 * 2**30) // 4
    with opsmith.Program() as program:
        large = layers.parameter(
            [size], name="large", init=np.arange(size, dtype=np.int32), dtype="int32"
        )
        after = layers.parameter([3], name="the last", init=np.float32([1, 2, 3]))
        fetch = [
            layers.max(large),
            layers.take_along_axis(large, np.array([0, 2**29 + 1, size - 1]), 0),
            after,
        ]
    opsmith.save_model(tmp_path, program, opsmith.Executor("cpu"), fetch)
    del program, large, after, fetch

    executor = opsmith.Executor("cpu")
    model = opsmith.load_model(tmp_path, executor)
    results = [result.tolist() for result in executor.run(model.program, {}, model.fetch)]
    assert results == [size - 1, [0, 2**29 + 1, size - 1], [1, 2, 3]]
    with safetensors.safe_open(tmp_path / "weights.safetensors", "numpy") as file:
        assert file.get_slice("large")[size - 2 :].tolist() == [size - 2, size - 1]
        assert file.get_tensor("the last").tolist() == [1, 2, 3]
    (tmp_path / "weights.safetensors").unlink()
