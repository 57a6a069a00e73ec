"""How long an op's author waits. Each figure is the wall time of a new process."""

from __future__ import annotations

import functools
import importlib.util
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from task import Task

from opsmith.bench.contest import Referee
from opsmith.bench.rows import Row

ROOT = Path(__file__).parents[1]
_MANY = ("digits/opdefs/mish", "digits/opdefs/maxout", "llm/opdefs/rms_norm", "llm/opdefs/swiglu")

# Each of these programs prints one element of its result.
_FORMULA = """
import numpy as np, opsmith
x = np.ones((64, 256), np.float32)
print(opsmith.build("rms_norm.yaml").rms_norm(x, x[0])[0, 0])
"""
_FORMULA_IN_TORCH = """
import torch
from torch._inductor import cpu_vec_isa
x = torch.ones(64, 256)
f = torch.compile(lambda x, w: x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6) * w)
print(f(x, x[0])[0, 0].item())
assert cpu_vec_isa.pick_vec_isa(), "torch.compile found no vector level"
"""
_KERNEL = "import opsmith; print(opsmith.build('amplify.yaml').amplify([1.0])[0])"
_KERNEL_IN_TORCH = """
import torch
from torch.utils.cpp_extension import load
load("peer", ["peer.cpp"], ["-O2"], build_directory=".", is_python_module=False)
print(torch.ops.peer.amplify(torch.ones(1))[0].item())
"""

_AMPLIFY = """\
op: amplify
inputs:
  x: float32[N]
outputs:
  out: float32[N]
kernel: [cpu]
grad: none
"""
_AMPLIFY_KERNEL = """\
#include "ops/amplify.h"

namespace opsmith::ops {

void amplify(const CpuContext&, const AmplifyArgs& args) { BODY }

}  // namespace opsmith::ops
"""
_BODIES = {
    "a scalar": "for (Index i = 0; i < args.N; ++i) args.out[i] = 2 * args.x[i];",
    "an Eigen": "args.out.matrix() = 2 * args.x.matrix();",
}
_STABLE_EXTENSION = """\
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

torch::stable::Tensor amplify(const torch::stable::Tensor& x) {
  const torch::stable::Tensor out = torch::stable::empty_like(x);
  const float* from = x.const_data_ptr<float>();
  float* to = out.mutable_data_ptr<float>();
  for (int64_t i = 0; i < x.numel(); ++i) to[i] = 2 * from[i];
  return out;
}

STABLE_TORCH_LIBRARY(peer, m) { m.def("amplify(Tensor x) -> Tensor"); }
STABLE_TORCH_LIBRARY_IMPL(peer, CPU, m) { m.impl("amplify", TORCH_BOX(&amplify)); }
"""


def _seconds(
    folder: Path, *arguments: str, gives: float | None = None, timeout: float = 300
) -> float:
    """Of a Python process whose caches are all in `folder`."""
    caches = ("OPSMITH_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TMPDIR")
    environment = os.environ | dict.fromkeys(caches, str(folder)) | {"CCACHE_DISABLE": "1"}
    command = [sys.executable, "-P", *arguments]
    started = time.perf_counter()
    done = subprocess.run(
        command,
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        check=False,
        timeout=timeout,
    )
    elapsed = time.perf_counter() - started
    if done.returncode != 0:
        raise RuntimeError(done.stderr[-2000:])
    if gives is not None and not math.isclose(float(done.stdout), gives, rel_tol=1e-5):
        raise RuntimeError(f"the result is {done.stdout.strip()}, not {gives}")
    return elapsed


def _edit(path: Path, old: str, new: str) -> None:
    text = path.read_text()
    if old not in text:
        raise RuntimeError(f"{path.name} has no '{old}' to edit")
    path.write_text(text.replace(old, new))


def _row(name: str, ours: float, peer: float | None = None, target: float | None = None) -> Row:
    values = {"opsmith": ours} | ({} if peer is None else {"peer": peer})
    return Row("edit", name, "opsmith", ["peer"], target, "s", values)


def _first_result(folder: Path) -> Iterator[Row]:
    shutil.copy(ROOT / "examples/llm/opdefs/rms_norm.yaml", folder)
    ours, peer = (_seconds(folder, "-c", code, gives=1) for code in (_FORMULA, _FORMULA_IN_TORCH))
    yield _row("New formula to first result, against torch.compile", ours, peer, 3)
    yield _row("The same formula again, cached", _seconds(folder, "-c", _FORMULA, gives=1))


