import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from helpers import FLOATING
from opsmith import CheckError, ops

# The shape of x, that of the filter, and attrs. Between them they take every path of the kernels.
CASES = {
    "bands": ((2, 5, 40, 37), (13, 5, 3, 3), {"padding": 1}),
    "channel_blocks": ((3, 30, 9, 9), (14, 30, 3, 3), {"padding": 1}),
    "filter_blocks": ((2, 3, 6, 5), (150, 3, 2, 2), {}),
    "images_side_by_side": ((21, 6, 12, 12), (10, 6, 5, 5), {}),
    "wide": ((1, 2, 3, 1300), (3, 2, 2, 7), {"padding": (0, 4)}),
    "tall": ((1, 2, 1300, 1), (3, 2, 5, 1), {"padding": (2, 0)}),
    "stride_2": ((2, 3, 47, 52), (8, 3, 7, 7), {"stride": 2, "padding": 3}),
    "stride_over_size": ((2, 3, 31, 64), (4, 3, 2, 2), {"stride": (5, 3), "padding": 1}),
    "dilated": ((2, 4, 40, 30), (5, 4, 3, 3), {"dilation": (3, 2), "stride": (2, 1), "padding": 2}),
    "dilated_far": ((1, 2, 70, 90), (3, 2, 3, 2), {"dilation": 30}),
    "padding_over_size": ((2, 9, 5, 6), (9, 9, 2, 2), {"padding": 5}),
    "many_taps": ((1, 2, 20, 20), (3, 2, 13, 13), {}),
    "whole_image": ((5, 4, 6, 7), (9, 4, 6, 7), {"stride": 4}),
    "pointwise": ((2, 110, 25, 27), (20, 110, 1, 1), {}),
    "pointwise_small": ((9, 20, 3, 3), (7, 20, 1, 1), {}),
    "pointwise_strided": ((2, 8, 19, 40), (7, 8, 1, 1), {"stride": 2}),
    "groups": ((3, 12, 11, 13), (8, 3, 3, 3), {"groups": 4, "padding": 1}),
    "multiplier": ((2, 5, 11, 13), (15, 1, 3, 3), {"groups": 5}),
    "depthwise": ((3, 7, 45, 50), (7, 1, 3, 3), {"groups": 7, "padding": 1}),
    "depthwise_tiny": ((2, 19, 2, 2), (19, 1, 2, 1), {"groups": 19}),
    "depthwise_strided": ((2, 9, 66, 41), (9, 1, 5, 5), {"groups": 9, "stride": 2, "padding": 2}),
    "depthwise_sparse": ((2, 9, 90, 41), (9, 1, 2, 2), {"groups": 9, "stride": (7, 3)}),
    "depthwise_padded": ((2, 9, 30, 8), (9, 1, 3, 2), {"groups": 9, "padding": 4, "dilation": 2}),
    "one_plane": ((1, 1, 30, 30), (1, 1, 3, 3), {"padding": 1}),
}


def reference(x, w, b, upstream, stride=1, padding=0, dilation=1, groups=1):
    """The result and the three gradients in float64, one tap at a time."""
    x, w, b, upstream = (a.astype(np.float64) for a in (x, w, b, upstream))
    (sy, sx), (py, px), (dy, dx) = (np.broadcast_to(v, 2) for v in (stride, padding, dilation))
    n, m, oh, ow = upstream.shape
    padded = np.pad(x, [(0, 0), (0, 0), (py, py), (px, px)])
    images = padded.reshape(n, groups, -1, *padded.shape[2:])
    filters = w.reshape(groups, -1, *w.shape[1:])
    g = upstream.reshape(n, groups, -1, oh * ow)
    out, x_grad, w_grad = np.zeros_like(g), np.zeros_like(images), np.zeros_like(filters)
    for i, j in np.ndindex(w.shape[2:]):
        tap = np.s_[..., i * dy :: sy, j * dx :: sx]
        seen = images[tap][..., :oh, :ow].reshape(n, groups, -1, oh * ow)
        out += filters[..., i, j] @ seen
        w_grad[..., i, j] = (g @ seen.mT).sum(0)
        x_grad[tap][..., :oh, :ow] += (filters[..., i, j].mT @ g).reshape(n, groups, -1, oh, ow)
    x_grad = x_grad.reshape(padded.shape)[..., py : py + x.shape[2], px : px + x.shape[3]]
    out = out.reshape(n, m, oh, ow) + b[:, None, None]
    return out, x_grad, w_grad.reshape(w.shape), upstream.sum((0, 2, 3))


def results(x, w, b, upstream, **attrs):
    return ops.conv2d(x, w, b, **attrs), *opsmith.vjp(ops.conv2d, (x, w, b), (upstream,), **attrs)


def arguments(case, draw):
    x_shape, w_shape, attrs = case
    x, w, b = draw(x_shape), draw(w_shape), draw(w_shape[0])
    return (x, w, b, draw(ops.conv2d(x, w, **attrs).shape)), attrs


@pytest.mark.parametrize("dtype", FLOATING)
@pytest.mark.parametrize("case", CASES)
def test_small_integers_give_exact_results_rounded_once(rng, case, dtype):
    tensors, attrs = arguments(CASES[case], lambda shape: rng.integers(-3, 4, shape).astype(dtype))
    for got, wanted in zip(results(*tensors, **attrs), reference(*tensors, **attrs), strict=True):
        assert_array_equal(got, wanted.astype(dtype), strict=True)


