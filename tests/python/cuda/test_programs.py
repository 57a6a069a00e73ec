"""`Executor("cuda")` gives what the CPU's does, before and after it has recorded a graph."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from on_cuda import Foreign
from opsmith import CheckError, LoDTensor, gradients, layers

RUNS = 5


@pytest.fixture
def program():
    with opsmith.Program(seed=0) as entered:
        yield entered


@pytest.fixture
def gpu():
    return opsmith.Executor("cuda")


def on_device(values):
    return opsmith.Tensor(np.array(values, "float32"), "cuda")


def compare(gpu, program, make_feed, fetch):
    cpu = opsmith.Executor()
    for _ in range(RUNS):
        feed = make_feed()
        for actual, wanted in zip(*(e.run(program, feed, fetch) for e in (gpu, cpu)), strict=True):
            assert type(actual) is type(wanted)
            assert getattr(actual, "lod", None) == getattr(wanted, "lod", None)
            assert_allclose(actual, wanted, rtol=1e-4, atol=1e-5, strict=True)
    for parameter in program.parameters():
        assert_allclose(gpu.get(parameter), cpu.get(parameter), rtol=1e-4, atol=1e-5)


def test_training_with_random_numbers_is_replayed(program, rng):
    x, label = layers.data("x", [None, 9]), layers.data("label", [None], "int64")
    noisy = layers.reshape(x, [-1, 3, 3]) + layers.uniform_random([3])
    logits = layers.fc(layers.fc(layers.reshape(noisy, [-1, 9]), 700, act="tanh"), 4)
    loss = layers.mean(layers.softmax_cross_entropy(logits, label))
    opsmith.optim.Momentum(0.01).minimize(loss)

    def feed():
        return {x: rng.random((9, 6), "float32").T, label: rng.integers(4, size=6)}

    # Small results come in one download, and large ones each in its own.
    for fetch in ([loss, logits, loss], [*program.parameters(), x], []):
        gpu = opsmith.Executor("cuda")
        compare(gpu, program, feed, fetch)
        assert gpu.replayed_runs == RUNS - 2


def test_an_rnn_and_its_gradient_are_replayed(program, gpu, rng):
    xs = layers.data("xs", [None, None, 3])
    with layers.StaticRNN().step() as rnn:
        x, state = rnn.step_input(xs), rnn.memory(shape=[5])
        new = layers.fc([x * layers.uniform_random([3]), state], 5, act="tanh")
        rnn.update_memory(state, new)
        rnn.step_output(new)
    opsmith.optim.SGD(0.1).minimize(layers.mean(rnn() * rnn()))
    fetch = [rnn(), rnn.final(state)]
    compare(gpu, program, lambda: {xs: rng.random((4, 2, 3), "float32")}, fetch)
    assert gpu.replayed_runs == RUNS - 2


def test_a_while_is_not_replayed(program, gpu):
    x, w = layers.data("x", []), layers.data("w", [])
    (y,) = layers.while_loop(lambda y: y < 5, lambda y: y * w, [x])
    fetch = [y, *gradients(y, [x, w])]
    for _ in range(3):
        assert gpu.run(program, {x: 1, w: 2}, fetch) == [8, 8, 12]
        assert gpu.run(program, {x: 6, w: 2}, fetch) == [6, 1, 0]
    assert gpu.replayed_runs == 0


def test_a_lod_goes_there_and_back(program, gpu):
    x = layers.data("x", [None], lod_level=1)
    y = x * 2
    for cut in range(RUNS):
        for rows in (np.float32([1, 2, 3, 4]), on_device([1, 2, 3, 4])):
            (result,) = gpu.run(program, {x: LoDTensor(rows, [[0, cut, 4]])}, [y])
            assert (result.lod, result.numpy().tolist()) == ([[0, cut, 4]], [2, 4, 6, 8])
    with pytest.raises(CheckError, match="are on a GPU"):
        gpu.run(program, {x: [on_device([1])]}, [y])


def test_sequences_are_convolved_split_and_pooled(program, gpu, rng):
    words = layers.data("words", [None], "int64", lod_level=1)
    hidden = layers.sequence_conv(layers.embedding(words, (9, 4)), 4, act="tanh")
    mask = layers.sum(layers.sequence_pool(hidden), 1) > 0
    yes, no = layers.split_lod_tensor(hidden, mask)
    merged = layers.merge_lod_tensor(yes * 2, -no, mask)
    opsmith.optim.SGD(0.1).minimize(layers.mean(merged))

    def feed():
        return {words: [rng.integers(9, size=size) for size in rng.integers(1, 5, size=6)]}

    compare(gpu, program, feed, [yes, merged])


def test_feeds_on_the_device_may_stay_move_or_be_strided(program, gpu):
    x = layers.data("x", [2, 2])
    y, same = x + 1, on_device([[1, 2], [3, 4]])
    for step in range(4):
        opsmith.ops.add(same, 1, out=same)
        assert gpu.run(program, {x: same}, [y])[0][0, 0] == step + 3
    assert gpu.replayed_runs == 2
    batches = [on_device([[step, 1], [2, 3]]) for step in range(8)]
    for step, batch in enumerate(batches):
        given = (batch, Foreign(batch.numpy().copy()), batch.T)[step % 3]
        expected = batch.numpy().T if step % 3 == 2 else batch.numpy()
        assert_array_equal(gpu.run(program, {x: given}, [y])[0], expected + 1)
    assert gpu.replayed_runs > 4
    with pytest.raises(CheckError, match="'x' is on cuda:0, but the executor is on cpu"):
        opsmith.Executor().run(program, {x: same}, [y])


def test_a_write_to_a_feed_reaches_it_wherever_it_is(program, gpu):
    x = layers.data("x", [2, 2])
    layers.sgd(x, np.float32([[1, 2], [3, 4]]), -1)
    zeros = np.zeros((2, 2), "float32")
    for value in (zeros.copy(), zeros.copy().T, on_device(zeros), on_device(zeros).T):
        for _ in range(RUNS):
            gpu.run(program, {x: value})
        assert_array_equal(value, RUNS * np.float32([[1, 2], [3, 4]]))


def test_a_graph_sees_new_weights_and_a_larger_workspace(program, gpu):
    x, w = layers.data("x", [None]), layers.parameter([], init=1)
    y = layers.sum(x * w)
    for step in range(12):
        gpu.set(w, on_device(step) if step % 2 else step)
        assert gpu.run(program, {x: [1, 2]}, [y]) == [3 * step]
        if step == 3:
            assert gpu.replayed_runs == 2
            assert gpu.run(program, {x: np.ones(5000, "float32")}, [y]) == [15000]
    # The graph is recorded again, after four plain runs, only if the workspace moved as it grew.
    assert gpu.replayed_runs in (6, 10)


def test_a_bad_value_is_raised_by_its_run_and_spoils_no_weight(program, gpu):
    x, label = layers.data("x", [1, 3]), layers.data("label", [1], "int64")
    loss = layers.mean(layers.softmax_cross_entropy(layers.fc(x, 2), label))
    opsmith.optim.SGD(0.1).minimize(loss)
    weight = program.parameters()[0]
    for _ in range(3):
        gpu.run(program, {x: [[1, 2, 3]], label: [1]})
        before = gpu.get(weight)
        with pytest.raises(CheckError, match="softmax_cross_entropy"):
            gpu.run(program, {x: [[1, 2, 3]], label: [2]})
        assert_array_equal(gpu.get(weight), before)


def test_memory_stays_flat_over_many_shapes(program, gpu):
    xs = layers.data("xs", [None, 256])
    with layers.StaticRNN().step() as rnn:
        rnn.step_output(rnn.step_input(xs) * 2)
    held = []
    for steps in range(14, 0, -1):
        for _ in range(3):
            gpu.run(program, {xs: np.ones((steps, 256), "float32")}, [rnn()])
        held.append(opsmith.cuda.memory_stats()["in_use"])
    assert gpu.replayed_runs == 14
    assert held[-1] < held[7]


def test_a_checkpoint_moves_between_devices(program, gpu, tmp_path):
    w = layers.parameter([4], init=1)
    loss = layers.sum(w * w * layers.uniform_random([4]))
    opsmith.optim.Adam(0.1).minimize(loss)
    for _ in range(RUNS):
        gpu.run(program)
    opsmith.save_checkpoint(tmp_path / "run", program, gpu)
    expected, profile = gpu.run(program, fetch=[loss]), opsmith.Profile()
    for executor in (gpu, opsmith.Executor()):
        opsmith.load_checkpoint(tmp_path / "run", program, executor)
        assert_allclose(executor.run(program, fetch=[loss], profile=profile), expected, rtol=1e-6)
    assert {op.calls for op in profile.ops} == {2}


def test_a_saved_model_runs_on_the_other_device(program, gpu, rng, tmp_path):
    image = layers.data("image", [None, 1, 4, 4])
    hidden = layers.dropout(layers.batch_norm(layers.conv2d(image, 2, 3), act="relu"))
    logits = layers.fc(hidden, 3)
    opsmith.optim.SGD(0.1).minimize(layers.mean(logits * logits))
    compare(gpu, program, lambda: {image: rng.random((5, 1, 4, 4), "float32")}, [logits])
    feed = {"image": rng.random((2, 1, 4, 4), "float32")}
    expected = gpu.run(program.clone(for_inference=True), feed, [logits])
    opsmith.save_model(tmp_path / "model", program, gpu, fetch=[logits])
    for executor in (opsmith.Executor("cuda"), opsmith.Executor()):
        model = opsmith.load_model(tmp_path / "model", executor)
        assert_allclose(executor.run(model.program, feed, model.fetch), expected, atol=1e-5)
