"""Real wheels, installed by pip in new environments. build-release/ is kept for the next run."""

import json
import os
import re
import shutil
import sys
import sysconfig
import tarfile
import zipfile
from pathlib import Path

import pytest

import emulated_pc
import replay
from environments import IS_X86, LEVELS, Environment, run, runnable_levels
from helpers import ROOT, unary_spec, write_files

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not IS_X86, reason="it is for x86-64")]
PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check")
# At the depth of build/, so that ccache finds the same relative paths.
BUILD_FOLDER = "-Cbuild-dir=build-release"


def new_environment(folder, *install, **variables):
    environment = Environment(folder)
    run(*PIP, "--python", environment.python, "install", "pip")
    environment.pip("install", *install, **variables)
    return environment


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    if given := os.environ.get("OPSMITH_TEST_WHEEL"):
        return Path(given).absolute()
    folder = tmp_path_factory.mktemp("dist")
    options = ("--no-deps", "--no-build-isolation", BUILD_FOLDER, "-w", folder)
    run(*PIP, "wheel", *options, ROOT, env=os.environ | {"OPSMITH_CUDA": "OFF"})
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def user(wheel, tmp_path_factory):
    """It has only what the wheel asks for."""
    return new_environment(tmp_path_factory.mktemp("user"), wheel)


@pytest.fixture(scope="module")
def with_hosts(wheel, tmp_path_factory):
    environment = Environment(tmp_path_factory.mktemp("hosts"))
    run(*PIP, "--python", environment.python, "install", "--no-deps", wheel)
    return environment.borrow_packages()


def builds_an_op(environment, folder):
    write_files(folder, {"f.yaml": unary_spec("f", "sum(matmul(x, x))")})
    code = "import opsmith; print(opsmith.build('f.yaml').f([[3.0]]), opsmith.__file__)"
    return environment.run("-c", code, cwd=folder).startswith(f"9.0 {environment.site}")


def test_the_wheel_has_each_binary_at_each_level_and_no_path_of_this_machine(wheel):
    archive = zipfile.ZipFile(wheel)
    names = archive.namelist()
    by_level = [{n.replace(level, "") for n in names if level in n} for level in LEVELS]
    assert by_level[0] == by_level[1] == by_level[2]
    assert {"opsmith/ops//libops.so", "opsmith/lib//libopsmith_core.a"} < by_level[0]
    places = [str(ROOT).encode(), b"/usr/include/eigen3", sys.prefix.encode()]
    assert not [n for n in names if any(place in archive.read(n) for place in places)]


def test_a_new_library_goes_from_nothing_to_a_typed_wheel_that_needs_no_compiler(user, tmp_path):
    assert not {"torch", "jax", "onnx", "onnxruntime"} & {p.name for p in user.site.iterdir()}
    library = tmp_path / "my_ops"
    run(user.folder / "bin/opsmith", "new", library)
    assert "2 passed, 0 failed" in run(user.folder / "bin/opsmith", "test", cwd=library)
    snippet = re.search(r"(?s)```python\n(.*?)```", (library / "README.md").read_text())[1]
    user.pip("wheel", "-w", tmp_path, library)
    shutil.rmtree(library)
    user.pip("install", *tmp_path.glob("my_ops-*.whl"))
    for level in runnable_levels():
        assert "[[1. 3. 6.]]" in user.run("-c", snippet, PATH="", OPSMITH_MAX_CPU_LEVEL=level)

    write_files(tmp_path, {"use.py": f"{snippet}my_ops.softplus(x, beta='sharp')\n"})
    mypy = (sys.executable, "-m", "mypy", "--strict", "--python-executable", user.python, "use.py")
    report = run(*mypy, check=False, cwd=tmp_path)
    assert re.findall(r"error: (Argument \S+|.*)", report) == ['Argument "beta"'], report


