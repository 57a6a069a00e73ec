import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opsmith
from on_cuda import Foreign
from opsmith import ops


def cuda(values, dtype="float32"):
    return opsmith.Tensor(np.array(values, dtype), "cuda")


def test_a_tensor_moves_between_devices():
    host = np.arange(600, dtype="float32").reshape(20, 30)
    tensor = opsmith.Tensor(host.T, "cuda")
    assert (tensor.device, tensor.to("cpu").device) == ("cuda:0", "cpu")
    assert tensor.__dlpack_device__() == (2, 0)
    np.testing.assert_array_equal(tensor.T, host)
    np.testing.assert_array_equal(ops.reshape(tensor, [-1]), host.T.ravel())
    assert pickle.loads(pickle.dumps(tensor)).device == "cuda:0"
    assert repr(cuda([1])) == "opsmith.Tensor(array([1.], dtype=float32), 'cuda:0')"
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(tensor, copy=False)


def test_numbers_lists_and_seeds_follow_the_arrays():
    x = cuda([1, 2])
    np.testing.assert_array_equal(ops.add(x, 2), [3, 4])
    np.testing.assert_array_equal(ops.add([10, 20], x), [11, 22])
    np.testing.assert_array_equal(ops.add(x, np.float32(2)), [3, 4])
    np.testing.assert_array_equal(opsmith.vjp(ops.sum, (x,), (3,))[0], [3, 3])
    np.testing.assert_array_equal(opsmith.vjp(ops.exp, (x,), (None,))[0], [0, 0])
    assert ops.arange(3, device="cuda").device == "cuda:0"


def test_mixed_devices_are_refused():
    x, host = cuda([1, 2]), np.ones(2, "float32")
    with pytest.raises(opsmith.CheckError, match="add: y is on cpu, but x is on cuda:0"):
        ops.add(x, host)
    with pytest.raises(opsmith.CheckError, match=r"xs\[0\] is on cpu, but xs\[1\] is on cuda:0"):
        ops.sums([host, x])
    with pytest.raises(opsmith.CheckError, match="given for out is on cpu"):
        ops.exp(x, out=host)
    with pytest.raises(opsmith.CheckError, match="given for out is on cuda:0"):
        ops.exp(host, out=x)
    with pytest.raises(opsmith.CheckError, match="gradient of out is on cpu"):
        opsmith.vjp(ops.exp, (x,), (host,))
    with pytest.raises(opsmith.CheckError, match="there is no device cuda:63"):
        x.to("cuda:63")


def test_a_second_device():
    if opsmith.cuda.device_count() < 2:
        pytest.skip("there is only one device")
    x = cuda([1, 2])
    assert ops.negative(x.to("cuda:1")).device == "cuda:1"
    assert ops.arange(3, device="cuda").device == "cuda:0"
    with pytest.raises(opsmith.CheckError, match="y is on cuda:1, but x is on cuda:0"):
        ops.add(x, x.to("cuda:1"))


def test_exhausted_memory_is_an_error_that_passes():
    with pytest.raises(opsmith.Error, match="cuda:0 is out of memory: 4398046511104 bytes"):
        ops.fill_constant([2**40], 1, device="cuda")
    assert float(ops.sum(cuda([1, 2]))) == 3


def test_memory_is_given_back():
    opsmith.cuda.synchronize()
    before = opsmith.cuda.memory_stats()["in_use"]
    x = cuda(np.ones((300, 40)))
    assert opsmith.cuda.memory_stats()["in_use"] >= before + 48_000
    opsmith.vjp(ops.rms_norm, (x.T, cuda(np.ones(300))), (x.T,))
    del x
    opsmith.cuda.empty_cache()
    assert opsmith.cuda.memory_stats()["in_use"] == before


def test_a_bad_value_raises_once_at_the_next_synchronisation():
    x = cuda([[1, 2, 3]])
    for index in (3, -4, 2**40):
        picked = ops.take_along_axis(x, cuda([[0, index]], "int64"))
        message = rf"take_along_axis: needs .* but .* = {index}, N = 3.*take_along_axis.yaml"
        with pytest.raises(opsmith.CheckError, match=message):
            picked.numpy()
    ops.floor_divide(cuda([5], "int32"), 0)
    with pytest.raises(opsmith.CheckError, match="integer division by zero"):
        opsmith.cuda.synchronize()
    np.testing.assert_array_equal(ops.take_along_axis(x, cuda([[2]], "int64")), [[3]])


def test_nothing_is_updated_from_an_op_that_failed():
    weights, labels = cuda([[1, 2, 3]]), cuda([7], "int64")

    def step():
        loss_grad = cuda([1])
        gradient, _ = opsmith.vjp(ops.softmax_cross_entropy, (weights, labels), (loss_grad,))
        ops.sgd(weights, gradient, 0.5)
        opsmith.cuda.synchronize()

    with pytest.raises(opsmith.CheckError, match="label = 7"):
        step()
    np.testing.assert_array_equal(weights, [[1, 2, 3]])


def test_updates_reach_another_library():
    weights = Foreign(np.arange(6, dtype="float32")[::2])
    ops.sgd(weights, cuda([2, 2, 2]), 0.5)
    np.testing.assert_array_equal(weights.memory, [-1, 1, 1, 3, 3, 5])
    assert weights.streams == [1]


def test_threads():
    def work(seed):
        x = np.random.default_rng(seed).integers(0, 9, (16, 16)).astype("float32")
        return all(np.array_equal(ops.matmul(cuda(x), cuda(x)), x @ x) for _ in range(5))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(16)))


def test_a_stream_must_be_one():
    with pytest.raises(TypeError, match="is not a CUDA stream"), opsmith.cuda.stream("side"):
        pass
