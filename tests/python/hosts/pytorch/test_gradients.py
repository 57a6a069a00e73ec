"""A derivative is right or raises, by either route. It is never a silent zero."""

import gc
import weakref

import pytest
import torch
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

import opsmith
from helpers import small_spec, write_library


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    specs = {
        "cube": small_spec("x * x * x * y", more="grad_order: 2", x="T[N]", y="T[N]"),
        "weigh": small_spec("x * y", more="grad:\n  y: none", x="T[N]", y="T[N]"),
        "count": small_spec(
            "out = x * step\n  calls = None if calls is None else calls + 1",
            more="attrs:\n  step: int\ngrad: none",
            x="T[N]",
            calls="\n    type: int64[] | None\n    mutable: true",
        ),
    }
    folder = tmp_path_factory.mktemp("derivatives")
    return opsmith.build(write_library(folder, **{k: f"op: {k}\n{v}" for k, v in specs.items()}))


def variable(*values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def test_fan_out_and_shared_state(route):
    ops, x, w = route(opsmith.ops), variable(3.0), variable(1.0)
    ops.add(ops.multiply(x, x), x).backward()
    (10 * ops.multiply(w, variable(5.0)) + ops.multiply(w, variable(3.0))).backward()
    assert (x.grad.item(), w.grad.item()) == (7, 53)


def test_an_output_that_is_not_used_counts_as_zeros(route):
    x = variable(1.0, 2, 3)
    route(opsmith.ops).split(x, [1, 2])[1].sum().backward()
    assert x.grad.tolist() == [0, 1, 1]


def test_only_what_the_wanted_gradients_read_is_saved(route):
    ops, x, y = route(opsmith.ops), variable(1.0), variable(2.0)
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t.item()), lambda t: t):
        ops.add(x, y)
        ops.multiply(x, y.detach())
    assert saved == [2]


def test_a_graph_is_freed_without_the_collector(route):
    gc.disable()
    try:
        y = route(opsmith.ops).exp(variable(1.0))
        alive = weakref.ref(y)
        del y
        assert alive() is None
    finally:
        gc.enable()


def test_a_saved_tensor_that_is_overwritten_is_noticed(route):
    ops, x, y = route(opsmith.ops), variable(1.0), variable(2.0).detach()
    for write in (lambda: y.add_(1), lambda: ops.sgd(y, y + 1, torch.tensor(0.1))):
        product = ops.multiply(x, y)
        write()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            product.backward()


def test_a_list_attr_that_changes_before_backward(ops):
    x, axes = torch.zeros(2, 2, requires_grad=True), [0]
    y = ops.sum(x, axes)
    axes[0] = 1
    y.backward(torch.tensor([1.0, 2]))
    assert x.grad.tolist() == [[1, 2], [1, 2]]


def test_there_is_no_gradient_through_an_update_in_place(route):
    ops, x, rate = route(opsmith.ops), variable(1.0), torch.tensor(0.5)
    for param, gradient in [(x, x.detach() + 0), (x.detach() + 0, x)]:
        with pytest.raises(opsmith.CheckError, match=r"update in place.*torch\.no_grad"):
            ops.sgd(param, gradient, rate)
        with forward_ad.dual_level(), pytest.raises(opsmith.CheckError, match="forward-mode"):
            ops.sgd(forward_ad.make_dual(param.detach(), param.detach() + 0), gradient, rate)
    assert x.item() == 1
    with torch.no_grad():
        ops.sgd(x, x + 0, rate)
    assert x.item() == 0.5


def test_a_gradient_that_does_not_exist_says_how_to_get_it(route, own):
    accuracy = route(opsmith.ops).accuracy(variable(1.0, 2), torch.tensor(1))[0]
    with pytest.raises(opsmith.CheckError, match="accuracy: there is no gradient; give the spec"):
        accuracy.backward()
    x, y = variable(2.0), variable(3.0)
    with pytest.raises(opsmith.CheckError, match=r"no gradient for y.*y\.detach"):
        route(own).weigh(x, y).backward()
    assert torch.autograd.grad(route(own).weigh(x, y.detach()), x)[0].item() == 3
    assert not route(opsmith.ops).stop_gradient(x).requires_grad


def test_a_mutable_input_that_is_absent_is_no_update(own):
    assert own.torch.count(variable(2.0), step=3).item() == 6
    with pytest.raises(TypeError, match="count: the attr step is missing"):
        own.torch.count(variable(2.0))


