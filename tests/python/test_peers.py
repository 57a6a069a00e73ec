"""Beside the real frameworks, which only `./dev slow` installs."""

import importlib
import itertools

import numpy as np
import pytest

import opsmith
from helpers import FLOATING, ROOT, run_python

pytestmark = pytest.mark.slow

X, ROW = (5, 7, 134), (134,)
HEADS, ANGLES = (2, 9, 3, 66), (9, 33)
# The op, its attrs and its shapes. The benchmark has the PyTorch version of each.
CASES = {
    "rms_norm": ("rms_norm", {}, [X, ROW]),
    "add_rms_norm": ("add_rms_norm", {}, [X, X, ROW]),
    "layer_norm": ("layer_norm", {}, [X, ROW, ROW]),
    "swiglu": ("swiglu", {}, [X, X]),
    "geglu": ("geglu", {}, [X]),
    "rotary": ("rotary", {}, [HEADS, ANGLES, ANGLES]),
    "rotary_interleaved": ("rotary", {"layout": "interleaved"}, [HEADS, ANGLES, ANGLES]),
    "soft_cap": ("soft_cap", {}, [X]),
    "cross_entropy": ("cross_entropy", {"label_smoothing": 0.1}, [(35, 134)]),
    "quantize_per_token": ("quantize_per_token", {}, [X]),
    "linear_gelu": ("linear_gelu", {}, [(35, 134), (134, 21), (21,)]),
}
# Of the largest element: one rounding for a half type, a few for the others.
TOLERANCE = {"float16": 2**-10, "bfloat16": 2**-7, "float32": 2e-6, "float64": 1e-14}


@pytest.mark.parametrize("dtype", FLOATING)
@pytest.mark.parametrize("case", CASES)
def test_the_language_model_ops_agree_with_pytorch(llm, case, dtype, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    torch, reference = (
        importlib.import_module("torch"),
        importlib.import_module("with_torch").FORMULAS[CASES[case][0]],
    )
    name, attrs, shapes = CASES[case]
    rng = np.random.default_rng(0)
    floats = [rng.normal(size=shape).astype(dtype) for shape in shapes]
    labels = [np.where(np.arange(35) % 4, rng.integers(0, 134, 35), -100)] * (
        name == "cross_entropy"
    )

    # PyTorch rounds a half type after every step, so it gets the same values in float32.
    wide = "float64" if dtype == "float64" else "float32"
    leaves = [torch.tensor(x.astype(wide), requires_grad=True) for x in floats]
    results = (
        getattr(llm, name)(*floats, *labels, **attrs),
        reference(*leaves, *map(torch.tensor, labels), **attrs),
    )
    ours, theirs = (list(r) if isinstance(r, tuple) else [r] for r in results)
    upstream = [
        rng.normal(size=out.shape).astype(out.dtype) if out.dtype != np.int8 else None
        for out in ours
    ]
    pairs = [
        (out, torch.tensor(g.astype(wide)))
        for out, g in zip(theirs, upstream, strict=True)
        if g is not None
    ]
    theirs += torch.autograd.grad([out for out, _ in pairs], leaves, [g for _, g in pairs])
    ours += opsmith.vjp(getattr(llm, name), floats + labels, upstream, **attrs)[: len(floats)]

    for mine, other in zip(ours, theirs, strict=True):
        wanted = other.detach().double().numpy()
        limit = 0 if mine.dtype == np.int8 else TOLERANCE[dtype] * np.abs(wanted).max()
        np.testing.assert_allclose(mine.astype(np.float64), wanted, rtol=0, atol=limit)


def test_a_torch_tensor_is_shared_both_ways():
    torch = importlib.import_module("torch")
    x = torch.ones(3, 4, dtype=torch.bfloat16).T
    opsmith.ops.sgd(opsmith.Tensor(x), opsmith.Tensor(x.clone()), 0.5)
    assert (torch.from_dlpack(opsmith.ops.add(opsmith.Tensor(x), 1)) == 1.5).all()
    with pytest.raises(opsmith.CheckError, match="requires grad"):
        opsmith.Tensor(torch.ones(1, requires_grad=True))


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize(
    "others", list(itertools.permutations(["torch", "jax", "onnx, onnxruntime"]))[::2]
)
def test_importing_beside_the_frameworks(first, others):
    modules = ["opsmith.layers", *others] if first else [*others, "opsmith.layers"]
    code = f"""
        import numpy, {", ".join(modules)}
        with opsmith.Program() as program:
            total = opsmith.layers.sum(opsmith.layers.data("x", [None]) * 2)
        copy = opsmith.Program.from_bytes(program.to_bytes())
        feed = {{"x": numpy.ones(10**6, "f")}}
        print(opsmith.Executor("cpu").run(copy, feed, [total.name])[0].item())
    """
    assert run_python(code) == "2000000.0\n"
