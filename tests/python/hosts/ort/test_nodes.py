"""How arguments travel: attrs, lists, absences, updates, memory and threads."""

import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opsmith
from onnx_models import helper, model, onnxruntime, run, session
from opsmith import ops

node = ops.onnxruntime.node

ATTRS = [
    {},
    {"whole": -(2**63) + 1, "real": 1e-5, "either": 2**53 + 1, "flag": False},
    {"whole": 2**63 - 1, "real": 5e-324, "either": 2.0, "pair": (3, -4)},
    {"real": -0.0, "either": 1e300, "maybe_real": 1 + 2**-52, "reals": [0.25, -0.0]},
    {"real": math.nan, "either": -math.inf, "reals": [0.1, math.inf, -math.inf, math.nan]},
    {"text": 'null "\\\0 中', "choice": "two", "kind": "bfloat16", "maybe_choice": "one"},
    {"text": "", "maybe_text": "0", "texts": ["", "inf", '中"\0'], "choices": ["two", "one"]},
    {"maybe_real": None, "maybe_text": None, "maybe_wholes": None},
    {"maybe_wholes": [], "reals": [], "eithers": [], "flags": [], "texts": [], "choices": []},
    {"eithers": [1, 1.0, 2**53 + 1, 0.1], "flags": [False, True], "maybe_wholes": [2**62, -1]},
    {"eithers": [1.0, 2.0], "reals": 3},
]


@pytest.mark.parametrize("attrs", ATTRS, ids=range(len(ATTRS)))
def test_every_type_of_attr_arrives_exactly(probes, attrs):
    [got] = run([probes.onnxruntime.node("echo", [], ["out"], **attrs)], {}, ["out"], lib=probes)
    assert got.tolist() == probes.echo(**attrs).tolist()
    assert attrs == {} or got.tolist() != probes.echo().tolist()


def test_a_node_may_be_written_with_onnx_alone(probes):
    plain = helper.make_node(
        "echo", [], ["out"], domain="probes", real=2, flag=0, pair=5, reals=[0.1], texts='["x"]'
    )
    wanted = probes.echo(real=2, flag=False, pair=5, reals=[float(np.float32(0.1))], texts=["x"])
    assert run([plain], {}, ["out"], lib=probes)[0].tolist() == wanted.tolist()


def test_a_node_records_the_defaults_and_the_version(probes):
    made = probes.onnxruntime.node("echo", [], ["out"])
    recorded = {each.name: helper.get_attribute_value(each) for each in made.attribute}
    assert (recorded["whole"], recorded["real"], recorded["_version"]) == (7, b"0.1", 3)


@pytest.mark.parametrize(("before", "after"), [(2, 1), (0, 2), (1, 0), (0, 0)])
def test_lists_and_absent_inputs_reach_the_kernel_with_no_copy(probes, before, after):
    floats = {name: np.zeros(3, np.float32) for name in ["x", "last", *"ab"[:before]]}
    integers = {name: np.zeros(2, np.int64) for name in "cd"[:after]}
    feeds = floats | integers
    names = [list("ab"[:before]), "x", None, list(integers), "last"]
    made = probes.onnxruntime.node("whereabouts", names, ["addresses", "threads"])
    described = {name: (array.dtype, array.shape) for name, array in feeds.items()}
    loaded = session([made], described, ["addresses", "threads"], probes)

    binding, threads = loaded.io_binding(), np.zeros(3, np.int64)
    for name, array in feeds.items():
        binding.bind_cpu_input(name, array)
    binding.bind_output("addresses")
    binding.bind_output("threads", "cpu", 0, np.int64, [3], threads.ctypes.data)
    loaded.run_with_iobinding(binding)
    order = [*names[0], "x", None, *integers, "last"]
    wanted = [feeds[name].ctypes.data if name else 0 for name in order]
    assert binding.copy_outputs_to_cpu()[0].tolist() == [*wanted, threads.ctypes.data]


@pytest.mark.skipif(opsmith.get_num_threads() < 2, reason="there is one CPU")
@pytest.mark.parametrize("count", [1, 2])
def test_an_op_runs_on_the_sessions_threads_and_starts_none(probes, count):
    made = probes.onnxruntime.node("whereabouts", [[], "x"], ["addresses", "threads"])
    earlier = set(os.listdir("/proc/self/task"))  # noqa: PTH208
    loaded = session([made], {"x": ("float32", [64])}, ["threads"], probes, threads=count)
    pool = set(os.listdir("/proc/self/task")) - earlier  # noqa: PTH208
    [used] = loaded.run(None, {"x": np.zeros(64, np.float32)})
    assert set(used.tolist()) == {threading.get_native_id(), *map(int, pool)}
    assert len(pool) == count - 1


