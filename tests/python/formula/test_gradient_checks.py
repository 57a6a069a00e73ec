"""The conformance checks catch gradients that a weaker check would pass."""

from helpers import write_files
from opsmith.builder import read_library
from opsmith.testing import run_library

SPEC = """\
    op: {name}
    types:
      T: [float64]
    inputs:
      x: T[N]
      y: T[N]
    outputs:
      out: T[N]
    formula: x + y
    grad_kernel:
      devices: [cpu]
      saves: []
"""
KERNEL = """\
    #include "ops/{name}.h"
    namespace opsmith::ops {{
    void {name}_grad(const CpuContext&, const {title}GradArgs<double>& args) {{
      for (Index i = 0; i < args.N; ++i) {{
        if (args.x_grad) args.x_grad[i] = {x};
        if (args.y_grad) args.y_grad[i] = args.out_grad[i];
      }}
    }}
    }}
"""


def test_a_permuted_gradient_and_one_that_needs_its_neighbour_are_caught(tmp_path, capsys):
    gradients = {
        "right": "args.out_grad[i]",
        # Right if the upstream gradient is all ones.
        "permuted": "args.out_grad[args.N - 1 - i]",
        # Right if both gradients are wanted.
        "paired": "args.y_grad ? args.out_grad[i] : 0",
    }
    for name, x in gradients.items():
        kernel = KERNEL.format(name=name, title=name.title(), x=x)
        files = {f"opdefs/{name}.yaml": SPEC.format(name=name), f"kernels/{name}.cc": kernel}
        write_files(tmp_path, files)
    assert not run_library(read_library(tmp_path))
    report = capsys.readouterr().out
    assert "ok   right" in report
    assert "gradients: permuted(" in report
    assert "gradients: paired(" in report
