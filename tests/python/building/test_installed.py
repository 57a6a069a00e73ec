"""opsmith as its wheel lays it out, from the existing build. test_release.py builds wheels."""

import json
import os
import re
import shutil
import struct
import zipfile
from pathlib import Path

import pytest

from custom_library import ANSWER, write_custom_library
from environments import IS_X86, LEVELS, Environment, run, runnable_levels
from helpers import ROOT, unary_spec, write_files, write_library
from opsmith import paths
from opsmith.cli import main

pytestmark = pytest.mark.skipif(not IS_X86, reason="the CPU levels are those of x86-64")
PROBE = "import custom; print(custom.probe([0.0, 0.0]).tolist())"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    for component in ("binaries", "sdk"):
        run("cmake", "--install", ROOT / "build", "--component", component, "--prefix", folder)
    environment = Environment(folder / "größe env").borrow_packages()
    # Moved, so that it cannot rely on where it was installed.
    (folder / "opsmith").rename(environment.site / "opsmith")
    for package in (ROOT / "runtime/python/opsmith", ROOT / "codegen/opsmith_codegen"):
        shutil.copytree(package, environment.site / package.name, dirs_exist_ok=True)
    return environment


def library_wheel(installed, folder, **variables):
    assert main(["new", str(folder / "custom")]) == 0
    # Those ops would only add time here. test_release.py builds a new library as it stands.
    for name in ("opdefs", "kernels"):
        shutil.rmtree(folder / "custom" / name)
    write_custom_library(folder / "custom")
    options = ("--no-build-isolation", "--no-index", "-w", folder)
    installed.pip("wheel", *options, folder / "custom", **variables)
    shutil.rmtree(folder / "custom")
    (wheel,) = folder.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(folder / "site")
    return wheel


@pytest.fixture(scope="module")
def wheel(installed, tmp_path_factory):
    return library_wheel(installed, tmp_path_factory.mktemp("a wheel"))


def test_the_package_names_nothing_of_the_machine_that_built_it(installed):
    package = installed.site / "opsmith"
    outside = [str(ROOT), str(paths.installed().eigen)]
    for path in [*package.glob("cmake/*"), *package.glob("share/cmake/*")]:
        assert not [place for place in outside if place in path.read_text()], path
    for path in package.rglob("*.so"):
        assert not re.search(r"(RPATH|RUNPATH|NEEDED).*\[/", run("readelf", "-d", path)), path

    code = """if True:
        import json, opsmith
        from opsmith import paths
        assert opsmith.ops.add(1, 2) == 3
        places = [paths.SDK, paths.BUILTIN_SPECS, paths.CMAKE, paths.installed().eigen]
        mapped = [line for line in open("/proc/self/maps") if "protobuf" in line]
        places += [line[line.index("/"):-1] for line in mapped]
        print(json.dumps(list(map(str, places))))
    """
    places = list(map(Path, json.loads(installed.run("-c", code))))
    assert len(places) > 4
    assert all(place.exists() and place.is_relative_to(package) for place in places), places
    assert (package / "share/eigen/Eigen/Core").is_file()
    assert "Mozilla Public License" in (package / "share/licenses/eigen.txt").read_text()


def test_a_librarys_wheel_has_stubs_and_every_level(wheel):
    assert wheel.name == "custom-0.1.0-py3-none-linux_x86_64.whl"
    wanted = ["py.typed", "__init__.pyi", "layers.pyi", *(f"{n}/libops.so" for n in LEVELS)]
    assert {f"custom/{name}" for name in wanted} <= set(zipfile.ZipFile(wheel).namelist())
    loader = wheel.parent / "site/custom/libops.so"
    assert run("nm", "-D", "--defined-only", "-j", loader).split() == ["opsmith_library"]


