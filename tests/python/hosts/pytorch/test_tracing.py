"""torch.compile and torch.export."""

import copy

import pytest
import torch

import opsmith
from helpers import run_python

BACKENDS = ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)]


@pytest.fixture(autouse=True)
def _afresh(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    torch.compiler.reset()


class Block(torch.nn.Module):
    """Has optional, list and mutable arguments, a number, and attrs that are symbolic."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(6))
        self.register_buffer("mean", torch.zeros(6))
        self.register_buffer("variance", torch.ones(6))

    def forward(self, x):
        ops = opsmith.ops.torch
        y = ops.batch_norm(ops.rms_norm(x, self.weight), self.mean, self.variance, training=True)
        left, right = ops.split(ops.multiply(y, 0.5), [2, 4], 1)
        flat = ops.reshape(ops.concat([right, ops.gelu(left, "tanh")], 1), [x.shape[0] * 6])
        return ops.add(flat, ops.arange(x.shape[0] * 6, "float32")) + ops.fill_constant([], 2)


@pytest.mark.parametrize("backend", BACKENDS)
def test_one_graph_serves_every_size(backend):
    eager = Block()
    model = copy.deepcopy(eager)
    compiled = torch.compile(model, backend=backend, fullgraph=True, dynamic=True)
    for rows in (3, 8, 5):
        x, upstream = torch.randn(rows, 6, requires_grad=True), torch.randn(rows * 6)
        with torch.compiler.set_stance("default" if rows == 3 else "fail_on_recompile"):
            actual, expected = compiled(x), eager(x)
        torch.testing.assert_close(actual, expected)
        torch.testing.assert_close(
            torch.autograd.grad(actual, (x, model.weight), upstream),
            torch.autograd.grad(expected, (x, eager.weight), upstream),
        )
        torch.testing.assert_close(model.state_dict(), eager.state_dict())


@pytest.mark.parametrize("backend", BACKENDS)
def test_dynamic_outputs(ops, backend):
    def f(x):
        kept = ops.split_lod_tensor(x, x[:, 0] > 0)[0]
        return ops.multiply(ops.add(kept, x[0]), kept)

    compiled = torch.compile(f, backend=backend, fullgraph=True, dynamic=True)
    for signs in ([1, -1, 1], [-1, -1, -1, -1], [-1, 1]):
        x = (torch.rand(len(signs), 5) * torch.tensor(signs)[:, None]).requires_grad_()
        torch.testing.assert_close(compiled(x), f(x))
        torch.testing.assert_close(*(torch.autograd.grad(g(x).sum(), x) for g in (compiled, f)))


@pytest.mark.parametrize("backend", BACKENDS)
def test_random_ops_draw_anew_and_their_gradients_match(ops, backend):
    compiled = torch.compile(
        lambda x: (ops.dropout(x), ops.dropout(x)), backend=backend, fullgraph=True
    )
    x = torch.ones(128, requires_grad=True)
    first, second = compiled(x)
    assert not torch.equal(first, second)
    assert not torch.equal(first, compiled(x)[0])
    assert torch.equal(torch.autograd.grad(first.sum(), x)[0], first)


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_optimiser_step_under_autocast(ops, backend):
    def step(param, x):
        with torch.autocast("cpu", torch.bfloat16):
            ops.sgd(param, ops.rms_norm(x @ x, param[0]), 0.5)

    x, actual = torch.randn(4, 4), torch.randn(4, 4)
    expected = actual.clone()
    torch.compile(step, backend=backend, fullgraph=True)(actual, x)
    step(expected, x)
    torch.testing.assert_close(actual, expected)


def test_transforms_compile(ops):
    f = torch.vmap(torch.func.grad(lambda x: ops.multiply(ops.sin(x), x).sum()))
    x = torch.randn(3, 4)
    actual = torch.compile(f, backend="aot_eager", fullgraph=True)(x)
    torch.testing.assert_close(actual, x * x.cos() + x.sin())


def test_a_broken_rule_is_reported_while_tracing(ops):
    compiled = torch.compile(ops.rms_norm, backend="eager", fullgraph=True, dynamic=True)
    with pytest.raises(Exception, match=r"weight has shape \[5\], but T\[D\] needs D = 4"):
        compiled(torch.ones(3, 4), torch.ones(5))


@pytest.mark.parametrize("strict", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_an_exported_program_runs_and_trains_in_a_new_process(tmp_path, strict):
    model, x = Block(), torch.randn(7, 6)
    dims = ({0: torch.export.Dim("rows", min=2, max=64)},)
    program = torch.export.export(model, (x[:3],), dynamic_shapes=dims, strict=strict)
    torch.export.save(program, tmp_path / "block.pt2")
    functional = program.run_decompositions().module()
    expected = copy.deepcopy(model)(x)
    torch.testing.assert_close(functional(x), expected)

    y = model(x)
    torch.save((x, y, *torch.autograd.grad(y @ y, model.weight)), tmp_path / "expected.pt")
    code = """
        import torch, opsmith.ops.torch
        model = torch.export.load("block.pt2").module()
        x, *expected = torch.load("expected.pt")
        y = model(x)
        torch.testing.assert_close([y, *torch.autograd.grad(y @ y, model.weight)], expected)
    """
    run_python(code, cwd=tmp_path)
