"""`opsmith.build`, and its cache."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import opsmith
from helpers import run_python, unary_spec, write_files, write_library
from opsmith import _core, paths

ONE = np.ones(1, np.float32)
BUILD_AND_CALL = "import opsmith, sys; print(opsmith.build(sys.argv[1]).f([1.0]))"
KERNEL = """\
#include "ops/f.h"
#include "shared.h"
namespace opsmith::ops {
template <typename T>
void f(const CpuContext&, const FArgs<T>& args) { args.out.array() = args.x.array() * factor(); }
}
"""


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    """Gives the sources that have been compiled since it was last called."""
    log = tmp_path / "compiled.log"
    wrapper = tmp_path / "compiler"
    wrapper.write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" >>"{log}"\nexec c++ "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("CXX", str(wrapper))
    monkeypatch.setenv("OPSMITH_CACHE_DIR", str(tmp_path / "the cache"))

    def take():
        names = {Path(line).name for line in log.read_text().splitlines() if line.endswith(".cc")}
        log.write_text("")
        return names

    return take


def test_only_what_changed_is_compiled_again(tmp_path, compiled):
    specs = {
        "f": unary_spec("f", "g(x) + 1"),
        "g": unary_spec("g", "2 * x"),
        "h": unary_spec("h", "x"),
    }
    library = write_library(tmp_path / "größe ops #1", **specs)
    first = opsmith.build(library)
    assert compiled() == {"f.cc", "g.cc", "h.cc", "library.cc"}
    assert opsmith.build(library) is first
    assert compiled() == set()

    second = opsmith.build(write_library(library, g=unary_spec("g", "3 * x")))
    assert compiled() == {"f.cc", "g.cc"}
    assert (first.f(ONE), second.f(ONE)) == (3, 4)

    (library / "opdefs/h.yaml").unlink()
    assert not hasattr(opsmith.build(library), "h")
    assert compiled() == {"library.cc"}
    assert [path.name for path in library.iterdir()] == ["opdefs"]


@pytest.mark.slow
def test_an_edit_to_one_spec_of_100_compiles_that_op_and_its_users(tmp_path, compiled, monkeypatch):
    monkeypatch.setenv("OPSMITH_CXXFLAGS", "-O0")
    formulas = {f"f{i}": f"x + {i}" for i in range(98)} | {"user": "f7(x)", "outer": "-user(x)"}
    specs = {name: unary_spec(name, text, "grad: none") for name, text in formulas.items()}
    assert opsmith.build(write_library(tmp_path / "lib", **specs)).outer(ONE) == -8
    assert len(compiled()) == 101
    edited = write_library(tmp_path / "lib", f7=unary_spec("f7", "x + 70", "grad: none"))
    assert opsmith.build(edited).outer(ONE) == -71
    assert compiled() == {"f7.cc", "user.cc", "outer.cc"}


def test_a_kernel_its_headers_and_shared_sources_are_tracked(tmp_path, compiled):
    files = {
        "opdefs/f.yaml": unary_spec("f", "2 * x", "kernel: [cpu]"),
        "kernels/family/f.cc": KERNEL,
        "kernels/shared.h": "float base();\ninline float factor() { return base(); }\n",
        "kernels/shared.cc": "float base() { return 2; }\n",
    }
    library = write_files(tmp_path / "lib", files)
    assert opsmith.build(library).f(ONE) == 2
    compiled()
    write_files(
        library, {"kernels/shared.h": "float base();\ninline float factor() { return -base(); }\n"}
    )
    assert opsmith.build(library).f(ONE) == -2
    assert compiled() == {"f.cc"}


def test_a_missing_kernel_is_reported_with_the_signature_to_write(tmp_path):
    library = write_library(tmp_path, f=unary_spec("f", "x", "kernel: [cpu]"))
    signature = r"void f\(const CpuContext& ctx, const FArgs<T>& args\)"
    with pytest.raises(
        opsmith.BuildError, match=f"(?s)the CPU kernel of 'f' is missing.*{signature}"
    ):
        opsmith.build(library)
    write_files(
        library, {"kernels/f.cc": '#include "ops/f.h"\nnamespace opsmith::ops { void f(int); }'}
    )
    with pytest.raises(
        opsmith.BuildError, match=f"f is missing or has the wrong signature.*{signature}"
    ):
        opsmith.build(library)


def test_a_kernel_that_throws_or_fails_gives_an_error(tmp_path):
    kernel = """\
        #include <stdexcept>
        #include "ops/f.h"
        namespace opsmith::ops {
        void f(const CpuContext& ctx, const FArgs<float>& args) {
          ctx.parallel_for(args.x.size(), 100000, [&](Index, Index end) {
            if (args.x[0] == 1 && end == 4) ctx.fail("row {} is bad", {end});
            if (args.x[0] == 2) throw std::runtime_error("no luck");
          });
          args.out[0] = *args.y.data();
        }
        }
    """
    spec = unary_spec("f", "x", "kernel: [cpu]").replace("  x: T\n", "  x: T\n  y: T | None\n")
    f = opsmith.build(write_files(tmp_path, {"f.yaml": spec, "f.cc": kernel}) / "f.yaml").f
    for value, message in (
        (1, "f: row 4 is bad"),
        (2, "f: .*threw"),
        (3, "optional input that is absent"),
    ):
        with pytest.raises(opsmith.CheckError, match=message):
            f(np.full(4, value, np.float32))


def test_a_mistake_is_a_spec_error(tmp_path):
    with pytest.raises(opsmith.SpecError, match=r"f.yaml:8:10: error: unknown name 'y'"):
        opsmith.build(write_library(tmp_path, f=unary_spec("f", "y")))


def test_no_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(opsmith.BuildError, match="no C\\+\\+ compiler 'no-such-compiler'"):
        opsmith.build(write_library(tmp_path, f=unary_spec("f", "x")))


def test_two_libraries_of_one_name_each_keep_their_ops(tmp_path):
    libraries = [
        write_library(tmp_path / n / "lib", exp=unary_spec("exp", f"{n} * exp(x)")) for n in "23"
    ]
    assert [opsmith.build(library).exp(ONE - 1) for library in libraries] == [2, 3]
    assert opsmith.ops.exp(0) == 1


def test_processes_that_build_at_once_share_one_entry(tmp_path, compiled):
    library = write_library(tmp_path / "lib", f=unary_spec("f", "5 * x"))
    command = [sys.executable, "-c", BUILD_AND_CALL, library]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(4)]
    assert [process.communicate()[0] for process in processes] == ["[5.]\n"] * 4
    assert (tmp_path / "compiled.log").read_text().count("f.cc") == 1
    assert len(list((tmp_path / "the cache").glob("*/packages/*"))) == 1


@pytest.mark.parametrize("stage", ["-c", "-shared"])
def test_a_killed_build_leaves_nothing_that_the_next_would_trust(tmp_path, compiled, stage):
    library = write_library(tmp_path / "lib", f=unary_spec("f", "5 * x"))
    wrapper, stall, stalled = (tmp_path / name for name in ("compiler", "stall", "stalled"))
    # While `stall` exists, this stage writes half a file and hangs.
    wrapper.write_text(
        f'#!/bin/bash\nif [[ -e "{stall}" && " $* " == *" {stage} "* ]]; then\n'
        f'  echo half >"${{@: -1}}"; touch "{stalled}"; sleep 100\nfi\nexec c++ "$@"\n'
    )
    stall.touch()
    process = subprocess.Popen(
        [sys.executable, "-c", BUILD_AND_CALL, library], start_new_session=True
    )
    while not stalled.exists():
        assert process.poll() is None
        time.sleep(0.02)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    stall.unlink()
    assert run_python(BUILD_AND_CALL, library) == "[5.]\n"
    assert not list((tmp_path / "the cache").rglob("partial*"))


def test_a_library_exports_only_its_entry_point_and_links_no_host(llm):
    path = Path(llm.__file__).with_name("libops.so")
    exported = subprocess.check_output(["nm", "-D", "--defined-only", "-j", path], text=True)
    assert exported.split() == ["opsmith_library"]
    needed = subprocess.check_output(["readelf", "-d", path], text=True)
    assert not [name for name in ("python", "protobuf", "gomp") if name in needed]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (
            'OPSMITH_ABI_VERSION + 1, "f", "x86-64"',
            "version 3 of the opsmith ABI, but this runtime has version 2",
        ),
        (
            'OPSMITH_ABI_VERSION, "f", "x86-64-v9"',
            "'f' .* was built for x86-64-v9, which this CPU cannot run",
        ),
    ],
)
def test_a_library_that_this_runtime_cannot_use_is_refused(tmp_path, fields, message):
    source = f"""\
        #include "opsmith/abi.h"
        static const OpsmithLibrary library = {{{fields}, 0}};
        const OpsmithLibrary* opsmith_library(void) {{ return &library; }}
    """
    write_files(tmp_path, {"f.c": source})
    # As C, which the ABI's header must also be.
    subprocess.run(
        ["c++", "-x", "c", "-shared", "-fPIC", f"-I{paths.SDK}", "f.c", "-o", "f.so"],
        cwd=tmp_path,
        check=True,
    )
    with pytest.raises(opsmith.Error, match=message):
        _core.load_library(str(tmp_path / "f.so"), "")


def test_loading_twice_is_harmless_but_a_rival_is_named(llm, features, tmp_path):
    path = Path(llm.__file__).with_name("libops.so")
    assert _core.load_library(str(path), "") == "llm"
    (tmp_path / "copy.so").write_bytes(path.read_bytes())
    with pytest.raises(
        opsmith.CheckError, match=r"is defined twice: by .*libops.so, and by .*copy.so"
    ):
        _core.load_library(str(tmp_path / "copy.so"), "")
