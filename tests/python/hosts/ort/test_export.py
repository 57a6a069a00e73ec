"""A PyTorch model with opsmith ops exports to ONNX, and gives the same outputs there."""

import copy

import numpy as np
import pytest

import opsmith
from helpers import ROOT
from onnx_models import onnx, onnxruntime
from opsmith import ops
from opsmith.builder import read_library
from opsmith.hosts import onnx_run, schema_of
from opsmith.testing import sample_arguments

torch = pytest.importorskip("torch")
pytest.importorskip("onnxscript")
tree_leaves = torch.utils._pytree.tree_leaves


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def export(model, inputs, lib=ops, **options):
    table = lib.onnxruntime.translations()
    program = torch.onnx.export(
        model, inputs, custom_translation_table=table, verbose=False, **options
    )
    onnx.checker.check_model(program.model_proto)
    proto = program.model_proto
    return proto, onnxruntime.InferenceSession(
        proto.SerializeToString(), lib.onnxruntime.register()
    )


def assert_agrees(loaded, model, inputs, **tolerance):
    names = [each.name for each in loaded.get_inputs()]
    feeds = {name: onnx_run.to_value(x.numpy()) for name, x in zip(names, inputs, strict=True)}
    got = [onnx_run.to_array(value) for value in loaded.run_with_ort_values(None, feeds)]
    with torch.no_grad():
        wanted = [x for x in tree_leaves(model(*copy.deepcopy(inputs))) if x is not None]
    for actual, expected in zip(got, wanted, strict=True):
        np.testing.assert_allclose(actual, expected.numpy(), **{"rtol": 0} | tolerance, strict=True)


class Net(torch.nn.Module):
    def __init__(self, probes):
        super().__init__()
        self.probes = probes.torch
        self.linear = torch.nn.Linear(4, 6, dtype=torch.float64)
        self.register_buffer("weight", torch.randn(6, 6, dtype=torch.float64))
        self.register_buffer("mean", torch.randn(6, dtype=torch.float64))
        self.register_buffer("var", torch.rand(6, dtype=torch.float64))

    def forward(self, x, seed):
        x = ops.torch.batch_norm(self.linear(x), self.mean, self.var, eps=0.1)
        x = ops.torch.layer_norm(x, None, self.mean)
        _, x = self.probes.project(x.detach(), self.weight, scale=0.3)
        left, right = ops.torch.split(ops.torch.dropout(x, 0.2, seed=seed), [2, 4], axis=1)
        values, indices = torch.ops.opsmith.top_k(ops.torch.concat([right, left.sin()], 1), 3)
        yes, *_ = ops.torch.split_lod_tensor(values, x[:, 0] > 0)
        total = ops.torch.cast(ops.torch.sum(values * 100), torch.int32)
        return (
            indices + 1,
            yes,
            total + 1,
            ops.torch.add(x, ops.torch.fill_constant(6, 0.1, x.dtype)),
        )


def test_a_model_with_every_kind_of_op_and_a_dynamic_batch(probes):
    torch.manual_seed(0)
    model, seed = Net(probes).eval(), torch.tensor([3, 0])
    example = (torch.randn(5, 4, dtype=torch.float64), seed)
    proto, loaded = export(model, example, probes, dynamic_shapes=({0: "batch"}, None))
    assert {"opsmith.batch_norm", "probes.project"} <= {
        f"{node.domain}.{node.op_type}" for node in proto.graph.node
    }
    assert loaded.get_outputs()[0].shape == ["batch", 3]
    for rows in (5, 1, 9):
        # A float attr that had passed through 32 bits would be off by 1e-8.
        assert_agrees(loaded, model, (torch.randn(rows, 4, dtype=torch.float64), seed), atol=1e-12)


@pytest.mark.slow
def test_later_ops_see_an_update_in_place(probes):
    def step(x, weight, total):
        weight, total = weight.clone(), total.clone()
        positive, out = probes.torch.project(x, weight, total, with_sign=True)
        ops.torch.sgd(weight, out, total.float())
        return positive, weight, total

    inputs = tuple(torch.randn(shape, dtype=torch.float64) for shape in [(3, 3), (3, 3), ()])
    model = Function(step).eval()
    assert_agrees(export(model, inputs, probes)[1], model, inputs)
    assert_agrees(export(torch.export.export(model, inputs), None, probes)[1], model, inputs)
    # The export has left torch.compile as it was.
    compiled = torch.compile(step, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(*inputs), step(*inputs))


@pytest.mark.slow
def test_a_random_op_with_no_seed_draws_anew_in_each_run():
    model, x = Function(ops.torch.dropout).eval(), torch.ones(200)
    _, loaded = export(model, (x,))
    first, second = (loaded.run(None, {loaded.get_inputs()[0].name: x.numpy()})[0] for _ in "ab")
    assert set(first) == {0, 2}
    assert first.tolist() != second.tolist()


@pytest.mark.slow
def test_an_attr_that_depends_on_a_dynamic_dim_is_refused():
    model = Function(lambda x: ops.torch.reshape(x, [x.shape[0], -1])).eval()
    with pytest.raises(torch.onnx.OnnxExporterError, match="shape depends on a dynamic dim"):
        export(model, (torch.ones(3, 2, 2),), dynamic_shapes=(({0: "batch"},),))


@pytest.mark.slow
@pytest.mark.parametrize(
    "path",
    [
        ROOT,
        *sorted(path.parent for path in ROOT.glob("examples/*/opdefs")),
        ROOT / "tests/python/libraries/features",
    ],
    ids=lambda path: "builtin" if path == ROOT else path.name,
)
def test_every_op(path):
    library, lib = read_library(path), opsmith.build(path)
    cases = {op.name: sample_arguments(library, op.name) for op in library.callable_ops}
    schemas = {name: schema_of(lib.__name__, name) for name in cases}
    inputs = tuple(
        torch.from_numpy(np.array(array))
        for name, case in cases.items()
        for slot in schemas[name].inputs
        for array in slot.items(case.inputs[slot.name])
    )

    def call_all(*tensors):
        remaining, results = iter(tensors), []
        for name, case in cases.items():
            slots = schemas[name].inputs
            given = {
                s.name: s.map(lambda _: next(remaining).clone(), case.inputs[s.name]) for s in slots
            }
            results.append(getattr(lib.torch, name)(**given, **case.attrs))
            results += [given[slot.name] for slot in slots if slot.mutated]
        return [x for x in tree_leaves(results) if x is not None]

    model = Function(call_all).eval()
    proto, loaded = export(model, inputs, lib)
    assert set(cases) <= {node.op_type for node in proto.graph.node}
    assert_agrees(loaded, model, inputs)
