"""Most operands are small integers, whose products are exact in any order of summation."""

import itertools

import numpy as np
import pytest

import opsmith
from opsmith import ops

FLOATING = ["float16", "bfloat16", "float32", "float64"]
ORDERS = list(itertools.product("CF", repeat=2))


def integers(rng, shape, dtype="float32", order="C"):
    return rng.integers(-3, 4, shape).astype(dtype, order=order)


def assert_exact(result, x, y):
    exact = np.asarray(x.astype(np.float64) @ y.astype(np.float64))
    assert result.shape == exact.shape
    assert np.array_equal(result, exact.astype(x.dtype)), (x.shape, y.shape)


@pytest.mark.parametrize("dtype", FLOATING)
@pytest.mark.parametrize("orders", ORDERS, ids="".join)
def test_every_edge_of_a_tile(dtype, orders, rng):
    all_cols = [*range(1, 10), 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65]
    for rows, depth, cols in itertools.product(range(1, 14), (1, 2, 7, 8, 37), all_cols):
        x = integers(rng, (rows, depth), dtype, orders[0])
        y = integers(rng, (depth, cols), dtype, orders[1])
        assert_exact(ops.matmul(x, y), x, y)


@pytest.mark.parametrize("dtype", FLOATING)
@pytest.mark.parametrize("orders", ORDERS, ids="".join)
@pytest.mark.parametrize(
    ("rows", "depth", "cols"),
    [
        (67, 531, 301),
        (64, 784, 128),
        (701, 65, 10),
        (3, 300, 1104),
        (1104, 300, 2),
        (1, 515, 2100),
        (2100, 515, 1),
        (1, 70_001, 1),
        (9, 40_001, 5),
        (150, 1, 600),
    ],
)
def test_blocks_and_threads(dtype, orders, rows, depth, cols, rng, on_threads):
    x = integers(rng, (rows, depth), dtype, orders[0])
    y = integers(rng, (depth, cols), dtype, orders[1])
    assert_exact(on_threads(lambda: ops.matmul(x, y)), x, y)


@pytest.mark.parametrize("orders", ORDERS, ids="".join)
@pytest.mark.parametrize(
    ("rows", "depth", "cols"), [(70, 600, 130), (1, 600, 999), (8, 900, 40), (5, 50_000, 7)]
)
def test_rounding_is_small_and_the_same_on_any_threads(orders, rows, depth, cols, rng, on_threads):
    x = rng.random((rows, depth)).astype(np.float32, order=orders[0])
    y = rng.random((depth, cols)).astype(np.float32, order=orders[1])
    exact = x.astype(np.float64) @ y
    np.testing.assert_allclose(on_threads(lambda: ops.matmul(x, y)), exact, rtol=2e-6)


SHAPES = [
    ((5,), (5,)),
    ((5,), (2, 5, 3)),
    ((2, 4, 5), (5,)),
    ((7, 4, 5), (5, 3)),
    ((2, 3, 1, 5), (1, 5, 3)),
    ((4, 5), (2, 3, 5, 6)),
    ((2, 1, 4, 5), (3, 5, 6)),
    ((2, 3, 4, 5), (2, 1, 5, 6)),
    ((2, 3, 4, 5), (3, 5, 6)),
    ((900, 4, 4), (900, 4, 4)),
    ((3, 90, 150), (3, 150, 110)),
    ((3, 0), (0, 2)),
    ((0,), (0,)),
    ((0, 3), (3, 2)),
    ((0, 3, 4), (4, 2)),
    ((3, 4), (0, 4, 2)),
]


@pytest.mark.parametrize("dtype", FLOATING)
@pytest.mark.parametrize(("x_shape", "y_shape"), SHAPES, ids=str)
def test_batches_vectors_and_empty_operands(dtype, x_shape, y_shape, rng, on_threads):
    x, y = integers(rng, x_shape, dtype), integers(rng, y_shape, dtype)
    assert_exact(on_threads(lambda: ops.matmul(x, y)), x, y)


def summed_to(full, shape):
    full = full.sum(tuple(range(full.ndim - len(shape))))
    return full.sum(tuple(i for i, dim in enumerate(shape) if dim == 1), keepdims=True)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("x_shape", "y_shape"), SHAPES, ids=str)
def test_gradients_are_summed_over_broadcast_axes(dtype, order, x_shape, y_shape, rng):
    x, y = integers(rng, x_shape, dtype, order), integers(rng, y_shape, dtype, order)
    a = (x if x.ndim > 1 else x[None]).astype(np.float64)
    b = (y if y.ndim > 1 else y[:, None]).astype(np.float64)
    upstream = integers(rng, (a @ b).shape, np.float64)
    out_grad = upstream.reshape(ops.matmul(x, y).shape).astype(dtype)
    x_grad, y_grad = opsmith.vjp(ops.matmul, (x, y), (out_grad,))
    assert np.array_equal(
        x_grad, summed_to(upstream @ b.mT, a.shape).reshape(x_shape).astype(dtype)
    )
    assert np.array_equal(
        y_grad, summed_to(a.mT @ upstream, b.shape).reshape(y_shape).astype(dtype)
    )


@pytest.mark.parametrize(
    ("x_shape", "y_shape"),
    [((9, 70), (70, 80)), ((3, 9, 8), (8, 16)), ((70,), (70, 40)), ((40, 70), (70,))],
    ids=str,
)
def test_layout(layout, x_shape, y_shape, rng):
    x, y = layout(integers(rng, x_shape)), layout(integers(rng, y_shape))
    assert_exact(ops.matmul(x, y), x, y)


@pytest.mark.parametrize("orders", ORDERS, ids="".join)
@pytest.mark.parametrize(("rows", "cols"), [(9, 19), (1, 19), (9, 1)])
def test_nan_and_infinity_stay_in_their_row_and_column(orders, rows, cols):
    x, y = np.ones((rows, 11), order=orders[0]), np.ones((11, cols), order=orders[1])
    x[-1, -1], y[0, 0], y[-1, -1] = np.inf, np.nan if cols > 1 else 1, 0
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(ops.matmul(x, y), (x[:, :, None] * y).sum(1))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_types_accumulate_in_float32(dtype):
    x = np.ones((7, 4096), dtype)
    assert (ops.matmul(x, x.T) == 4096).all()
    assert ops.matmul(x[0], x[0]) == 4096


@pytest.mark.parametrize(
    ("x_shape", "y_shape", "message"),
    [((), (2,), "scalar"), ((2, 3), (2, 3), "as long as"), ((2, 1, 1), (3, 1, 1), "broadcast")],
)
def test_refuses_shapes_that_do_not_fit(x_shape, y_shape, message):
    with pytest.raises(opsmith.CheckError, match=message):
        ops.matmul(np.ones(x_shape), np.ones(y_shape))
