"""What CUDA does to a build, whether or not there is a GPU."""

import os
import re

import numpy as np
import pytest

import opsmith
from helpers import ROOT, run_python, unary_spec, write_files

needs_nvcc = pytest.mark.skipif(not opsmith.cuda.is_built(), reason="this build has no CUDA")
HALVE = """
    op: halve
    types:
      T: floating
    inputs:
      x: T
    outputs:
      out: T
    formula: x / 2
    kernel: [cuda]
"""


def test_asking_for_a_gpu_that_is_not_there_names_the_cause():
    code = """
        import opsmith
        assert not opsmith.cuda.is_available()
        for ask in (lambda: opsmith.Tensor([1.0], "cuda"), lambda: opsmith.Executor("cuda")):
            try:
                ask()
            except opsmith.CheckError as error:
                print(error)
    """
    printed = run_python(code, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    cause = "there is no CUDA device to use: " if opsmith.cuda.is_built() else "has no CUDA kernels"
    assert printed.count(cause) == 2


@pytest.mark.parametrize("name", ["gpu", "cuda:", "cuda:-1", "cuda:0x", "CUDA"])
def test_a_device_must_be_named_properly(name):
    with pytest.raises(opsmith.CheckError, match="must be 'cpu', 'cuda' or one like 'cuda:0'"):
        opsmith.Tensor([1.0], name)


@needs_nvcc
def test_the_kernel_in_the_manual_compiles_and_links(tmp_path, monkeypatch):
    monkeypatch.setenv("OPSMITH_NVCCFLAGS", "-Werror=all-warnings")
    folder = write_files(tmp_path / "my ops", {"opdefs/halve.yaml": HALVE})
    with pytest.raises(
        opsmith.BuildError, match=r"(?s)CUDA kernel of 'halve' is missing.*CudaContext"
    ):
        opsmith.build(folder, cuda=True)
    kernel = re.search(r"(?s)// halve.cu\n(.*?)```", (ROOT / "docs/cuda.md").read_text())[1]
    # nvcc has garbled braces around one argument.
    kernel = kernel.replace(
        "  const T* x", '  if (!args.x) ctx.fail("{}", {args.x.size()});\n  const T* x'
    )
    write_files(
        folder,
        {
            "kernels/halve.cu": kernel,
            "opdefs/norm.yaml": unary_spec("norm", "x / sum(x, -1, keepdims=True)"),
        },
    )
    library = opsmith.build(folder, cuda=True)
    x = opsmith.Tensor(np.float32([1, 3]), "cuda" if opsmith.cuda.is_available() else "cpu")
    assert library.halve(x).numpy().tolist() == [0.5, 1.5]
    assert library.norm(x).numpy().tolist() == [0.25, 0.75]