def dual_tangent(f, x):
    with torch.no_grad(), forward_ad.dual_level():
        return forward_ad.unpack_dual(f(forward_ad.make_dual(x, x))).tangent


FORWARD_MODES = {
    "jvp": lambda f, x: torch.func.jvp(f, (x,), (x,)),
    "jacfwd": lambda f, x: torch.func.jacfwd(f)(x),
    "hessian": lambda f, x: torch.func.hessian(f)(x),
    "jvp of vmap": lambda f, x: torch.func.jvp(torch.vmap(f), (x,), (x,)),
    "dual": dual_tangent,
    "dual gradient": lambda f, x: dual_tangent(torch.func.vjp(f, x)[1], x),
    "compiled dual": torch.compile(dual_tangent, backend="eager"),
}


@pytest.mark.parametrize("differentiate", FORWARD_MODES.values(), ids=FORWARD_MODES)
def test_forward_mode_raises(route, differentiate):
    with pytest.raises(Exception, match="there is no forward-mode derivative"):
        differentiate(route(opsmith.ops).sin, torch.ones(2))


def test_forward_mode_passes_by_an_op_that_has_no_tangent(route):
    exp, x = route(opsmith.ops).exp, torch.ones(2)
    assert torch.func.jvp(lambda y: y * exp(x - x), (x,), (x,))[1].tolist() == [1, 1]


def twice_backward(f, x):
    x = x.detach().requires_grad_()
    (first,) = torch.autograd.grad(f(x), x, create_graph=True)
    return torch.autograd.grad(first.sum() + 0 * x.sum(), x)[0]


SECOND_DERIVATIVES = {
    "backward": twice_backward,
    "grad": lambda f, x: torch.func.grad(lambda y: torch.func.grad(f)(y).sum())(x),
    "jacrev": lambda f, x: torch.func.jacrev(torch.func.jacrev(f))(x).sum(0),
    "hessian": lambda f, x: torch.autograd.functional.hessian(f, x).sum(0),
    "backward of grad": lambda f, x: torch.autograd.grad(torch.func.grad(f)(x).sum(), x)[0],
}


@pytest.mark.parametrize("differentiate", SECOND_DERIVATIVES.values(), ids=SECOND_DERIVATIVES)
def test_second_derivatives(route, own, differentiate):
    x, y = variable(1.0, 2), variable(3.0, 5).detach()
    assert differentiate(lambda x: route(own).cube(x, y).sum(), x).tolist() == [18, 60]
    assert differentiate(lambda x: route(own).cube(x, x).sum(), x).tolist() == [12, 48]
    # The gradient of one reads its input, and that of the other only its output.
    for name in ("sin", "exp"):
        op = getattr(route(opsmith.ops), name)
        with pytest.raises(opsmith.CheckError, match=f"{name}: there is no second.*grad_order: 2"):
            differentiate(lambda x, op=op: op(x).sum(), x)


def test_a_third_derivative_raises(route, own):
    x = variable(2.0)
    y = route(own).cube(x, x)
    for _ in range(2):
        (y,) = torch.autograd.grad(y, x, create_graph=True)
    with pytest.raises(opsmith.CheckError, match="cube: there is no third derivative"):
        y.backward()


@pytest.mark.slow
def test_a_second_derivative_through_a_kept_result_raises(llm):
    x, weight, bias = torch.randn(2, 3), torch.randn(3, 3), torch.randn(3)
    with pytest.raises(opsmith.CheckError, match="no second derivative"):
        twice_backward(lambda bias: llm.torch.linear_gelu(x, weight, bias).sum(), bias)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_draws_the_same_numbers_again(ops, reentrant):
    x = torch.ones(256, requires_grad=True)
    y = checkpoint(lambda x: ops.multiply(ops.dropout(x), x), x, use_reentrant=reentrant)
    y.sum().backward()
    assert torch.equal(x.grad, 2 * y)


def test_batched_gradients(route):
    x = variable(0.0, 1)
    y = route(opsmith.ops).multiply(x, x)
    rows = torch.autograd.grad(y, x, torch.eye(2, dtype=x.dtype), is_grads_batched=True)[0]
    assert rows.tolist() == [[0, 0], [0, 2]]


def test_a_pullback_outlives_its_transform(route):
    _, pullback = torch.func.vjp(route(opsmith.ops).multiply, variable(2.0), variable(3.0))
    assert [g.item() for g in pullback(torch.ones(1, dtype=torch.float64))] == [3, 2]
