"""Small ONNX models. Importing this skips a test module where a package is missing."""

import numpy as np
import pytest

import opsmith

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
helper = onnx.helper


def value(name, dtype=None, shape=None):
    if dtype is None:
        return onnx.ValueInfoProto(name=name)
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def model(nodes, inputs, outputs, **more):
    """`inputs` maps each name to its dtype and shape. An output's type is left to inference."""
    graph = helper.make_graph(
        nodes,
        "test",
        [value(name, *described) for name, described in inputs.items()],
        [value(output) if isinstance(output, str) else output for output in outputs],
        **more,
    )
    domains = {"": 18} | {node.domain: 1 for node in nodes if node.domain}
    opsets = [helper.make_opsetid(*item) for item in domains.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def session(nodes, inputs, outputs, lib=opsmith.ops, threads=1, providers=None, **more):
    options = lib.onnxruntime.register()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    proto = model(nodes, inputs, outputs, **more).SerializeToString()
    return onnxruntime.InferenceSession(proto, options, providers or ["CPUExecutionProvider"])


def run(nodes, feeds, outputs, **options):
    inputs = {name: (array.dtype, array.shape) for name, array in feeds.items()}
    return session(nodes, inputs, outputs, **options).run(None, feeds)
