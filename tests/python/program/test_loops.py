"""`StaticRNN` and `While`, and their gradients."""

import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from opsmith import CheckError, gradients, layers


def scalars(*names):
    return [layers.data(name, [], "float64") for name in names]


def repeat(times, step, *values):
    """`values = step(*values)`, `times` times."""

    def body(count, *rest):
        return [count + 1, *step(*rest)]

    return layers.while_loop(lambda count, *_: count < times, body, [0, *values])[1:]


def scan(step, xs, state, reverse=False):
    """On variables or arrays: the last state, and those of all steps."""
    if isinstance(xs, np.ndarray):
        states = [None] * len(xs)
        for t in range(len(xs))[:: -1 if reverse else 1]:
            states[t] = state = step(xs[t], state)
        return state, np.reshape(states, (len(xs), *state.shape))
    with layers.StaticRNN(reverse=reverse).step() as rnn:
        memory = rnn.memory(state)
        new = step(rnn.step_input(xs), memory)
        rnn.update_memory(memory, new)
        rnn.step_output(new)
    return rnn.final(memory), rnn()


def check_against_numpy(program, build, *values):
    """`build(module, *inputs)` gives a loss. Its gradients are checked for each input alone too."""
    inputs = [
        layers.data(f"x{i}", [None] * value.ndim, "float64") for i, value in enumerate(values)
    ]
    loss, feed = build(layers, *inputs), dict(zip(inputs, values, strict=True))
    together = gradients(loss, inputs)
    alone = [gradients(loss, [x])[0] for x in inputs]
    copy = opsmith.Program.from_bytes(program.to_bytes())
    assert str(copy) == str(program)
    result, *grads = opsmith.Executor().run(copy, feed, [loss, *together, *alone])
    assert_allclose(result, build(np, *values))
    for i, value in enumerate(values):
        move = 1e-6 * np.random.default_rng(i).normal(size=value.shape)
        up, down = (build(np, *values[:i], value + s * move, *values[i + 1 :]) for s in (1, -1))
        assert grads[i].shape == value.shape
        assert_allclose(np.vdot(grads[i], move), (up - down) / 2, rtol=1e-5, atol=1e-13)
        assert_allclose(grads[len(values) + i], grads[i], atol=1e-13)


@pytest.mark.parametrize(("times", "expected"), [(3, [8, 8, 12]), (0, [1, 1, 0])])
def test_multiplying_in_a_loop(program, executor, times, expected):
    x, w = scalars("x", "w")
    ticks, n = layers.data("ticks", [None]), layers.data("n", [], "int64")
    feed = {x: 1, w: 2, n: times, ticks: [0] * times}
    for y in (repeat(n, lambda y: [y * w], x)[0], scan(lambda _, y: y * w, ticks, x)[0]):
        assert executor.run(program, feed, [y, *gradients(y, [x, w])]) == expected


@pytest.mark.parametrize("steps", [0, 1, 5])
@pytest.mark.parametrize("reverse", [False, True])
def test_an_rnn(program, steps, reverse):
    def build(m, xs, first, w, u):
        last, states = scan(lambda x, h: m.tanh(x @ w + h @ u), xs, first, reverse)
        return m.sum(m.sin(states) * xs) + m.sum(last * last)

    rng = np.random.default_rng(0)
    shapes = [(steps, 2, 3), (2, 3), (3, 3), (3, 3)]
    check_against_numpy(program, build, *(rng.normal(size=shape) for shape in shapes))


@pytest.mark.parametrize("inner_steps", [0, 3])
def test_nested_rnns(program, inner_steps):
    def build(m, xs, first, w):
        def outer(row, h):
            last, states = scan(lambda x, g: m.sin(x * w + g * h), row, h * 0.5)
            return last + m.sum(states, 0) * w

        return m.sum(scan(outer, xs, first)[1] ** 2)

    rng = np.random.default_rng(1)
    shapes = [(4, inner_steps, 2), (2,), (2,)]
    check_against_numpy(program, build, *(rng.normal(size=shape) for shape in shapes))


def test_a_while_in_an_rnn_in_a_while_each_with_its_own_count(program):
    def loop(m, condition, step, value):
        if m is layers:
            return layers.while_loop(condition, step, [value])[0]
        while condition(value):
            value = step(value)
        return value

    def build(m, xs, w):
        def shrink(x, h):
            return loop(m, lambda y: m.sum(y * y) > 1, lambda y: y * m.tanh(w), x + h)

        def sweep(total):
            return total + m.abs(scan(shrink, xs, m.sin(total))[0]) + 0.5

        return m.sum(loop(m, lambda total: m.sum(total) < 9, sweep, w * w))

    xs = np.array([[0.1, 0.2], [9, -4], [-2, 1.5], [0.3, 0.1]])
    check_against_numpy(program, build, xs, np.array([0.7, -0.9]))


