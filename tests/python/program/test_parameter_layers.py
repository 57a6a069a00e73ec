"""The layers that own parameters, and the optimiser with momentum."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from helpers import ROOT, run_python
from opsmith import CheckError, initializers, layers, ops


def shapes(program):
    return {parameter.name: parameter.shape for parameter in program.parameters()}


def values(executor, program):
    return [executor.get(parameter) for parameter in program.parameters()]


def draw(*shape):
    return np.random.default_rng(0).normal(size=shape).astype("f")


def test_fc_keeps_any_number_of_unknown_dims(program, executor):
    out = layers.fc(layers.data("x", [None, None, 3, 4]), 5, 2, name="f", bias=False)
    x = draw(2, 7, 3, 4)
    (result,) = executor.run(program, {"x": x}, [out])
    assert (out.shape, shapes(program)) == ((None, None, 5), {"f.weight": (12, 5)})
    assert_allclose(result, x.reshape(2, 7, 12) @ values(executor, program)[0], atol=1e-5)


def test_conv2d(program, executor):
    image = layers.data("x", [None, 4, None, 9])
    out = layers.conv2d(image, 6, (3, 2), 2, 1, 1, 2, "relu", name="c", bias_init=0.5)
    x = draw(2, 4, 7, 9)
    (result,) = executor.run(program, {"x": x}, [out])
    assert out.shape == (None, 6, None, 5)
    assert shapes(program) == {"c.weight": (6, 2, 3, 2), "c.bias": (6,)}
    assert_array_equal(result, ops.relu(ops.conv2d(x, *values(executor, program), 2, 1, 1, 2)))


@pytest.mark.parametrize(
    ("init", "variance"), [(None, 2 / (9 * 20 + 9 * 60)), (initializers.kaiming_uniform(), 2 / 180)]
)
def test_a_filter_is_initialised_by_its_own_fans(program, executor, init, variance):
    layers.conv2d(layers.data("x", [1, 20, 5, 5]), 60, 3, weight_init=init)
    assert values(executor, program)[0].var() == pytest.approx(variance, rel=0.05)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_batch_norm_keeps_statistics_for_the_inference_clone(program, executor, dtype):
    out = layers.batch_norm(layers.data("x", [None, 2], dtype), momentum=0.5, eps=0, name="n")
    opsmith.optim.SGD(0).minimize(layers.mean(out * out))
    assert shapes(program) == {"n.weight": (2,), "n.bias": (2,)}
    inference = program.clone(for_inference=True)

    def statistics():
        return [executor.get(program.variable(f"n.running_{s}")).tolist() for s in ("mean", "var")]

    (result,) = executor.run(program, {"x": np.array([[0, 2], [4, 12]], dtype)}, [out])
    assert result.tolist() == [[-1, -1], [1, 1]]
    assert statistics() == [[1, 3.5], [4.5, 25.5]]
    (result,) = executor.run(inference, {"x": np.array([[4, 3.5]], dtype)}, [out])
    assert_allclose(result, [[3 / 4.5**0.5, 0]], rtol=1e-3)
    assert statistics() == [[1, 3.5], [4.5, 25.5]]


def test_a_shared_batch_norm_sees_both_batches(program, executor):
    x = layers.data("x", [None, 1])
    first, second = (layers.batch_norm(v, momentum=0.5, name="n") for v in (x, x + 8))
    opsmith.optim.SGD(0.1).minimize(layers.mean(first * second))
    executor.run(program, {x: [[1], [3]]})
    assert executor.get(program.variable("n.running_mean")) == 5.5


def test_a_saved_model_keeps_the_running_statistics(program, executor, tmp_path):
    out = layers.dropout(layers.batch_norm(layers.conv2d(layers.data("x", [None, 1, 4, 4]), 3, 3)))
    opsmith.optim.Momentum(0.1).minimize(layers.mean(out * out))
    feed = {"x": 5 + draw(6, 1, 4, 4)}
    executor.run(program, feed)
    opsmith.save_model(tmp_path / "model", program, executor, fetch=[out])
    (wanted,) = executor.run(program.clone(for_inference=True), feed, [out])
    server = opsmith.Executor("cpu")
    model = opsmith.load_model(tmp_path / "model", server)
    assert_array_equal(server.run(model.program, feed, model.fetch)[0], wanted)


def test_dropout_draws_anew_for_each_run_but_not_for_its_gradient(program, executor):
    x = layers.data("x", [300])
    out = layers.dropout(x)
    (slope,) = opsmith.gradients(layers.sum(out), [x])
    feed = {x: np.ones(300, "f")}
    first, second = (executor.run(program, feed, [out, slope]) for _ in range(2))
    assert set(first[0]) == {0, 2}
    assert (first[0] != second[0]).any()
    assert_array_equal(*first)
    assert_array_equal(*second)
    assert_array_equal(executor.run(program.clone(for_inference=True), feed, [out])[0], 1)


def test_embedding_trains_only_the_rows_that_it_looks_up(program, executor):
    table = draw(5, 3)
    out = layers.embedding(layers.data("ids", [None, 2], "int64"), (5, 3), weight_init=table)
    opsmith.optim.SGD(1).minimize(layers.sum(out))
    (result,) = executor.run(program, {"ids": [[2, 2], [0, 2]]}, [out])
    assert_array_equal(result, table[[[2, 2], [0, 2]]])
    assert_allclose(values(executor, program)[0], table - [[1], [0], [3], [0], [0]], rtol=1e-6)


@pytest.mark.parametrize(("trainable_padding", "outside"), [(False, 0), (True, 7)])
def test_sequence_conv(program, executor, trainable_padding, outside):
    out = layers.sequence_conv(
        layers.data("x", [None, 1], lod_level=1),
        1,
        trainable_padding=trainable_padding,
        name="s",
        weight_init=[[100], [10], [1]],
        bias_init=0.5,
    )
    assert shapes(program).get("s.padding") == ((2, 1) if trainable_padding else None)
    if trainable_padding:
        executor.set(program.variable("s.padding"), np.full((2, 1), 7, "f"))
    feed = {"x": [np.float32([[1], [2]]), np.float32([[3]])]}
    (result,) = executor.run(program, feed, [out])
    wanted = np.array([12.5, 120.5, 30.5]) + outside * np.array([100, 1, 101])
    assert_array_equal(np.asarray(result).ravel(), wanted)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda x: layers.conv2d(x, 4, 3, groups=0), CheckError, "groups is 0"),
        (lambda x: layers.conv2d(x, 4, 3, groups=4), CheckError, "C % groups == 0"),
        (lambda x: layers.conv2d(x, 4, 9), CheckError, "must fit"),
        (lambda x: layers.conv2d(x, 4, 3, act="rleu"), CheckError, "did you mean 'relu'"),
        (lambda x: layers.conv2d(x, 4, (3, 3, 3)), TypeError, "filter_size must be an int or 2"),
        (lambda x: layers.conv2d(x, x, None), TypeError, "use opsmith.ops.layers.conv2d"),
        (lambda x: layers.conv2d(np.ones((1, 1, 3, 3)), 1, 1), TypeError, "must be a Variable"),
        (lambda x: layers.batch_norm(x, channels_last=True), CheckError, "the size of axis -1"),
        (lambda x: layers.batch_norm(x, momentum=2), CheckError, "momentum"),
        (lambda x: layers.embedding(x, 5), TypeError, "size must be 2 ints"),
        (lambda x: layers.embedding(x, (5, 2)), CheckError, "ids has dtype float32"),
        (lambda x: layers.sequence_conv(x, 5), CheckError, "must have 2 dims"),
        (lambda x: layers.fc(x, 2.5), TypeError, "size must be an int"),
    ],
)
def test_a_mistake_is_refused_at_once_and_changes_nothing(program, mistake, error, message):
    x = layers.data("x", [None, 6, 5, None])
    before = program.to_bytes()
    with pytest.raises(error, match=message):
        mistake(x)
    assert program.to_bytes() == before


@pytest.mark.parametrize(("nesterov", "wanted"), [(False, [7, 2.5]), (True, [5.5, 0.25])])
def test_momentum(program, executor, nesterov, wanted):
    w = layers.parameter([], init=10)
    opsmith.optim.Momentum(1, 0.5, nesterov).minimize(3 * w)
    for value in wanted:
        executor.run(program)
        assert executor.get(w) == value


def test_the_convolutional_net_learns_the_digits():
    code = "import runpy, sys; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
    output = run_python(code, ROOT / "examples/convnet/train.py", "--epochs", 6)
    assert float(re.search(r"Held-out accuracy: ([\d.]+)%", output)[1]) >= 97
