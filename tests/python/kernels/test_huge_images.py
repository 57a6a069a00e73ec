"""Tensors of more than 2**31 elements, of which the last image must still come out right."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from opsmith import ops

pytestmark = pytest.mark.slow


@pytest.fixture
def images(rng):
    x = np.zeros((2**13 + 1, 16, 128, 128), "float16")
    x[-1] = rng.integers(-3, 4, x.shape[1:])
    yield x
    limit = opsmith.memory_stats()["cache_limit"]
    opsmith.set_cache_limit(0)
    opsmith.set_cache_limit(limit)


@pytest.mark.parametrize("groups", [1, 16])
def test_conv2d(images, groups):
    w, attrs = np.ones((16, 16 // groups, 1, 2), "float16"), {"stride": 8, "groups": groups}
    out = ops.conv2d(images, w, **attrs)
    assert_array_equal(out[-1:], ops.conv2d(images[-1:], w, **attrs))


@pytest.mark.parametrize("size", [2, 3, None])
def test_pool2d(images, size):
    out = ops.pool2d(images, size)
    assert_array_equal(out[-1:], ops.pool2d(images[-1:], size))
    last = opsmith.vjp(ops.pool2d, (images,), (out,), size=size)[0][-1:]
    assert_array_equal(last, opsmith.vjp(ops.pool2d, (images[-1:],), (out[-1:],), size=size)[0])


@pytest.mark.parametrize("channels_last", [False, True])
def test_batch_norm(images, channels_last):
    last, others = images[-1:].astype("d"), (0, 1, 2) if channels_last else (0, 2, 3)
    mean, square = ((last**n).mean(others, keepdims=True) / len(images) for n in (1, 2))
    out = ops.batch_norm(images, training=True, eps=0, channels_last=channels_last)
    assert_allclose(out[-1:], (last - mean) / np.sqrt(square - mean**2), rtol=1e-3, atol=1e-6)


def test_dropout(images):
    out, last = ops.dropout(images)[-1], images[-1]
    assert ((out == 0) | (out == 2 * last)).all()
    assert (out[last != 0] == 0).mean() == pytest.approx(0.5, abs=0.01)
