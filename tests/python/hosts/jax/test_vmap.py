import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsmith
from opsmith import ops

jax = pytest.importorskip("jax")


def calls(function, *arguments):
    """For each custom call: the op, the depth of the handler's loop, and its operands' types."""
    text = jax.jit(function).lower(*arguments).as_text()
    assert "while" not in text
    found = re.findall(r'depth = (\d+) : i64, .*?op = "\w+\.(\w+)".* : \((.*)\) ->', text)
    return [(op, int(depth), re.findall(r"<(\w+)>", types)) for depth, op, types in found]


def in_turn(function, axes, *arguments):
    size = next(x.shape[a] for x, a in zip(arguments, axes, strict=True) if a is not None)
    results = [
        function(*(x if a is None else x.take(i, a) for x, a in zip(arguments, axes, strict=True)))
        for i in range(size)
    ]
    return jax.tree.map(lambda *each: np.stack(each), *results)


def assert_all_close(found, right):
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(right), strict=True):
        assert_allclose(a, b, rtol=1e-5, atol=1e-5, strict=True)


def test_a_weight_is_not_batched(normal):
    x, weight = normal(2, 5, 3, 8), normal(8)
    mapped = jax.vmap(jax.vmap(ops.jax.rms_norm, (0, None)), (1, None))
    assert calls(mapped, x, weight) == [("rms_norm", 0, ["5x2x3x8xf32", "8xf32"])]
    assert_all_close(mapped(x, weight), ops.rms_norm(x.swapaxes(0, 1), weight))

    gradient = jax.grad(lambda weight: mapped(x, weight).sum())
    assert [call[:2] for call in calls(gradient, weight)] == [("rms_norm_grad", 0)]


@pytest.mark.parametrize(
    ("name", "attrs", "shapes", "axes", "depth"),
    [
        ("add", {}, [(4, 3), (2, 3)], (0, None), 0),
        ("multiply", {}, [(4,), (3, 1, 4)], (0, 2), 0),
        ("sigmoid_cross_entropy_with_logits", {}, [(4, 3), (3,)], (0, None), 0),
        ("softmax", {"axis": 1}, [(4, 2, 3)], (0,), 0),
        ("softmax", {"axis": 0}, [(4, 2, 3)], (0,), 1),
        ("cos_sim", {}, [(3, 4), (4,)], (0, None), 0),
        ("matmul", {}, [(4, 2, 3), (3, 5)], (0, None), 0),
        ("matmul", {}, [(3, 3), (3, 3)], (None, 0), 1),
        ("rms_norm", {}, [(2, 8), (4, 8)], (None, 0), 1),
        ("mean", {}, [(4, 3)], (0,), 1),
    ],
)
def test_vmap_is_the_op_on_each_example(name, attrs, shapes, axes, depth, normal):
    arguments = [normal(*shape) for shape in shapes]

    def ours(*xs):
        return getattr(ops.jax, name)(*xs, **attrs)

    def with_gradients(*xs):
        out, pull_back = jax.vjp(ours, *xs)
        return out, pull_back(out)

    def on_arrays(*xs):
        out = np.asarray(getattr(ops, name)(*xs, **attrs))
        return out, opsmith.vjp(getattr(ops, name), xs, (out,), **attrs)

    assert [call[:2] for call in calls(jax.vmap(ours, axes), *arguments)] == [(name, depth)]
    right = in_turn(on_arrays, axes, *arguments)
    assert_all_close(jax.jit(jax.vmap(with_gradients, axes))(*arguments), right)

    # The other way round, the gradient of what is shared is the sum over the examples.
    found = jax.jit(lambda *xs: jax.vjp(jax.vmap(ours, axes), *xs)[1](right[0]))(*arguments)
    pairs = zip(right[1], axes, strict=True)
    assert_all_close(found, [x.sum(0) if a is None else np.moveaxis(x, 0, a) for x, a in pairs])


def test_soft_labels_stay_soft():
    """Left as they are, they would have the shape of the batch's hard labels."""
    x, label = np.array([[0.5, 0.5], [0.1, 0.9]], np.float32), np.array([1, 0], np.float32)
    found = jax.vmap(ops.jax.cross_entropy, (0, None))(x, label)
    assert_allclose(found, -np.log([0.5, 0.1]), rtol=1e-6)


def test_many_per_example_weight_gradients(normal):
    x, weight = normal(300, 2, 256), normal(256)
    gradient = jax.grad(lambda x, weight: ops.jax.rms_norm(x, weight).sum(), 1)
    mapped = jax.vmap(gradient, (0, None))
    assert ("rms_norm_grad", 1) in [call[:2] for call in calls(mapped, x, weight)]
    assert_all_close(jax.jit(mapped)(x, weight), ops.rms_norm(x).sum(1))
    assert jax.jit(mapped)(x[:0], weight).shape == (0, 256)


def test_loops_nest_without_repeating_an_operand(normal):
    x, y = normal(2, 3), normal(5, 4)
    inner = jax.vmap(lambda a, b: ops.jax.concat([a, b]), (None, 0))
    mapped = jax.vmap(inner, (0, None))
    assert calls(mapped, x, y) == [("concat", 2, ["2x3xf32", "5x4xf32"])]
    assert_all_close(mapped(x, y), np.array([[[*a, *b] for b in y] for a in x]))


def test_each_example_has_its_own_seed_or_the_same_mask():
    x, seeds = np.ones((3, 64), np.float32), np.arange(3, dtype=np.int32)
    for axes, seed in (((0, 0), seeds), ((0, None), 7)):
        found = jax.vmap(lambda x, s: ops.jax.dropout(x, seed=s), axes)(x, seed)
        assert_all_close(found, in_turn(lambda x, s: ops.dropout(x, seed=int(s)), axes, x, seed))


@pytest.mark.parametrize("step_axis", [None, 0])
def test_each_example_updates_its_own_copy(step_axis, normal):
    def on_arrays(*xs):
        xs = [np.array(x, np.int64 if x.dtype == np.int32 else None) for x in xs]
        ops.adam(*xs, 0.1)
        return xs[0], xs[2], xs[3], xs[4].astype(np.int32)

    step = np.array(2 if step_axis is None else [0, 1, 2], np.int32)
    arguments = normal(4), normal(3, 4), normal(4), normal(4) ** 2, step
    axes = (None, 0, None, None, step_axis)
    found = jax.vmap(lambda *xs: ops.jax.adam(*xs, 0.1), axes)(*arguments)
    assert_all_close(found, in_turn(on_arrays, axes, *arguments))
