"""Runs one op in ONNX Runtime, as a model of one node, so that it can be checked there."""

from __future__ import annotations

import ctypes
import importlib
from collections.abc import Mapping, Sequence
from typing import Any

import ml_dtypes  # noqa: F401  (It teaches NumPy the name "bfloat16".)
import numpy as np
import onnxruntime
from onnx import helper

from opsmith.hosts import onnx_nodes
from opsmith.hosts._schema import Meta, Schema, Slot
from opsmith.hosts.onnxruntime import Library

_IR_VERSION = 10
_ONNX_OPSET = 18
_FATAL = 4


def _element_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _declared(name: str, dtype: str, shape: Sequence[int] | None) -> Any:
    return helper.make_tensor_value_info(name, _element_type(dtype), shape)


def to_value(array: Any) -> Any:
    """An `OrtValue`. ONNX Runtime's own conversions, both ways, know no bfloat16."""
    dense = np.asarray(array, order="C")
    bits = dense.view(f"u{dense.itemsize}")
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, _element_type(dense.dtype))


def to_array(value: Any) -> Any:
    array = np.empty(value.shape(), helper.tensor_dtype_to_np_dtype(value.element_type()))
    ctypes.memmove(array.ctypes.data, value.data_ptr(), array.nbytes)
    return array


def _session(
    schema: Schema,
    node: Any,
    inputs: Mapping[str, Meta],
    outputs: Mapping[str, Meta],
    providers: Sequence[str],
) -> Any:
    graph = helper.make_graph(
        [node],
        schema.name,
        [_declared(name, meta.dtype, meta.shape) for name, meta in inputs.items()],
        [_declared(name, meta.dtype, None) for name, meta in outputs.items()],
    )
    library = Library(importlib.import_module(schema.package))
    opsets = [helper.make_opsetid("", _ONNX_OPSET), library.opset]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
    options = library.register()
    options.log_severity_level = _FATAL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers)


def _agrees(inferred: Sequence[Any], real: Sequence[int]) -> bool:
    """ONNX Runtime gives an unknown shape as [], and an unknown dim as its name."""
    pairs = zip(inferred, real, strict=False)
    return len(inferred) in (0, len(real)) and all(a == b or isinstance(a, str) for a, b in pairs)


def run(
    schema: Schema,
    inputs: Sequence[Any],
    attrs: Mapping[str, Any],
    providers: Sequence[str] = ("CPUExecutionProvider",),
) -> list[Any]:
    """The value of each output that callers see, and then the new one of each mutable input.

    A value is a NumPy array, a list of them, or None. The shapes that ONNX Runtime infers for the
    results must be their real ones.
    """
    feeds: dict[str, Any] = {}
    wanted: dict[str, Meta] = {}

    def named(table: dict[str, Any], slot: Slot, value: Any) -> Any:
        def add(item: Any) -> str:
            table[name := f"{slot.name}.{len(feeds) + len(wanted)}"] = item
            return name

        return slot.map(add, value)

    def meta(array: Any) -> Meta:
        return Meta(array.dtype.name, array.shape)

    given = list(zip(schema.inputs, inputs, strict=True))
    metas = [slot.map(meta, value) for slot, value in given]
    found = schema.infer(metas, schema.complete_attrs(attrs))
    results = [(s, named(wanted, s, v)) for s, v in onnx_nodes.results(schema, metas, found)]
    node = onnx_nodes.make_node(
        schema,
        [named(feeds, slot, value) for slot, value in given],
        [name for _, name in onnx_nodes.flatten(results)],
        attrs,
    )
    session = _session(schema, node, {n: meta(x) for n, x in feeds.items()}, wanted, providers)
    values = session.run_with_ort_values(None, {name: to_value(x) for name, x in feeds.items()})
    arrays = dict(zip(wanted, map(to_array, values), strict=True))
    for output in session.get_outputs():
        if not _agrees(output.shape, real := arrays[output.name].shape):
            schema.refuse(f"ONNX Runtime was told the shape {output.shape}, but got {list(real)}")
    return [slot.map(arrays.get, names) for slot, names in results]
