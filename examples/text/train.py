"""Learns which package of Python's standard library a docstring comes from.

The docstrings differ in length, and go in as sequences, with no padding.
"""

import argparse
import re
import sys
import sysconfig
import time
from collections import Counter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import opsmith
from opsmith import layers

PACKAGES = ("asyncio", "email", "importlib", "logging", "unittest")
BATCH = 16
GOAL = 0.8


def read_docstrings() -> list[tuple[list[str], int]]:
    """The words of each, and its package. The package's own name would give it away."""
    library, found = Path(sysconfig.get_path("stdlib")), {}
    for label, package in enumerate(PACKAGES):
        for path in sorted((library / package).glob("*.py")):
            for text in re.findall(r'"""(.*?)"""', path.read_text("utf-8"), re.DOTALL):
                words = [w for w in re.findall("[a-z]+", text.lower()) if w not in PACKAGES]
                if len(words) >= 8:
                    found[" ".join(words[:100])] = label
    return [(text.split(), label) for text, label in found.items()]


def network(words: opsmith.Variable, vocabulary: int) -> opsmith.Variable:
    init = opsmith.initializers.normal(0, 0.1)
    vectors = layers.embedding(words, (vocabulary, 32), weight_init=init)
    phrases = layers.sequence_conv(layers.dropout(vectors, p=0.3), 64, length=3, act="relu")
    return layers.fc(layers.sequence_pool(phrases, "max"), len(PACKAGES))


def train(epochs: int, device: str, seed: int) -> float:
    """Gives the accuracy on the fifth of the docstrings that training never sees."""
    examples = read_docstrings()
    labels = np.array([label for _, label in examples])
    rng = np.random.default_rng(seed)
    held_out, seen = np.split(rng.permutation(len(labels)), [len(labels) // 5])
    counts = Counter(word for i in seen for word in examples[i][0])
    # Id 0 stands for every rare word.
    ids = {word: i for i, word in enumerate((w for w, n in counts.items() if n > 1), 1)}
    texts = [np.array([ids.get(word, 0) for word in words]) for words, _ in examples]
    print(f"{len(texts)} docstrings; {np.bincount(labels).max() / len(labels):.0%} in one package")

    with opsmith.Program(seed=seed) as program:
        logits = network(layers.data("words", [None], "int64", lod_level=1), len(ids) + 1)
        label = layers.data("label", [None], "int64")
        loss = layers.mean(layers.softmax_cross_entropy(logits, label))
        opsmith.optim.Adam(3e-3).minimize(loss)
    inference = program.clone(for_inference=True)

    def words_of(batch: NDArray[np.int64]) -> dict[str, object]:
        return {"words": [texts[i] for i in batch]}

    executor = opsmith.Executor(device)
    started, accuracy = time.perf_counter(), 0.0
    for epoch in range(epochs):
        losses = []
        for batch in np.array_split(rng.permutation(seen), len(seen) // BATCH):
            losses += executor.run(program, {**words_of(batch), "label": labels[batch]}, [loss])
        (scores,) = executor.run(inference, words_of(held_out), [logits])
        accuracy = float((scores.argmax(-1) == labels[held_out]).mean())
        print(
            f"epoch {epoch + 1:2}/{epochs}  loss {np.mean(losses):.4f}  "
            f"held-out accuracy {accuracy:.1%}  ({time.perf_counter() - started:.2f} s)"
        )
    return accuracy


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    accuracy = train(**vars(parser.parse_args()))
    print(f"Held-out accuracy: {accuracy:.1%}, against a goal of {GOAL:.0%}")
    return 0 if accuracy >= GOAL else 1


if __name__ == "__main__":
    sys.exit(main())
