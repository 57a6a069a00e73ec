import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsmith
from opsmith import CheckError, ops

jax = pytest.importorskip("jax")
jnp = jax.numpy


def plain_rms_norm(x, weight):
    return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) * weight


def computed(function, *arguments):
    """The gradients that the lowered program asks of grad ops."""
    text = jax.jit(function).lower(*arguments).as_text()
    return re.findall(r'narrowed = false, slot = "(\w+_grad)"', text)


def test_only_the_wanted_gradients_are_computed(normal):
    x, weight = normal(4, 8), normal(8)

    def loss(x, weight):
        return ops.jax.rms_norm(x, weight).sum()

    assert computed(jax.grad(loss, 0), x, weight) == ["x_grad"]
    assert computed(jax.grad(loss, 1), x, weight) == ["weight_grad"]
    assert computed(jax.grad(loss, (0, 1)), x, weight) == ["x_grad", "weight_grad"]
    assert computed(lambda *xs: jax.grad(loss, (0, 1))(*xs)[1], x, weight) == ["weight_grad"]


def test_only_what_the_gradient_reads_is_saved(normal):
    def saved(function, *arguments):
        return sum(x.size for x in jax.tree.leaves(jax.vjp(function, *arguments)[1]))

    x, y = jnp.asarray(normal(100)), jnp.asarray(normal(1))
    assert saved(ops.jax.add, x, y) == 0
    assert saved(lambda x: ops.jax.multiply(x, y), x) == 1
    assert saved(ops.jax.multiply, x, y) == 101


@pytest.mark.parametrize("wrap", ["scan", "checkpoint", "cond"])
def test_gradients_pass_through_control_flow(wrap, normal):
    def loss(norm, x, weight):
        def step(x):
            return norm(x, weight) + x

        forms = {
            "scan": lambda: jax.lax.scan(lambda h, _: (step(h), None), x, length=3)[0],
            "checkpoint": lambda: jax.checkpoint(step)(x),
            "cond": lambda: jax.lax.cond(x.sum() < 1e9, step, jnp.sin, x),
        }
        return jnp.sin(forms[wrap]()).sum()

    arguments = normal(3, 8), normal(8)
    found, right = (
        jax.jit(jax.grad(loss, 2), static_argnums=0)(norm, *arguments)
        for norm in (ops.jax.rms_norm, plain_rms_norm)
    )
    assert_allclose(found, right, rtol=1e-4, atol=1e-5)


def test_an_unused_output_and_one_item_of_a_list():
    def loss(a, b):
        return ops.jax.split(ops.jax.concat([b, a, b]), sizes=[2, 1, 1])[0] @ jnp.array([2.0, 3])

    assert jax.grad(loss)(jnp.ones(2), jnp.ones(1)).tolist() == [3, 0]
    values = jax.grad(lambda x: ops.jax.top_k(x, 1)[0].sum())(jnp.array([1.0, 3, 2]))
    assert values.tolist() == [0, 1, 0]


def test_a_hidden_float64_output_keeps_its_bits_without_x64():
    """batch_norm saves its mean so, and with this mean the last bits count."""
    x = (1e6 + np.array([[[0], [1], [1]], [[3], [0], [1]]])).astype(np.float32)
    upstream = np.array([[1], [2], [5]], np.float32)

    def gradient(x):
        return jax.vjp(lambda x: ops.jax.batch_norm(x, training=True)[0], x)[1](upstream)[0]

    right = [opsmith.vjp(ops.batch_norm, (each,), (upstream,), training=True)[0] for each in x]
    assert np.array_equal(jax.jit(jax.vmap(gradient))(x), right)


def test_dropouts_gradient_has_the_same_mask():
    out, pull_back = jax.vjp(lambda x: ops.jax.dropout(x, seed=jax.random.key(0)), jnp.ones(64))
    assert set(out.tolist()) == {0, 2}
    assert pull_back(jnp.ones(64))[0].tolist() == out.tolist()


def test_a_second_derivative_is_right_where_the_spec_has_one(features, normal):
    x, weight = normal(5), normal(5)
    pairs = [
        (lambda x: features.jax.cube(x, weight), lambda x: x**3 * jnp.sin(weight) + x),
        (features.jax.softmax, jax.nn.softmax),
    ]
    for ours, plain in pairs:
        found, right = (
            jax.jit(jax.jacrev(jax.grad(lambda x, f=f: f(x) ** 2 @ weight)))(x)
            for f in (ours, plain)
        )
        assert np.abs(right).max() > 0.01
        assert_allclose(found, right, rtol=1e-4, atol=1e-6)
    with pytest.raises(CheckError, match="no third derivative"):
        jax.grad(jax.grad(jax.grad(features.jax.cube)))(1.0, 1.0)


def test_a_missing_derivative_raises():
    with pytest.raises(CheckError, match=r"gelu: there is no second derivative.*grad_order: 2"):
        jax.grad(jax.grad(ops.jax.gelu))(1.0)
    with pytest.raises(CheckError, match="sgd: there is no gradient"):
        jax.grad(lambda g: ops.jax.sgd(jnp.ones(()), g, 0.1))(1.0)
    # One that nothing depends on is no obstacle, and nor is an output that has none by nature.
    assert jax.grad(lambda x: x * jax.lax.stop_gradient(ops.jax.sgd(x, x, 0.5)))(4.0) == 2
    assert jax.grad(lambda x: x * ops.jax.stop_gradient(x) * ops.jax.greater(x, 0))(3.0) == 3


def test_running_statistics_are_carried_but_not_differentiated(normal):
    def norm(x, mean, training=True):
        return ops.jax.batch_norm(x, mean, jnp.ones(3), training=training)

    def layers(xs, means):
        out, *statistics = jax.lax.map(lambda pair: norm(*pair), (xs, means))
        return (out**3).sum(), statistics

    x, mean = normal(4, 3), normal(3)
    found, _ = jax.grad(layers, has_aux=True)(x[None], mean[None])
    assert_allclose(found[0], jax.grad(lambda x: (norm(x, mean)[0] ** 3).sum())(x), rtol=1e-5)
    with pytest.raises(CheckError, match="batch_norm: running_mean has no gradient"):
        jax.grad(lambda mean: norm(x, mean, training=False)[0].sum())(mean)
    with pytest.raises(CheckError, match="the new value of running_mean has no gradient"):
        jax.grad(lambda x: norm(x, mean)[1].sum())(x)


@pytest.mark.parametrize(
    "forward",
    [
        lambda f: jax.jvp(f, (1.0,), (1.0,)),
        lambda f: jax.jit(jax.jacfwd(f))(1.0),
        lambda f: jax.linearize(f, 1.0)[1](1.0),
        lambda f: jax.hessian(f)(1.0),
    ],
)
def test_forward_mode_raises(forward):
    with pytest.raises(CheckError, match=r"gelu: (forward mode|there is no second derivative)"):
        forward(ops.jax.gelu)
