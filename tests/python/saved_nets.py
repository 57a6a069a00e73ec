"""A net that the tests of saving share, also with the processes that they start."""

import os
from pathlib import Path

import numpy as np

import opsmith
from helpers import run_python
from opsmith import layers


def batch(step):
    rng = np.random.default_rng(step)
    return {"x": rng.standard_normal((16, 8), np.float32), "label": rng.integers(0, 3, 16)}


IMAGES = {"x": batch(100)["x"]}


class Classifier:
    """It has each kind of persistent variable: shared and private parameters, states, a counter."""

    def __init__(self, seed=0, width=12):
        with opsmith.Program(seed) as self.program:
            hidden = layers.fc(layers.data("x", [None, 8]), width, act="relu", name="first")
            self.logits = layers.fc(hidden * 0.5, 3)
            noisy = self.logits + layers.gaussian_random([3], std=0.1)
            label = layers.data("label", [None], "int64")
            self.loss = layers.mean(layers.softmax_cross_entropy(noisy, label))
            opsmith.optim.Adam(1e-2).minimize(self.loss)

    def train(self, executor, steps):
        """The bits of each step's loss."""
        return [executor.run(self.program, batch(i), [self.loss])[0].tobytes().hex() for i in steps]

    def predict(self, executor):
        return executor.run(self.program.clone(for_inference=True), IMAGES, [self.logits])[0]


def predict_from(path):
    executor = opsmith.Executor("cpu")
    model = opsmith.load_model(path, executor)
    return executor.run(model.program, IMAGES, model.fetch)[0]


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def in_new_process(code, *args, **environment):
    """The code can import this module."""
    path = {"PYTHONPATH": str(Path(__file__).parent)}
    return run_python(code, *args, env=os.environ | path | environment)