def _edits(folder: Path) -> Iterator[Row]:
    def after_an_edit(code: str, path: Path) -> float:
        _seconds(folder, "-c", code, gives=2)
        _edit(path, "= 2 *", "= 3 *")
        return _seconds(folder, "-c", code, gives=3)

    (folder / "peer.cpp").write_text(_STABLE_EXTENSION)
    peer = after_an_edit(_KERNEL_IN_TORCH, folder / "peer.cpp")
    spec = Path(shutil.copy(ROOT / "examples/llm/opdefs/rms_norm.yaml", folder))
    _seconds(folder, "-c", _FORMULA, gives=1)
    _edit(spec, "+ eps", "+ 3 + eps")
    ours = _seconds(folder, "-c", _FORMULA, gives=0.5)
    yield _row("Edit a formula, against a stable-ABI extension", ours, peer, 1)
    (folder / "amplify.yaml").write_text(_AMPLIFY)
    for kind, body in _BODIES.items():
        (folder / "amplify.cc").write_text(_AMPLIFY_KERNEL.replace("BODY", body))
        ours = after_an_edit(_KERNEL, folder / "amplify.cc")
        yield _row(f"Edit {kind} kernel, against a stable-ABI extension", ours, peer, 1)


def write_library(folder: Path, count: int) -> Path:
    (folder / "opdefs").mkdir(parents=True)
    specs = [(ROOT / f"examples/{name}.yaml").read_text() for name in _MANY]
    for i in range(count):
        text = re.sub(r"^op: \w+", f"op: op{i}", specs[i % len(specs)], flags=re.MULTILINE)
        (folder / f"opdefs/op{i}.yaml").write_text(text)
    return folder


def _generation(count: int, folder: Path) -> Iterator[Row]:
    """torchgen does PyTorch's own ops, which are about 2,500. It redoes them all after an edit."""
    torchgen = importlib.util.find_spec("torchgen")
    assert torchgen and torchgen.origin, "torchgen comes with PyTorch"  # noqa: PT018
    sources = str(Path(torchgen.origin).parent / "packaged/ATen")
    outputs = ["--install-dir=aten", "--aoti-install-dir=aoti", "--per-operator-headers"]
    peer = _seconds(folder, "-m", "torchgen.gen", f"--source-path={sources}", *outputs)
    write_library(folder / "many", count)
    generate = functools.partial(_seconds, folder, "-m", "opsmith", "generate", "many")
    yield _row(f"Generate {count:,} ops, against torchgen", generate(), peer, 2)
    _edit(folder / "many/opdefs/op0.yaml", "20", "21")
    yield _row("Generate again after one edit, against torchgen", generate(), peer, 14)


def _import(folder: Path) -> Iterator[Row]:
    codes = "import opsmith; print(opsmith.ops.add(1, 2))", "import numpy; print(3)"
    rounds = [[_seconds(folder, "-c", code, gives=3) for code in codes] for _ in range(7)]
    ours, peer = map(min, zip(*rounds, strict=True))
    yield _row("Import and a first call, against NumPy's import + 50 ms", ours, peer + 0.05, 1)


def _clean_build(folder: Path) -> Iterator[Row]:
    pip = ["-m", "pip", "wheel", "--no-build-isolation", "--no-deps", str(ROOT)]
    options = [f"-Cbuild-dir={folder / 'build'}", "-Ccmake.define.OPSMITH_CUDA=OFF"]
    ours = _seconds(folder, *pip, *options, timeout=3600)
    yield Row(
        "build", "Clean build", "opsmith", ["allowed"], 1, "s", {"opsmith": ours, "allowed": 360}
    )


def _task(section: str, name: str, measure: Callable[[Path], Iterator[Row]]) -> Task:
    def in_a_folder(_: Referee) -> Iterator[Row]:
        with tempfile.TemporaryDirectory() as folder:
            yield from measure(Path(folder))

    return Task(section, name, in_a_folder)


def tasks(is_check: bool) -> Iterator[Task]:
    yield _task("edit", "import", _import)
    yield _task("edit", "first result", _first_result)
    yield _task("edit", "edits", _edits)
    yield _task("edit", "generate", functools.partial(_generation, 25 if is_check else 2500))


CLEAN_BUILD = _task("build", "clean build", _clean_build)
