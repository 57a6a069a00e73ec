"""The formula ops against definitions that share nothing with their specs, and at their edges."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from helpers import FLOATING
from opsmith import CheckError, ops


@pytest.mark.parametrize("axis", [0, 1, 2, -1, -3])
def test_softmax_along_any_axis(rng, axis):
    x = rng.normal(size=(5, 19, 37))
    logs = x - np.logaddexp.reduce(x, axis, keepdims=True)
    assert_allclose(ops.log_softmax(x, axis), logs, rtol=1e-13)
    assert_allclose(ops.softmax(x, axis), np.exp(logs), rtol=1e-13)


@pytest.mark.parametrize("dtype", FLOATING)
@pytest.mark.parametrize("axis", [0, -1])
def test_softmax_of_infinities_and_large_values(dtype, axis):
    def along(op, values):
        return op(np.moveaxis(np.array([values] * 3, dtype), -1, axis), axis).take(0, -1 - axis)

    assert along(ops.softmax, [-np.inf, 0]).tolist() == [0, 1]
    assert along(ops.softmax, [60_000, 60_000]).tolist() == [0.5, 0.5]
    assert along(ops.log_softmax, [-np.inf, -1024, 0]).tolist() == [-np.inf, -1024, 0]
    assert np.isnan(along(ops.softmax, [np.nan, 0])).all()


@pytest.mark.parametrize("op", [ops.softmax, ops.log_softmax])
def test_a_masked_score_and_an_empty_axis(op):
    (slope,) = opsmith.vjp(op, (np.array([-np.inf, 0, 1]),), (np.array([0.0, 1, 0]),))
    assert slope[0] == 0
    assert slope[1] == pytest.approx(-slope[2])
    assert op(np.ones((3, 0))).shape == op(np.ones((3, 0)), 0).shape == (3, 0)
    with pytest.raises(CheckError, match="axis"):
        op(np.ones(3), 1)


@pytest.mark.parametrize("dtype", FLOATING)
def test_relu_keeps_a_nan_and_sigmoid_saturates(dtype):
    assert np.isnan(ops.relu(np.full(37, np.nan, dtype))).all()
    assert ops.sigmoid(np.array([1000, -1000] * 19, dtype)).tolist() == [1, 0] * 19


def test_norms(rng):
    x, (weight, bias) = rng.normal(size=(3, 5, 70)), rng.normal(size=(2, 70))
    normal = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    assert_allclose(ops.layer_norm(x), normal, atol=1e-14)
    assert_allclose(ops.layer_norm(x, weight, bias), normal * weight + bias, atol=1e-14)
    length = np.linalg.norm(x, axis=-1, keepdims=True) / np.sqrt(70)
    assert_allclose(ops.rms_norm(x, weight, eps=0), x / length * weight, atol=1e-14)


def test_the_variance_of_a_row_under_a_large_mean(rng):
    x = (1e4 + rng.normal(size=(4, 1000))).astype("f")
    assert_allclose(ops.layer_norm(x).std(-1), 1, rtol=1e-4)


def test_mul_flattens_both_sides(rng):
    x, y = rng.normal(size=(2, 3, 4, 5)), rng.normal(size=(4, 5, 6, 7))
    assert_allclose(ops.mul(x, y, 2, 2), np.tensordot(x, y, 2), atol=1e-13)
    with pytest.raises(CheckError, match="once flattened"):
        ops.mul(x, y)
    with pytest.raises(CheckError, match="x_num_col_dims"):
        ops.mul(x, y, 5)


@pytest.mark.parametrize("y_shape", [(6, 40), (1, 40), (40,)])
def test_cos_sim_with_a_row_of_zeros(rng, y_shape):
    x, y = rng.normal(size=(6, 40)), rng.normal(size=y_shape)
    wanted = np.vecdot(x, y) / np.linalg.norm(x, axis=-1) / np.linalg.norm(y, axis=-1)
    x[2] = wanted[2] = 0
    assert_allclose(ops.cos_sim(x, y), wanted, atol=1e-15)
    assert_allclose(ops.cos_sim(1e-12 * x.astype("f"), 1e12 * y.astype("f")), wanted, atol=1e-6)
    x_grad, y_grad = opsmith.vjp(ops.cos_sim, (x, y), (np.ones(6),))
    assert not x_grad[2].any()
    assert np.isfinite(y_grad).all()


def test_cross_entropy_takes_hard_and_soft_labels(rng):
    x, label = rng.dirichlet(np.ones(7), (2, 5)), rng.integers(0, 7, (2, 5))
    one_hot = np.eye(7)[label]
    x[(one_hot == 0) & (x < 0.1)] = 0
    picked = x[one_hot == 1].reshape(2, 5)
    for given in (label, label.astype("int32"), one_hot):
        assert_allclose(ops.cross_entropy(x, given), -np.log(picked))
        x_grad, _ = opsmith.vjp(ops.cross_entropy, (x, given), (np.ones((2, 5)),))
        assert_allclose(x_grad, -one_hot / picked[..., None])


@pytest.mark.parametrize("label", [[0, 3], [-1, 0], [0.5, 1], [np.nan, 1], [[0], [1]], [0]])
def test_cross_entropy_refuses_a_bad_label(label):
    with pytest.raises(CheckError, match="hard label"):
        ops.cross_entropy(np.full((2, 3), 1 / 3), np.array(label))


def test_sigmoid_cross_entropy_over_the_whole_range(rng):
    logits = np.array([-1000, -40, -1, 0, 1, 40, 1000.0])
    for label in (np.zeros(7), np.ones(7), rng.random(7)):
        wanted = label * np.logaddexp(0, -logits) + (1 - label) * np.logaddexp(0, logits)
        assert_allclose(ops.sigmoid_cross_entropy_with_logits(logits, label), wanted, rtol=1e-14)
    slopes = opsmith.vjp(ops.sigmoid_cross_entropy_with_logits, ([0.0], [1.0]), ([1.0],))
    assert_array_equal(slopes, [[-0.5], [0]])
