"""PyTorch's CUDA tensors. Without a GPU, these are skipped."""

import pytest
import torch

import opsmith

pytestmark = pytest.mark.skipif(
    not (torch.cuda.is_available() and opsmith.cuda.is_available()),
    reason="there is no CUDA device",
)


def test_results_and_gradients_agree_with_the_cpu(route):
    def run(device):
        ops = route(opsmith.ops)
        x, weight = (t.to(device).requires_grad_() for t in inputs)
        y = ops.add(ops.split(ops.rms_norm(x.T, weight), [1, 4])[1], weight)
        return [t.cpu() for t in (y, *torch.autograd.grad(y.sin().sum(), (x, weight)))]

    inputs = torch.randn(64, 5), torch.randn(64)
    torch.testing.assert_close(run("cuda"), run("cpu"))


def test_opcheck(ops):
    x = torch.randn(3, 8, device="cuda", requires_grad=True)
    torch.library.opcheck(torch.ops.opsmith.rms_norm.default, (x, x[0].detach().clone()))


def test_an_op_runs_on_the_current_stream(route):
    x = torch.zeros(1 << 20, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        x.fill_(3)
        assert (route(opsmith.ops).add(x, x) == 6).all()


def test_ops_can_be_captured_in_a_graph(ops):
    x = torch.ones(256, device="cuda")
    ops.dropout(ops.add(x, 1))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = ops.dropout(ops.add(x, 1))
    x.fill_(2)
    graph.replay()
    first = y.clone()
    graph.replay()
    assert set(first.tolist()) == {0, 6}
    assert not torch.equal(first, y)


def test_scalars_and_seeds_follow_the_call_and_other_tensors_do_not(ops):
    x = torch.ones(2, device="cuda")
    assert ops.add(x, torch.tensor(2.0)).tolist() == [3, 3]
    assert ops.add(x[:0], x[:1]).shape == (0,)
    assert ops.arange(2, device="cuda").is_cuda
    drawn = ops.uniform_random(4, seed=1, device="cuda")
    assert drawn.is_cuda
    assert torch.equal(drawn.cpu(), ops.uniform_random(4, seed=1))
    with pytest.raises(opsmith.CheckError, match="y is on cpu, but the call is on cuda:0"):
        ops.add(x, torch.ones(2))


def test_dynamic_outputs(ops):
    x = torch.arange(100.0, device="cuda")
    assert ops.split_lod_tensor(x, x < 2)[0].tolist() == [0, 1]


def test_a_bad_value_is_reported_at_the_next_synchronisation(ops):
    ops.embedding(torch.tensor([3], device="cuda"), torch.ones(3, 2, device="cuda"))
    with pytest.raises(opsmith.CheckError, match=r"embedding: .*ids"):
        opsmith.cuda.synchronize()


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there is no second CUDA device")
def test_a_device_that_is_not_the_current_one(ops):
    x = torch.ones(2, device="cuda:1")
    y = ops.add(x, x)
    assert (y.device, y.tolist(), torch.cuda.current_device()) == (x.device, [2, 2], 0)
    with pytest.raises(opsmith.CheckError, match="y is on cuda:0, but the call is on cuda:1"):
        ops.add(x, x.to("cuda:0"))
