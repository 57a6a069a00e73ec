import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from opsmith import CheckError, ops

# Long and short runs of a channel, in one part and in several, and a last row that is short.
SHAPES = [(7, 3), (301, 700), (5, 4, 39), (3, 2, 7, 7), (9, 3, 61, 67), (2, 3, 4, 5, 6)]


def reference(x, mean, var, weight, bias, upstream, training, channels_last):
    """The result, the gradients and the new running statistics, in float64."""
    axis = -1 if channels_last else 1
    x, g = (np.moveaxis(a.astype(np.float64), axis, -1) for a in (x, upstream))
    others = tuple(range(x.ndim - 1))
    centre, spread = (x.mean(others), x.var(others)) if training else (mean, var)
    std = np.sqrt(spread.astype(np.float64) + 1e-5)
    normal = (x - centre) / std
    moved = g.mean(others) + normal * (g * normal).mean(others) if training else 0
    if training:
        mean, var = 0.75 * mean + 0.25 * centre, 0.75 * var + 0.25 * x.var(others, ddof=1)
    out, x_grad = normal * weight + bias, (g - moved) * weight / std
    sums = (g * normal).sum(others), g.sum(others)
    return np.moveaxis(out, -1, axis), np.moveaxis(x_grad, -1, axis), *sums, mean, var


def results(x, mean, var, weight, bias, upstream, **attrs):
    """Of the two calls, only the first may move the running statistics."""
    running = mean.copy(), var.copy()
    out = ops.batch_norm(x, *running, weight, bias, momentum=0.25, **attrs)
    given = x, *running, weight, bias
    x_grad, _, _, *others = opsmith.vjp(ops.batch_norm, given, (upstream,), **attrs)
    return out, x_grad, *others, *running


def arguments(rng, shape, dtype, channels_last, offset=0.0):
    mean, var, weight, bias = rng.uniform(0.5, 2, (4, shape[-1 if channels_last else 1]))
    x, upstream = rng.normal(size=(2, *shape))
    return [a.astype(dtype) for a in (x + offset, mean + offset, var, weight, bias, upstream)]


@pytest.mark.parametrize(
    ("dtype", "offset", "error"), [("f", 0, 5e-7), ("f", 1e6, 5e-7), ("d", 1e6, 1e-7)]
)
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_results_do_not_suffer_from_a_large_mean(
    rng, shape, training, channels_last, dtype, offset, error
):
    tensors = arguments(rng, shape, dtype, channels_last, offset)
    attrs = {"training": training, "channels_last": channels_last}
    for got, wanted in zip(results(*tensors, **attrs), reference(*tensors, **attrs), strict=True):
        assert_allclose(got, wanted, rtol=0, atol=error * np.abs(wanted).max())


@pytest.mark.parametrize("dtype", ["f", "d"])
def test_an_outlier_at_the_start_costs_no_accuracy(rng, dtype):
    x = rng.normal(size=(200_000, 1)).astype(dtype)
    x[0] = 1e4
    mean, var = np.zeros((2, 1), dtype)
    ops.batch_norm(x, mean, var, training=True, momentum=1)
    assert_allclose(var, x.astype(np.float64).var(ddof=1), rtol=64 * np.finfo(dtype).eps)


@pytest.mark.parametrize("channels_last", [False, True])
def test_every_thread_count_gives_the_same_bits(rng, on_threads, channels_last):
    tensors = arguments(rng, (9, 5, 61, 67), "d", channels_last)
    attrs = {"training": True, "channels_last": channels_last}
    on_threads(lambda: np.concatenate([r.ravel() for r in results(*tensors, **attrs)]))


@pytest.mark.parametrize("shape", [(50, 3), (2, 3, 45)])
def test_a_nan_stays_in_its_channel_and_a_constant_becomes_zero(rng, shape):
    x = rng.normal(size=shape).astype("f")
    x[:, 0], x[1, 1] = 1e20, np.nan
    out = ops.batch_norm(x, training=True)
    assert (out[:, 0] == 0).all()
    assert np.isnan(out[:, 1]).all()
    assert np.isfinite(out[:, 2]).all()


def test_an_empty_batch_leaves_the_statistics():
    mean, var = np.ones((2, 3))
    assert ops.batch_norm(np.ones((0, 3)), mean, var, training=True).shape == (0, 3)
    assert_array_equal([mean, var], 1)


def test_statistics_that_are_not_dense_are_still_updated():
    both = np.zeros((2, 2))
    ops.batch_norm(
        np.array([[1.0, 0], [3, 8]]), both[::-1, 0], np.ones(2), training=True, momentum=1
    )
    assert both.tolist() == [[4, 0], [2, 0]]


@pytest.mark.parametrize(
    ("shape", "given", "message"),
    [
        ((4,), {"training": True}, "2 <= x.rank <= 5"),
        ((2,) * 6, {"training": True}, "2 <= x.rank <= 5"),
        ((1, 3), {"training": True}, "more than one value in each channel"),
        ((4, 3), {}, "pass `training=True`"),
        ((4, 3), {"running_mean": np.zeros(3)}, "both running statistics or neither"),
        ((4, 3), {"weight": np.ones(4), "training": True}, "weight has shape"),
        ((4, 3), {"running_mean": np.ones(3, "f"), "running_var": np.ones(3)}, "float32"),
        ((4, 3), {"momentum": 2, "training": True}, "momentum"),
    ],
)
def test_bad_arguments(shape, given, message):
    with pytest.raises(CheckError, match=message):
        ops.batch_norm(np.ones(shape), **given)
