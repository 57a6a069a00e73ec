"""Which engines each case runs in, and the ratio that opsmith must reach."""

from __future__ import annotations

import runpy
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import with_numpy
from case import Case
from cases import CHAIN, all_cases

from opsmith.bench.contest import KEEP, Contest
from opsmith.bench.sizing import SIZES
from opsmith.bench.spec_cases import cases_of

INTERFACES = ("opsmith", "opsmith.c++", "opsmith.program", "opsmith.torch", "opsmith.jax")
COMPILERS = ("torch.compile", "jax")
DRAWN_FORMULAS = 6

_ROOT = Path(__file__).parents[1]


def calls() -> Iterator[Contest]:
    add = Case("calls", "add", ((4,), (4,)))

    def contest(title: str, case: Case, target: float | None, *engines: str) -> Contest:
        """The second engine is the rival."""
        title += " + backward" * case.with_backward
        return Contest("calls", case, engines, engines[1:2], target, title)

    yield contest("add 4 on arrays", add, 1, "opsmith", "numpy", "torch", "onnxruntime")
    yield contest("add 4 on opsmith.Tensor", add, 2, "opsmith.Tensor", "numpy")
    yield contest("add 4 in a program", add, None, "opsmith.program", "onnxruntime")
    chain = contest(
        "An op in a chain of 1,000", replace(add, op="chain"), 2, "opsmith", "onnxruntime"
    )
    yield replace(chain, per=CHAIN)
    for with_backward, target in ((False, 2), (True, 1.3)):
        case = replace(add, with_backward=with_backward)
        for op in ("add", "multiply"):
            engines = "opsmith.torch", "custom_op", "torch"
            yield contest(f"{op} 4 through PyTorch", replace(case, op=op), target, *engines)
        yield contest("add 4 through torch.ops", case, None, "opsmith.torch.ops", "custom_op")
        yield contest("add 4 through JAX", case, None, "opsmith.jax", "jax")
    yield Contest("calls", add, ("opsmith.c++ typed", "opsmith.c++"), (), title="add 4 from C++")


def of_case(case: Case) -> Contest:
    eager = ["torch", *["onnxruntime"] * (not case.with_backward)]
    match case.group:
        case "kernels":
            numpy = ["numpy"] * (case.op in with_numpy.OPS and not case.with_backward)
            engines = [*INTERFACES, *numpy, *eager, f"torch{KEEP}"]
            return Contest(case.group, case, engines, eager, 0.8 if case.op == "conv2d" else 0.9)
        case "loops":
            return Contest(case.group, case, ["opsmith", *eager], eager, 0.9)
        case "training":
            return Contest(case.group, case, ["opsmith", "torch", f"torch{KEEP}"], ["torch"], 2)
    kept = [engine + KEEP for engine in COMPILERS if case.with_backward]
    return Contest(case.group, case, [*INTERFACES, "torch", *COMPILERS, *kept], COMPILERS, 1)


def of_cases(group: str, seed: int | None) -> Iterator[Contest]:
    return (of_case(case) for case in all_cases(seed) if case.group == group)


def drawn_formulas(seed: int, folder: Path, count: int = DRAWN_FORMULAS) -> Iterator[Contest]:
    """Formulas from the generator that the tests use. Their specs are written to `folder`."""
    random_spec = runpy.run_path(str(_ROOT / "tests/python/random_formulas.py"))["random_spec"]
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(count):
        number = 10**6 + seed * count + index
        name = f"random_{number}"
        path = folder / f"{name}.yaml"
        path.write_text(random_spec(number, "[float32]"))
        size = SIZES["large" if index % 2 else "odd"]
        for case in cases_of(path, name, {"T": "float32"}, [size], {}, {}):
            yield Contest("drawn", case, ["opsmith", "torch", *COMPILERS], COMPILERS, 1)
