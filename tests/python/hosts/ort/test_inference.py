"""What ONNX Runtime learns of a node's outputs as it loads a model."""

import numpy as np
import pytest

from onnx_models import helper, onnxruntime, session, value
from opsmith import ops

node = ops.onnxruntime.node
RELEASE = int(onnxruntime.__version__.split(".")[1])


def inferred(nodes, inputs, outputs):
    return [(each.type, each.shape) for each in session(nodes, inputs, outputs).get_outputs()]


def test_types_and_shapes_pass_along_a_chain():
    nodes = [
        node("conv2d", ["x", "filter"], ["a"], stride=2),
        helper.make_node("Relu", ["a"], ["b"]),
        node("cast", ["b"], ["c"], to="float64"),
        node("top_k", ["c"], ["values", "indices"], k=2),
    ]
    inputs = {"x": ("float32", ["batch", 3, 9, 9]), "filter": ("float32", [5, 3, 3, 3])}
    assert inferred(nodes, inputs, ["values", "indices"]) == [
        ("tensor(double)", ["batch", 5, 4, 2]),
        ("tensor(int64)", ["batch", 5, 4, 2]),
    ]


@pytest.mark.skipif(RELEASE < 29, reason="this release cannot be told the shapes of a list")
def test_each_tensor_of_a_list_has_its_shape():
    made = node("split", ["x"], ["a", "b"], sizes=[1, 3])
    found = inferred([made], {"x": ("int8", [4, 2])}, ["a", "b"])
    assert found == [("tensor(int8)", [1, 2]), ("tensor(int8)", [3, 2])]


def test_dims_that_may_differ_get_different_names():
    nodes = [
        node("split_lod_tensor", ["x", "mask"], ["yes", "no"]),
        node("concat", [["x", "x"]], ["twice"]),
        node("concat", [["x", "x", "x"]], ["thrice"]),
    ]
    inputs = {"x": ("float32", ["n", 2]), "mask": ("bool", ["n"])}
    shapes = [shape for _, shape in inferred(nodes, inputs, ["yes", "no", "twice", "thrice"])]
    assert [shape[1:] for shape in shapes] == [[2]] * 4
    assert len({"n", *(shape[0] for shape in shapes)}) == 5


def test_an_unknown_rank_is_not_taken_for_a_scalar():
    nodes = [
        node("add", ["x", "one"], ["a"]),
        node("greater", ["a", "one"], ["b"]),
        helper.make_node("Shape", ["b"], ["shape"]),
    ]
    loaded = session(nodes, {"x": ("float32", None), "one": ("float32", [])}, ["shape"])
    feeds = {"x": np.ones((2, 3), np.float32), "one": np.ones((), np.float32)}
    assert loaded.run(None, feeds)[0].tolist() == [2, 3]


def test_the_spec_supplies_a_rank_that_the_model_lacks():
    inputs = {"x": ("float32", None), "filter": ("float32", [5, 3, 3, 3])}
    [(_, shape)] = inferred([node("conv2d", ["x", "filter"], ["y"])], inputs, ["y"])
    assert [dim if isinstance(dim, int) else None for dim in shape] == [None, 5, None, None]


def test_with_no_rank_a_declared_type_is_used_and_checked():
    nodes = [node("cast", ["x"], ["a"], to="int32"), helper.make_node("Identity", ["a"], ["y"])]
    feeds = {"x": np.array(2.5, np.float32)}

    def run(dtype):
        loaded = session(nodes, {"x": ("float32", [])}, ["y"], value_info=[value("a", dtype)])
        return loaded.run(None, feeds)[0]

    assert run("int32").tolist() == 2
    with pytest.raises(Exception, match="cast: out has dtype int32, but the model gives it int8"):
        run("int8")
