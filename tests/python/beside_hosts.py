"""Imports opsmith among the frameworks, then runs threaded ops. Run it as a script, with one of:

ORDER...  the modules in this order
every     each order, in a tree of forks that share the imports they have in common
hosts     as for one order, and then an op through each host's adapter
"""

import importlib
import os
import sys
import tempfile

import numpy as np

MODULES = ("opsmith.ops", "torch", "jax", "onnx", "onnxruntime")
X = np.arange(2**20, dtype=np.float32).reshape(1024, 1024) % 7
WANTED = X + X


def onnx_model(node, opsets):
    helper = sys.modules["onnx"].helper
    x, y = (helper.make_tensor_value_info(name, 1, X.shape) for name in "xy")
    graph = helper.make_graph([node], "twice", [x], [y])
    return helper.make_model(graph, ir_version=10, opset_imports=opsets).SerializeToString()


def check_side_by_side():
    """Each one's threads, and each one's protobuf."""
    _, torch, jax, onnx, onnxruntime = map(sys.modules.get, MODULES)
    opsmith = sys.modules["opsmith"]
    opsmith.set_num_threads(3)
    results = [opsmith.ops.add(X, X), torch.from_numpy(X).mul(2).numpy(), jax.numpy.add(X, X)]
    node, opset = onnx.helper.make_node("Add", "xx", "y"), onnx.helper.make_opsetid("", 18)
    results += onnxruntime.InferenceSession(onnx_model(node, [opset])).run(None, {"x": X})

    with opsmith.Program() as program:
        x = opsmith.layers.data("x", X.shape)
        y = x + x
    executor = opsmith.Executor("cpu")
    with tempfile.TemporaryDirectory() as folder:
        opsmith.save_model(f"{folder}/model", program, executor, fetch=[y])
        model = opsmith.load_model(f"{folder}/model", executor)
    results += executor.run(model.program, {"x": X}, model.fetch)
    assert [np.array_equal(result, WANTED) for result in results] == [True] * 5


def check_adapters():
    ops, torch, jax, _, onnxruntime = map(sys.modules.get, MODULES)
    x = torch.from_numpy(X)
    results = [ops.torch.add(x, x).numpy(), jax.jit(ops.jax.add)(X, X)]
    model = onnx_model(ops.onnxruntime.node("add", ["x", "x"], ["y"]), [ops.onnxruntime.opset])
    results += onnxruntime.InferenceSession(model, ops.onnxruntime.register()).run(None, {"x": X})
    assert [np.array_equal(result, WANTED) for result in results] == [True] * 3


def every_order(done=()):
    if len(done) == len(MODULES):
        check_side_by_side()
        print(*done, flush=True)
    for name in (name for name in MODULES if name not in done):
        if (child := os.fork()) == 0:
            importlib.import_module(name)
            every_order((*done, name))
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0, (*done, name)


if __name__ == "__main__":
    if sys.argv[1:] == ["every"]:
        every_order()
    else:
        for name in MODULES if sys.argv[1:] == ["hosts"] else sys.argv[1:]:
            importlib.import_module(name)
        check_side_by_side()
        if sys.argv[1:] == ["hosts"]:
            check_adapters()
        print(f"right on {sys.modules['opsmith'].cpu_level()}")