def test_memories_that_swap_pass_through_or_come_from_outside(program, executor):
    a, b, c = scalars("a", "b", "c")
    n = layers.data("n", [], "int64")
    p, q, kept, replaced = repeat(n, lambda p, q, k, _: [q, p, k, c], a, b, a, b)
    loss = p + 10 * q + 100 * kept + 1000 * replaced
    fetch = [p, q, kept, replaced, *gradients(loss, [a, b, c])]
    feed = {a: 1, b: 2, c: 3}
    assert executor.run(program, {**feed, n: 3}, fetch) == [2, 1, 1, 3, 110, 1, 1000]
    assert executor.run(program, {**feed, n: 0}, fetch) == [1, 2, 1, 2, 101, 1010, 0]


def test_a_gradient_finds_its_way_through_a_chain_of_memories(program, executor):
    x, unused = scalars("x", "unused")
    zero = np.float64(0)
    *_, last, _ = repeat(3, lambda a, b, c, d: [x * x, a * 2, b * 5, d * unused], *[zero] * 4)
    dx, none = gradients(last, [x, unused])
    assert none is None
    assert executor.run(program, {x: 3}, [last, dx]) == [90, 60]


def test_a_while_stacks_its_step_outputs(program, executor):
    (x,) = scalars("x")
    with layers.While(x < 20).step() as loop:
        y = loop.memory(x)
        loop.update_memory(y, y * 2)
        loop.update_condition(y * 2 < 20)
        loop.step_output(y, layers.broadcast_to(y > 5, [2]))
    values, flags = loop()
    assert (values.shape, flags.shape) == ((None,), (None, 2))
    fetch = [values, flags, *gradients(layers.sum(values * values), [x])]
    results = executor.run(program, {x: 3}, fetch)
    assert [r.tolist() for r in results] == [[3, 6, 12], [[0, 0], [1, 1], [1, 1]], 126]
    assert [r.shape for r in executor.run(program, {x: 20}, fetch)] == [(0,), (0, 2), ()]


def test_a_memory_from_a_shape_follows_the_batch(program, executor):
    ids = layers.data("ids", [None, None], "int64")
    with layers.StaticRNN().step() as rnn:
        step = rnn.step_input(ids)
        total = rnn.memory(shape=[], value=10, dtype="int64")
        other = rnn.memory(shape=[4])
        rnn.update_memory(total, total + step)
        rnn.update_memory(other, other)
    assert (other.shape, other.dtype) == ((None, 4), np.float32)
    assert executor.run(program, {ids: [[1, 2], [3, 4]]}, [rnn.final(total)])[0].tolist() == [
        14,
        16,
    ]


def test_each_step_has_its_own_random_numbers_and_its_gradient_sees_them(program, executor):
    xs = layers.data("xs", [3, 2, 4])

    def outer(row, state):
        return scan(lambda x, _: x * layers.uniform_random([4]), row, np.float32([0] * 4))[1]

    noise = scan(outer, xs, np.zeros((2, 4), "float32"))[1]
    fetch, feed = [noise, *gradients(layers.sum(noise), [xs])], {xs: np.ones((3, 2, 4), "float32")}
    (first, gradient), (second, _) = (executor.run(program, feed, fetch) for _ in range(2))
    assert_array_equal(first, gradient)
    assert len(np.unique([first, second])) == 48


def test_updates_in_a_body_happen_in_each_step_and_leave_the_inference_clone(program, executor):
    x, count = layers.data("x", []), layers.parameter([], init=0)

    def step(y):
        layers.sgd(count, -1, 1)
        layers.sgd(y, -10, 1)
        return [y]

    (y,) = repeat(3, step, x)
    assert executor.run(program, {x: 1}, [x, y, count]) == [1, 31, 3]
    executor.run(program, {x: 1})
    assert executor.run(program.clone(for_inference=True), {x: 1}, [y, count]) == [31, 6]


def test_a_result_does_not_change_with_the_parameter_that_it_came_from(program, executor):
    w = layers.parameter([], init=2)
    (same,) = repeat(2, lambda y: [y], w)
    layers.sgd(w, 1, 1)
    assert executor.run(program, fetch=[same, w]) == [2, 1]


