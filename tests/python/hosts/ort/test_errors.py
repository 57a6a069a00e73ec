"""A mistake in a model or in its feeds reaches the user in opsmith's words."""

import re

import numpy as np
import pytest

import opsmith
from helpers import unary_spec, write_library
from onnx_models import helper, onnxruntime, run, session
from opsmith import ops
from opsmith.hosts import onnxruntime as host

node = ops.onnxruntime.node


def raises_like(function, *args, **attrs):
    with pytest.raises(opsmith.CheckError) as caught:
        function(*args, **attrs)
    return pytest.raises(Exception, match=re.escape(str(caught.value)))


def test_a_wrong_shape_is_refused_on_loading_if_it_is_known_then():
    x, weight = np.ones((8, 4), np.float32), np.ones(3, np.float32)
    nodes = [node("rms_norm", ["x", "w"], ["y"])]
    with raises_like(ops.rms_norm, x, weight):
        session(nodes, {"x": ("float32", [8, 4]), "w": ("float32", [3])}, ["y"])
    loaded = session(nodes, {"x": ("float32", [8, "d"]), "w": ("float32", [3])}, ["y"])
    with raises_like(ops.rms_norm, x, weight):
        loaded.run(None, {"x": x, "w": weight})
    assert loaded.run(None, {"x": x[:, :3], "w": weight})[0].shape == (8, 3)


@pytest.mark.parametrize(
    ("op", "inputs"),
    [
        ("softmax", [np.ones(2, np.int32)]),
        ("add", [np.ones(2, np.float32), np.ones(2, np.float64)]),
        ("embedding", [np.array([0, 3]), np.ones((3, 2), np.float32)]),
        ("floor_divide", [np.array([5]), np.array([0])]),
    ],
)
def test_wrong_dtypes_and_values(op, inputs):
    feeds = dict(zip("ab", inputs, strict=False))
    with raises_like(getattr(ops, op), *inputs):
        run([node(op, list(feeds), ["y"])], feeds, ["y"])


def test_a_dtype_that_opsmith_lacks():
    with pytest.raises(Exception, match="relu: x has the ONNX element type 5, which is none of"):
        run([node("relu", ["x"], ["y"])], {"x": np.ones(2, np.int16)}, ["y"])


@pytest.mark.parametrize(
    ("attrs", "message"),
    [
        ({"whole": 0.5}, "whole is 0.5, but needs the type int"),
        ({"whole": str(2**63)}, "which is not JSON for the type int"),
        ({"real": "1e"}, "real is the string '1e', which is not JSON for the type float"),
        ({"reals": "[[1]]"}, "which is not JSON for the type list[float]"),
        ({"flag": 2}, "flag is 2, but needs the type bool"),
        ({"choice": "tow"}, "did you mean 'two'?"),
        ({"pair": [1, 2, 3]}, "but needs the type int[2]"),
        ({"texts": ["a", "b"]}, "write any other value as a STRING of JSON"),
        ({"_version": 2}, "the model was made with version 2 of this op, but version 3 is loaded"),
    ],
)
def test_bad_attributes(probes, attrs, message):
    with pytest.raises(Exception, match=f"echo: .*{re.escape(message)}"):
        session([helper.make_node("echo", [], ["y"], domain="probes", **attrs)], {}, ["y"], probes)


def test_a_missing_attribute():
    made = helper.make_node("top_k", ["x"], ["a", "b"], domain="opsmith")
    with pytest.raises(Exception, match="top_k: the attr k is missing"):
        session([made], {"x": ("float32", None)}, ["a"])


@pytest.mark.parametrize("attrs", [{}, {"before": 2}, {"before": -1}])
def test_a_list_that_is_not_the_last_needs_its_length(probes, attrs):
    made = helper.make_node("whereabouts", ["x", "", "", "x"], ["a", "b"], domain="probes", **attrs)
    with pytest.raises(Exception, match="must be the length of that list, from 0 to 1"):
        session([made], {"x": ("float32", [1])}, ["a"], probes)


@pytest.mark.parametrize("outputs", [["a"], ["a", "b", "c"]])
def test_a_wrong_number_of_outputs(outputs):
    made = node("split", ["x"], outputs, sizes=[1, 1])
    with pytest.raises(Exception, match=f"split: gives 2 outputs, but the node has {len(outputs)}"):
        run([made], {"x": np.ones(2, np.float32)}, ["a"])


@pytest.mark.parametrize(
    ("arguments", "attrs", "message"),
    [
        (("add", ["x"], ["z"]), {}, "the input y is missing"),
        (("relu", ["x", "y"], ["z"]), {}, "takes 1 inputs, but got 2"),
        (("relu", "x", ["z"]), {}, "inputs and outputs are lists"),
        (("concat", ["x"], ["z"]), {}, "xs is 'x', but a node takes a list of names"),
        (("relu", [["x"]], ["z"]), {}, "but a node takes a name"),
        (("rms_norm", ["x"], ["z"]), {"epss": 1}, "did you mean 'eps'"),
        (("dropout", ["x", "seed"], ["z"]), {"p": 2}, "0 <= p <= 1"),
    ],
)
def test_a_node_is_checked_as_it_is_made(arguments, attrs, message):
    with pytest.raises(opsmith.CheckError, match=re.escape(message)):
        node(*arguments, **attrs)


def test_an_unknown_op():
    with pytest.raises(AttributeError, match="did you mean 'relu'"):
        node("rellu", ["x"], ["y"])


def test_a_build_without_the_adapter_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setattr(host, "ADAPTER", tmp_path / "absent.so")
    with pytest.raises(
        opsmith.Error, match=r"tools/onnxruntime-header.*OPSMITH_ONNXRUNTIME_INCLUDE"
    ):
        ops.onnxruntime.register()


def test_the_adapter_needs_to_be_given_op_libraries():
    options = onnxruntime.SessionOptions()
    with pytest.raises(Exception, match=r"set the session config entry opsmith\.library\.0"):
        options.register_custom_ops_library(str(host.ADAPTER))
    options.add_session_config_entry("opsmith.library.0", str(host.ADAPTER))
    with pytest.raises(Exception, match="is not an opsmith op library"):
        options.register_custom_ops_library(str(host.ADAPTER))


@pytest.mark.slow
def test_two_builds_of_a_library_keep_its_name_in_sessions_of_their_own(tmp_path):
    folder = tmp_path / "edited"
    libs = [opsmith.build(write_library(folder, f=unary_spec("f", f"x * {n}"))) for n in (2, 3)]
    made = helper.make_node("f", ["x"], ["y"], domain="edited")
    assert [lib.onnxruntime.domain for lib in libs] == ["edited"] * 2
    feeds = {"x": np.ones(1, np.float32)}
    assert [run([made], feeds, ["y"], lib=lib)[0].item() for lib in libs] == [2, 3]
    with pytest.raises(Exception, match="a session cannot have two libraries named 'edited'"):
        libs[1].onnxruntime.register(libs[0].onnxruntime.register())