@pytest.mark.parametrize("groups", [1, 6])
def test_every_small_geometry(rng, groups):
    for size, stride, padding, dilation in itertools.product(
        (1, 2, 3), (1, 2, 3), (0, 1, 3), (1, 2)
    ):
        attrs = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        case = (2, 6, rng.integers(5, 9), rng.integers(5, 40)), (6, 6 // groups, size, size), attrs
        tensors, _ = arguments(case, lambda shape: rng.integers(-3, 4, shape).astype("f"))
        for got, wanted in zip(
            results(*tensors, **attrs), reference(*tensors, **attrs), strict=True
        ):
            assert_array_equal(got, wanted, err_msg=str(case))


@pytest.mark.parametrize("case", CASES)
def test_every_thread_count_gives_the_same_bits(rng, on_threads, case):
    tensors, attrs = arguments(CASES[case], lambda shape: rng.normal(size=shape).astype("f"))
    on_threads(lambda: np.concatenate([r.ravel() for r in results(*tensors, **attrs)]))


@pytest.mark.parametrize("case", ["bands", "images_side_by_side", "stride_2", "depthwise"])
def test_a_nan_reaches_only_the_results_that_use_it(rng, case):
    (x, w, b, upstream), attrs = arguments(CASES[case], lambda s: rng.normal(size=s).astype("f"))
    x[0, 0, -1, -1] = x[-1, -1, 0, 0] = np.nan
    tensors = x, w, b, upstream
    for got, wanted in zip(results(*tensors, **attrs), reference(*tensors, **attrs), strict=True):
        assert_array_equal(np.isnan(got), np.isnan(wanted))


def test_any_layout(rng, layout):
    x, w = layout(rng.normal(size=(2, 3, 6, 7))), layout(rng.normal(size=(4, 3, 2, 3)))
    dense = [np.array(a, np.float64, order="C") for a in (x, w)]
    assert_array_equal(ops.conv2d(x, w), ops.conv2d(*dense))


def test_a_filter_as_large_as_the_image_gives_one_pixel():
    assert ops.conv2d(np.ones((1, 2, 3, 3)), np.ones((1, 2, 3, 3))).tolist() == [[[[18]]]]
    with opsmith.Program():
        x = opsmith.layers.data("x", [None, 2, 3, 3])
        assert opsmith.layers.conv2d(x, 5, 3).shape == (None, 5, 1, 1)


def test_empty_tensors():
    out, x_grad, _, b_grad = results(
        np.ones((2, 0, 3, 3)), np.ones((2, 0, 3, 3)), np.array([5.0, 7]), np.ones((2, 2, 1, 1))
    )
    assert (out.ravel().tolist(), x_grad.size, b_grad.tolist()) == ([5, 7, 5, 7], 0, [2, 2])
    out, _, w_grad, b_grad = results(
        np.ones((0, 1, 3, 3)), np.ones((2, 1, 2, 2)), np.ones(2), np.ones((0, 2, 2, 2))
    )
    assert (out.shape, w_grad.any(), b_grad.any()) == ((0, 2, 2, 2), False, False)
    assert not ops.conv2d(np.ones((1, 9, 0, 2)), np.ones((9, 1, 1, 1)), padding=1, groups=9).any()


def test_steps_that_are_taken_only_once_may_be_of_any_size():
    x, w = np.ones((2, 8, 3, 3)), np.ones((8, 1, 1, 1))
    attrs = {"stride": 2**63 - 1, "dilation": 2**62, "groups": 8}
    out, x_grad, *_ = results(x, w, np.zeros(8), np.ones((2, 8, 1, 1)), **attrs)
    assert (out.sum(), x_grad.sum(), x_grad[..., 0, 0].sum()) == (16, 16, 16)


@pytest.mark.parametrize("groups", [1, 4])
def test_a_long_sum_keeps_its_accuracy(groups):
    x, upstream = np.full((2, 40, 4, 100, 100), 0.1, "f")
    w = np.ones((4, 4 // groups, 1, 1), "f")
    _, w_grad, b_grad = opsmith.vjp(ops.conv2d, (x, w, w[:, 0, 0, 0]), (upstream,), groups=groups)
    assert_allclose(w_grad, 4000, rtol=1e-5)
    assert_allclose(b_grad, 40_000, rtol=1e-6)


@pytest.mark.parametrize(
    ("attrs", "message"),
    [
        ({"stride": 0}, r"min\(stride\) >= 1"),
        ({"dilation": (1, 0)}, r"min\(dilation\) >= 1"),
        ({"padding": -1}, r"min\(padding\) >= 0"),
        ({"groups": 0}, "groups >= 1"),
        ({"groups": 2}, "filter has shape"),
        ({"dilation": 3}, "must fit inside the padded image"),
        ({"padding": 2**62}, "overflow"),
    ],
)
def test_bad_attrs(attrs, message):
    with pytest.raises(CheckError, match=message):
        ops.conv2d(np.ones((1, 4, 5, 5)), np.ones((2, 4, 3, 3)), **attrs)
