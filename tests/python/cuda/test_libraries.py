"""The conformance checks on CUDA, for libraries other than the built-in one."""

import pytest

from helpers import ROOT
from opsmith.testing import Conformance
from opsmith.testing.conformance import library_of

FOLDERS = {"llm": ROOT / "examples" / "llm", "features": ROOT / "tests/python/libraries/features"}


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        pytest.param(folder, spec.stem, id=spec.stem, marks=pytest.mark.xdist_group(group))
        for group, folder in FOLDERS.items()
        for spec in sorted(folder.glob("opdefs/*.yaml"))
    ],
)
def test_conformance(folder, name):
    library = library_of(folder / "opdefs")
    op, spec = Conformance(lambda: library, name), library.spec_of(name)
    assert op.runs_on("cuda") == bool(spec.formula)
    op.check_on_cuda()
