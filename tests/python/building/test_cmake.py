"""`opsmith_add_library`, in a project of its own."""

import re
import subprocess
import sys

from helpers import run_python, unary_spec, write_files, write_library
from opsmith import paths

CALL = """
import sys
sys.path.insert(0, sys.argv[1])
import my_ops
print([getattr(my_ops, op)([1.0]).item() for op in my_ops.__all__])
"""
KERNEL = """
#include "ops/k.h"
namespace opsmith::ops {
void k(const CpuContext&, const KArgs<float>& args) { args.out[0] = 9; }
}
"""


def test_a_spec_is_all_that_has_to_be_added_edited_or_deleted(tmp_path):
    project = write_library(
        tmp_path / "my project", f=unary_spec("f", "g(x) + 1"), g=unary_spec("g", "2 * x")
    )
    cmake = f"""\
        cmake_minimum_required(VERSION 3.25)
        project(example LANGUAGES CXX)
        include("{paths.CMAKE}/OpsmithLibrary.cmake")
        opsmith_add_library(my_ops SPECS opdefs KERNELS kernels)
    """
    write_files(project, {"CMakeLists.txt": cmake})
    folder = tmp_path / "build"
    subprocess.run(
        [
            *("cmake", "-GNinja", "-S", project, "-B", folder, "-DOPSMITH_CUDA=OFF"),
            f"-DPython_EXECUTABLE={sys.executable}",
        ],
        check=True,
    )

    def build():
        return subprocess.run(
            ["cmake", "--build", folder], capture_output=True, text=True, check=False
        )

    def rebuild():
        result = build()
        assert result.returncode == 0, result.stdout + result.stderr
        return set(re.findall(r"Building CXX .*/(\w+)\.cc\.o", result.stdout)), run_python(
            CALL, folder / "python"
        ).strip()

    assert rebuild() == ({"f", "g", "library"}, "[3.0, 2.0]")
    assert rebuild() == (set(), "[3.0, 2.0]")
    write_library(project, h=unary_spec("h", "sum(x) * 7"))
    assert rebuild() == ({"h", "library"}, "[3.0, 2.0, 7.0]")
    write_library(project, g=unary_spec("g", "3 * x"))
    assert rebuild() == ({"f", "g"}, "[4.0, 3.0, 7.0]")
    (project / "opdefs/h.yaml").unlink()
    assert rebuild() == ({"library"}, "[4.0, 3.0]")
    assert not list(project.rglob("h.*"))
    (project / "generated/ops/g.cc").write_text("edited by hand")
    assert rebuild() == ({"g"}, "[4.0, 3.0]")

    write_library(project, k=unary_spec("k", "x", "kernel: [cpu]"))
    failed = build()
    assert failed.returncode != 0
    assert "the CPU kernel of 'k' is missing" in failed.stdout + failed.stderr
    write_files(project, {"kernels/k.cc": KERNEL})
    assert rebuild() == ({"k", "library"}, "[4.0, 3.0, 9.0]")