def test_one_session_serves_many_threads():
    loaded = session(
        [node("softmax", ["x"], ["y"])], {"x": ("float32", ["n", 300])}, ["y"], threads=2
    )
    xs = [np.random.default_rng(n).normal(size=(n, 300)).astype("f") for n in range(0, 640, 10)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda x: loaded.run(None, {"x": x})[0], xs))
    for x, y in zip(xs, results, strict=True):
        np.testing.assert_array_equal(y, ops.softmax(x))


def test_a_mutable_input_comes_back_after_the_outputs_and_is_left_as_it_was(probes):
    feeds = {"x": np.ones((2, 3)), "w": np.ones((3, 4)), "total": np.array(5.0)}
    made = probes.onnxruntime.node("project", list(feeds), [None, "out", "new_total"], scale=0.1)
    outputs = [helper.make_tensor_value_info(name, 11, None) for name in ("out", "new_total")]
    out, total = run([made], feeds, outputs, lib=probes)
    assert (out.tolist(), total, feeds["total"]) == ([[3 * 0.1] * 4] * 2, 6, 5)


def test_an_absent_output_that_has_a_name_is_empty(probes):
    made = probes.onnxruntime.node("project", ["x", "x"], ["positive", "out", "total"])
    positive, total = run([made], {"x": np.ones((2, 2))}, ["positive", "total"], lib=probes)
    assert (positive.shape, positive.dtype, total.shape) == ((0,), bool, (0,))


def test_an_update_that_the_node_leaves_out_changes_nothing():
    x = np.array([[1], [3]], np.float32)
    feeds = {"x": x, "mean": np.zeros(1, np.float32), "var": np.ones(1, np.float32)}
    [y] = run([node("batch_norm", list(feeds), ["y"], training=True, eps=0)], feeds, ["y"])
    assert (y.tolist(), feeds["mean"].tolist()) == ([[-1], [1]], [0])


def bind_in_place(loaded, feeds, output, array):
    binding = loaded.io_binding()
    for name, each in feeds.items():
        binding.bind_cpu_input(name, each)
    binding.bind_output(output, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    loaded.run_with_iobinding(binding)


def test_an_output_may_be_bound_to_the_memory_of_an_input():
    x = np.arange(64 * 64, dtype=np.float32).reshape(64, 64)
    wanted = x.T.copy()
    loaded = session([node("transpose", ["x"], ["y"])], {"x": ("float32", [64, 64])}, ["y"])
    bind_in_place(loaded, {"x": x}, "y", x)
    np.testing.assert_array_equal(x, wanted)

    feeds = {"p": np.ones(2, np.float32), "g": np.ones(2, np.float32), "lr": np.array(0.25, "f")}
    described = {name: (array.dtype, array.shape) for name, array in feeds.items()}
    loaded = session([node("sgd", list(feeds), ["new"])], described, ["new"])
    bind_in_place(loaded, feeds, "new", feeds["p"])
    assert feeds["p"].tolist() == [0.75, 0.75]


def test_reshape_shares_the_memory_of_its_input(probes):
    nodes = [
        node("reshape", ["x"], ["flat"], shape=[-1]),
        probes.onnxruntime.node("whereabouts", [[], "flat"], ["addresses", "threads"]),
    ]
    x = np.zeros((1, 1), np.float32)
    assert run(nodes, {"x": x}, ["addresses"], lib=probes)[0][0] == x.ctypes.data


def test_a_random_op_follows_the_seed_that_it_is_fed():
    made = node("uniform_random", ["seed"], ["y"], shape=[5])
    loaded = session([made], {"seed": ("int64", [2])}, ["y"])
    for seed in [(1, 0), (1, 1), (2, 0)]:
        [y] = loaded.run(None, {"seed": np.array(seed)})
        np.testing.assert_array_equal(y, ops.uniform_random([5], seed=seed))


def test_a_dynamic_dim_feeds_the_ops_of_onnx():
    nodes = [
        node("split_lod_tensor", ["x", "mask"], ["yes", "no"]),
        helper.make_node("Shape", ["yes"], ["shape"]),
    ]
    inputs = {"x": ("float32", [3, 2]), "mask": ("bool", [3])}
    loaded = session(nodes, inputs, ["shape", "no"])
    x = np.arange(6, dtype=np.float32).reshape(3, 2)
    for mask in map(np.array, [[True, False, True], [False] * 3, [True] * 3]):
        shape, no = loaded.run(None, {"x": x, "mask": mask})
        assert (shape.tolist(), no.tolist()) == ([mask.sum(), 2], x[~mask].tolist())


def test_libraries_are_added_to_given_options_any_number_of_times(probes):
    options = onnxruntime.SessionOptions()
    for lib in (ops, probes, probes, ops):
        assert lib.onnxruntime.register(options) is options
    nodes = [probes.onnxruntime.node("echo", [], ["a"]), node("negative", ["a"], ["b"])]
    loaded = onnxruntime.InferenceSession(model(nodes, {}, ["b"]).SerializeToString(), options)
    assert loaded.run(None, {})[0].tolist() == (-probes.echo()).tolist()
