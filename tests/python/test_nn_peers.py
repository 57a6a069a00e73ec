"""The ops of neural nets, with gradients, beside PyTorch, which only `./dev slow` installs."""

import importlib

import numpy as np
import pytest

import opsmith
from helpers import FLOATING
from opsmith import layers, ops

pytestmark = pytest.mark.slow

# Of the largest element: a rounding of the result and one of a saved output, or a few for the rest.
TOLERANCE = {"float16": 2**-9, "bfloat16": 2**-6, "float32": 3e-6, "float64": 1e-14}
ROWS, ROW, IMAGES = (5, 7, 134), (134,), (3, 12, 23, 30)


@pytest.fixture(scope="module")
def torch():
    return importlib.import_module("torch")


def check(torch, op, theirs, inputs, slots=None, **attrs):
    """PyTorch gets the same values in float64. `slots` are the places of `inputs` in `op`."""
    leaves = [torch.tensor(x if x.dtype.kind == "i" else x.astype("d")) for x in inputs]
    floats = [i for i, leaf in enumerate(leaves) if leaf.is_floating_point()]
    wanted = theirs(*(leaf.requires_grad_(leaf.is_floating_point()) for leaf in leaves))
    slots = slots or range(len(inputs))
    given = [dict(zip(slots, inputs, strict=True)).get(i) for i in range(max(slots) + 1)]
    out = op(*given, **attrs)
    upstream = np.random.default_rng(1).normal(size=out.shape).astype(out.dtype)
    slopes = opsmith.vjp(op, given, [upstream], **attrs)
    seed = torch.tensor(upstream.astype("d"))
    pairs = zip(
        [out, *(slopes[slots[i]] for i in floats)],
        [wanted, *torch.autograd.grad(wanted, [leaves[i] for i in floats], seed)],
        strict=True,
    )
    for mine, other in pairs:
        values = other.detach().numpy()
        assert mine.shape == values.shape
        limit = TOLERANCE[out.dtype.name] * np.abs(values).max()
        np.testing.assert_allclose(mine.astype("d"), values, rtol=0, atol=limit)


def normal(dtype, *shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(dtype) for shape in shapes]


@pytest.mark.parametrize("dtype", FLOATING)
def test_formula_ops(torch, dtype):
    f = torch.nn.functional
    x, y, weight, bias, matrix = normal(dtype, ROWS, ROWS, ROW, ROW, (7, 134, 9))
    for axis in (0, 1, -1):
        check(torch, ops.softmax, lambda x, a=axis: x.softmax(a), [x], axis=axis)
        check(torch, ops.log_softmax, lambda x, a=axis: x.log_softmax(a), [x], axis=axis)
    check(torch, ops.layer_norm, lambda x, *p: f.layer_norm(x, ROW, *p), [x, weight, bias])
    check(torch, ops.layer_norm, lambda x: f.layer_norm(x, ROW), [x])
    check(torch, ops.rms_norm, lambda x, w: f.rms_norm(x, ROW, w, 1e-6), [x, weight])
    check(torch, ops.scale, lambda x: x * 0.3 + 2, [x], scale=0.3, bias=2)
    check(torch, ops.mul, torch.tensordot, [x, matrix], y_num_col_dims=2)
    for other in (y, y[:1, :1]):
        check(torch, ops.cos_sim, lambda x, y: f.cosine_similarity(x, y, -1), [x, other])


@pytest.mark.parametrize("dtype", FLOATING)
def test_losses(torch, dtype):
    f, rng = torch.nn.functional, np.random.default_rng(0)
    x, soft = rng.dirichlet(np.full(21, 5), (2, 35)).astype(dtype)
    hard = rng.integers(0, 21, 35)
    each = {"reduction": "none"}
    check(torch, ops.cross_entropy, lambda x, y: f.nll_loss(x.log(), y, **each), [x, hard])
    check(torch, ops.cross_entropy, lambda x, y: -torch.xlogy(y, x).sum(-1), [x, soft])
    check(
        torch,
        ops.sigmoid_cross_entropy_with_logits,
        lambda x, y: f.binary_cross_entropy_with_logits(x, y, **each),
        [*normal(dtype, x.shape), soft],
    )