@pytest.mark.parametrize("limit", ["", "x86-64", *LEVELS])
def test_it_runs_with_no_compiler_at_the_best_level_allowed(installed, wheel, limit):
    allowed = [level for level in runnable_levels() if level <= (limit or LEVELS[-1])]
    printed = installed.run(
        "-c", PROBE, cwd=wheel.parent / "site", PATH="", OPSMITH_MAX_CPU_LEVEL=limit
    )
    assert json.loads(printed) == [ANSWER, int(max(allowed, default=LEVELS[0])[-1])]


def test_a_level_that_is_unknown_or_missing_is_named(installed, wheel, tmp_path):
    printed = installed.run("-c", "import opsmith.ops", check=False, OPSMITH_MAX_CPU_LEVEL="avx2")
    assert "OPSMITH_MAX_CPU_LEVEL is 'avx2', but must be x86-64-v2, " in printed
    ignore = shutil.ignore_patterns(*LEVELS)
    shutil.copytree(wheel.parent / "site/custom", tmp_path / "custom", ignore=ignore)
    printed = installed.run("-c", PROBE, check=False, cwd=tmp_path)
    assert f"cannot load an op library: {tmp_path}/custom/{runnable_levels()[-1]}/" in printed


def test_a_library_for_a_better_cpu_is_refused_before_any_of_it_runs(installed, tmp_path):
    if LEVELS[-1] in runnable_levels():
        pytest.skip("this CPU runs every level")
    library_wheel(installed, tmp_path, OPSMITH_CPU_LEVEL=LEVELS[-1])
    printed = installed.run("-c", PROBE, check=False, cwd=tmp_path / "site")
    assert re.search("'custom' .* was built for x86-64-v4, which this CPU cannot run", printed)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("tool", ["opsmith.build", pytest.param("cmake", marks=pytest.mark.slow)])
def test_after_any_change_the_next_build_equals_a_clean_one(installed, tmp_path, tool):
    own = Environment(tmp_path / "env").borrow_packages()
    for name in ("opsmith", "opsmith_codegen"):
        shutil.copytree(installed.site / name, own.site / name)
    project = cpp_project(tmp_path / "lib", "opsmith_add_library(lib SPECS opdefs)")
    write_library(project, f=unary_spec("f", "3 * x"), g=unary_spec("g", "x", "grad: none"))

    cache = tmp_path / "cache"

    def build():
        if tool == "cmake":
            if not (project / "build").exists():
                configure(own, project)
            run("cmake", "--build", project / "build", "--target", "lib")
            package = project / "build/python/lib"
        else:
            code = "import opsmith; print(opsmith.build().__file__)"
            package = Path(own.run("-c", code, cwd=project, OPSMITH_CACHE_DIR=str(cache))).parent
        return {path.name: path.read_bytes() for path in package.iterdir() if path.is_file()}

    build()
    edit(project / "opdefs/f.yaml", "3 * x", "3 * x\ngrad: {x: 12345.5 * out.grad}")
    (project / "opdefs/g.yaml").rename(project / "opdefs/h.yaml")
    edit(project / "opdefs/h.yaml", "op: g", "op: h")
    built = build()
    assert ("_g.py" in built, "_h.py" in built) == (False, True)
    assert struct.pack("f", 12345.5) in built["libops.so"]

    generator = own.site / "opsmith_codegen"
    edit(generator / "emit/templates/op.py.j2", "# {{ mark }}", "# {{ mark }} A new template.")
    assert b"A new template" in build()["_f.py"]
    edit(generator / "diagnostics.py", '"{self.source.label}:', '"changed/{self.source.label}:')
    built = build()
    assert b"changed/opdefs/f.yaml" in built["libops.so"]

    for folder in (cache, project / "build", project / "generated"):
        shutil.rmtree(folder, ignore_errors=True)
    assert build() == built


