import gc
import pickle

import numpy as np
import pytest

import opsmith
from opsmith import Tensor, ops
from opsmith_codegen.dtypes import DTYPES


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_goes_in_and_comes_out(dtype):
    array = np.arange(6).reshape(2, 3).astype(dtype)
    out = ops.maximum(Tensor(array), array)
    assert isinstance(out, Tensor)
    assert (out.shape, out.dtype) == ((2, 3), array.dtype)
    assert (np.asarray(out) == array).all()
    assert (pickle.loads(pickle.dumps(out)).numpy() == array).all()


def test_memory_is_shared_both_ways():
    array = np.zeros((4, 3), np.float32)
    tensor = Tensor(array.T)
    ops.sgd(tensor, np.ones((3, 4), np.float32), 1)
    assert (array == -1).all()
    assert np.shares_memory(np.from_dlpack(tensor), array)
    assert np.shares_memory(tensor.numpy(), array)


def test_anything_that_speaks_dlpack_is_shared():
    array = np.arange(6.0).reshape(2, 3)[:, ::2]

    class Foreign:
        def __dlpack__(self, **options):
            return array.__dlpack__(**options)

    shared = Tensor(Foreign()).numpy()
    assert np.shares_memory(shared, array)
    assert (shared == array).all()


def test_a_read_only_array_stays_so():
    tensor = Tensor(np.broadcast_to(1.0, (3,)))
    assert not tensor.numpy().flags.writeable
    assert not np.from_dlpack(tensor).flags.writeable


def test_memory_lives_as_long_as_any_view_and_no_longer():
    gc.collect()
    before = opsmith.memory_stats()["in_use"]
    view = np.from_dlpack(ops.add(Tensor(np.ones(10_000)), 1))[5:]
    ops.negative(np.ones(10_000))
    assert (view == 2).all()
    del view
    assert opsmith.memory_stats()["in_use"] == before


def test_a_failed_call_leaks_nothing():
    x = np.ones(50_000, np.int32)
    before = opsmith.memory_stats()["in_use"]
    for given in (x, Tensor(x)):
        with pytest.raises(opsmith.CheckError):
            ops.floor_divide(given, 0)
    assert opsmith.memory_stats()["in_use"] == before


def test_a_tensor_of_a_round_size_takes_only_its_bytes():
    x = Tensor(np.ones(2**18, np.float32))
    before = opsmith.memory_stats()["in_use"]
    result = ops.exp(x)
    assert opsmith.memory_stats()["in_use"] - before == result.numpy().nbytes


def test_freed_memory_is_reused_and_its_cache_is_bounded():
    limit = opsmith.memory_stats()["cache_limit"]
    opsmith.set_cache_limit(2**22)
    try:
        x = np.ones(2**18, np.float32)
        ops.exp(x)
        fresh = opsmith.memory_stats()["system_allocations"]
        ops.exp(x)
        assert opsmith.memory_stats()["system_allocations"] == fresh
        for size in range(2**14, 2**21, 2**16):
            ops.fill_constant(size, 0)
            assert opsmith.memory_stats()["cached"] <= 2**22
    finally:
        opsmith.set_cache_limit(limit)
