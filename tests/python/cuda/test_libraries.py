"""The conformance checks on CUDA, for libraries other than the built-in one."""

import pytest

import opsmith
from helpers import ROOT, unary_spec, write_files
from on_cuda import check_against_cpu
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
    op = Conformance(lambda: library, name)
    # The formula of gated_halves calls an op that has only a CPU kernel.
    has_kernel = bool(library.spec_of(name).formula) and name != "gated_halves"
    assert op.runs_on("cuda") == has_kernel
    op.check_on_cuda()


def test_a_formula_stands_in_for_kernels_that_only_the_cpu_has(tmp_path, rng):
    more = "kernel: [cpu]\ngrad_kernel:\n  devices: [cpu]\n  saves: [x]\n"
    kernel = """
        #include "ops/square.h"
        namespace opsmith::ops {
        void square(const CpuContext&, const SquareArgs<float>& args) {
          for (Index i = 0; i < args.x.size(); ++i) args.out[i] = args.x[i] * args.x[i];
        }
        void square_grad(const CpuContext&, const SquareGradArgs<float>& args) {
          args.x_grad.array() = 2 * args.x.array() * args.out_grad.array();
        }
        }
    """
    files = {"opdefs/square.yaml": unary_spec("square", "x * x", more), "kernels/square.cc": kernel}
    library = opsmith.build(write_files(tmp_path, files))
    check_against_cpu(library.square, rng.standard_normal((5, 7), "float32").T)
