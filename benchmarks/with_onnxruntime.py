"""The forward cases that ONNX has operators for. It has none for sequences or optimisers."""

from __future__ import annotations

import os
import re
from typing import Any

import numpy as np
import onnxruntime
from case import Case
from cases import CHAIN
from onnx import helper, numpy_helper, parser

from opsmith.bench.call import UnsupportedError
from opsmith.bench.timing import Work

_SAME_NAMES = """
    Abs Add BitwiseAnd BitwiseOr BitwiseXor Ceil Cos Equal Erf Exp Floor Gelu Greater IsInf IsNaN
    Less Log MatMul Relu Round Sigmoid Sign Sin Sqrt Tanh Where
"""
_OPERATORS = {
    **{re.sub("(?<=Bitwise)", "_", name).lower(): name for name in _SAME_NAMES.split()},
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "negative": "Neg",
    "maximum": "Max",
    "minimum": "Min",
    "sums": "Sum",
    "mul": "MatMul",
    "invert": "BitwiseNot",
    "greater_equal": "GreaterOrEqual",
    "less_equal": "LessOrEqual",
    "stop_gradient": "Identity",
    "layer_norm": "LayerNormalization",
    "take_along_axis": "GatherElements<axis=1>",
    "softmax": "Softmax<axis={axis}>",
    "log_softmax": "LogSoftmax<axis={axis}>",
    "rms_norm": "RMSNormalization<epsilon=1e-6>",
    "cast": "Cast<to=10>",
    "softmax_cross_entropy": 'SoftmaxCrossEntropyLoss<reduction="none">',
    "concat": "Concat<axis={axis}>",
    "transpose": "Transpose<perm={axes}>",
    "conv2d": "Conv<pads={pads}, strides={strides}, group={groups}>",
    "max_pool": "MaxPool<kernel_shape={window}, pads={pads}, strides={strides}>",
    "average_pool": "AveragePool<kernel_shape={window}, pads={pads}, strides={strides}>",
    "uniform_random": "RandomUniform<shape={shape}>",
    "gaussian_random": "RandomNormal<shape={shape}>",
}
_STEP = "p = MatMul(h, c) q = Add(x, p) r = Tanh(q)"
GRAPHS = {
    **{op: f"out = {operator}({{inputs}})" for op, operator in _OPERATORS.items()},
    **{
        op: f"out = Reduce{op.title()}<keepdims=0>(a, reduced)"
        for op in ("sum", "mean", "max", "min")
    },
    "chain": "; ".join(f"t{i + 1} = Add({f't{i}' if i else 'a'}, b)" for i in range(CHAIN - 1))
    + f"; out = Add(t{CHAIN - 1}, b)",
    "silu": "t = Sigmoid(a); out = Mul(a, t)",
    "erfc": "t = Erf(a); out = Sub(one, t)",
    "expm1": "t = Exp(a); out = Sub(t, one)",
    "log1p": "t = Add(a, one); out = Log(t)",
    "rsqrt": "t = Sqrt(a); out = Reciprocal(t)",
    "not_equal": "t = Equal(a, b); out = Not(t)",
    "floor_divide": "t = Div(a, b); out = Floor(t)",
    "remainder": "t = Div(a, b); u = Floor(t); v = Mul(u, b); out = Sub(a, v)",
    "clip": "out = Clip(a, low, high)",
    "scale": "t = Mul(a, scale); out = Add(t, bias)",
    "dropout": "out = Dropout(a, half, true)",
    "arange": "out = Range(origin, stop, step)",
    "fill_constant": "out = ConstantOfShape<value = float[1] {{{value}}}>(shape)",
    "fill_batch": "t = Shape(a); u = Concat<axis=0>(t, shape); "
    "out = ConstantOfShape<value = float[1] {{{value}}}>(u)",
    "static_rnn": "out = Scan<num_scan_inputs=1, body = step(h, x) => (r) {{" + _STEP + "}}>(b, a)",
    "while_loop": "x = Identity(a); out = Loop<body = step(int64 i, bool go, h) => (bool on, r) {{"
    + _STEP
    + " on = Identity(go)}}>(steps, true, b)",
    "fill_zeros_like": "t = Shape(a); out = ConstantOfShape(t)",
    "sigmoid_cross_entropy_with_logits": "t = Softplus(a); u = Mul(a, b); out = Sub(t, u)",
    "cross_entropy": 't = NegativeLogLikelihoodLoss<reduction="none">(a, b); u = Neg(t); '
    "v = Log(u); out = Neg(v)",
    "cos_sim": "t = Mul(a, b); u = ReduceSum<keepdims=0>(t, last); "
    "v = ReduceL2<keepdims=0>(a, last); w = ReduceL2<keepdims=0>(b, last); "
    "x = Mul(v, w); out = Div(u, x)",
    "top_k": "t = Unsqueeze(k, last); out, out2 = TopK(a, t)",
    "accuracy": "t = Unsqueeze(k, last); u, v = TopK(a, t); w = Unsqueeze(b, last); "
    "x = Equal(v, w); y = Cast<to=1>(x); out2 = ReduceSum<keepdims=0>(y); out3 = Size(b); "
    "z = Cast<to=1>(out3); out = Div(out2, z)",
    "embedding": "out = Gather(b, a)",
    "broadcast_to": "out = Expand(a, shape)",
    "reshape": "out = Reshape(a, shape)",
    "stack": "t = Unsqueeze(a, reduced); u = Unsqueeze(b, reduced); "
    "out = Concat<axis={axis}>(t, u)",
    "split": "out, out2 = Split<axis={axis}>(a, sizes)",
    "slice": "out = Slice(a, starts, ends, axes)",
    "batch_norm": "out{statistics} = BatchNormalization<training_mode={training:d}>(a, d, e, b, c)",
    "split_lod_tensor": "out = Compress<axis=0>(a, b); t = Not(b); out2 = Compress<axis=0>(a, t)",
}
"""Nodes in ONNX's text form. The inputs are a, b, ...; an attr is a constant, or goes in braces."""