def configure(installed, project, *options, check=True):
    """As from a shell in which the environment is not active."""
    root = installed.run("-m", "opsmith", "cmakedir").strip()
    tools = (shutil.which("cmake"), "-GNinja", f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}")
    return run(
        *(*tools, "-S", project, "-B", project / "build", f"-Dopsmith_ROOT={root}", *options),
        "-DCMAKE_DISABLE_FIND_PACKAGE_Eigen3=ON",
        check=check,
        env=os.environ | {"PATH": os.defpath, "OPSMITH_CUDA": "OFF"},
    )


def cpp_project(folder, lines, version="0.1"):
    cmake = f"""\
        cmake_minimum_required(VERSION 3.25)
        project(example LANGUAGES CXX)
        find_package(opsmith {version} REQUIRED)
        {lines}
    """
    return write_files(folder, {"CMakeLists.txt": cmake})


def test_a_cpp_project_finds_it_and_links_only_the_ops_that_it_uses(installed, wheel, tmp_path):
    project = cpp_project(
        tmp_path / "my project",
        """opsmith_add_library(mine SPECS opdefs)
        add_executable(app app.cc)
        target_link_libraries(app PRIVATE opsmith::core mine_static)
        target_link_options(app PRIVATE LINKER:--gc-sections)""",
    )
    app = """\
        #include <cstdio>
        #include "core/eager.h"
        #include "core/registry.h"
        #include "mine/ops/gram.h"
        #include "opsmith/ops/add.h"
        OPSMITH_USE_LIBRARY_OP(mine, gram);
        int main(int, char** argv) {
          const auto x = opsmith::Tensor::from<float>({1, 1}, {3});
          const opsmith::Tensor y = opsmith::ops::add(opsmith::ops::gram(x), x);
          opsmith::Registry& registry = opsmith::Registry::global();
          registry.load(argv[1]);
          std::printf("%g", y.data<float>()[0]);
          for (const auto& type : registry.types()) std::printf(" %s", type.c_str());
        }
    """
    gram = unary_spec("gram", "matmul(x, x)", "grad: none").replace(": T\n", ": T[N, N]\n")
    write_library(project, gram=gram, unused=unary_spec("unused", "x", "grad: none"))
    configure(installed, write_files(project, {"app.cc": app}))
    run("cmake", "--build", project / "build", "--target", "app")
    printed = run(project / "build/app", wheel.parent / "site/custom/libops.so")
    assert printed == "12 custom.probe mine.gram"
    entries = re.findall(r"entries::lib_\w+::op_(\w+)", run("nm", "-C", project / "build/app"))
    assert set(entries) == {"gram", "matmul", "matmul_grad", "add", "add_grad"}
    assert (
        str(installed.site / "opsmith/share/eigen") in (project / "build/build.ninja").read_text()
    )


def test_cmake_names_a_wrong_version_or_level(installed, tmp_path):
    printed = configure(installed, cpp_project(tmp_path, "", version="99"), check=False)
    assert 'requested version "99"' in " ".join(printed.split())
    printed = configure(installed, cpp_project(tmp_path, ""), "-DOPSMITH_CPU_LEVEL=v3", check=False)
    assert "OPSMITH_CPU_LEVEL has 'v3', but must be native, all, or among" in printed


@pytest.mark.slow
def test_programs_and_generated_googletests_build_against_it(installed, tmp_path):
    assert main(["new", str(tmp_path), "--name", "mine"]) == 0
    shutil.copytree(ROOT / "examples/cpp", tmp_path / "cpp")
    lines = """opsmith_add_library(mine SPECS opdefs)
        enable_testing()
        opsmith_add_tests(mine)
        add_subdirectory(cpp)"""
    configure(installed, cpp_project(tmp_path, lines))
    run("cmake", "--build", tmp_path / "build")
    assert "100% tests passed" in run("ctest", "--test-dir", tmp_path / "build", "--no-tests=error")
    run(tmp_path / "build/cpp/train", tmp_path / "model")
    assert (tmp_path / "model/program.pb").is_file()
    assert str(installed.site / "opsmith/lib") in run("ldd", tmp_path / "build/cpp/run_model")
