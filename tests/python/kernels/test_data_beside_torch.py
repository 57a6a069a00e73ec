"""The ops that move, look up and pool data, forward and backward beside PyTorch."""

import importlib
import itertools

import numpy as np
import pytest

import opsmith
from helpers import FLOATING
from opsmith import ops

pytestmark = pytest.mark.slow

IDS = np.random.default_rng(0).integers(50, size=(9, 31))
OFFSETS = np.array([0, 1, 8, 40, 42])
MASK = np.arange(42) % 3 == 0
# Of the largest element: one rounding for a half type, or two where a result passes between ops.
TOLERANCE = {"float16": 2**-9, "bfloat16": 2**-6, "float32": 2e-6, "float64": 1e-14}


def sequences(x):
    return [x[a:b] for a, b in itertools.pairwise(OFFSETS)]


def pooled(function):
    return lambda t, x: t.stack([function(rows) for rows in sequences(x)])


def convolved(t, x, weights, padding):
    padded = (t.cat([padding[:1], rows, padding[1:]]).T for rows in sequences(x))
    kernel = weights.reshape(3, 19, 7).permute(2, 1, 0)
    return t.cat([t.nn.functional.conv1d(rows, kernel).T for rows in padded])


def merged(t, a, b):
    order = np.concatenate([np.flatnonzero(MASK), np.flatnonzero(~MASK)])
    return t.cat([a, b])[np.argsort(order)]


POOLS = {
    "sum": lambda x: x.sum(0),
    "average": lambda x: x.mean(0),
    "sqrt": lambda x: x.sum(0) / len(x) ** 0.5,
    "max": lambda x: x.amax(0),
    "first": lambda x: x[0],
    "last": lambda x: x[-1],
}
X = (42, 19)
# The op; its inputs, with a shape for each float; its attrs; and PyTorch's function of the floats.
CASES = {
    "concat": ("concat", [[(5, 3, 7), (5, 20, 7)]], {"axis": 1}, lambda t, *xs: t.cat(xs, 1)),
    "stack": ("stack", [[X, X, X]], {"axis": -1}, lambda t, *xs: t.stack(xs, -1)),
    "split": ("split", [X], {"sizes": [2, 17], "axis": 1}, lambda t, x: x.split([2, 17], 1)),
    "slice": (
        "slice",
        [X],
        {"axes": [0, 1], "starts": [-30, 1], "ends": [99, -1], "steps": [3, 1]},
        lambda t, x: x[-30::3, 1:-1],
    ),
    "transpose": ("transpose", [(4, 33, 70)], {"axes": [2, 0, 1]}, lambda t, x: x.permute(2, 0, 1)),
    "reshape": ("reshape", [X], {"shape": [-1, 7]}, lambda t, x: x.reshape(-1, 7)),
    "embedding": ("embedding", [IDS, (50, 70)], {}, lambda t, x: t.embedding(x, t.tensor(IDS))),
    # Unlike torch.topk, a stable sort says where ties go.
    "top_k": (
        "top_k",
        [(6, 300)],
        {"k": 5},
        lambda t, x: [part[:, :5] for part in x.sort(descending=True, stable=True)],
    ),
    "sequence_conv": ("sequence_conv", [X, OFFSETS, (57, 7), (2, 19)], {}, convolved),
    "split_lod_tensor": ("split_lod_tensor", [X, MASK], {}, lambda t, x: [x[MASK], x[~MASK]]),
    "merge_lod_tensor": ("merge_lod_tensor", [(14, 3), (28, 3), MASK], {}, merged),
    **{
        f"sequence_pool_{name}": ("sequence_pool", [X, OFFSETS], {"pool_type": name}, pooled(pool))
        for name, pool in POOLS.items()
    },
}


def mapped(function, value):
    if isinstance(value, list):
        return [mapped(function, item) for item in value]
    return function(value)


def flat(value):
    if isinstance(value, list | tuple):
        return [x for item in value for x in flat(item)]
    return [] if value is None else [value]


@pytest.mark.parametrize("dtype", FLOATING)
@pytest.mark.parametrize("case", CASES)
def test_it_agrees_with_pytorch(case, dtype, rng):
    torch = importlib.import_module("torch")
    name, given, attrs, reference = CASES[case]

    def drawn(shape):
        return rng.normal(size=shape).astype(dtype)

    def floats(value):
        return [x for x in flat(value) if x.dtype == dtype]

    inputs = mapped(lambda x: drawn(x) if isinstance(x, tuple) else x, given)
    leaves = [torch.tensor(x.astype(float), requires_grad=True) for x in floats(inputs)]
    out, wanted = getattr(ops, name)(*inputs, **attrs), flat(reference(torch, *leaves))
    upstream = mapped(
        lambda x: drawn(x.shape) if floats(x) else None,
        list(out) if isinstance(out, tuple) else [out],
    )
    seeds = [torch.tensor(x.astype(float)) for x in flat(upstream)]
    wanted += torch.autograd.grad(wanted[: len(seeds)], leaves, seeds)
    gradients = opsmith.vjp(getattr(ops, name), inputs, upstream, **attrs)
    for mine, theirs in zip(flat([out, gradients]), wanted, strict=True):
        expected = theirs.detach().numpy()
        allowed = TOLERANCE[dtype] * np.abs(expected).max() if floats(mine) else 0
        np.testing.assert_allclose(mine.astype(float), expected, rtol=0, atol=allowed)
