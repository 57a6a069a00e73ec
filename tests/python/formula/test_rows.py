"""Row-wise kernels in each arrangement: short rows, long ones, and rows shared among threads."""

import numpy as np
import pytest

import opsmith
from helpers import FLOATING

rng = np.random.default_rng(0)


def normal(*shape, dtype="float32"):
    return rng.normal(size=shape).astype(dtype)


def rms_norm_and_gradients(x, w, g):
    x, w, g = (a.astype(np.float64) for a in (x, w, g))
    scale = 1 / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)
    unit = x * scale
    x_grad = scale * (g * w - unit * (g * w * unit).mean(-1, keepdims=True))
    return unit * w, x_grad, (g * unit).reshape(-1, w.size).sum(0)


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize(
    "shape",
    [
        (1001, 2),
        (1003, 3),
        (515, 11),
        (77, 31),
        (77, 32),
        (300, 33),
        (7, 9, 513),
        (1, 131072),
        (3, 100_003),
    ],
    ids=str,
)
def test_rms_norm_at_every_row_length(llm, threads, count, shape):
    threads(count)
    x, w, g = normal(*shape), normal(shape[-1]), normal(*shape)
    results = llm.rms_norm(x, w), *opsmith.vjp(llm.rms_norm, (x, w), (g,))
    for result, wanted in zip(results, rms_norm_and_gradients(x, w, g), strict=True):
        np.testing.assert_allclose(result, wanted, rtol=2e-5, atol=2e-5)


@pytest.mark.parametrize("length", [3, 100, 70_001, 300_001])
def test_softmax_of_a_few_rows(features, threads, length):
    threads(4)
    x = normal(2, length) * 5
    wanted = np.exp(x.astype(np.float64) - x.max(-1, keepdims=True))
    np.testing.assert_allclose(
        features.softmax(x), wanted / wanted.sum(-1, keepdims=True), rtol=5e-6
    )


def test_moves_within_a_row_that_threads_share(llm, features, threads):
    threads(3)
    x, angle = normal(1, 200_002), normal(200_002)
    rotated = np.concatenate([-x[:, 100_001:], x[:, :100_001]], -1)
    wanted = x * np.cos(angle) + rotated * np.sin(angle)
    np.testing.assert_allclose(features.rotate_half(x, angle), wanted, atol=2e-6)
    loss = np.log(np.exp(x.astype(np.float64)).sum()) - x[0, 199_999]
    np.testing.assert_allclose(llm.cross_entropy(x, [199_999]), [loss], rtol=1e-6)


@pytest.mark.parametrize("length", [5, 40])
def test_a_row_has_the_same_bits_wherever_it_stands(llm, length):
    row, w = normal(length), normal(length)
    assert (llm.layer_norm(np.tile(row, (37, 1)), w) == llm.layer_norm(row, w)).all()


def test_weight_gradients_are_the_same_on_every_run(llm, threads):
    threads(4)
    x, w, g = normal(4000, 96), normal(96), normal(4000, 96)
    runs = {opsmith.vjp(llm.rms_norm, (x, w), (g,))[1].tobytes() for _ in range(30)}
    assert len(runs) == 1


@pytest.mark.parametrize("dtype", FLOATING)
def test_a_sum_over_many_rows_does_not_stall(llm, dtype):
    x = np.ones((60_000, 4), dtype)
    _, _, bias_grad = opsmith.vjp(llm.layer_norm, (x, x[0], x[0]), (x,))
    assert (bias_grad == np.array(60_000).astype(dtype)).all()


def test_a_long_sum_keeps_its_accuracy(llm):
    x = np.full(2**24 + 5, 0.1, np.float32)
    np.testing.assert_allclose(llm.rms_norm(x, np.ones_like(x), eps=1e-30), 1, rtol=1e-6)


def test_variance_under_a_large_mean(llm):
    x = (1e4 + normal(4, 1000)).astype(np.float32)
    assert abs(llm.layer_norm(x, np.ones(1000, np.float32)).std() - 1) < 1e-3


@pytest.mark.parametrize("length", [2, 67])
def test_nan_and_infinity(features, length):
    x = np.full((3, length), -np.inf, np.float32)
    x[:, -1] = 0
    x[1, 0] = np.nan
    out = features.softmax(x)
    assert out[0].tolist() == out[2].tolist() == [0] * (length - 1) + [1]
    assert np.isnan(out[1]).all()


@pytest.mark.parametrize("length", [6, 50])
def test_strided_rows(llm, length):
    x, w = normal(9, 5, 2 * length)[::-2, 1:, ::2], normal(length)[::-1]
    out = np.zeros(x.shape[::-1], np.float32).T
    llm.rms_norm(x, w, out=out)
    assert (out == llm.rms_norm(x.copy(), w.copy())).all()


def test_a_result_may_overwrite_its_own_input(llm):
    x, w = normal(20, 70), normal(70)
    wanted = llm.rms_norm(x, w)
    assert (llm.rms_norm(x, w, out=x) == wanted).all()


@pytest.mark.parametrize("name", ["rms_norm", "layer_norm", "swiglu", "cross_entropy", "rotary"])
def test_memory_is_the_results_and_a_little_scratch(llm, name):
    x, w, labels = normal(2048, 512), normal(512), rng.integers(0, 512, 2048)
    inputs = {
        "swiglu": (x, x),
        "cross_entropy": (x, labels),
        "rotary": (x.reshape(8, 256, 4, 128), normal(256, 64), normal(256, 64)),
    }.get(name, (x, w))
    op = getattr(llm, name)
    upstream = op(*inputs)
    for call in (lambda: [op(*inputs)], lambda: opsmith.vjp(op, inputs, (upstream,))):
        opsmith.reset_peak_memory()
        results = call()
        stats = opsmith.memory_stats()
        assert stats["peak"] - stats["in_use"] < x.nbytes / 8
        del results
