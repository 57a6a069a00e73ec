"""Builds the two ops beside this file, checks them, and trains a network with them on digits."""

import sys
import time
from pathlib import Path
from types import ModuleType

import numpy as np
from sklearn.datasets import load_digits

import opsmith
from opsmith import cli, layers

LIBRARY = Path(__file__).parent
EPOCHS = 30
BATCH = 64
GOAL = 0.95


def run_command(title: str, command: str) -> None:
    print(f"\n{title}: opsmith {command} examples/digits", flush=True)
    started = time.perf_counter()
    if cli.main([command, str(LIBRARY)]) != 0:
        sys.exit(1)
    print(f"({time.perf_counter() - started:.1f} s)")


def train(ops: ModuleType) -> float:
    """Gives the accuracy on the fifth of the images that training never sees."""
    digits = load_digits()
    images, labels = (digits.data / 16).astype(np.float32), digits.target.astype(np.int64)
    rng = np.random.default_rng(0)
    held_out, seen = np.split(rng.permutation(len(labels)), [len(labels) // 5])

    program = opsmith.Program(seed=0)
    with program:
        x = layers.data("x", [None, 64], "float32")
        label = layers.data("label", [None], "int64")
        hidden = ops.layers.maxout(layers.fc(x, 256), pieces=2)
        logits = layers.fc(ops.layers.mish(layers.fc(hidden, 64)), 10)
        loss = layers.mean(layers.softmax_cross_entropy(logits, label))
        opsmith.optim.Adam(2e-3).minimize(loss)
    inference = program.clone(for_inference=True)

    executor = opsmith.Executor("cpu")
    started, accuracy = time.perf_counter(), 0.0
    for epoch in range(1, EPOCHS + 1):
        losses = []
        for batch in np.array_split(rng.permutation(seen), len(seen) // BATCH):
            feed = {"x": images[batch], "label": labels[batch]}
            losses += executor.run(program, feed=feed, fetch=[loss])
        (scores,) = executor.run(inference, feed={"x": images[held_out]}, fetch=[logits])
        accuracy = float((scores.argmax(-1) == labels[held_out]).mean())
        if epoch == 1 or epoch % 5 == 0:
            print(
                f"epoch {epoch:2}/{EPOCHS}  loss {np.mean(losses):.4f}  "
                f"held-out accuracy {accuracy:.1%}  ({time.perf_counter() - started:.2f} s)"
            )
    return accuracy


def main() -> int:
    print(f"opsmith on {opsmith.cpu_level()}, with {opsmith.get_num_threads()} threads")
    print("Two ops: mish is only a formula; maxout has a handwritten Eigen kernel.")
    run_command("1. Generate", "generate")
    run_command("2. Compile", "build")
    run_command("3. Check values and gradients", "test")
    print("\n4. Train on scikit-learn's handwritten digits")
    accuracy = train(opsmith.build(LIBRARY))
    print(f"\nHeld-out accuracy: {accuracy:.1%}, against a goal of {GOAL:.0%}")
    return 0 if accuracy >= GOAL else 1


if __name__ == "__main__":
    sys.exit(main())
