"""`opsmith.gradients`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from helpers import write_library
from opsmith import CheckError, gradients, layers


def scalars(**values):
    return [layers.parameter([], "float64", name=k, init=v) for k, v in values.items()]


def evaluate(*variables, **feed):
    return opsmith.Executor().run(variables[0].program, feed, variables)


@pytest.fixture(scope="module")
def partial(tmp_path_factory):
    head = "types:\n  T: [float64]\ninputs:\n  x: T\n  y: T\noutputs:\n  out: T\n"
    specs = {
        "half_rule": f"op: half_rule\n{head}formula: x * y\ngrad:\n  y: none\n",
        "no_rule": f"op: no_rule\n{head}formula: x * y\ngrad: none\n",
        "keeps_product": "op: keeps_product\ntypes:\n  T: [float64]\ninputs:\n  x: T[N, K]\n"
        "  y: T[K, M]\noutputs:\n  out: T[N, M]\nformula: sin(matmul(x, y))\n",
    }
    return opsmith.build(write_library(tmp_path_factory.mktemp("partial"), **specs)).layers


def test_fan_out_is_summed_also_within_one_op(program):
    (x,) = scalars(x=3)
    (dx,) = gradients(x * x + x, [x])
    assert dx.name == "x@GRAD"
    assert evaluate(dx) == [7]


@pytest.mark.parametrize("order", [(5, 3), (3, 5)])
def test_a_shared_parameter(program, order):
    (w,) = scalars(w=2)
    f = {x: w * x for x in order}
    assert evaluate(*gradients(10 * f[5] + f[3], [w])) == [53]


@pytest.mark.parametrize("swap", [False, True])
def test_broadcasts_are_summed_back(program, swap):
    big, small = layers.data("big", [None, 3]), layers.data("small", [1, 3])
    grads = gradients(layers.sum(small * big if swap else big * small), [big, small])
    dbig, dsmall = evaluate(*grads, big=[[1, 2, 3], [4, 5, 6]], small=[[7, 8, 9]])
    assert_array_equal(dbig, [[7, 8, 9]] * 2)
    assert_array_equal(dsmall, [[5, 7, 9]])


def test_a_batched_matmul_against_one_matrix(program):
    x, w = layers.data("x", [None, 2, 3]), layers.data("w", [3, 4])
    value = np.arange(30, dtype="float32").reshape(5, 2, 3)
    (dw,) = evaluate(*gradients(layers.sum(x @ w), [w]), x=value, w=np.ones((3, 4), "float32"))
    assert_array_equal(dw, np.tile(value.sum((0, 1))[:, None], 4))


def test_repeated_indices_add_up(program):
    table, ids = layers.data("table", [3, 1]), layers.data("ids", [None], "int64")
    rows = opsmith.ops.layers.embedding(ids, table)
    (grad,) = gradients(rows, [table], loss_grad=layers.data("upstream", [None, 1]))
    feed = {"table": [[5], [6], [7]], "ids": [2, 2, 0], "upstream": [[1], [10], [100]]}
    assert evaluate(grad, **feed)[0].tolist() == [[100], [0], [11]]


def test_three_ways_to_stop_a_gradient(program):
    (x,) = scalars(x=3)
    flagged, listed = x * 10, x * 100
    flagged.stop_gradient = True
    loss = x * x + flagged + listed + layers.stop_gradient(x * 1000)
    assert evaluate(*gradients(loss, [x], no_grad=[listed])) == [6]


def test_integers_and_unused_inputs_have_no_gradient(program):
    x, unused = scalars(x=2.5, unused=1)
    whole = layers.cast(x, "int32")
    loss = layers.where(x > 0, x * layers.cast(whole, "float64"), 0)
    dx, *others = gradients(loss, [x, unused, whole])
    assert others == [None, None]
    assert evaluate(dx) == [2]


def test_only_what_is_wanted_is_differentiated(program, partial):
    x, y = scalars(x=2, y=3)
    partial.no_rule(x, y)
    gradients(x * layers.exp(partial.no_rule(y, y)), [x])
    grad_ops = [line.strip() for line in str(program).splitlines() if "_grad(" in line]
    assert len(grad_ops) == 1
    assert grad_ops[0].startswith("x@GRAD: float64[], _ = multiply_grad(")


@pytest.mark.parametrize("used", [0, 1])
def test_an_unused_output_gets_zeros_at_its_position(program, features, used):
    x = layers.data("x", [None, 4])
    (dx,) = gradients(layers.sum(features.layers.halves(x, [2, 3])[used]), [x])
    assert "fill_zeros_like" in str(program)
    assert_array_equal(evaluate(dx, x=[[1, 2, 3, 4]])[0], [[[2, 2, 0, 0]], [[0, 0, 3, 3]]][used])


def test_inputs_keep_their_positions_in_a_list(program):
    a, b, c = scalars(a=1, b=2, c=3)
    total = layers.sums([a, b, c * 5, b])
    assert evaluate(*gradients(total, [c, b])) == [5, 2]


def test_blocks_have_blocks_of_gradients(program):
    (x,) = scalars(x=2)
    with program.block():
        y = x * x
        with program.block():
            z = y * x
    (dx,) = gradients(z + y, [x])
    assert str(program).count("net {") == 4
    assert evaluate(dx) == [16]


def test_gradients_can_be_taken_twice_and_of_temporaries(program):
    (x,) = scalars(x=3)
    y = x * x
    first = gradients(y, [x])
    second = gradients(y * y, [x, y])
    assert second[0].name == "x@GRAD@2"
    assert evaluate(*first, *second, *gradients(y, [y])) == [6, 108, 18, 1]


def test_a_loss_of_many_elements_needs_its_gradient(program):
    x, upstream = layers.data("x", [None]), layers.data("upstream", [2])
    with pytest.raises(CheckError, match="must have one element"):
        gradients(x * x, [x])
    with pytest.raises(CheckError, match=r"the gradient given for it is float32\[\]"):
        gradients(x * x, [x], loss_grad=layers.sum(x))
    (dx,) = gradients(x * x, [x], loss_grad=upstream)
    assert_array_equal(evaluate(dx, x=[1, 2], upstream=[10, 100])[0], [20, 400])


def test_second_derivatives(program, features):
    x, y = scalars(x=2, y=0.5)
    (dx,) = gradients(features.layers.cube(x, y), [x])
    assert_allclose(evaluate(*gradients(dx, [x, y])), [12 * np.sin(0.5), 12 * np.cos(0.5)])


def test_a_gradient_reads_an_intermediate_output(program, partial):
    x, y = layers.data("x", [1, 1], "float64"), layers.data("y", [1, 1], "float64")
    grads = gradients(partial.keeps_product(x, y), [x, y])
    assert_allclose(evaluate(*grads, x=[[2]], y=[[3]]), np.cos(6) * np.array([[[3]], [[2]]]))


def test_a_missing_derivative_is_an_error_that_says_how_to_get_it(program, partial):
    x, y = scalars(x=2, y=3)
    half, none, (dx,) = partial.half_rule(x, y), partial.no_rule(x, y), gradients(x * x, [x])
    before = str(program)
    for loss, message in (
        (half, "half_rule: there is no gradient for y, .* maps it to none"),
        (none, "no_rule: .* give the spec a `formula`"),
        (dx, "multiply_grad: .* `grad_order: 2`"),
    ):
        with pytest.raises(CheckError, match=message):
            gradients(loss, [x, y])
    assert str(program) == before
    assert evaluate(*gradients(half, [x])) == [3]


def test_overwriting_a_saved_value_is_an_error_only_where_it_is_read(program):
    x, w = scalars(x=2, w=3)
    loss = x * w
    layers.sgd(w, 1, 1)
    with pytest.raises(CheckError, match=r"needs 'w' as it was then, but it is overwritten by sgd"):
        gradients(loss, [x])
    assert evaluate(*gradients(loss, [w])) == [2]


def test_no_gradient_passes_through_an_update(program):
    g, w = scalars(g=1, w=3)
    before = w * 5
    layers.sgd(w, g, 1)
    after = w * w
    assert evaluate(*gradients(after, [w])) == [4]
    for loss, wanted in ((after, g), (before + after, w)):
        with pytest.raises(CheckError, match="no gradient through an update in place"):
            gradients(loss, [wanted])


@pytest.mark.parametrize("seed", range(30))
def test_random_graphs_agree_with_finite_differences(program, executor, seed):
    """Many fetches and shapes also put the reuse of buffers to work."""
    rng = np.random.default_rng(seed)
    steps = [
        lambda m, a, b: a + b,
        lambda m, a, b: a - b,
        lambda m, a, b: m.sin(a * b),
        lambda m, a, b: m.tanh(a),
        lambda m, a, b: m.mean(a, -1, keepdims=True) * b,
    ]
    values = [rng.normal(size=shape) for shape in [(5, 19), (5, 1), (1, 19)]]
    recipe = [(rng.integers(5), *rng.integers(3 + i, size=2)) for i in range(25)]
    summed = rng.integers(28, size=6)

    def build(module, inputs):
        nodes = list(inputs)
        for step, a, b in recipe:
            nodes.append(steps[step](module, nodes[a], nodes[b]))
        return sum(module.sum(nodes[i]) for i in [0, 1, 2, *summed]), nodes

    inputs = [layers.data(f"x{i}", value.shape, "float64") for i, value in enumerate(values)]
    loss, nodes = build(layers, inputs)
    fetch = [loss, nodes[summed[0]], *gradients(loss, inputs)]
    result, node, *grads = executor.run(program, dict(zip(inputs, values, strict=True)), fetch)
    assert_allclose(result, build(np, values)[0])
    assert_allclose(node, build(np, values)[1][summed[0]], atol=1e-12)
    moves = [1e-7 * rng.normal(size=value.shape) for value in values]
    up, down = (
        build(np, [v + sign * move for v, move in zip(values, moves, strict=True)])[0]
        for sign in (1, -1)
    )
    assert_allclose(sum(map(np.vdot, grads, moves)), (up - down) / 2, rtol=1e-4, atol=1e-12)


@pytest.mark.parametrize("length", [20_000, pytest.param(200_000, marks=pytest.mark.slow)])
def test_a_long_chain(program, length):
    x = y = layers.data("x", [], "float64")
    for _ in range(length):
        y = y + x
    assert evaluate(y, *gradients(y, [x]), x=2) == [2 * (length + 1), length + 1]
