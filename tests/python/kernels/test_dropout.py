import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opsmith
from helpers import FLOATING
from opsmith import CheckError, ops

SEED = np.array([3, 5])


@pytest.mark.parametrize("dtype", FLOATING)
def test_the_mask_is_that_of_uniform_random_on_any_thread_count(on_threads, dtype):
    x = np.full(100_003, 3, dtype)
    out = on_threads(lambda: ops.dropout(x, p=0.25, seed=SEED))
    assert_array_equal(out, 4 * (ops.uniform_random(x.shape, seed=SEED) >= 0.25))
    assert out.astype("f").mean() == pytest.approx(3, rel=0.01)
    assert_array_equal(opsmith.vjp(ops.dropout, (x,), (x,), p=0.25, seed=SEED)[0], out)


def test_each_call_draws_another_mask():
    x = np.ones(200)
    assert (ops.dropout(x) != ops.dropout(x)).any()
    assert (ops.dropout(x, seed=SEED) != ops.dropout(x, seed=np.array([3, 6]))).any()


def test_the_ends_of_the_range(rng):
    x = rng.normal(size=1000)
    assert_array_equal(ops.dropout(x, p=0), x)
    assert_array_equal(ops.dropout(x, training=False), x)
    assert not ops.dropout(x, p=1).any()
    assert np.isnan(ops.dropout(np.full(50, np.nan))).all()
    for p in (-0.1, 1.1, np.nan):
        with pytest.raises(CheckError, match="0 <= p <= 1"):
            ops.dropout(x, p=p)
