"""Saves that between them use each part of the format, for the fuzzer of the loader to start from.

Run as a script, it writes their files into the folder that it is given.
"""

import sys
import tempfile
from pathlib import Path

import opsmith
from opsmith import layers


def dense():
    hidden = layers.fc(layers.data("x", [None, 3]), 4, act="relu", name="first")
    label = layers.data("label", [None], "int64")
    return layers.softmax_cross_entropy(layers.fc(layers.dropout(hidden * 0.5), 3), label)


def images():
    hidden = layers.conv2d(layers.data("x", [None, 2, 6, 6]), 4, 3, padding=1, groups=2)
    return layers.pool2d(layers.batch_norm(hidden), 2, ceil_mode=True)


def shapes():
    left, right = layers.split(layers.data("x", [None, 6]), [2, 4], axis=1)
    values, _ = layers.top_k(layers.concat([right, left], axis=1), 4)
    return layers.transpose(layers.reshape(values, [-1, 2, 2]), [2, 0, 1])


def sequences():
    words = layers.data("words", [None], "int64", lod_level=2)
    return layers.sequence_pool(layers.sequence_conv(layers.embedding(words, (5, 3)), 2), "max")


def loops():
    series, rnn = layers.data("series", [None, None, 2]), layers.StaticRNN()
    with rnn.step():
        now, state = layers.dropout(rnn.step_input(series)), rnn.memory(shape=[2])
        new = layers.fc([now, state], 2, act="tanh")
        _, grown = layers.while_loop(lambda i, _: i < 2, lambda i, y: [i + 1, y * new], [0, new])
        rnn.update_memory(state, grown)
        rnn.step_output(new)
    return rnn()


def write_corpus(folder):
    """Each net is saved for inference, and with its gradients and optimiser."""
    for net in (dense, images, shapes, sequences, loops):
        with opsmith.Program(seed=0) as program:
            loss = layers.mean(net() * layers.parameter([]))
            opsmith.optim.Momentum(0.1).minimize(loss)
        for kind, save in {
            "model": lambda *args, fetch=loss: opsmith.save_model(*args, [fetch]),
            "checkpoint": opsmith.save_checkpoint,
        }.items():
            with tempfile.TemporaryDirectory() as scratch:
                save(scratch, program, opsmith.Executor("cpu"))
                for file in Path(scratch).iterdir():
                    (folder / f"{net.__name__}-{kind}-{file.name}").write_bytes(file.read_bytes())


if __name__ == "__main__":
    write_corpus(Path(sys.argv[1]))
