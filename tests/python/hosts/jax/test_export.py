import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose

from helpers import run_python
from opsmith import CheckError, ops

jax = pytest.importorskip("jax")


def export(function, *shapes, **options):
    scope = jax.export.SymbolicScope()
    types = [
        jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape, scope=scope), np.float32)
        for shape in shapes
    ]
    return jax.export.export(jax.jit(function), **options)(*types)


def model(x, weight):
    hidden = ops.jax.concat([ops.jax.rms_norm(x, weight), ops.jax.add(x, weight)])
    return jax.vmap(ops.jax.mean)(ops.jax.gelu(hidden)) + ops.jax.top_k(hidden, 1)[0][:, 0]


def test_a_symbolic_export_and_its_gradient_run_in_a_new_process(tmp_path, normal):
    exported = export(model, "batch, width", "width", platforms=["cpu", "cuda"])
    assert str(exported.out_avals[0].shape) == "(2*batch,)"
    (tmp_path / "model").write_bytes(exported.serialize(vjp_order=1))
    x, weight = normal(3, 8), normal(8)
    gradient = jax.jit(jax.grad(lambda weight: model(x, weight).sum()))(weight)
    np.savez(tmp_path / "case", x=x, weight=weight, out=jax.jit(model)(x, weight), grad=gradient)
    run_python(
        """
        import jax, numpy as np
        import opsmith.ops.jax

        loaded = jax.export.deserialize(bytearray(open("model", "rb").read()))
        x, weight, out, grad = np.load("case.npz").values()
        np.testing.assert_allclose(loaded.call(x, weight), out, rtol=1e-6)
        np.testing.assert_allclose(loaded.call(x[:1], weight), out[::3], rtol=1e-6)
        found = jax.grad(lambda weight: loaded.call(x, weight).sum())(weight)
        np.testing.assert_allclose(found, grad, rtol=1e-5)
        """,
        cwd=tmp_path,
    )


def test_symbolic_sizes_follow_the_shape_rule(normal):
    def convolve(x, taps):
        return ops.jax.conv2d(x, taps, stride=2, padding=1)

    exported = export(convolve, "n, 2, h + 2, 5", "4, 2, 3, 3")
    for x in (normal(1, 2, 3, 5), normal(2, 2, 8, 5)):
        taps = normal(4, 2, 3, 3)
        assert_allclose(exported.call(x, taps), ops.conv2d(x, taps, stride=2, padding=1), 1e-6)


def test_a_shape_may_hang_on_whether_symbolic_dims_are_equal(normal):
    x, y = normal(2, 6, 3)
    assert_allclose(export(ops.jax.cos_sim, "a, b", "a, b").call(x, y), ops.cos_sim(x, y), 1e-6)


def test_a_shape_may_be_the_least_of_symbolic_sizes(normal):
    exported = export(lambda x: ops.jax.slice(x, axes=0, starts=-3, ends=5, steps=2), "a")
    for x in (normal(2), normal(6), normal(9)):
        assert_allclose(exported.call(x), x[-3:5:2], strict=True)


def test_a_check_on_a_symbolic_dim_is_made_when_it_runs(normal):
    with pytest.raises(CheckError, match="weight has shape"):
        export(ops.jax.rms_norm, "batch, 8", "4")
    exported = export(ops.jax.rms_norm, "2, a", "b")
    with pytest.raises(
        Exception, match=r"rms_norm: weight has shape \[4\], but T\[D\] needs D = 8"
    ):
        exported.call(normal(2, 8), normal(4)).block_until_ready()


def run_changed(old, new):
    """An export of `exp`, with part of its text replaced."""
    exported, mlir = export(ops.jax.exp, "3"), jax.interpreters.mlir
    assert old in exported.mlir_module()
    with mlir.make_ir_context():
        module = mlir.ir.Module.parse(exported.mlir_module().replace(old, new))
        changed = jax._src.export._export._module_to_bytecode(module)
    return dataclasses.replace(exported, mlir_module_serialized=changed).call(np.zeros(3, "f"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("opsmith.exp", "missing.exp", r"no op named 'missing\.exp'.*load its library"),
        ("version = 1 :", "version = 7 :", "exp: this program calls version 7, but version 1 is"),
        ("opsmith.exp", "opsmith.sum", r"sum: out is float32\[\], but this program expects float"),
    ],
)
def test_a_program_for_another_op_is_refused(old, new, message):
    with pytest.raises(Exception, match=message):
        run_changed(old, new).block_until_ready()


def test_a_library_that_was_renamed_is_found_by_its_own_name():
    assert run_changed('op = "opsmith.', 'op = "opsmith_1234abcd.').tolist() == [1, 1, 1]
