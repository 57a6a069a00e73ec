"""How Python's objects become arguments, and what is said when they are wrong."""

import inspect
import pickle

import numpy as np
import pytest

import opsmith
from opsmith import ops

X = np.ones((2, 3), np.float32)


def test_an_error_names_the_op_the_argument_the_rule_the_values_and_the_line(llm):
    with pytest.raises(opsmith.CheckError) as error:
        llm.rms_norm(np.ones((8, 1024), np.float32), np.ones(512, np.float32))
    assert str(error.value) == (
        "rms_norm: weight has shape [512], but T[D] needs D = 1024 (from x, shape [8, 1024])"
        "  [opdefs/rms_norm.yaml:7]"
    )
    assert isinstance(error.value, ValueError)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: ops.add(X, np.ones(4, np.float32)),
            r"do not broadcast \(x has shape \[2, 3\], y has shape \[4\]\)",
        ),
        (lambda: ops.add(X, X.astype("f8")), r"y has dtype float64, but T is float32 \(from x\)"),
        (lambda: ops.exp(X.astype("i4")), "x has dtype int32, but T must be one of float16"),
        (lambda: ops.exp(X.astype("c8")), "x has dtype complex64, which opsmith does not have"),
        (lambda: ops.exp("text"), "x, a str, has dtype"),
        (lambda: ops.exp([[1], [1, 2]]), "x is not an array"),
        (lambda: ops.exp(None), "the input x is missing"),
        (lambda: ops.exp(np.ma.masked_array([1.0], [True])), "would lose its mask"),
        (lambda: ops.exp(np.ones((1,) * 17)), "x has rank 17, but the limit is 16"),
        (lambda: ops.add(np.ones(2, "i4"), 0.5), "y holds the float 0.5, but needs int32"),
        (lambda: ops.add(np.ones(2, "i1"), 300), "y holds the integer 300, but needs int8"),
        (lambda: ops.sum(X, axis=2), r"axis is 2, which is out of range for x of shape \[2, 3\]"),
        (lambda: ops.sum(X, axis=(0, -2)), "an axis is repeated"),
        (lambda: ops.sum(X, axis=1.0), r"axis is 1.0, but needs the type list\[axis\] \| None"),
        (lambda: ops.sum(X, keepdims="no"), "keepdims is 'no', but needs the type bool"),
        (lambda: ops.sum(X, axis=2**70), "axis is 1180591620717411303424, but needs"),
        (lambda: ops.gelu(X, "tan"), "did you mean 'tanh'"),
        (lambda: ops.reshape(X, (4, -1)), "cannot reshape"),
        (lambda: ops.reshape(X, (-2, -3)), "no negative dim"),
        (lambda: ops.arange(-1), "needs stop >= 0, but stop = -1"),
        (lambda: ops.arange(3, "bool"), "dtype is bool, but must be one of int32"),
        (lambda: ops.arange(3, device="tpu"), "arange: the device is 'tpu'"),
        (lambda: ops.fill_constant([2**40, 2**40], 0), "too many elements"),
        (lambda: ops.fill_constant([1] * 17, 0), "the limit on rank is 16"),
    ],
)
def test_a_bad_argument(call, message):
    with pytest.raises(opsmith.CheckError, match=message):
        call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.sum(X, axes=0), "no argument named 'axes'; did you mean 'axis'"),
        (lambda: ops.add(X), "the input y is missing"),
        (lambda: ops.cast(X), "the attr to is missing"),
        (lambda: ops.add(X, X, X), "takes at most 2 positional arguments"),
        (lambda: ops.add(X, X, x=X), "got two values for x"),
    ],
)
def test_a_call_that_does_not_fit_is_a_type_error_too(call, message):
    with pytest.raises(TypeError, match=message) as error:
        call()
    assert isinstance(error.value, opsmith.CheckError)


def test_size_checks_run_before_what_they_guard(features):
    x = np.ones((1, 4), np.float32)
    with pytest.raises(opsmith.CheckError, match=r"needs groups >= 1 .*, but groups = 0"):
        features.window_shape(x, [x], x, groups=0)
    with pytest.raises(opsmith.CheckError, match=r"T\[M, C // groups\] needs C // groups = 2"):
        features.window_shape(x, [x], x, groups=2)
    with pytest.raises(opsmith.CheckError, match=r"needs a dim of the form 2 \* H"):
        features.halves(np.ones((1, 3)))


def test_too_much_memory_is_a_memory_error():
    with pytest.raises(MemoryError):
        ops.fill_constant([2**50], 0)


def test_python_numbers_take_the_dtype_that_the_op_needs():
    assert ops.add(X, 1).dtype == ops.multiply(0.5, X).dtype == np.float32
    assert ops.add(X, [1, 2, 3]).tolist() == [[2, 3, 4]] * 2
    assert ops.exp(0).dtype == ops.add(1, 2.5).dtype == np.float64
    assert ops.add(1, 2).dtype == np.int64
    assert ops.where([True, False], np.float16(1), 2).dtype == np.float16


def test_attrs_in_the_forms_that_numpy_users_write():
    for dtype in ("int8", np.int8, np.dtype("int8")):
        assert ops.cast(X, dtype).dtype == np.int8
    for axis in (1, -1, np.int64(1), (1,), [1], np.array([1]), range(1, 2)):
        assert ops.sum(X, axis, np.True_).shape == (2, 1)


def test_an_op_is_a_documented_function():
    assert list(inspect.signature(ops.sum).parameters) == ["x", "axis", "keepdims", "out"]
    assert "None stands for all" in ops.sum.__doc__
    assert pickle.loads(pickle.dumps(ops.sum)) is ops.sum
    with pytest.raises(AttributeError, match="did you mean 'sigmoid'"):
        _ = ops.sigmod


def test_vjp_checks_the_gradients_that_it_is_given():
    with pytest.raises(opsmith.CheckError, match=r"out_grad has shape \[3\]"):
        opsmith.vjp(ops.exp, (X,), (X[0],))
    with pytest.raises(opsmith.CheckError, match="has 1 outputs, but got 2 gradients"):
        opsmith.vjp(ops.exp, (X,), (X, X))
    with pytest.raises(TypeError, match="as tuples"):
        opsmith.vjp(ops.exp, X, (X,))
    assert not opsmith.vjp(ops.exp, (X,), (None,))[0].any()
