"""Building programs: variables, layers, blocks, clones and the portable form."""

import inspect
import re
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from helpers import run_python
from opsmith import CheckError, initializers, layers


def test_a_variable_knows_its_type(program):
    x = layers.data("x", [None, 3], np.float64)
    y = layers.sum(x, -1, keepdims=True)
    assert (x.name, x.shape, x.dtype, x.stop_gradient) == ("x", (None, 3), np.float64, False)
    assert (y.shape, y.program) == ((None, 1), program)
    assert repr(x) == "<Variable x: float64[?, 3]>"


@pytest.mark.parametrize(
    "expression",
    [
        *(f"x {sign} 2" for sign in ("+", "-", "*", "/", "//", "%", "**", "<", "<=", "==", "!=")),
        *(f"2.5 {sign} x" for sign in ("+", "-", "*", "/", "//", "%", "**", ">", ">=")),
        *("a + x", "x * a", "a @ x", "-x", "abs(-x)", "~(x > 1)", "(x > 1) & (x < 3)"),
        *("(x > 2) | (x < 2)", "(x > 1) ^ (x > 2)", "x + [1, 2, 3]"),
    ],
)
def test_operators_agree_with_numpy(program, executor, expression):
    value, a = np.float32([1, 2, 3]), np.float32([[1, 0, 2], [3, 4, 5]])
    out = eval(expression, {"x": layers.data("x", [3]), "a": a})
    (result,) = executor.run(program, {"x": value}, [out])
    expected = eval(expression, {"x": value, "a": a})
    assert result.dtype == (bool if expected.dtype == bool else np.float32)
    assert_allclose(result, expected, rtol=1e-6)


def test_a_variable_is_no_truth_value_and_no_array(program):
    x = layers.data("x", [])
    with pytest.raises(TypeError, match="neither true nor false"):
        bool(x > 0)
    with pytest.raises(CheckError, match="no value until its program runs"):
        opsmith.ops.exp(x)
    assert {x: 1}[x] == 1
    assert x not in (None, "x")


def test_a_constant_is_a_copy(program, executor):
    array = np.ones(2, "float32")
    out = layers.exp(array)
    array[:] = 5
    assert_allclose(executor.run(program, fetch=[out])[0], [np.e, np.e], rtol=1e-6)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: x + np.ones(4, "float32"), r"add: .*\[\?, 3\].*\[4\]"),
        (lambda x: x + np.ones(3), "y has dtype float64, but T is float32"),
        (lambda x: layers.add(np.int32([1]), 1.5), "holds the float 1.5"),
        (lambda x: layers.sum(x, 2), "sum: "),
        (layers.sums, "xs must be a list"),
        (lambda x: layers.uniform_random([2], 1, 0), "low < high"),
        (lambda x: layers.fill_constant([2], 0, device="tpu"), "the device is 'tpu'"),
        (lambda x: layers.sgd(np.ones(3, "float32"), x, 0.1), "must be a Variable"),
        (lambda x: layers.sgd(x, x, 0.1), "'x' is also another of the inputs"),
        (lambda x: layers.fc(x, 4, act="rleu"), "did you mean 'relu'"),
        (lambda x: layers.fc(x, 4, weight_init=np.ones(2)), r"declared as float32\[3, 4\]"),
        (lambda x: layers.fc(x, 4, num_flatten_dims=0), "the weight needs the sizes"),
        (lambda x: layers.fc(x, -1), "needs a size for each dim"),
        (lambda x: layers.data("x", [1]), "already has a variable named 'x'"),
        (lambda x: layers.data("y", [-1]), "write None"),
        (lambda x: layers.data("y", [1.5]), "not a list of integers"),
        (lambda x: layers.data("y", [1], "complex64"), "which opsmith does not have"),
        (lambda x: layers.parameter([2], "int32"), "uniform_random: dtype is int32"),
        (lambda x: layers.parameter([2], "int32", init=1.5), "does not fit in int32"),
        (lambda x: layers.parameter([1], "int8", init=[300]), "does not fit in int8"),
        (lambda x: layers.parameter([2], init="ones"), "is not an array"),
        (lambda x: opsmith.optim.Adam().minimize(x), "must have one element"),
    ],
)
def test_a_mistake_is_refused_at_once_and_changes_nothing(program, mistake, message):
    x = layers.data("x", [None, 3])
    before = program.to_bytes()
    with pytest.raises(CheckError, match=message):
        mistake(x)
    assert program.to_bytes() == before


def test_a_layer_needs_a_program_and_only_its_variables():
    with pytest.raises(CheckError, match="no program"):
        layers.data("x", [1])
    with opsmith.Program() as first:
        x = layers.data("x", [1])
    assert (x + 1).program is first
    with opsmith.Program() as second:
        layers.data("x", [1])
        with pytest.raises(CheckError, match="belongs to another program"):
            layers.exp(x)
    with pytest.raises(CheckError, match="belongs to another program"):
        opsmith.Executor().run(second, {"x": [1]}, [x])


