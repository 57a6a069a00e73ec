import numpy as np
import pytest

import opsmith
from helpers import FLOATING, write_library
from opsmith import ops

rng = np.random.default_rng(0)


def unaligned(array):
    memory = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    memory[...] = array
    return memory


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


LAYOUTS = {
    "transposed": lambda a: a.T.copy().T,
    "sliced": lambda a: np.repeat(a, 2, -1)[..., ::2],
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned,
    "byte-swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "read-only": read_only,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(2, 2), (300, 301)], ids=str)
def test_any_layout_gives_what_a_dense_copy_does(layout, shape):
    dense = rng.normal(size=shape).astype(np.float32)
    x = LAYOUTS[layout](dense)
    assert (ops.multiply(x, 2) == dense * 2).all()
    assert (ops.max(x, 0) == dense.max(0)).all()
    assert (ops.reshape(x, -1) == dense.ravel()).all()
    assert (ops.negative(opsmith.Tensor(x)).numpy() == -dense).all()


def random_view(shape):
    """Of that shape, with its axes permuted, stepped, reversed or repeated in memory."""
    order = rng.permutation(len(shape))
    steps = rng.choice([1, 1, 2, -1, 3], len(shape))
    base = rng.integers(-9, 9, [shape[axis] * abs(steps[axis]) for axis in order]).astype(
        np.float32
    )
    view = base.transpose(np.argsort(order))[*(slice(None, None, step) for step in steps), ...]
    return np.broadcast_to(view[..., :1], shape) if shape and rng.random() < 0.1 else view


@pytest.mark.parametrize("count", [1, 3])
def test_random_broadcasts_and_their_gradients(threads, count):
    threads(count)
    for _ in range(500):
        dims = [0, *[1, 2, 3, 8, 13, 17, 25, 130, 1100] * 6]
        shape = rng.choice(dims, rng.integers(5))
        if np.prod(shape + 1) > 200_000:
            continue
        shapes = [[d if rng.random() < 0.7 else 1 for d in shape[rng.integers(2) :]] for _ in "xy"]
        x, y = map(random_view, shapes)
        out = ops.multiply(x, y)
        assert out.shape == np.broadcast_shapes(x.shape, y.shape)
        assert (out == x * y).all()
        upstream = random_view(out.shape)
        for mine, other, grad in zip(
            (x, y), (y, x), opsmith.vjp(ops.multiply, (x, y), (upstream,)), strict=True
        ):
            padded = (1,) * (out.ndim - mine.ndim) + mine.shape
            axes = tuple(axis for axis, dim in enumerate(padded) if dim == 1)
            assert (grad == (upstream * other).sum(axes, np.float64).reshape(mine.shape)).all()


@pytest.mark.parametrize("dtype", FLOATING)
def test_every_position_gets_the_same_bits(dtype):
    for count in (*range(1, 70), 100_003):
        out = ops.gelu(np.full(count, 0.7).astype(dtype))
        assert out.tobytes() == ops.gelu(np.array(0.7).astype(dtype)).tobytes() * count


def test_empty_and_scalar():
    assert ops.add(np.ones((3, 0, 2)), np.ones(2)).shape == (3, 0, 2)
    assert opsmith.vjp(ops.add, (np.ones((0, 2)), np.ones(2)), (np.ones((0, 2)),))[1].tolist() == [
        0,
        0,
    ]
    difference = ops.subtract(np.float32(7), np.float32(2))
    assert (difference.shape, difference) == ((), 5)


@pytest.mark.parametrize("count", [5, 37, 100_001])
def test_out_may_be_an_input_or_overlap_one(count):
    x = np.arange(count, dtype=np.float32)
    assert ops.add(x, 1, out=x) is x
    assert (x == np.arange(count) + 1).all()
    ops.add(x[:-1], x[:-1], out=x[1:])
    assert (x[1:] == 2 * np.arange(1, count)).all()
    y = np.arange(count, dtype=np.float32)
    ops.negative(y[::-1], out=y)
    assert (y == -np.arange(count)[::-1]).all()


def test_out_may_be_strided_even_for_a_handwritten_kernel():
    out = np.zeros((3, 2))
    ops.sum(np.ones((4, 3)), 0, out=out[:, 1])
    assert out.tolist() == [[0, 4]] * 3


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.zeros(3, np.float32), r"is float32\[3\], but the result is float64\[3\]"),
        (np.zeros(4), r"is float64\[4\], but the result is float64\[3\]"),
        (read_only(np.zeros(3)), "must be a writable array"),
        (unaligned(np.zeros(3)), "must be a writable array"),
        ([0, 0, 0], "must be a writable array"),
        (np.lib.stride_tricks.as_strided(np.zeros(1), (3,), (0,)), "elements that share memory"),
    ],
)
def test_a_bad_out(out, message):
    with pytest.raises(opsmith.CheckError, match=message):
        ops.exp(np.zeros(3), out=out)


def test_an_update_in_place_reaches_a_strided_array():
    both = np.ones((50, 4), np.float32)
    assert ops.sgd(both[:, :2], both[:, 2:], 0.25) is None
    assert both.tolist() == [[0.75, 0.75, 1, 1]] * 50


@pytest.mark.parametrize("layout", ["unaligned", "byte-swapped", "read-only"])
def test_an_update_is_never_lost_to_a_copy(layout):
    param = LAYOUTS[layout](np.ones(4, np.float32))
    for given in (param, opsmith.Tensor(param), param.tolist()):
        with pytest.raises(opsmith.CheckError, match="param is updated in place, so it must be"):
            ops.sgd(given, np.ones(4, np.float32), 0.1)


def test_an_updated_input_may_overlap_nothing():
    x = np.ones(8, np.float32)
    with pytest.raises(
        opsmith.CheckError, match="param is updated in place, but overlaps gradient"
    ):
        ops.sgd(x[:4], x[3:7], 0.1)
    assert (x == 1).all()


def test_one_loop_may_read_more_slices_than_an_op_may_have_inputs(tmp_path):
    taps = 70
    spec = f"""
        op: moving_sum
        types:
          T: [float32]
        inputs:
          x: T[N + {taps - 1}]
        outputs:
          out: T[N]
        formula: {" + ".join(f"x[{i}:N + {i}]" for i in range(taps))}
        grad: none
    """
    moving_sum = opsmith.build(write_library(tmp_path, moving_sum=spec)).moving_sum
    for count in (taps + 4, 5000):
        x = rng.integers(-9, 9, count).astype(np.float32)
        for view in (x, x[::-1]):
            assert (moving_sum(view) == np.convolve(view, np.ones(taps), "valid")).all()


@pytest.mark.slow
def test_more_than_two_billion_elements():
    x = np.zeros((2**16 + 1, 2**15), np.int8)
    x[-1] = 3
    assert (
        ops.add(x, np.arange(2**15).astype(np.int8))[-1] == np.arange(2**15).astype(np.int8) + 3
    ).all()
    assert ops.negative(x)[-1, -1] == -3
