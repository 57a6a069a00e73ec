"""A library that gives the right answer only if each of its settings is honoured."""

import subprocess

from helpers import write_files

ANSWER = 4321
SETTINGS = r"""
[tool.opsmith]
name = "custom"
sources = ["src/**/*.cpp", "kernels/*.cc"]
include-dirs = ["my headers"]
compile-flags = ["-DTENS=20", '-DTEXT="a; $b [c] $<d> \"e\" #f"', "-include", "{root}/forced.h"]
link-flags = ["-L{root}/my libs", "-lthousands"]
"""
FILES = {
    "opdefs/probe.yaml": """\
        op: probe
        doc: Gives the answer, and the CPU level of the code that ran.
        inputs: {x: "float64[2]"}
        outputs: {out: "float64[2]"}
        kernel: [cpu]
        grad: none
    """,
    "kernels/probe.cc": """\
        #include "ops/probe.h"
        #include "opsmith/cpu_level.h"
        #include "parts.h"
        static_assert(std::string_view(TEXT) == R"(a; $b [c] $<d> "e" #f)");
        namespace opsmith::ops {
        void probe(const CpuContext&, const ProbeArgs& args) {
          args.out[0] = thousands() + hundreds() + TENS + kOnes;
          args.out[1] = std::string_view(OPSMITH_CPU_LEVEL).back() - '0';
        }
        }
    """,
    "forced.h": "constexpr int kOnes = 1;\n",
    "my headers/parts.h": "int thousands();\nint hundreds();\n",
    # It is read when the library is loaded, which takes instructions of the library's level.
    "src/deep/hundreds.cpp": """\
        #include "parts.h"
        #ifdef __AVX512F__
        #include <immintrin.h>
        static volatile __m512 loaded = _mm512_set1_ps(static_cast<float>(thousands()));
        #endif
        int hundreds() { return 300; }
    """,
}


def make_archive(folder, thousands):
    libs = write_files(folder / "my libs", {"t.cc": f"int thousands() {{ return {thousands}; }}"})
    subprocess.run(["c++", "-fPIC", "-c", "t.cc"], cwd=libs, check=True)
    subprocess.run(["ar", "rcs", "libthousands.a", "t.o"], cwd=libs, check=True)


def write_custom_library(folder):
    """It keeps the rest of a pyproject.toml that `opsmith new` wrote."""
    file = write_files(folder, FILES) / "pyproject.toml"
    tables = file.read_text().split("\n\n") if file.exists() else []
    file.write_text("\n\n".join([*(t for t in tables if "[tool.opsmith]" not in t), SETTINGS]))
    make_archive(folder, 4000)
    return folder
