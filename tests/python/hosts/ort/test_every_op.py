"""Each op gives, in ONNX Runtime, the very bits of its array function."""

import copy

import numpy as np
import pytest

import opsmith
from helpers import ROOT
from onnx_models import helper, model, onnxruntime
from opsmith.builder import read_library
from opsmith.hosts import onnx_run, schema_of
from opsmith.testing import sample_arguments

PATHS = {
    "builtin": ROOT,
    **{path.parent.name: path.parent for path in sorted(ROOT.glob("examples/*/opdefs"))},
    "features": ROOT / "tests/python/libraries/features",
}
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
FEW = [("float32", "small"), ("bfloat16", "odd"), ("float32", "empty")]
MANY = [
    (dtype, size)
    for dtype in ("float16", "bfloat16", "float32", "float64", "int32", "uint8", "bool")
    for size in ("small", "empty", "odd", "large")
]


def leaves(values):
    return [x for value in values for x in (value if isinstance(value, list) else [value])]


def by_array_function(lib, schema, case, device):
    inputs = copy.deepcopy(list(case.inputs.values()))
    if device == "cuda":
        inputs = [
            slot.map(lambda x: opsmith.Tensor(x, device), value)
            for slot, value in zip(schema.inputs, inputs, strict=True)
        ]
    where = {"device": device} if all(slot.random for slot in schema.inputs) else {}
    named = dict(zip(case.inputs, inputs, strict=True))
    result = getattr(lib, schema.name)(**named, **case.attrs, **where)
    count = sum(not slot.intermediate for slot in schema.outputs)
    outputs = list(result) if count > 1 else [result] * count
    return outputs + [x for slot, x in zip(schema.inputs, inputs, strict=True) if slot.mutated]


def compare(path, trials, provider=CPU):
    library, lib = read_library(path), opsmith.build(path)
    for op in library.callable_ops:
        schema = schema_of(lib.__name__, op.name)
        device = "cuda" if provider == CUDA and schema.op.has_cuda_kernels else "cpu"
        for seed, (dtype, size) in enumerate(trials):
            case = sample_arguments(library, op.name, seed, dtype=dtype, size=size)
            inputs = list(case.inputs.values())
            before = copy.deepcopy(inputs)
            wanted = by_array_function(lib, schema, case, device)
            got = onnx_run.run(schema, inputs, case.attrs, [*{provider: 0, CPU: 0}])
            pairs = zip(leaves([*got, *inputs]), leaves([*wanted, *before]), strict=True)
            for actual, expected in pairs:
                assert described(actual) == described(expected), f"{op.name}({case})"


def described(tensor):
    array = None if tensor is None else np.asarray(tensor)
    return None if array is None else (array.dtype, array.shape, array.tobytes())


def test_the_built_in_ops():
    compare(ROOT, FEW)


@pytest.mark.slow
@pytest.mark.parametrize("library", PATHS)
def test_every_library_in_many_dtypes_and_sizes(library):
    compare(PATHS[library], MANY)


needs_cuda = pytest.mark.skipif(
    CUDA not in onnxruntime.get_available_providers() or not opsmith.cuda.is_available(),
    reason="there is no GPU, or no CUDA provider",
)


@needs_cuda
@pytest.mark.parametrize("library", ["builtin", "llm"])
def test_on_cuda(library):
    compare(PATHS[library], [*FEW, ("float32", "large")], CUDA)


@needs_cuda
def test_on_cuda_an_op_waits_for_the_providers_earlier_work():
    size = 4096
    nodes = [
        helper.make_node("MatMul", ["x", "x"], ["slow"]),
        opsmith.ops.onnxruntime.node("scale", ["slow"], ["twice"], scale=2),
        helper.make_node("Neg", ["twice"], ["y"]),
    ]
    options = opsmith.ops.onnxruntime.register()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    proto = model(nodes, {"x": ("float32", [size, size])}, ["y"]).SerializeToString()
    loaded = onnxruntime.InferenceSession(proto, options, [CUDA])
    for fill in (1, 2, 3):
        [y] = loaded.run(None, {"x": np.full((size, size), fill, np.float32)})
        assert (y == -2 * size * fill**2).all()
