"""What the passes decide. Whether the results are right is for the conformance tests."""

import pytest

from helpers import ROOT, unary_spec, write_library
from opsmith.builder import read_library
from opsmith.cli import main
from opsmith_codegen.formula.plan import Call
from opsmith_codegen.formula.rows import Loop, schedule
from opsmith_codegen.sizes.build import ONE

OPS = {
    op.name: op
    for folder in ("examples/llm", "tests/python/libraries/features")
    for op in read_library(ROOT / folder).ops
}


def loop_counts(op):
    plan = op.variants[0].plan
    steps = schedule(plan.graph, plan.stages[-1])
    return sum(isinstance(step, Loop) and step.extent is not ONE for step in steps)


@pytest.mark.parametrize(
    "name",
    [
        "rms_norm",
        "add_rms_norm",
        "layer_norm",
        "swiglu",
        "geglu",
        "soft_cap",
        "group_norm",
        "softmax",
    ],
)
def test_the_op_and_its_gradient_are_one_pass_each(name):
    for op in (OPS[name], OPS[name].grad):
        assert [len(variant.plan.stages) for variant in op.variants] == [1] * len(op.variants)


@pytest.mark.parametrize("name", ["rotary", "cross_entropy", "quantize_per_token", "rotate_half"])
def test_no_temporary_is_as_large_as_the_input(name):
    for op in OPS[name].family:
        for variant in op.variants:
            largest = variant.plan.inputs[op.spec.inputs[0].name].shape
            written = [place.buffer for stage in variant.plan.stages for place in stage.targets]
            assert not [
                b
                for b in written
                if b.name is None and variant.plan.graph.shapes.same(b.shape, largest)
            ]


def test_sums_that_do_not_depend_on_each_other_share_a_loop():
    assert (loop_counts(OPS["rms_norm"]), loop_counts(OPS["rms_norm"].grad)) == (2, 2)
    assert (loop_counts(OPS["layer_norm"]), loop_counts(OPS["layer_norm"].grad)) == (3, 3)


def test_a_gradient_reads_only_what_it_needs():
    multiply = next(op for op in read_library(ROOT / "opdefs/math/multiply.yaml").ops).grad
    assert multiply.unread_by == {"x": {"x_grad"}, "y": {"y_grad"}, "out_grad": set()}
    assert OPS["layer_norm"].grad.is_shape_only(OPS["layer_norm"].spec.tensors["bias"])


def test_the_result_of_a_call_is_kept_for_the_gradient_not_computed_again():
    op = OPS["linear_gelu"]
    assert [output.intermediate for output in op.spec.outputs] == [False, True]
    for member, callee, passes in ((op, "matmul", 1), (op.grad, "matmul_grad", 1)):
        stages = member.variants[0].plan.stages
        assert [s.node.data.op.name for s in stages if isinstance(s, Call)] == [callee]
        assert len(stages) == 1 + passes


def test_a_repeated_subexpression_is_computed_once(tmp_path):
    spec = unary_spec("f", "exp(x ** 2) / (1 + exp(x * x))")
    (op,) = read_library(write_library(tmp_path, f=spec)).ops
    assert op.variants[0].text == "v1 = exp(x * x)\nout = v1 / (1 + v1)"
    assert op.grad.variants[0].text.count("exp(") == 1


def test_show(capsys):
    assert main(["show", "rms_norm", str(ROOT / "examples/llm")]) == 0
    shown = capsys.readouterr().out
    for part in (
        "rms_norm(x: T[*batch, D], weight: T[D], eps: float = 1e-06) -> out: T[*batch, D]",
        "Checks\n    eps > 0",
        "weight_grad = sum_to(",
        "Saved for the gradient\n    x, weight",
        "Gradient fused as\n    one row-wise pass",
    ):
        assert part in shown
    assert main(["show", "sigmod"]) == 1
    assert "did you mean 'sigmoid'?" in capsys.readouterr().err