def test_each_thread_has_its_own_current_program():
    barrier, programs = threading.Barrier(4), [opsmith.Program() for _ in range(4)]

    def build(index):
        with programs[index]:
            barrier.wait()
            layers.data(f"x{index}", [1])
            barrier.wait()

    workers = [threading.Thread(target=build, args=[index]) for index in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [re.findall(r"x\d", str(p)) for p in programs] == [["x0"], ["x1"], ["x2"], ["x3"]]


def test_a_program_prints_its_variables_ops_and_blocks(program):
    x = layers.data("x", [None, 2])
    w = layers.parameter([2], name="w", init=1)
    with program.block():
        y = x * w + 0.5
    layers.sum(y, [0])
    assert str(program).splitlines() == [
        "program {",
        "  data x: float32[?, 2]",
        "  parameter w: float32[2] = fill_constant(value=1)",
        "  constant constant_3: float32[] = 0.5",
        "  net {",
        "    multiply_2: float32[?, 2] = multiply(x=x, y=w)",
        "    add_4: float32[?, 2] = add(x=multiply_2, y=constant_3)",
        "  }",
        "  sum_5: float32[2] = sum(x=add_4, axis=[0], keepdims=False)",
        "}",
    ]


def test_fc_flattens_and_sums_its_inputs(program, executor):
    a, b = layers.data("a", [None, 2, 3, 4]), layers.data("b", [None, 2, 5])
    out = layers.fc([a, b], 6, 2, "tanh", name="f", bias_init=initializers.normal())
    rng = np.random.default_rng(0)
    feed = {a: rng.random((7, 2, 3, 4), "float32"), b: rng.random((7, 2, 5), "float32")}
    (result,) = executor.run(program, feed, [out])
    assert [p.name for p in program.parameters()] == ["f.weight0", "f.weight1", "f.bias"]
    first, second, bias = map(executor.get, program.parameters())
    expected = np.tanh(feed[a].reshape(7, 2, 12) @ first + feed[b] @ second + bias)
    assert out.shape == (None, 2, 6)
    assert_allclose(result, expected, atol=1e-5)


def test_layers_of_one_name_share_parameters(program):
    x = layers.data("x", [None, 3])
    layers.fc(layers.fc(x, 3, name="f"), 3, name="f")
    assert len(program.parameters()) == 2
    with pytest.raises(CheckError, match=r"'f.weight' is float32\[3, 4\]"):
        layers.fc(x, 4, name="f")


@pytest.mark.parametrize(
    ("init", "mean", "std"),
    [
        (initializers.constant(2), 2, 0),
        (initializers.uniform(1, 3), 2, 3**-0.5),
        (initializers.normal(1, 2), 1, 2),
        (initializers.xavier_uniform(), 0, (2 / 500) ** 0.5),
        (initializers.kaiming_uniform(), 0, (2 / 400) ** 0.5),
    ],
)
def test_initializers(program, executor, init, mean, std):
    value = executor.get(layers.parameter([400, 100], init=init))
    assert value.mean() == pytest.approx(mean, abs=std / 30)
    assert value.std() == pytest.approx(std, rel=0.03)


def test_outputs_come_as_from_the_array_function(program, features):
    x = layers.data("x", [2, 4])
    assert features.layers.affine(x)[1] is None
    assert features.layers.affine(x, offset=1)[1].dtype == bool
    assert [part.shape for part in features.layers.halves(x)] == [(2, 2), (2, 2)]
    assert features.layers.reverse_in_place(x) is None


def test_register_layer_matches_each_generated_layer(features):
    def outline(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    for library in (opsmith.ops, features):
        for name in library.__all__:
            generated = getattr(library.layers, name)
            op_type = repr(getattr(library, name)).removeprefix("<op ").removesuffix(">")
            made = opsmith.register_layer(op_type)
            assert (made.__name__, outline(made)) == (name, outline(generated))
            assert inspect.getdoc(generated).split()[:3] == made.__doc__.split()[:3]


def test_a_registered_layer_runs_and_checks_its_keywords(program, executor):
    total = opsmith.register_layer("sum")
    x = layers.data("x", [2, 2])
    (result,) = executor.run(program, {x: [[1, 2], [3, 4]]}, [total(x, axis=0)])
    assert_array_equal(result, [4, 6])
    assert "axis (list[axis] | None): One axis or several." in total.__doc__
    with pytest.raises(TypeError, match="axes"):
        total(x, axes=0)
    with pytest.raises(CheckError, match="did you mean 'relu'"):
        opsmith.register_layer("rleu")


def trained_program():
    with opsmith.Program(seed=3) as program:
        x = layers.data("x", [None, 3])
        with program.block():
            hidden = layers.fc(x, 4, act="relu") + layers.uniform_random([4])
            with program.block():
                hidden = hidden * np.float32([1, 2, 3, 4])
        loss = layers.mean(layers.fc(hidden, 1, weight_init=np.ones((4, 1))) ** 2)
        opsmith.optim.Adam(0.1).minimize(loss)
    return program, loss


def test_a_program_survives_its_portable_form():
    program, loss = trained_program()
    copy = opsmith.Program.from_bytes(program.to_bytes())
    assert str(copy) == str(program)
    losses = []
    for each in (program, copy):
        executor = opsmith.Executor()
        losses.append([executor.run(each, {"x": [[1, 2, 3]]}, [loss])[0] for _ in range(3)])
    assert losses[0] == losses[1]
    assert str(copy.clone(for_inference=True)) == str(program.clone(for_inference=True))


def test_damaged_bytes_give_an_error_or_a_valid_program():
    data = trained_program()[0].to_bytes()
    for end in range(0, len(data), 7):
        with pytest.raises(CheckError):
            opsmith.Program.from_bytes(data[:end])
    rng, refused = np.random.default_rng(0), 0
    for position in range(len(data)):
        edited = bytearray(data)
        edited[position] ^= 1 << rng.integers(7)
        try:
            opsmith.Program.from_bytes(edited)
        except CheckError:
            refused += 1
    assert refused > len(data) / 2


def test_array_functions_do_not_import_programs():
    code = "import sys, opsmith; opsmith.ops.add(1, 2); print(*sys.modules)"
    assert not {"opsmith._program", "opsmith._variable"} & set(run_python(code).split())
