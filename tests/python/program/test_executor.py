"""`opsmith.Executor`, and training with it."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits

import opsmith
from opsmith import CheckError, layers, optim


def classifier(seed=None):
    with opsmith.Program(seed) as program:
        x = layers.data("x", [None, 64], "float32")
        label = layers.data("label", [None], "int64")
        logits = layers.fc(layers.fc(x, 128, act="relu"), 10)
        loss = layers.mean(layers.softmax_cross_entropy(logits, label))
        opsmith.optim.Adam(1e-3).minimize(loss)
    return program, logits, loss


@pytest.fixture(scope="module")
def digits():
    images, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(labels))
    return (images[order] / 16).astype("float32"), labels[order]


def test_a_classifier_learns_and_its_clone_predicts(executor, digits):
    images, labels = digits
    program, logits, loss = classifier(seed=0)
    for start in list(range(0, 1400, 50)) * 30:
        batch = slice(start, start + 50)
        (value,) = executor.run(program, {"x": images[batch], "label": labels[batch]}, [loss])
    with pytest.raises(CheckError, match=r"'label'.*use program.clone\(for_inference=True\)"):
        executor.run(program, {"x": images}, [logits])
    inference = program.clone(for_inference=True)
    assert not re.search("GRAD|adam|MEAN", str(inference))
    (scores,) = executor.run(inference, {"x": images[1400:]}, [logits])
    assert value < 0.2
    assert np.mean(scores.argmax(1) == labels[1400:]) > 0.95


def test_a_seed_makes_training_repeatable(digits):
    def train(seed=None):
        (program, _, loss), executor = classifier(seed), opsmith.Executor()
        feed = {"x": digits[0][:32], "label": digits[1][:32]}
        return [executor.run(program, feed, [loss])[0] for _ in range(3)]

    assert train(1) == train(1) != train(2)
    opsmith.seed(5)
    first, second = train(), train()
    opsmith.seed(5)
    assert train() == first != second


def test_a_steady_step_takes_no_new_memory(executor, digits):
    program, _, loss = classifier()
    feed = {"x": digits[0][:64], "label": digits[1][:64]}
    for _ in range(2):
        executor.run(program, feed, [loss])
    before = opsmith.memory_stats()
    executor.run(program, feed, [loss])
    after = opsmith.memory_stats()
    assert after["system_allocations"] == before["system_allocations"]
    assert after["in_use"] == before["in_use"]


def test_a_chain_needs_one_buffer_and_is_prepared_once(program, executor):
    y = layers.data("x", [1 << 18])
    for _ in range(100):
        y = layers.tanh(y)
    total, feed = layers.sum(y), {"x": np.ones(1 << 18, "float32")}
    before = opsmith.memory_stats()["in_use"]
    executor.run(program, feed, [total])
    assert opsmith.memory_stats()["in_use"] - before < 1.5 * feed["x"].nbytes
    executor.run(program, feed, [y])
    before = opsmith.memory_stats()["allocations"]
    executor.run(program, feed, [y])
    assert opsmith.memory_stats()["allocations"] == before + 1


def test_a_parameter_takes_no_more_than_its_size(program, executor):
    w = layers.parameter([65_537], init=1)
    before = opsmith.memory_stats()["in_use"]
    executor.get(w)
    assert opsmith.memory_stats()["in_use"] - before == 4 * 65_537


def test_the_cache_of_plans_is_bounded(program, executor):
    y = layers.data("x", [None])
    for _ in range(50):
        y = y + 1
    held = []
    for size in range(300, 0, -1):
        assert_array_equal(executor.run(program, {"x": [0] * size}, [y])[0], [50] * size)
        held.append(opsmith.memory_stats()["in_use"])
    assert held[-1] <= held[100]


def test_only_what_is_fetched_runs(program, executor):
    x, divisor = layers.data("x", [], "int64"), layers.data("divisor", [], "int64")
    quotient = x // divisor
    assert executor.run(program, {x: 3}, [x + 1]) == [4]
    assert executor.run(program, {x: 3, divisor: 0}, [layers.fill_zeros_like(quotient)]) == [0]
    with pytest.raises(CheckError, match=r"floor_divide: (.|\n)* in floor_divide_2 = "):
        executor.run(program, {x: 3, divisor: 0}, [quotient])
    assert executor.run(program, {x: 7, divisor: 2}, [quotient]) == [3]


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({}, r"the feed for 'x', a float32\[\?, 2\], is missing$"),
        ({"xx": 1}, "no variable named 'xx'; did you mean 'x'"),
        ({"x": np.ones((3, 2))}, r"'x' is float64\[3, 2\], but .* declared as float32\[\?, 2\]"),
        ({"x": np.ones((3, 3), "float32")}, r"'x' is float32\[3, 3\]"),
        ({"x": np.ones(2, "float32")}, r"'x' is float32\[2\]"),
        ({"x": np.ones((3, 2), "complex64")}, "has dtype complex64"),
        ({"x": [[1], [2, 3]]}, "is not an array"),
        ({"x": [[1, 2]] * 3, "n": [1.5]}, "holds the float 1.5, but needs int8"),
        ({"x": [[1, 2]] * 3, "n": [300]}, "holds the integer 300"),
        ({"x": [[1, 2]] * 3, "n": [1, 2, 3, 4]}, r"add: (.|\n)* in add_"),
        ({"w": 1}, "only data can be fed; use the executor's `set`"),
        ({1: 1}, "must be a Variable or a name, not int"),
        ([1], "feed must be a dict"),
    ],
)
def test_a_bad_feed_is_refused(program, executor, feed, message):
    x, n = layers.data("x", [None, 2]), layers.data("n", [None], "int8")
    out = (layers.sum(x, 1) + layers.cast(n, "float32")) * layers.parameter([], name="w")
    with pytest.raises(CheckError, match=message):
        executor.run(program, feed, [out])


def test_feeds_of_any_layout(program, executor):
    x = layers.data("x", [None, None])
    out, base = x @ x * 2, np.arange(16, dtype="float32").reshape(4, 4)
    unaligned = np.frombuffer(b"\0" + base.tobytes(), "float32", offset=1).reshape(4, 4)
    repeated = np.broadcast_to(base[0], (4, 4))
    for value in (base.T, base[::-2, 1::2], base.astype(">f4"), unaligned, repeated, base[:0, :0]):
        for given in (value, opsmith.Tensor(value)):
            result, same = executor.run(program, {x: given}, [out, x])
            assert_array_equal(result, value @ value * 2)
            assert_array_equal(same, value)


def test_results_belong_to_the_caller(program, executor):
    x, w = layers.data("x", [2000]), layers.parameter([2000], init=1)
    out = x * w
    layers.sgd(w, x, 1)
    value = np.full(2000, 3, "float32")
    results = executor.run(program, {x: value}, [out, out, w, x])
    executor.run(program, {x: value * 2}, [out, out, w, x])
    value[:] = 0
    assert [set(result) for result in results] == [{3}, {3}, {-2}, {3}]
    assert not np.shares_memory(results[0], results[1])


def test_a_write_to_a_feed_is_never_lost(program, executor):
    x, g = layers.data("x", [3]), layers.data("g", [3])
    layers.sgd(x, g, 1)
    base, ones = np.zeros(6, "float32"), np.ones(3, "float32")
    executor.run(program, {x: base[:3], g: ones})
    executor.run(program, {x: base[::2], g: ones})
    assert_array_equal(base, [-2, -1, -2, 0, -1, 0])
    for lossy in (np.broadcast_to(ones, 3), ones.astype(">f4"), [1, 2, 3]):
        with pytest.raises(CheckError, match="'x' is updated in place, so it must be a writable"):
            executor.run(program, {x: lossy, g: base[:3]})
    with pytest.raises(CheckError, match="overlaps that for 'g'"):
        executor.run(program, {x: base[:3], g: base[2:5]})


def test_an_update_of_a_temporary_is_seen_by_later_ops_only(program, executor):
    hidden = layers.data("x", []) * 2
    before = hidden + 0
    layers.sgd(hidden, 1, 1)
    assert executor.run(program, {"x": 5}, [before, hidden + 0, hidden]) == [10, 9, 9]


def test_parameters_can_be_read_and_set(program, executor):
    w = layers.parameter([2], init=[1, 2])
    out = w * 10
    executor.get(w)[:] = 0
    assert_array_equal(executor.run(program, fetch=[out])[0], [10, 20])
    value = np.float32([4, 3])
    executor.set(w, value[::-1])
    value[:] = 0
    assert_array_equal(executor.run(program, fetch=[out])[0], [30, 40])
    assert_array_equal(opsmith.Executor().get(w), [1, 2])
    with pytest.raises(CheckError, match=r"is float32\[3\], but the variable is declared as"):
        executor.set(w, [1, 2, 3])
    with pytest.raises(CheckError, match="keeps only parameters and states"):
        executor.get(out)


def test_programs_share_only_the_parameters_that_were_named(executor):
    def build(init, shape=()):
        with opsmith.Program():
            return layers.parameter([], init=init), layers.parameter(shape, name="w", init=init)

    first, second = build(1), build(2)
    assert first[0].name == second[0].name
    assert [executor.get(w) for w in (*first, *second)] == [1, 1, 2, 1]
    clones = [first[0].program.clone(), first[0].program.clone()]
    for init, clone in enumerate(clones):
        with clone:
            assert executor.run(clone, fetch=[first[0] + layers.parameter([], init=init)]) == [
                init + 1
            ]
    with pytest.raises(CheckError, match=r"the executor's value for 'w' is float32\[\]"):
        executor.get(build(3, [2])[1])


def test_random_ops_advance_with_each_run(program, executor):
    fetch = [layers.uniform_random([4], seed=seed) for seed in (None, None, 7, np.int64([7, 1]))]
    first, second = executor.run(program, fetch=fetch), executor.run(program, fetch=fetch)
    assert len({value.tobytes() for value in (*first[:3], *second[:3])}) == 6
    assert_array_equal(first[2], opsmith.ops.uniform_random([4], seed=7))
    assert_array_equal([first[3], second[3]], [second[2]] * 2)


def test_inference_between_steps_leaves_their_random_numbers_alone(program):
    out = layers.dropout(layers.data("x", [64]))
    inference, feed = program.clone(for_inference=True), {"x": [1] * 64}
    plain, interrupted = opsmith.Executor(), opsmith.Executor()
    interrupted.run(inference, feed, [out])
    assert_array_equal(*(each.run(program, feed, [out]) for each in (plain, interrupted)))


def test_one_executor_serves_many_threads(program, executor):
    x, count = layers.data("x", [None]), layers.parameter([], init=0)
    out = (x + 1) * (x - 1)
    layers.sgd(count, -1, 1)

    def work(size):
        value = np.full(size * 1000, size, "float32")
        return all(
            (executor.run(program, {x: value}, [out])[0] == size**2 - 1).all() for _ in range(50)
        )

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(1, 81)))
    assert executor.get(count) == 4000


def test_sgd_with_a_fed_rate_skips_frozen_parameters(program, executor):
    w, frozen = layers.parameter([], init=3), layers.parameter([], init=2, trainable=False)
    pairs = optim.SGD(layers.data("rate", [])).minimize(w * w * frozen)
    assert [parameter.name for parameter, _ in pairs] == [w.name]
    assert executor.run(program, {"rate": 0.125}, [w, frozen]) == [1.5, 2]
    with pytest.raises(CheckError, match="depends on no trainable parameter"):
        optim.SGD(1).minimize(frozen * 2)


@pytest.mark.parametrize(("dtype", "rtol"), [("float64", 1e-6), ("bfloat16", 3e-2)])
def test_adam_follows_its_definition(program, executor, dtype, rtol):
    w = layers.parameter([], dtype, init=3)
    optim.Adam(0.25, beta1=0.5, beta2=0.75).minimize(w * w)
    value, mean, square = 3, 0, 0
    for step in range(1, 5):
        mean, square = 0.5 * mean + value, 0.75 * square + value * value
        value -= 0.25 * mean / (1 - 0.5**step) / (square / (1 - 0.75**step)) ** 0.5
        assert_allclose(float(executor.run(program, fetch=[w])[0]), value, rtol)


def test_a_reshape_shares_memory_unless_either_side_is_updated(program, executor):
    x = layers.data("x", [4])
    hidden = x * 2
    square, direct = layers.reshape(hidden, [2, 2]), layers.reshape(x, [2, 2])
    # Were this done in place, it would change `square` too.
    total = layers.reshape(hidden + 1, [2, 2]) + square + direct
    changed = layers.reshape(x * 3, [4, 1])
    copy = layers.reshape(changed, [2, 2])
    layers.sgd(changed, np.ones((4, 1), "float32"), 1)
    fetch = [total, layers.sum(copy), layers.sum(changed)]
    results = executor.run(program, {x: [1, 2, 3, 4]}, fetch)
    assert [result.tolist() for result in results] == [[[6, 11], [16, 21]], 30, 26]
    profile = opsmith.Profile()
    executor.run(program, {x: [1, 2, 3, 4]}, [layers.sum(square)], profile=profile)
    assert [op.type for op in profile.ops] == ["multiply", "sum"]


def test_a_profile_adds_up_each_op_over_runs(program, executor):
    x = layers.data("x", [])
    (y,) = layers.while_loop(lambda y: y < 8, lambda y: y * 2, [x])
    profile = opsmith.Profile()
    for _ in range(2):
        assert executor.run(program, {x: 1}, [y], profile=profile) == [8]
    calls = [(op.type, op.calls) for op in profile.ops]
    assert calls == [("less", 2), ("multiply", 6), ("less", 6), ("while_loop", 2)]
    assert all(op.seconds >= 0 and f"= {op.type}(" in op.text for op in profile.ops)
    rows = {line.split()[0]: line.split()[1] for line in str(profile).splitlines()}
    assert rows == {"op": "calls", "less": "8", "multiply": "6", "while_loop": "2", "total": "16"}
