import numpy as np
import pytest

import opsmith
from opsmith import ops


@pytest.mark.parametrize("dtype", ["int32", "int64", "float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("shape", [(), (3, 0), (7,), (2, 64), (100_003,)], ids=str)
@pytest.mark.parametrize("count", [1, 2, 5])
def test_adds_every_element(dtype, shape, count, rng, on_threads):
    stack = rng.integers(-9, 9, (count, *shape))
    result = on_threads(lambda: ops.sums([np.array(x).astype(dtype) for x in stack]))
    assert np.array_equal(result, stack.sum(0))


def test_layout(layout, rng):
    x = layout(rng.random((5, 19)))
    np.testing.assert_array_equal(ops.sums([x, x]), 2 * x)


def test_half_types_round_once():
    assert ops.sums([np.ones(70, "bfloat16")] * 1000).tolist() == [1000] * 70


def test_each_input_gets_the_gradient(rng):
    x, upstream = rng.random((2, 50_001))
    (gradients,) = opsmith.vjp(ops.sums, ([x, x, x],), (upstream,))
    np.testing.assert_array_equal(gradients, [upstream] * 3)


def test_refuses_no_tensors_and_unequal_shapes():
    with pytest.raises(opsmith.CheckError):
        ops.sums([])
    with pytest.raises(opsmith.CheckError, match="one shape"):
        ops.sums([np.ones(2), np.ones(1)])