@pytest.mark.parametrize("dtype", FLOATING)
@pytest.mark.parametrize("groups", [1, 3, 12])
@pytest.mark.parametrize(
    ("size", "attrs"),
    [
        ((1, 1), {}),
        ((3, 3), {"padding": 1}),
        ((5, 2), {"stride": 2, "padding": (3, 0)}),
        ((3, 4), {"stride": (3, 1), "dilation": (2, 3), "padding": 2}),
    ],
)
def test_conv2d(torch, dtype, groups, size, attrs):
    inputs = normal(dtype, IMAGES, (12, 12 // groups, *size), (12,))
    attrs = {**attrs, "groups": groups}
    check(torch, ops.conv2d, lambda *t: torch.conv2d(*t, **attrs), inputs, **attrs)


@pytest.mark.parametrize("dtype", FLOATING)
@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize(
    ("size", "stride", "padding"),
    [(2, None, 0), (2, 2, 1), (3, 2, 1), ((3, 5), (1, 4), (0, 2)), (4, 7, 2), (None, None, 0)],
)
def test_pool2d(torch, dtype, ceil_mode, size, stride, padding):
    f = torch.nn.functional
    attrs = {"stride": stride, "padding": padding, "ceil_mode": ceil_mode}
    for shape in (IMAGES, (2, 3, 8, 20)):
        # Rounding makes ties, whose gradient must go to the same element.
        x, window = np.round(2 * normal("d", shape)[0]).astype(dtype), size or shape[2:]
        pools = {
            "max": lambda x, w=window: f.max_pool2d(x, w, **attrs),
            "average": lambda x, w=window: f.avg_pool2d(x, w, count_include_pad=False, **attrs),
        }
        for kind, theirs in pools.items():
            check(torch, ops.pool2d, theirs, [x], size=size, pool_type=kind, **attrs)


@pytest.mark.parametrize("dtype", FLOATING)
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("shape", [(33, 5), (4, 5, 9), IMAGES, (2, 3, 4, 5, 6)], ids=str)
def test_batch_norm(torch, dtype, channels_last, shape):
    axis = -1 if channels_last else 1

    def theirs(x, weight, bias):
        first = x.movedim(axis, 1)
        return torch.nn.functional.batch_norm(first, None, None, weight, bias, True).movedim(
            1, axis
        )

    inputs = normal(dtype, shape, shape[axis], shape[axis])
    attrs = {"training": True, "channels_last": channels_last}
    check(torch, ops.batch_norm, theirs, inputs, slots=(0, 3, 4), **attrs)


@pytest.mark.parametrize("nesterov", [False, True])
def test_a_net_trains_and_infers_as_in_pytorch(torch, nesterov):
    nn = torch.nn
    net = nn.Sequential(
        *(nn.Conv2d(2, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(96, 4)),
    ).double()
    with opsmith.Program() as program:
        x = layers.data("x", [None, 2, 8, 8], "float64")
        logits = layers.fc(
            layers.pool2d(layers.batch_norm(layers.conv2d(x, 6, 3, 1, 1), "relu"), 2), 4
        )
        loss = layers.mean(layers.cross_entropy(layers.softmax(logits), np.arange(12) % 4))
        opsmith.optim.Momentum(0.0625, 0.9, nesterov).minimize(loss)
    executor = opsmith.Executor()
    for mine, other in zip(program.parameters(), net.parameters(), strict=True):
        executor.set(mine, (other.T if other.ndim == 2 else other).detach().numpy())
    optimiser = torch.optim.SGD(net.parameters(), 0.0625, 0.9, nesterov=nesterov)
    *batches, last = normal("d", *[(12, 2, 8, 8)] * 6)
    for batch in batches:
        executor.run(program, {x: batch})
        optimiser.zero_grad()
        nn.functional.cross_entropy(net(torch.tensor(batch)), torch.arange(12) % 4).backward()
        optimiser.step()
    inference = program.clone(for_inference=True)
    with inference:
        (slope,) = opsmith.gradients(layers.sum(logits), [x])
    leaf = torch.tensor(last, requires_grad=True)
    scores = net.eval()(leaf)
    wanted = scores.detach(), *torch.autograd.grad(scores.sum(), leaf)
    for mine, other in zip(
        executor.run(inference, {x: last}, [logits, slope]), wanted, strict=True
    ):
        np.testing.assert_allclose(mine, other, atol=1e-12)