def test_a_gradient_that_an_update_would_spoil_is_refused(program):
    (x,) = scalars("x")
    w, v = (layers.parameter([], "float64", name=name, init=2) for name in "wv")

    def step(y):
        total = y + w
        layers.sgd(w, y, 1)
        return [total]

    with pytest.raises(CheckError, match="'w' is used and updated inside"):
        gradients(repeat(2, step, x)[0], [x])
    (y,) = repeat(2, lambda y: [y * v], x)
    (dx,) = gradients(y, [x])
    with pytest.raises(CheckError, match="no second derivative through a loop"):
        gradients(dx, [v])
    layers.sgd(v, 1, 1)
    with pytest.raises(CheckError, match="needs 'v' as it was then"):
        gradients(y, [x])


def test_only_the_needed_part_of_a_body_runs(program, executor):
    xs, divisors = layers.data("xs", [None], "int64"), layers.data("divisors", [], "int64")
    with layers.StaticRNN().step() as rnn:
        x = rnn.step_input(xs)
        rnn.step_output(x + 1, x // divisors)
    assert executor.run(program, {xs: [1, 2]}, [rnn.outputs[0]])[0].tolist() == [2, 3]
    with pytest.raises(CheckError, match=r"(?s)floor_divide: .* in floor_divide_.* = static_rnn"):
        executor.run(program, {xs: [1, 2], divisors: 0}, [rnn.outputs[1]])


def test_memory_grows_with_the_steps_only_for_a_gradient(program, executor):
    x, n = layers.data("x", [1 << 14]), layers.data("n", [], "int64")
    loss = layers.sum(repeat(n, lambda y: [layers.tanh(y + 1 + 1)], x)[0])
    (dx,), feed = gradients(loss, [x]), {x: np.ones(1 << 14, "float32"), n: 100}
    for fetch, most in ((loss, 5), (dx, 110)):
        executor.run(program, feed, [fetch])
        opsmith.reset_peak_memory()
        before = opsmith.memory_stats()["in_use"]
        executor.run(program, feed, [fetch])
        assert opsmith.memory_stats()["peak"] - before < most * feed[x].nbytes
        assert opsmith.memory_stats()["in_use"] == before


def test_deep_nesting_is_quick(program, executor):
    (x,) = scalars("x")

    def nest(depth, y):
        return y * x if depth == 0 else repeat(1, lambda z: [nest(depth - 1, z)], y)[0]

    y = nest(30, x)
    assert executor.run(program, {x: 3}, [y, *gradients(y, [x])]) == [9, 6]


def test_a_signal_ends_a_loop_that_does_not(program, executor):
    x = layers.data("x", [])
    (y,) = layers.while_loop(lambda y: y > 0, lambda y: y, [x])
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            executor.run(program, {x: 1}, [y])
    finally:
        signal.signal(signal.SIGVTALRM, before)
    assert executor.run(program, {x: -1}, [y]) == [-1]


def test_a_loop_is_printed_drawn_and_saved(program, executor, tmp_path):
    xs = layers.data("xs", [None, 2])
    w = layers.parameter([2], name="w", init=1)
    last, _ = scan(lambda x, h: x * h, xs, w)
    assert str(program).splitlines()[3:] == [
        "  [static_rnn_5.final[0]: float32[2]], [static_rnn_5.stacked[0]: float32[?, 2]], "
        "static_rnn_5.tape = static_rnn(sequences=[xs], initial=[w], reverse=False) {",
        "    takes step_3: float32[2], memory_2: float32[2]",
        "    multiply_4: float32[2] = multiply(x=step_3, y=memory_2)",
        "    gives multiply_4, multiply_4",
        "  }",
        "}",
    ]
    opsmith.optim.SGD(0.5).minimize(layers.sum(last))
    assert str(program.draw()).count("subgraph") == 2
    executor.run(program, {xs: [[1, 2], [3, 4]]})
    assert "GRAD" not in str(program.clone(for_inference=True))
    opsmith.save_model(tmp_path / "model", program, executor, fetch=[last])
    model = opsmith.load_model(tmp_path / "model", executor := opsmith.Executor())
    assert executor.run(model.program, {"xs": [[2, 2]]}, model.fetch)[0].tolist() == [-1, -6]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda rnn, xs: None, "needs a step input"),
        (lambda rnn, xs: (rnn.step_input(xs), rnn.memory(0.0)), "is never updated"),
        (lambda rnn, xs: rnn.step_input(1.0), "no axis for time"),
        (lambda rnn, xs: (rnn.step_input(xs), rnn.step_input([1, 2])), "'xs' has 3 steps"),
        (lambda rnn, xs: rnn.memory(xs * 2), "computed inside the loop"),
        (lambda rnn, xs: rnn.memory(shape=[2]), "must come after a step_input"),
        (lambda rnn, xs: rnn.memory(), "either `init` or `shape`"),
        (lambda rnn, xs: rnn.update_memory(xs, xs), "not a memory of this loop"),
        (lambda rnn, xs: rnn.update_memory(rnn.memory(0.0), xs), r"float32\[\] and is updated"),
        (lambda rnn, xs: rnn.update_memory(rnn.memory(0), 0.5), "does not fit in int64"),
        (lambda rnn, xs: [rnn.update_memory(m, m) for m in [rnn.memory(0)] * 2], "updated twice"),
        (lambda rnn, xs: rnn.outputs, "only after"),
        (lambda rnn, xs: xs.program.clone(), "while the body of a loop is open"),
        (lambda rnn, xs: opsmith.Executor().run(xs.program), "while the body of a loop is open"),
        (lambda rnn, xs: repeat(1, lambda y: [rnn.memory(0)], 0), "directly inside"),
        (lambda rnn, xs: layers.while_loop(lambda y: y > 0, abs, [xs]), "must be a single bool"),
        (lambda rnn, xs: layers.while_loop(lambda y: True, lambda y: [], [xs]), "but gives 0"),
        (lambda rnn, xs: opsmith.register_layer("static_rnn")([xs], [], [], 0), "it has a body"),
    ],
)
def test_a_mistake_takes_the_loop_out_again(program, mistake, message):
    xs = layers.data("xs", [3, 2])
    before = program.to_bytes()
    with pytest.raises(CheckError, match=message), layers.StaticRNN().step() as rnn:
        mistake(rnn, xs)
    assert program.to_bytes() == before


