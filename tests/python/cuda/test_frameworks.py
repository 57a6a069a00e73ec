"""What only a real GPU shows: streams, graphs, precision and size, beside other libraries."""

import numpy as np
import pytest

import opsmith
from opsmith import ops

torch = pytest.importorskip("torch")
pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no GPU"),
    pytest.mark.xdist_group("frameworks"),
]
DELAY = 200_000_000


@pytest.fixture
def x():
    # A kernel's first launch may wait for the device, which would hide a wrong order.
    zeros = torch.zeros(1 << 20, device="cuda")
    ops.add(zeros, zeros)
    zeros.fill_(0).clone()
    torch.cuda.synchronize()
    return zeros


def test_an_op_follows_the_stream_of_its_inputs(x):
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        torch.cuda._sleep(DELAY)
        x.fill_(3)
        doubled = ops.add(x, x)
        again = ops.add(doubled, doubled)
        assert not side.query()
    assert bool((torch.from_dlpack(doubled) == 6).all())
    assert (again.numpy() == 12).all()


def test_a_chosen_stream_waits_for_its_inputs_and_they_for_it(x):
    chosen = torch.cuda.Stream()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(DELAY)
        x.fill_(3)
        with opsmith.cuda.stream(chosen):
            ops.add(x, x, out=x)
        assert not chosen.query()
        assert bool((x.clone() == 6).all())


def test_memory_is_not_reused_while_a_borrower_reads_it(x):
    side = torch.cuda.Stream()
    result = ops.add(x, 3)
    with torch.cuda.stream(side):
        view = torch.from_dlpack(result)
        torch.cuda._sleep(DELAY)
        copy = view.clone()
    del view, result
    later = [ops.add(x, 5) for _ in range(4)]
    torch.cuda.synchronize()
    assert bool((copy == 3).all())
    assert all((each.numpy() == 5).all() for each in later)


def test_ops_can_be_captured_in_a_graph():
    x, weight = torch.randn(64, 256, device="cuda"), torch.randn(256, 256, device="cuda")
    label, out = torch.randint(256, (64,), device="cuda"), torch.empty((), device="cuda")

    def work():
        logits = ops.multiply(ops.matmul(x, weight), 0.1)
        ops.mean(ops.softmax_cross_entropy(logits, label), out=out)

    work()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        work()
    for _ in range(3):
        x.normal_()
        graph.replay()
        torch.testing.assert_close(out, torch.nn.functional.cross_entropy(x @ weight * 0.1, label))


def test_lazy_flags_are_refused(x):
    with pytest.raises(opsmith.CheckError, match="requires grad"):
        ops.exp(x.clone().requires_grad_())
    with pytest.raises(opsmith.CheckError, match="negative bit"):
        ops.exp(x._neg_view())


@pytest.mark.parametrize("op", [ops.matmul, ops.conv2d])
def test_float32_is_float32_unless_tf32_is_allowed(op):
    shapes = [(512, 512)] * 2 if op is ops.matmul else [(16, 64, 32, 32), (64, 64, 3, 3)]
    inputs = [torch.randn(shape, device="cuda") for shape in shapes]
    exact = torch.from_dlpack(op(*(each.double() for each in inputs)))

    def error():
        return float((torch.from_dlpack(op(*inputs)) - exact).norm() / exact.norm())

    assert error() < 2e-6
    opsmith.cuda.allow_tf32()
    try:
        assert 2e-5 < error() < 2e-3
    finally:
        opsmith.cuda.allow_tf32(False)


def test_more_than_two_billion_elements():
    if torch.cuda.mem_get_info()[0] < 24 << 30:
        pytest.skip("it needs 24 GiB")
    x = torch.zeros((1 << 19) + 3, 4096, dtype=torch.bfloat16, device="cuda")
    x[-1] = torch.arange(4096, device="cuda") % 4
    last = x[-1].float()
    assert torch.equal(torch.from_dlpack(ops.add(x, x[-1]))[-1].float(), 2 * last)
    assert torch.equal(torch.from_dlpack(ops.sum(x, axis=0)).float(), last)
    assert float(ops.sum(x)) == 6144
    assert torch.equal(torch.from_dlpack(ops.negative(x.T))[:, -1].float(), -last)
    assert torch.equal(torch.from_dlpack(ops.transpose(x))[:, -1].float(), last)
    torch.testing.assert_close(torch.from_dlpack(ops.softmax(x))[-1], x[-1].softmax(0))
    del x
    torch.cuda.empty_cache()
    opsmith.cuda.empty_cache()


def test_cupy_sees_an_update_on_its_own_stream():
    cupy = pytest.importorskip("cupy")
    side = cupy.cuda.Stream(non_blocking=True)
    with side:
        x = cupy.zeros(1 << 20, "float32")
        with torch.cuda.stream(torch.cuda.ExternalStream(side.ptr)):
            torch.cuda._sleep(DELAY)
        x.fill(3)
        doubled = ops.add(x, x)
        assert bool((cupy.from_dlpack(doubled) == 6).all())
        ops.add(x, doubled, out=x)
        assert bool((x == 9).all())
    del doubled
    opsmith.cuda.synchronize()


def test_jax_arrays(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("JAX has no GPU")
    result = ops.negative(jax.numpy.arange(5.0))
    assert result.device == "cuda:0"
    np.testing.assert_array_equal(jax.numpy.from_dlpack(result), -np.arange(5.0))
