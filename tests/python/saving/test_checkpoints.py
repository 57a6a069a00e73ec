"""save_checkpoint and load_checkpoint."""

import json
import threading

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal

import opsmith
from opsmith import CheckError, layers
from saved_nets import Classifier, batch, files_in, in_new_process


def test_a_new_process_continues_bit_for_bit(tmp_path, net, executor):
    extra = {"step": 3, "rng": np.random.default_rng(0).bit_generator.state}
    opsmith.save_checkpoint(tmp_path / "early", net.program, executor, extra)
    losses = net.train(executor, range(3, 10))
    opsmith.save_checkpoint(tmp_path / "late", net.program, executor)
    printed = in_new_process(
        """
        import json, sys, opsmith
        from saved_nets import Classifier
        net, executor = Classifier(seed=99), opsmith.Executor("cpu")
        extra = opsmith.load_checkpoint(sys.argv[1], net.program, executor)
        print(json.dumps([extra, net.train(executor, range(extra["step"], 10))]))
        opsmith.save_checkpoint(sys.argv[1], net.program, executor)
        """,
        tmp_path / "early",
    )
    assert json.loads(printed) == [extra, losses]
    resumed, straight = (files_in(tmp_path / name) for name in ("early", "late"))
    assert resumed["weights.safetensors"] == straight["weights.safetensors"]


def test_a_checkpoint_resumes_without_the_code_that_built_it(tmp_path, net, executor):
    opsmith.save_checkpoint(tmp_path, net.program, executor)
    other = opsmith.Executor("cpu")
    program, feeds, fetch = opsmith.load_model(tmp_path, other)
    assert (feeds, fetch) == (["x", "label"], [])
    losses = [other.run(program, batch(i), [net.loss.name])[0].tobytes().hex() for i in range(5)]
    assert losses == net.train(executor, range(5))


def test_a_loop_with_dropout_and_running_statistics_resumes(tmp_path, executor):
    with opsmith.Program() as program:
        series = layers.data("series", [5, 4, 3])
        with layers.StaticRNN().step() as rnn:
            step, state = rnn.step_input(series), rnn.memory(shape=[6])
            rnn.update_memory(state, layers.dropout(layers.fc([step, state], 6, act="tanh")))
        loss = layers.mean(layers.relu(layers.batch_norm(rnn.final(state))))
        opsmith.optim.Momentum(0.1).minimize(loss)

    def train(program, executor, name):
        feed = {"series": np.random.default_rng(0).random((5, 4, 3), "float32")}
        for _ in range(3):
            executor.run(program, feed)
        opsmith.save_checkpoint(tmp_path / name, program, executor)
        return files_in(tmp_path / name)

    early, late = train(program, executor, "early"), train(program, executor, "late")
    other = opsmith.Executor("cpu")
    loaded = opsmith.load_model(tmp_path / "early", other).program
    assert train(loaded, other, "resumed") == late != early


def test_a_running_program_is_rolled_back(tmp_path, net, executor):
    opsmith.save_checkpoint(tmp_path, net.program, executor)
    losses = net.train(executor, range(5))
    assert opsmith.load_checkpoint(tmp_path, net.program, executor) == {}
    assert net.train(executor, range(5)) == losses


def test_a_mismatch_is_listed_and_changes_nothing(tmp_path, net, executor, saved):
    opsmith.save_checkpoint(tmp_path / "all", net.program, executor)
    wider, other = Classifier(width=13), opsmith.Executor("cpu")
    before = wider.predict(other)
    message = r"its 'first.weight' is float32\[8, 12\], but the program's is float32\[8, 13\]"
    for strict in (True, False):
        with pytest.raises(CheckError, match=message):
            opsmith.load_checkpoint(tmp_path / "all", wider.program, other, strict=strict)
    assert_array_equal(wider.predict(other), before)
    with pytest.raises(CheckError, match=r"(?s)lacks the state 'first.weight@MEAN'.*and 3 more$"):
        opsmith.load_checkpoint(saved, net.program, executor)
    with pytest.raises(CheckError, match=r"it has '.*@MEAN', which the program lacks"):
        opsmith.load_checkpoint(tmp_path / "all", net.program.clone(for_inference=True), executor)


def test_training_can_start_from_a_saved_model(saved, net, executor):
    again, other = Classifier(seed=5), opsmith.Executor("cpu")
    opsmith.load_checkpoint(saved, again.program, other, strict=False)
    assert_array_equal(again.predict(other), net.predict(executor))
    assert other.get(again.program.variable("first.weight@STEP")) == 0
    with opsmith.Program() as stranger:
        layers.parameter([2], name="other")
    with pytest.raises(CheckError, match="none of the program's variables"):
        opsmith.load_checkpoint(saved, stranger, other, strict=False)


def test_extra_must_be_json(tmp_path, net, executor):
    with pytest.raises(CheckError, match="extra must be a dict that JSON can hold"):
        opsmith.save_checkpoint(tmp_path, net.program, executor, {"x": np.ones(2)})


def test_a_save_sees_one_step_while_another_thread_trains(tmp_path, executor):
    with opsmith.Program() as program:
        counters = [layers.parameter([1000], "float64", init=0) for _ in range(40)]
        opsmith.optim.SGD(1).minimize(-layers.sum(layers.sums(counters)))
    done = threading.Event()

    def train():
        while not done.is_set():
            executor.run(program)

    thread = threading.Thread(target=train)
    thread.start()
    steps = set()
    try:
        while len(steps) < 5 and thread.is_alive():
            opsmith.save_checkpoint(tmp_path, program, executor)
            weights = safetensors.numpy.load_file(tmp_path / "weights.safetensors")
            (step,) = np.unique(list(weights.values()))
            steps.add(step)
    finally:
        done.set()
        thread.join()
    assert len(steps) == 5
