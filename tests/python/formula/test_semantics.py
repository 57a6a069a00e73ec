import ml_dtypes
import numpy as np
import pytest

import opsmith
from helpers import unary_spec, write_library
from opsmith import ops


def f32(*values):
    return np.array(values, np.float32)


def gradient(op, *inputs):
    return opsmith.vjp(op, inputs, (np.ones_like(op(*inputs)),))


def test_a_nan_in_the_branch_not_chosen_stays_out_of_the_gradient(features):
    assert gradient(features.log_positive, f32(0, -1, 1))[0].tolist() == [0, 0, 1]


def test_kinks_follow_pytorch():
    assert gradient(ops.abs, f32(0, -2))[0].tolist() == [0, -1]
    assert gradient(ops.relu, f32(0, 2))[0].tolist() == [0, 1]
    assert [g.tolist() for g in gradient(ops.maximum, f32(1, 2), f32(1, 1))] == [[0.5, 1], [0.5, 0]]
    assert gradient(ops.max, f32(3, 1, 3))[0].tolist() == [0.5, 0, 0.5]
    assert gradient(ops.clip, f32(0, 1, 2), f32(0), f32(1))[0].tolist() == [1, 1, 0]


def test_removable_singularities_of_power():
    base, exponent = gradient(ops.power, f32(0, 0, 0), f32(0, 1, 2))
    assert base.tolist() == [0, 1, 0]
    assert exponent.tolist() == [0, 0, 0]


def test_repeated_indices_add_up():
    table_grad, _ = opsmith.vjp(ops.take_along_axis, (f32(0, 0, 0), [2, 2, 0]), (f32(1, 10, 100),))
    assert table_grad.tolist() == [100, 0, 11]


@pytest.mark.parametrize("index", [3, -4, -1])
def test_an_index_out_of_range_is_an_error(llm, index):
    with pytest.raises(opsmith.CheckError, match=f"but indices = {index}, N = 3"):
        ops.take_along_axis(f32(1, 2, 3), [0, index])
    with pytest.raises(opsmith.CheckError, match=f"but labels = {index}"):
        opsmith.vjp(llm.cross_entropy, (np.ones((2, 3)), [0, index]), ([1, 1],))


def test_integer_division_by_zero_is_an_error_and_writes_nothing(features):
    out = np.full(100_000, 7)
    divisors = np.ones(100_000, np.int64)
    divisors[-1] = 0
    with pytest.raises(opsmith.CheckError, match="integer division by zero"):
        ops.floor_divide(5, divisors, out=out)
    assert (out == 7).all()
    with pytest.raises(
        opsmith.CheckError, match=r"integer division by zero  \[opdefs/wrap.yaml:12"
    ):
        features.wrap([5], [0])
    assert ops.floor_divide(5.0, 0.0) == np.inf


def test_a_half_type_rounds_once(tmp_path):
    spec = unary_spec("f", "x + 0.001 + 0.001 + 0.001 + 0.001").replace("float32", "bfloat16")
    rounded = unary_spec("g", "cast(x + 0.003, T) + 0.003").replace("float32", "bfloat16")
    lib = opsmith.build(write_library(tmp_path, f=spec, g=rounded))
    one = np.ones(1, ml_dtypes.bfloat16)
    assert lib.f(one) == 1 + 2**-7
    assert lib.g(one) == 1


def test_a_scalar_attr_is_exact(features):
    assert features.affine(np.array([1]), 2**60 + 1)[0] == 2**60 + 1
    assert features.affine(np.array([3]), 0.5)[0] == 1
    assert ops.fill_constant([1], 2**63 - 1, "int64") == 2**63 - 1


def test_an_output_under_when(features):
    assert features.affine(f32(1))[1] is None
    assert features.affine(f32(1, 3), offset=-4)[1].tolist() == [True, False]


def test_the_kernel_runs_for_its_dtypes_and_the_formula_for_the_rest(features):
    assert not np.signbit(features.double_first(f32(-0.0)))
    assert np.signbit(features.double_first(np.array([-0.0])))


def test_a_grad_rule_holds_where_its_op_is_inlined(tmp_path):
    inner = unary_spec("inner", "round(x)", "grad:\n  x: out.grad")
    lib = opsmith.build(
        write_library(tmp_path, inner=inner, outer=unary_spec("outer", "inner(x) * x"))
    )
    assert lib.outer(f32(1.75)) == 3.5
    assert gradient(lib.outer, f32(1.75))[0] == 1.75 + 2


def test_the_checks_of_an_inlined_op_still_run(llm):
    x = np.ones((1, 0), np.float32)
    with pytest.raises(opsmith.CheckError, match="no elements have no largest"):
        llm.quantize_per_token(x)


def test_a_misfit_between_ops_is_found_before_anything_runs(features):
    with pytest.raises(opsmith.CheckError, match=r"outer: needs .*the index 0 must lie within"):
        features.outer(np.ones((0, 2)), np.ones((3, 2)))


def test_an_op_with_no_gradient_says_so():
    with pytest.raises(opsmith.CheckError, match="sgd: there is no gradient"):
        opsmith.vjp(ops.sgd, (f32(1), f32(1), 0.1), ())
    assert opsmith.vjp(ops.add, ([1], [2]), ([1],)) == (None, None)
