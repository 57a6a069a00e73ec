"""save_model and load_model."""

import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy
from numpy.testing import assert_array_equal

import opsmith
from helpers import ROOT
from opsmith import CheckError, layers
from saved_nets import IMAGES, Classifier, files_in, in_new_process, predict_from

DTYPES = ["bool", "uint8", "int8", "int32", "int64", "float16", "bfloat16", "float32", "float64"]


def test_from_building_to_saving_in_a_dozen_lines(tmp_path):
    images, labels = np.random.default_rng(0).random((32, 64), "float32"), np.arange(32) % 10
    path = tmp_path / "digits"

    program = opsmith.Program()
    with program:
        x = layers.data("x", [None, 64], "float32")
        label = layers.data("label", [None], "int64")
        logits = layers.fc(layers.fc(x, 128, act="relu"), 10)
        loss = layers.mean(layers.softmax_cross_entropy(logits, label))
        opsmith.optim.Adam(1e-3).minimize(loss)

    executor = opsmith.Executor("cpu")
    (value,) = executor.run(program, feed={"x": images, "label": labels}, fetch=[loss])
    opsmith.save_model(path, program, executor, fetch=[logits])

    assert 2 < value < 3
    printed = in_new_process(
        """
        import sys, numpy as np, opsmith
        executor = opsmith.Executor("cpu")
        program, feeds, fetch = opsmith.load_model(sys.argv[1], executor)
        images = np.random.default_rng(0).random((32, 64), "float32")
        print(feeds, executor.run(program, {"x": images}, fetch)[0].tobytes().hex())
        """,
        path,
    )
    (expected,) = executor.run(program.clone(for_inference=True), {"x": images}, [logits])
    assert printed.split() == ["['x']", expected.tobytes().hex()]


def test_only_what_the_fetches_need_is_saved(saved, net, executor):
    assert sorted(files_in(saved)) == ["program.pb", "weights.safetensors"]
    weights = safetensors.numpy.load_file(saved / "weights.safetensors")
    assert set(weights) == {parameter.name for parameter in net.program.parameters()}
    for parameter in net.program.parameters():
        assert_array_equal(weights[parameter.name], executor.get(parameter), strict=True)
    text = str(opsmith.load_model(saved, executor).program)
    assert [word for word in ("label", "GRAD", "adam", "random", "softmax") if word in text] == []
    assert_array_equal(predict_from(saved), net.predict(executor), strict=True)


def test_the_same_model_gives_the_same_bytes(saved, tmp_path):
    again, executor = Classifier(), opsmith.Executor("cpu")
    again.train(executor, range(3))
    path = tmp_path / "new" / "dossier à 模型"
    opsmith.save_model(f"{path}/", again.program, executor, [again.logits.name])
    assert files_in(path) == files_in(saved)


def test_every_dtype_shape_and_name_reads_back(tmp_path, executor):
    values = {}
    for dtype in DTYPES:
        for shape in ((), (3,), (2, 0), (1, 5, 1)):
            name = f'{dtype} {shape} "权重"\\\n/..'
            values[name] = np.asarray(np.random.default_rng(0).random(shape) * 100).astype(dtype)
    values["odd floats"] = np.array([0x7FC00123, 0x80000000, 1], np.uint32).view(np.float32)
    with opsmith.Program() as program:
        fetch = [layers.parameter(v.shape, v.dtype, name=k, init=v) for k, v in values.items()]
    opsmith.save_model(tmp_path, program, executor, fetch)

    model = opsmith.load_model(tmp_path, executor)
    ours = dict(zip(values, executor.run(model.program, {}, model.fetch), strict=True))
    for found in (ours, safetensors.numpy.load_file(tmp_path / "weights.safetensors")):
        for name, value in values.items():
            assert (found[name].dtype, found[name].shape) == (value.dtype, value.shape)
            assert found[name].tobytes() == value.tobytes()
    assert ml_dtypes.bfloat16 in [value.dtype for value in ours.values()]


def test_a_model_may_have_no_weights_and_several_fetches(tmp_path, executor):
    with opsmith.Program() as program:
        b, _, a = (layers.data(name, [2]) for name in ("b", "unused", "a"))
        total = a + b * np.float32([1, 10])
    opsmith.save_model(tmp_path, program, executor, [total, a, total])
    model = opsmith.load_model(tmp_path, executor)
    assert model.feeds == ["b", "a"]
    results = executor.run(model.program, {"a": [1, 2], "b": [3, 4]}, model.fetch)
    assert_array_equal(results, [[4, 42], [1, 2], [4, 42]])
    assert safetensors.numpy.load_file(tmp_path / "weights.safetensors") == {}


def test_first_values_are_not_saved_beside_the_weights(tmp_path, executor):
    with opsmith.Program() as program:
        weight = layers.parameter([100_000], init=np.ones(100_000))
    opsmith.save_checkpoint(tmp_path, program, executor)
    assert (tmp_path / "program.pb").stat().st_size < 200
    assert executor.get(weight).all()


def test_loaded_models_keep_apart_from_each_other_and_from_training(saved, net, executor, tmp_path):
    early = net.predict(executor)
    net.train(executor, range(3, 6))
    late = net.predict(executor)
    assert (early != late).all()
    opsmith.save_model(tmp_path / "late", net.program, executor, [net.logits])
    models = [opsmith.load_model(path, executor) for path in (tmp_path / "late", saved)]
    assert_array_equal([executor.run(m.program, IMAGES, m.fetch)[0] for m in models], [late, early])
    assert_array_equal(net.predict(executor), late)


def test_another_executor_has_no_weights_for_it(saved, executor):
    model = opsmith.load_model(saved, executor)
    with pytest.raises(CheckError, match="has no value in this executor"):
        opsmith.Executor("cpu").run(model.program, IMAGES, model.fetch)


