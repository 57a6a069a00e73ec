"""These need a GPU, and a JAX that can use it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opsmith
from opsmith import CheckError, ops

jax = pytest.importorskip("jax")


@pytest.fixture
def on_gpu():
    if not opsmith.cuda.is_available() or jax.default_backend() != "gpu":
        pytest.skip("there is no CUDA device that JAX can use")
    yield lambda *arrays: jax.device_put(arrays, jax.devices("gpu")[-1])
    opsmith.cuda.synchronize()


def assert_as_on_the_cpu(function, on_gpu, *arguments):
    found, right = (
        jax.tree.leaves(jax.jit(function)(*xs)) for xs in (on_gpu(*arguments), arguments)
    )
    for a, b in zip(found, right, strict=True):
        assert (a.device.platform, b.device.platform) == ("gpu", "cpu")
        assert_allclose(a, b, rtol=1e-4, atol=1e-4)


def test_values_gradients_and_loops(on_gpu, normal):
    def loss(x, weight):
        return (ops.jax.gelu(ops.jax.rms_norm(x, weight)) ** 2).mean()

    both = jax.value_and_grad(loss, (0, 1))
    assert_as_on_the_cpu(both, on_gpu, normal(64, 1000), normal(1000))
    assert_as_on_the_cpu(jax.vmap(both, (0, None)), on_gpu, normal(5, 3, 37), normal(37))


def test_updates_seeds_and_indices(on_gpu, normal):
    def step(x):
        dropped = ops.jax.dropout(x, seed=jax.random.key(3))
        return ops.jax.adam(x, dropped, x * 0, x * 0, 0, 0.1), ops.jax.top_k(x, 3)

    assert_as_on_the_cpu(step, on_gpu, normal(7, 33))


def test_it_is_ordered_with_xlas_own_work(on_gpu):
    @jax.jit
    def slow_then_ours(x):
        threes = jax.lax.fori_loop(0, 20, lambda _, y: y @ x, 3 * x)
        return ops.jax.add(threes, threes) + 1

    (identity,) = on_gpu(np.eye(4096, dtype=np.float32))
    assert np.array_equal(slow_then_ours(identity), 6 * np.eye(4096) + 1)


def test_a_bad_value_is_raised_by_synchronize(on_gpu, normal):
    ids, table = jax.device_put((np.array([0, 3], np.int32), normal(3, 2)), jax.devices("gpu")[0])
    ops.jax.embedding(ids, table).block_until_ready()
    with pytest.raises(CheckError, match="embedding: ids"):
        opsmith.cuda.synchronize()
