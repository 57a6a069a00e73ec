"""Training across processes, and one binary under another version of PyTorch."""

import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from helpers import ROOT, run_python
from opsmith import _core

TRAINING = """
    import os, sys, torch, torch.distributed as dist, torch.multiprocessing
    import opsmith.ops.torch as ops

    class Net(torch.nn.Module):
        def __init__(self, norm):
            super().__init__()
            self.norm, self.scale = norm, torch.nn.Parameter(torch.ones(8))
            self.first, self.last = torch.nn.Linear(4, 8), torch.nn.Linear(8, 1)

        def forward(self, x):
            return self.last(self.norm(self.first(x), self.scale))

    def train(norm, rows=slice(None), wrap=lambda net: net):
        torch.manual_seed(0)
        net, x, y = Net(norm).double(), torch.randn(16, 4).double(), torch.randn(16, 1).double()
        model, optimiser = wrap(net), torch.optim.SGD(net.parameters(), 0.1)
        for _ in range(5):
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(model(x[rows]), y[rows]).backward()
            optimiser.step()
        return net.state_dict()

    def worker(rank, alone):
        store = dist.FileStore(sys.argv[1], 2)
        dist.init_process_group("gloo", store=store, rank=rank, world_size=2)
        wrap = torch.nn.parallel.DistributedDataParallel
        shared = train(ops.rms_norm, slice(rank, None, 2), wrap)
        torch.testing.assert_close(shared, alone)
        dist.destroy_process_group()
        os.write(1, f"rank {rank} agrees. ".encode())  # One write, so that the two cannot mix.

    torch.set_num_threads(1)
    alone = train(ops.rms_norm)
    torch.testing.assert_close(alone, train(lambda x, w: torch.rms_norm(x, (8,), w, 1e-6)))
    assert (alone["scale"] - 1).abs().max() > 0.01
    torch.multiprocessing.start_processes(worker, (alone,), 2, start_method="fork")
"""


def test_two_processes_train_as_one_does(tmp_path):
    settings = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    output = run_python(TRAINING, tmp_path / "store", env=settings)
    assert "rank 0 agrees" in output
    assert "rank 1 agrees" in output


@pytest.fixture
def other_python(tmp_path):
    """OPSMITH_OTHER_TORCH, or that of a new environment with the oldest PyTorch that we serve."""
    if given := os.environ.get("OPSMITH_OTHER_TORCH"):
        return given
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba, or a Python with another PyTorch in OPSMITH_OTHER_TORCH")
    packages = ["python={}.{}".format(*sys.version_info), "pytorch=2.10.*=cpu_generic*", "numpy"]
    create = ["micromamba", "create", "-yq", "-p", tmp_path / "env", "-c", "conda-forge"]
    subprocess.run([*create, *packages], check=True)
    return tmp_path / "env/bin/python"


@pytest.mark.slow
def test_the_same_binary_passes_these_tests_under_another_version(other_python):
    # Our packages come last on its path, so it takes only what it lacks, opsmith included.
    code = f"""if True:
        import site, sys
        for folder in {site.getsitepackages()!r}:
            site.addsitedir(folder)
        import opsmith._core, pytest, torch
        assert torch.__version__.split(".")[:2] != {torch.__version__.split(".")[:2]!r}
        assert opsmith._core.__file__ == {_core.__file__!r}
        sys.exit(pytest.main(["-q", "-k", "not (process or threads or imported)", sys.argv[1]]))
    """
    subprocess.run([other_python, "-c", code, Path(__file__).parent], check=True, cwd=ROOT)
