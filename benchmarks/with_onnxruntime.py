"""The forward cases that ONNX has one operator for."""

from __future__ import annotations

import itertools
import os
from typing import Any

import onnxruntime
from cases import CHAIN, Case, Work
from onnx import helper

OPS: dict[str, tuple[str, dict[str, Any]]] = {
    **{
        name.lower(): (name, {})
        for name in ("Add", "Sigmoid", "Gelu", "Exp", "Sin", "Tanh", "Relu", "MatMul")
    },
    "sum": ("ReduceSum", {"keepdims": 0}),
    "chain": ("Add", {}),
}


def prepare(case: Case, engine: str) -> Work | None:
    if case.op not in OPS or case.with_backward or case.dtype != "float32":
        return None
    feed = dict(zip("xy", case.arrays(), strict=False))
    operator, attrs = OPS[case.op]
    names = ["x", *(f"t{i}" for i in range(CHAIN if case.op == "chain" else 1))]
    nodes = [
        helper.make_node(operator, [source, *list(feed)[1:]], [target], **attrs)
        for source, target in itertools.pairwise(names)
    ]
    float32 = helper.np_dtype_to_tensor_dtype(feed["x"].dtype)
    inputs = [
        helper.make_tensor_value_info(name, float32, array.shape) for name, array in feed.items()
    ]
    graph = helper.make_graph(
        nodes, "case", inputs, [helper.make_tensor_value_info(names[-1], float32, None)]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    return lambda: session.run(None, feed)