@pytest.mark.parametrize("level", LEVELS)
def test_every_built_in_op_conforms_at_each_level(user, level):
    if level not in runnable_levels():
        pytest.skip("this CPU cannot run it, so only the emulated one tests it")
    show = "import opsmith; print(opsmith.cpu_level())"
    assert user.run("-c", show, OPSMITH_MAX_CPU_LEVEL=level) == f"{level}\n"
    specs = user.site / "opsmith/share"
    assert " 0 failed" in user.run("-m", "opsmith", "test", specs, OPSMITH_MAX_CPU_LEVEL=level)


@pytest.mark.parametrize("level", LEVELS)
def test_each_host_runs_from_the_wheel_at_each_level(with_hosts, level):
    if level not in runnable_levels():
        pytest.skip("this CPU cannot run it")
    for host in ("torch", "jax", "onnx", "onnxruntime"):
        pytest.importorskip(host)
    script = Path(replay.__file__).with_name("beside_hosts.py")
    printed = with_hosts.run(script, "hosts", OPSMITH_MAX_CPU_LEVEL=level)
    assert f"right on {level}" in printed


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    path = tmp_path_factory.mktemp("calls") / "calls.pickle"
    return path, replay.record(path)


def replayed(count, level):
    return f"{count} calls on {level} with ['{level}']; wrong: []"


needs_qemu = pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="it needs qemu-user")


@needs_qemu
@pytest.mark.parametrize(("cpu", "level"), [("Nehalem", LEVELS[0]), ("Haswell", LEVELS[1])])
def test_an_older_cpu_picks_its_level(user, calls, cpu, level):
    printed = run("qemu-x86_64", "-cpu", cpu, user.python, replay.__file__, calls[0])
    assert replayed(calls[1], level) in printed


@needs_qemu
def test_a_cpu_below_every_level_is_told_so(user):
    command = ("qemu-x86_64", "-cpu", "core2duo", user.python, "-c", "import opsmith._core")
    assert "built for x86-64-v2, which this CPU cannot run" in run(*command, check=False)


def test_a_cpu_with_avx512_picks_its_level(user, calls, tmp_path):
    if missing := emulated_pc.missing():
        pytest.skip(f"it needs {', '.join(missing)}")
    script = shutil.copy(replay.__file__, tmp_path)
    stdlib = Path(sysconfig.get_path("stdlib"))
    paths = [p for p in stdlib.iterdir() if not re.match(r"test$|config-|.*-packages", p.name)]
    paths += [user.site / name for name in ("numpy", "numpy.libs", "ml_dtypes", "opsmith")]
    paths += [Path(sys.executable).resolve(), Path(script), calls[0]]
    python = f"PYTHONPATH={user.site} OPENBLAS_NUM_THREADS=1 {Path(sys.executable).resolve()}"
    printed = emulated_pc.run_script(tmp_path, f"{python} {script} {calls[0]}", paths)
    assert replayed(calls[1], LEVELS[2]) in printed


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run("git", "init", "-q", cwd=folder)
    run("git", "add", "-A", cwd=folder)
    run("git", "-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-qm.", cwd=folder)
    return folder


def test_it_installs_from_its_sdist(tmp_path):
    code = "import sys, scikit_build_core.build as b; b.build_sdist(sys.argv[1])"
    run(sys.executable, "-c", code, tmp_path, cwd=ROOT)
    (sdist,) = tmp_path.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        assert not [
            n for n in archive.getnames() if re.search(r"/(build|\.venv|\.onnx\w+|Eigen)/", n)
        ]
    user = new_environment(tmp_path / "env", BUILD_FOLDER, sdist, OPSMITH_CPU_LEVEL="native")
    assert builds_an_op(user, tmp_path)


def test_it_installs_from_a_git_url(repository, tmp_path):
    url = f"opsmith @ git+{repository.as_uri()}"
    user = new_environment(tmp_path / "env", BUILD_FOLDER, url, OPSMITH_CPU_LEVEL="native")
    origin = json.loads(next(user.site.glob("opsmith-*/direct_url.json")).read_text())
    assert origin["vcs_info"]["vcs"] == "git"
    assert builds_an_op(user, tmp_path)