def test_mistakes_around_a_loop(program, executor):
    xs, ys, first = (layers.data(name, [None, None]) for name in ("xs", "ys", "first"))
    with pytest.raises(CheckError, match="would never end"), layers.While(True).step():
        pass
    with layers.StaticRNN().step() as rnn:
        x, y, memory = rnn.step_input(xs), rnn.step_input(ys), rnn.memory(first)
        rnn.update_memory(memory, memory + x + y)
    last = rnn.final(memory)
    for use in (
        lambda: x + 1,
        lambda: executor.run(program, fetch=[x]),
        lambda: gradients(x, [xs]),
    ):
        with pytest.raises(CheckError, match="exists only inside its loop"):
            use()
    with pytest.raises(CheckError, match=r"'ys' is float32\[2, 1\], but the loop has 1 steps"):
        executor.run(program, {xs: [[1]], ys: [[1], [2]], first: [[0]]}, [last])
    with pytest.raises(CheckError, match=r"starts as float32\[1, 1\] .* float32\[1, 2\]"):
        executor.run(program, {xs: [[1, 2]], ys: [[1]], first: [[0]]}, [last])


def test_a_damaged_loop_gives_an_error_or_a_program_that_runs(program):
    xs = layers.data("xs", [None, 2, 2])
    w = layers.parameter([2], name="w", init=1)
    last, _ = scan(lambda row, h: scan(lambda x, g: x * g * w, row, h)[0], xs, w)
    (dw,) = gradients(layers.sum(last), [w])
    data, rng, refused = program.to_bytes(), np.random.default_rng(0), 0
    for position in range(len(data)):
        edited = bytearray(data)
        edited[position] ^= 1 << rng.integers(3)
        try:
            copy = opsmith.Program.from_bytes(edited)
            opsmith.Executor().run(copy, {"xs": np.ones((3, 2, 2), "float32")}, [dw.name])
        except CheckError:
            refused += 1
    assert refused > len(data) / 2


def test_batch_norm_and_dropout_in_a_body_train_and_then_switch_off(program, executor):
    xs = layers.data("xs", [None, None, 1])
    with layers.StaticRNN().step() as rnn:
        normal = layers.batch_norm(rnn.step_input(xs), momentum=0.5, eps=1e-12, name="norm")
        rnn.step_output(layers.dropout(normal, p=0.5))
    opsmith.optim.SGD(0).minimize(layers.sum(rnn()))
    feed = {xs: [[[0], [4]], [[4], [8]]]}
    assert set(executor.run(program, feed, [rnn()])[0].flat) <= {-2, 0, 2}
    inference = program.clone(for_inference=True)
    for _ in range(2):
        (result,) = executor.run(inference, feed, [rnn()])
        assert_allclose(result.ravel(), (np.array([0, 4, 4, 8]) - 3.5) / 2.5, rtol=1e-6)
