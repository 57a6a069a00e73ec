"""Saves that outlive the op libraries, and the opsmith, that made them."""

import json
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.testing import assert_allclose

import opsmith
from helpers import unary_spec, write_library
from opsmith import layers
from saved_nets import in_new_process

LOAD = """
import json, sys, opsmith
from opsmith import layers

def attempt(load):
    try:
        return load(opsmith.Executor("cpu"))
    except opsmith.CheckError as error:
        return str(error)

def model(executor, path):
    program, _, fetch = opsmith.load_model(path, executor)
    return executor.run(program, {"x": 1}, fetch)[0].item()

def checkpoint(executor):
    with opsmith.Program() as program:
        library.layers.stretch(layers.data("x", []) * layers.parameter([], name="w"))
    return opsmith.load_checkpoint(sys.argv[2], program, executor)

results = [attempt(lambda executor: model(executor, sys.argv[2]))]
library = opsmith.build(sys.argv[1])
results += [attempt(lambda executor: model(executor, path)) for path in sys.argv[2:]]
print(json.dumps([*results, attempt(checkpoint)]))
"""


def test_a_library_that_changes_after_a_save(tmp_path):
    folder, executor = tmp_path / "skewed", opsmith.Executor("cpu")

    def edit(default, version=1):
        more = f"version: {version}\nattrs:\n  factor: float = {default}\n"
        return write_library(folder, stretch=unary_spec("stretch", "x * factor", more))

    def save(name, library):
        with opsmith.Program() as program:
            x = layers.data("x", []) * layers.parameter([], name="w", init=10)
            opsmith.save_model(tmp_path / name, program, executor, [library.layers.stretch(x)])
        return tmp_path / name

    # The second build in one process has an alias, which a new process does not know.
    saves = [save("two", opsmith.build(edit(2))), save("three", opsmith.build(edit(3)))]
    for path, expected in zip(saves, (20, 30), strict=True):
        model = opsmith.load_model(path, executor)
        assert executor.run(model.program, {"x": 1}, model.fetch) == [expected]
    missing, *results = json.loads(in_new_process(LOAD, folder, *saves))
    assert "it needs skewed.stretch, but the op library 'skewed' is not loaded" in missing
    assert results == [20, 30, {}]

    _, *errors = json.loads(in_new_process(LOAD, edit(3, version=2), *saves))
    assert len(errors) == 3
    for error in errors:
        assert "saved with version 1 of skewed.stretch, but version 2 is loaded" in error


def test_a_model_that_was_saved_in_format_1(executor):
    """Never save this one again: users have such files, and they must go on loading."""
    folder = Path(__file__).with_name("format_1")
    program, feeds, fetch = opsmith.load_model(folder, executor)
    assert feeds == ["words", "series"]
    sentences = [[4, 0, 2], [1], [3, 3]]
    series = np.linspace(-1, 1, 24, dtype=np.float32).reshape(4, 3, 2)
    feed = {"words": opsmith.LoDTensor.from_sequences(sentences), "series": series}
    scores, doublings = executor.run(program, feed, fetch)

    w = safetensors.numpy.load_file(folder / "weights.safetensors")
    state = np.array([w["table.weight"][words].max(0) for words in sentences])
    state = (state - w["norm.running_mean"]) / np.sqrt(w["norm.running_var"] + 0.01)
    state = state * w["norm.weight"] + w["norm.bias"]
    for step in series:
        state = np.tanh(step @ w["cell.weight0"] + state @ w["cell.weight1"] + w["cell.bias"])
    logits = (state @ w["head.weight"] + w["head.bias"]) * [1, -2]
    count = 0
    while np.abs(logits).max() < 5:
        logits, count = logits * 2, count + 1
    assert doublings == count > 0
    assert_allclose(scores, logits, rtol=1e-5)