def test_a_loaded_model_can_be_trained_and_saved_over_itself(saved, executor):
    program, _, (logits,) = opsmith.load_model(saved, executor)
    with program:
        loss = layers.mean(logits * logits)
        opsmith.optim.SGD(0.1).minimize(loss)
    losses = [executor.run(program, IMAGES, [loss])[0] for _ in range(30)]
    assert losses[-1] < losses[0] / 2
    opsmith.save_model(saved, program, executor, [logits])
    assert np.mean(predict_from(saved) ** 2) < losses[-1]


def test_a_gradient_is_saved_on_request(tmp_path, executor):
    with opsmith.Program() as program:
        x = layers.data("x", [])
        energy = layers.parameter([], init=2) * x * x
        (force,) = opsmith.gradients(-energy, [x])
        opsmith.optim.SGD(0.1).minimize(energy)
    with pytest.raises(CheckError, match=r"'x@GRAD' belongs to training.*for_inference"):
        opsmith.save_model(tmp_path, program, executor, [force])
    opsmith.save_model(tmp_path, program, executor, [force], for_inference=False)
    model = opsmith.load_model(tmp_path, executor)
    assert [executor.run(model.program, {"x": 3}, model.fetch) for _ in range(2)] == [[-12], [-12]]


def test_mistakes_are_named_and_write_nothing(tmp_path, net, executor):
    for path, fetch, message in [
        (tmp_path / "m", [], "at least one variable"),
        (tmp_path / "m", net.logits, "fetch must be a list"),
        (tmp_path / "m", [3], "fetch must be a list of Variables or names"),
        (tmp_path / "m", ["lable"], "did you mean 'label'"),
        (tmp_path / "m", [Classifier().logits], "belongs to another program"),
        (net.program, [net.logits], "the first argument is the path"),
        ("", [net.logits], "is not a path"),
    ]:
        with pytest.raises(CheckError, match=message):
            opsmith.save_model(path, net.program, executor, fetch)
    with opsmith.Program() as program:
        reserved = layers.parameter([1], name="__metadata__")
    with pytest.raises(CheckError, match="keeps the name '__metadata__'"):
        opsmith.save_model(tmp_path, program, executor, [reserved])
    assert files_in(tmp_path) == {}


def run_example(name, *args):
    command = [ROOT / "build" / "examples" / name, *args]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def test_cpp_runs_a_model_that_python_saved(saved, net, executor, tmp_path):
    inputs, outputs = tmp_path / "in.safetensors", tmp_path / "out.safetensors"
    safetensors.numpy.save_file(IMAGES, inputs)
    result = run_example("run_model", saved, inputs, outputs)
    assert (result.stderr, result.stdout) == ("", f"{net.logits.name}: float32[16, 3]\n")
    found = safetensors.numpy.load_file(outputs)[net.logits.name]
    assert_array_equal(found, net.predict(executor), strict=True)

    whole = inputs.read_bytes()
    for data, message in [
        (whole[:-1], "is damaged: it does not hold the data of 'x'"),
        (whole.replace(b'"x"', b'"y"'), "lacks the input 'x'"),
        (whole[:20], "is damaged: it does not begin with the length"),
        (whole.replace(b"shape", b"shope"), "is damaged: its header is not that of"),
        (whole.replace(b"F32", b"U32"), "has dtype U32, which opsmith does not have"),
    ]:
        inputs.write_bytes(data)
        result = run_example("run_model", saved, inputs, outputs)
        assert result.returncode == 1
        assert message in result.stderr


def test_cpp_runs_loops_and_sequences(executor, tmp_path):
    folder = Path(__file__).with_name("format_1")
    words, offsets, series = np.array([4, 0, 2]), np.array([0, 1, 3]), np.ones((3, 2, 2), "float32")
    inputs, outputs = tmp_path / "in.safetensors", tmp_path / "out.safetensors"
    safetensors.numpy.save_file({"words": words, "words@LOD0": offsets, "series": series}, inputs)
    assert run_example("run_model", folder, inputs, outputs).stderr == ""
    program, _, fetch = opsmith.load_model(folder, executor)
    feed = {"words": opsmith.LoDTensor(words, [offsets]), "series": series}
    found = safetensors.numpy.load_file(outputs)
    for variable, expected in zip(fetch, executor.run(program, feed, fetch), strict=True):
        assert_array_equal(found[variable.name], expected, strict=True)


def test_cpp_trains_a_model_that_python_runs(tmp_path, executor):
    result = run_example("train", tmp_path)
    assert result.returncode == 0, result.stderr
    assert float(result.stdout.split()[-1].rstrip("%")) > 97
    model = opsmith.load_model(tmp_path, executor)
    points = [[0, 0], [1, -0.5], [1.9, 0], [-1.5, 1.5]]
    (logits,) = executor.run(model.program, {"points": points}, model.fetch)
    assert logits.argmax(-1).tolist() == [1, 1, 0, 0]


def test_dropout_and_batch_norm_are_saved_for_inference(tmp_path, executor):
    with opsmith.Program(seed=0) as program:
        out = layers.dropout(layers.batch_norm(layers.data("x", [None, 1]), momentum=1, eps=0))
    executor.run(program, {"x": [[1], [3], [5]]}, [out])
    opsmith.save_model(tmp_path, program, executor, [out])
    model = opsmith.load_model(tmp_path, executor)
    # The running mean is 3 and the running variance 4, and they stay so.
    for _ in range(2):
        assert executor.run(model.program, {"x": [[7], [-1]]}, model.fetch)[0].tolist() == [
            [2],
            [-2],
        ]