_CONSTANTS = {"one": 1.0, "half": 0.5, "true": True, "origin": 0, "step": 1, "last": [-1]}


def _attrs(case: Case) -> dict[str, Any]:
    attrs = {"axis": -1, "padding": 0, "size": 1, "groups": 1, "training": False, **case.attrs}
    return attrs | {
        "reduced": list(range(len(case.shapes[0]))) if attrs["axis"] is None else [attrs["axis"]],
        "pads": [attrs["padding"]] * 4,
        "window": [attrs["size"]] * 2,
        "strides": [attrs.get("stride", attrs["size"])] * 2,
        "statistics": ", mean, variance" * attrs["training"],
    }


def _constant(name: str, value: Any) -> Any:
    dtype = np.float32 if isinstance(value, float) else None
    return numpy_helper.from_array(np.array(value, dtype), name)


def prepare(case: Case, engine: str) -> Work:
    op = f"{case.attrs.get('pool_type', 'max')}_pool" if case.op == "pool2d" else case.op
    lacks_kernel = case.dtype == "bfloat16" or (op, case.dtype) == ("gelu", "float64")
    if op not in GRAPHS or lacks_kernel:
        raise UnsupportedError("it lacks some operators, and some dtypes")
    feed, attrs = dict(zip("abcde", case.arrays(), strict=False)), _attrs(case)
    text = GRAPHS[op].format(inputs=", ".join(feed), **attrs)
    nodes = [parser.parse_node(node) for node in text.split("; ")]
    read = {name for node in nodes for name in node.input}
    written = sorted(name for node in nodes for name in node.output)
    graph = helper.make_graph(
        nodes,
        "case",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in written if name.startswith("out")],
        [_constant(name, value) for name, value in (_CONSTANTS | attrs).items() if name in read],
    )
    # RMSNormalization is new in 23, and the random ops have no kernel after 21.
    opset = helper.make_opsetid("", 23 if op == "rms_norm" else 21)
    model = helper.make_model(graph, opset_imports=[opset], ir_version=11)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    # Folded, an op with no inputs would be timed as a copy of its result.
    session = onnxruntime.InferenceSession(
        model.SerializeToString(),
        options,
        ["CPUExecutionProvider"],
        disabled_optimizers=["ConstantFolding"],
    )
    return lambda: session.run(None, feed)
