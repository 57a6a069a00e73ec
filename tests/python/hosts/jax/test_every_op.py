"""Each op against its array function, by the checks that `opsmith test` makes in JAX."""

import pytest

import opsmith
from helpers import ROOT
from opsmith import paths
from opsmith.builder import read_library
from opsmith.testing import hosts
from opsmith.testing.conformance import library_of

QUICK = ("batch_norm", "concat", "cross_entropy", "embedding", "momentum", "top_k")
FOLDERS = [*ROOT.glob("examples/*/opdefs"), ROOT / "tests/python/libraries/features/opdefs"]


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=() if n in QUICK else pytest.mark.slow) for n in opsmith.ops.__all__],
)
def test_a_built_in_op(name):
    library = library_of(paths.BUILTIN_SPECS)
    if library.spec_of(name).is_control:
        pytest.skip("only programs run it")
    hosts.check("jax", library, opsmith.ops, name)


@pytest.mark.slow
@pytest.mark.parametrize(
    "spec",
    sorted(path for folder in FOLDERS for path in folder.glob("*.yaml")),
    ids=lambda path: f"{path.parents[1].name}.{path.stem}",
)
def test_an_example_op(spec):
    folder = spec.parents[1]
    hosts.check("jax", read_library(folder), opsmith.build(folder), spec.stem)
