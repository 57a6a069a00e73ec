import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from opsmith import ops

jax = pytest.importorskip("jax")
P = jax.sharding.PartitionSpec


def make_mesh(kind):
    kinds = (jax.sharding.AxisType[kind],) * 2
    return jax.make_mesh((2, 2), ("data", "seq"), kinds, devices=jax.devices("cpu"))


@pytest.fixture(params=["Auto", "Explicit"])
def mesh(request):
    return make_mesh(request.param)


def run_sharded(function, mesh, specs, *arguments):
    """Checks the results against one device's. Gives the collectives, and the calls' results."""
    placed = [
        jax.device_put(x, jax.NamedSharding(mesh, spec))
        for x, spec in zip(arguments, specs, strict=True)
    ]
    compiled = jax.jit(function).lower(*placed).compile()
    found, right = map(jax.tree.leaves, (compiled(*placed), jax.jit(function)(*arguments)))
    for a, b in zip(found, right, strict=True):
        assert_allclose(a, b, rtol=1e-4, atol=1e-5)
    text = compiled.as_text()
    collectives = re.findall(r" (all-[a-z-]+|collective-permute|reduce-scatter)\(", text)
    calls = re.findall(r"= (.*) custom-call\(", text)
    return set(collectives), [re.findall(r"\[[\d,]*\]", call) for call in calls]


def loss(x, weight):
    return (ops.jax.rms_norm(x, weight) ** 3).sum()


def test_batch_dims_are_not_gathered(mesh, normal):
    arguments = (mesh, [P("data", "seq"), P()], normal(4, 6, 8), normal(8))
    assert run_sharded(ops.jax.rms_norm, *arguments) == (set(), [["[2,3,8]"]])
    assert run_sharded(jax.grad(loss, 0), *arguments) == (set(), [["[2,3,8]"]] * 2)
    both = run_sharded(jax.grad(loss, (0, 1)), *arguments)
    assert both == ({"all-reduce"}, [["[2,3,8]"], ["[2,3,8]", "[8]"]])


def test_per_example_gradients_are_not_gathered(mesh, normal):
    each = jax.vmap(jax.grad(loss, 1), (0, None))
    found = run_sharded(each, mesh, [P("data", "seq"), P()], normal(4, 6, 8), normal(8))
    assert found == ({"all-reduce"}, [["[2,3,8]"], ["[2,8]"]])


def test_a_mapped_dim_is_not_gathered_for_any_op(mesh, normal):
    found = run_sharded(jax.vmap(ops.jax.transpose), mesh, [P(("data", "seq"))], normal(4, 2, 3))
    assert found == (set(), [["[1,3,2]"]])


def test_a_broadcast_inputs_gradient_is_summed_over_devices(mesh, normal):
    gradient = jax.grad(lambda x, y: (ops.jax.add(x, y) ** 2).sum(), (0, 1))
    found = run_sharded(
        gradient, mesh, [P("data", "seq"), P(None, "seq")], normal(4, 6), normal(1, 6)
    )
    assert found == ({"all-reduce"}, [["[2,3]"], ["[2,3]", "[1,3]"]])


def test_a_handwritten_kernel_is_sharded_by_its_signature(mesh, normal):
    gradient = jax.grad(lambda ids, table: (ops.jax.embedding(ids, table) ** 2).sum(), 1)
    ids = np.array([2, 2, 0, 4, 1, 2, 0, 0], np.int32)
    found = run_sharded(gradient, mesh, [P("data"), P()], ids, normal(5, 3))
    assert found == ({"all-reduce"}, [["[4,3]"], ["[5,3]"]])


def test_an_optimiser_updates_each_part_where_it_lies(mesh, normal):
    arguments = normal(4, 6), normal(4, 6), normal(4, 6), normal(4, 6) ** 2, np.int32(3)
    specs = [P("data", "seq")] * 4 + [P()]
    found = run_sharded(lambda *xs: ops.jax.adam(*xs, 0.1), mesh, specs, *arguments)
    assert found == (set(), [["[2,3]"] * 3 + ["[]"]])


def test_a_dim_that_the_op_mixes_is_gathered(mesh, normal):
    def mixing(x):
        return ops.jax.softmax(x), ops.jax.softmax(x, axis=0), ops.jax.dropout(x, seed=1)

    collectives, calls = run_sharded(mixing, mesh, [P("data", "seq")], normal(4, 6))
    assert "all-gather" in collectives
    assert sorted(calls) == [["[2,6]"], ["[4,6]"], ["[4,6]"]]


def test_uneven_parts_are_not_padded(normal):
    mesh = make_mesh("Auto")

    def uneven(x, weight):
        return loss(jax.lax.with_sharding_constraint(x, jax.NamedSharding(mesh, P("data"))), weight)

    run_sharded(jax.grad(uneven, 1), mesh, [P(), P()], normal(5, 8), normal(8))


def test_it_runs_inside_shard_map(normal):
    mesh = make_mesh("Auto")

    def whole(x, weight):
        specs = {"in_specs": (P("data"), P()), "out_specs": P("data")}
        return (jax.shard_map(ops.jax.rms_norm, mesh=mesh, **specs)(x, weight) ** 3).sum()

    x, weight = normal(4, 8), normal(8)
    assert_allclose(jax.jit(jax.grad(whole, 1))(x, weight), jax.grad(loss, 1)(x, weight), rtol=1e-5)


def test_an_explicit_sharding_survives_export(normal):
    mesh = make_mesh("Explicit")
    specs, arguments = [P("data", "seq"), P()], (normal(4, 6, 8), normal(8))
    types = [
        jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=jax.NamedSharding(mesh.abstract_mesh, spec))
        for x, spec in zip(arguments, specs, strict=True)
    ]
    exported = jax.export.export(jax.jit(ops.jax.rms_norm), platforms=["cpu"])(*types)
    loaded = jax.export.deserialize(exported.serialize())
    placed = jax.device_put(list(arguments), [jax.NamedSharding(mesh, spec) for spec in specs])
    compiled = jax.jit(loaded.call).lower(*placed).compile()
    assert "all-gather" not in compiled.as_text()
    assert_allclose(compiled(*placed), ops.rms_norm(*arguments), rtol=1e-6)


def test_one_devices_error_is_printed_too(mesh, normal, capfd):
    """The others might be waiting for it in a collective, and then it would never be raised."""
    ids = jax.device_put(np.array([0, 0, 0, 9], np.int32), jax.NamedSharding(mesh, P("data")))
    with pytest.raises(Exception, match="embedding: needs 0 <= ids < V"):
        ops.jax.embedding(ids, normal(3, 2)).block_until_ready()
    assert "opsmith: embedding: needs 0 <= ids < V" in capfd.readouterr().err
