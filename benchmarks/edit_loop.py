"""How long an op's author waits. Each figure is the wall time of a new process."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"
MANY = ("digits/opdefs/mish", "digits/opdefs/maxout", "llm/opdefs/rms_norm", "llm/opdefs/swiglu")
FIRST_RESULT = """
import sys, numpy as np, opsmith
x = np.ones((64, 256), np.float32)
opsmith.build(sys.argv[1]).rms_norm(x, x[0])
"""
FIRST_RESULT_IN_TORCH = """
import torch
x = torch.ones(64, 256)
torch.compile(lambda x, w: x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6) * w)(x, x[0])
"""


def _seconds(code: str, *args: Path, **environment: Path) -> float:
    started = time.perf_counter()
    settings = os.environ | {name: str(value) for name, value in environment.items()}
    subprocess.run(
        [sys.executable, "-c", code, *args], env=settings, check=True, stdout=subprocess.DEVNULL
    )
    return time.perf_counter() - started


def _edit(path: Path, old: str, new: str) -> None:
    path.write_text(path.read_text().replace(old, new))


def measure() -> Iterator[tuple[str, float]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cache = {"OPSMITH_CACHE_DIR": folder / "cache"}
        spec = Path(shutil.copy(EXAMPLES / "llm/opdefs/rms_norm.yaml", folder))
        yield "New formula spec to first result, empty cache", _seconds(FIRST_RESULT, spec, **cache)
        fresh = {"TMPDIR": folder, "TORCHINDUCTOR_CACHE_DIR": folder / "inductor"}
        yield "The same in `torch.compile`", _seconds(FIRST_RESULT_IN_TORCH, **fresh)
        yield "The same spec again, cached", _seconds(FIRST_RESULT, spec, **cache)
        _edit(spec, "+ eps", "+ 2 * eps")
        yield "Edit that spec to its new result", _seconds(FIRST_RESULT, spec, **cache)

        digits = shutil.copytree(EXAMPLES / "digits", folder / "digits")
        call = "import sys, opsmith; opsmith.build(sys.argv[1]).maxout([1.0, 2.0])"
        _seconds(call, digits, **cache)
        _edit(digits / "kernels/maxout.cc", "8 * args", "9 * args")
        yield "Edit an Eigen kernel to its new result", _seconds(call, digits, **cache)

        (folder / "many/opdefs").mkdir(parents=True)
        specs = [(EXAMPLES / f"{name}.yaml").read_text() for name in MANY]
        for i in range(2500):
            text = re.sub(r"^op: \w+", f"op: op{i}", specs[i % len(specs)])
            (folder / f"many/opdefs/op{i}.yaml").write_text(text)
        generate = "import sys, opsmith.cli; opsmith.cli.main(['generate', sys.argv[1]])"
        yield "Generate 2,500 ops", _seconds(generate, folder / "many", **cache)
        _edit(folder / "many/opdefs/op0.yaml", "20", "21")
        yield "Again after one edit", _seconds(generate, folder / "many", **cache)
    imports = {
        "`import numpy`": "import numpy",
        "`import opsmith` and a first call": "import opsmith; opsmith.ops.add(1, 2)",
    }
    for title, code in imports.items():
        yield title, min(_seconds(code) for _ in range(5))
