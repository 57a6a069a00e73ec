"""Trains a gated recurrent net to read scikit-learn's handwritten digits a row at a time."""

import argparse
import sys
import time

import numpy as np
from sklearn.datasets import load_digits

import opsmith
from opsmith import layers

BATCH = 32
SIZE = 64
GOAL = 0.95


def network(image: opsmith.Variable) -> opsmith.Variable:
    rows = layers.transpose(image, [1, 0, 2])  # Time comes first.
    rnn = layers.StaticRNN()
    with rnn.step():
        row = rnn.step_input(rows)
        state = rnn.memory(shape=[SIZE])
        gate = layers.fc([row, state], SIZE, act="sigmoid")
        candidate = layers.fc([row, state], SIZE, act="tanh")
        rnn.update_memory(state, state + gate * (candidate - state))
    return layers.fc(rnn.final(state), 10)


def train(epochs: int, device: str, seed: int) -> float:
    """Gives the accuracy on the fifth of the images that training never sees."""
    digits = load_digits()
    images, labels = (digits.images / 16).astype(np.float32), digits.target.astype(np.int64)
    rng = np.random.default_rng(seed)
    held_out, seen = np.split(rng.permutation(len(labels)), [len(labels) // 5])

    with opsmith.Program(seed=seed) as program:
        logits = network(layers.data("image", [None, 8, 8]))
        label = layers.data("label", [None], "int64")
        loss = layers.mean(layers.softmax_cross_entropy(logits, label))
        opsmith.optim.Adam(layers.data("rate", [])).minimize(loss)
    inference = program.clone(for_inference=True)

    executor = opsmith.Executor(device)
    started, accuracy = time.perf_counter(), 0.0
    for epoch in range(epochs):
        losses, rate = [], 0.02 * (1 - epoch / epochs)
        for batch in np.array_split(rng.permutation(seen), len(seen) // BATCH):
            feed = {"image": images[batch], "label": labels[batch], "rate": rate}
            losses += executor.run(program, feed, [loss])
        (scores,) = executor.run(inference, {"image": images[held_out]}, [logits])
        accuracy = float((scores.argmax(-1) == labels[held_out]).mean())
        print(
            f"epoch {epoch + 1:2}/{epochs}  loss {np.mean(losses):.4f}  "
            f"held-out accuracy {accuracy:.1%}  ({time.perf_counter() - started:.2f} s)"
        )
    return accuracy


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    accuracy = train(**vars(parser.parse_args()))
    print(f"Held-out accuracy: {accuracy:.1%}, against a goal of {GOAL:.0%}")
    return 0 if accuracy >= GOAL else 1


if __name__ == "__main__":
    sys.exit(main())
