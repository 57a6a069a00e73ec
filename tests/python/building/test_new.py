"""`opsmith new` and `opsmith add`."""

import json
import os
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import yaml

import opsmith
from environments import run
from helpers import unary_spec, write_files, write_library
from opsmith.cli import main


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def library(tmp_path, monkeypatch):
    folder = tmp_path / "größe #1" / "my-ops"
    assert main(["new", str(folder)]) == 0
    monkeypatch.chdir(folder)
    return folder


def test_a_new_library_and_its_added_ops_pass_as_they_stand(library, capsys):
    assert main(["generate", "--check"]) == 0
    assert main(["add", "plain"]) == 0
    assert main(["add", "by_hand", str(library), "--kernel"]) == 0
    assert {path.name for path in Path("kernels").iterdir()} == {"by_hand.cc", "running_sum.cc"}
    assert main(["test"]) == 0
    assert "4 passed, 0 failed" in capsys.readouterr().out
    lib = opsmith.build()
    assert lib.by_hand([3.0]) == lib.plain([3.0]) == 9
    assert lib.running_sum([[1.0, 2, 3], [4, 5, 6]]).tolist() == [[1, 3, 6], [4, 9, 15]]
    assert opsmith.vjp(lib.softplus, ([0.0],), ([1.0],)) == (0.5,)


def test_the_workflow_catches_stale_files_and_breaking_changes(library):
    workflow = yaml.safe_load(Path(".github/workflows/ci.yml").read_text())
    *_, generate, diff, test = (step.get("run") for step in workflow["jobs"]["test"]["steps"])
    assert test == "opsmith test"
    run("git", "init", "-q")
    run("git", "add", "-A")
    run("git", "-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-qm.")

    def step(script, base="HEAD", check=True):
        path = f"{Path(sys.executable).parent}:{os.defpath}"
        return run(
            "bash", "-ec", script, check=check, env=os.environ | {"BASE": base, "PATH": path}
        )

    step(diff)
    spec = Path("opdefs/softplus.yaml")
    spec.write_text(spec.read_text().replace("beta: float = 1", "beta: float = 2"))
    assert "is not current" in step(generate, check=False)
    assert "::error file=opdefs/softplus.yaml" in step(diff, check=False)
    step(diff, base="0" * 40)


def test_the_editor_is_given_a_schema_that_the_specs_meet(library):
    ((file, patterns),) = json.loads(Path(".vscode/settings.json").read_text())[
        "yaml.schemas"
    ].items()
    assert main(["add", "f", "--kernel"]) == 0
    specs = [path for pattern in patterns for path in library.glob(pattern)]
    assert len(specs) == 3
    for spec in specs:
        jsonschema.validate(yaml.safe_load(spec.read_text()), json.loads(Path(file).read_text()))


def test_a_kernel_is_added_to_a_spec_with_the_signatures_that_it_promises(tmp_path):
    spec = """\
        op: default
        types: {T: [float32], I: index}
        inputs: {x: T, ids: I}
        outputs: {out: "T[*x.shape]"}
        kernel: [cpu, cuda]
        grad_kernel: {devices: [cpu], saves: [ids]}
    """
    write_files(tmp_path, {"opdefs/family/default.yaml": spec})
    assert main(["add", "default", str(tmp_path), "--kernel"]) == 0
    assert "const CudaContext& ctx" in (tmp_path / "kernels/default.cu").read_text()
    with pytest.raises(opsmith.CheckError, match="default: its CPU kernel has not been written"):
        opsmith.build(tmp_path, cuda=False).default(np.float32([1]), [0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["add", "softplus"], "is there already, in opdefs/softplus.yaml"),
        (["add", "softplus", "--kernel"], "promises no kernel"),
        (["add", "running_sum", "--kernel"], "has its file already"),
        (["add", "SoftPlus"], "too like that of the op in opdefs/softplus.yaml"),
        (["add", "softplus_grad"], "softplus_grad"),
        (["add", "torch"], "'torch'"),
        (["add", "lambda"], "is a Python keyword"),
        (["add", "../up"], "'../up' cannot be a name"),
        (["add", "f\nformula: x"], "cannot be a name"),
        (["add", "f", "kernels"], "kernels is no library"),
        (["new", "."], "opdefs is there already"),
        (["new", "json"], "Python has a module of that name"),
        (["new", "torch"], "Python has a module of that name"),
        (["new", "class"], "that is a Python keyword"),
        (["new", "install"], "CMake has a target of that name"),
        (["new", "3d"], "cannot be called '3d'"),
        (["new", "x", "--name", "a)\nb"], "cannot be called"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(library, capsys, arguments, message):
    before = contents(library)
    assert main(arguments) == 1
    assert message in capsys.readouterr().err
    assert contents(library) == before


def test_no_file_is_replaced(tmp_path, capsys):
    write_files(tmp_path, {"README.md": "mine", "notes.txt": "mine"})
    before = contents(tmp_path)
    assert main(["new", str(tmp_path), "--name", "mine"]) == 1
    assert f"it would replace {tmp_path / 'README.md'}" in capsys.readouterr().err
    assert contents(tmp_path) == before

    write_files(write_library(tmp_path, f=unary_spec("f", "x")), {"kernels/deep/g.cc": "// Mine."})
    assert main(["add", "g", str(tmp_path), "--kernel"]) == 0
    assert [path.read_text() for path in tmp_path.rglob("g.cc")] == ["// Mine."]


@pytest.mark.parametrize(
    ("record", "installs", "dependencies"),
    [
        (None, "opsmith~=1.2.3", ["opsmith~=1.2.3"]),
        ({"url": "file:///here/opsmith.whl"}, "${{ vars.OPSMITH }}", []),
        ({"url": 'https://a.example/"o.whl'}, 'opsmith @ https://a.example/"o.whl', []),
        (
            {"url": "https://a.example/o", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "opsmith @ git+https://a.example/o@abc",
            [],
        ),
    ],
)
def test_opsmith_is_asked_for_where_it_came_from(
    tmp_path, monkeypatch, record, installs, dependencies
):
    files = {"METADATA": "Name: opsmith\nVersion: 1.2.3\n"}
    files |= {"direct_url.json": json.dumps(record)} if record else {}
    installed = metadata.PathDistribution(write_files(tmp_path / "dist-info", files))
    monkeypatch.setattr(metadata, "distribution", lambda _: installed)
    assert main(["new", str(tmp_path / "lib")]) == 0
    project = tomllib.loads((tmp_path / "lib/pyproject.toml").read_text())["project"]
    assert project["dependencies"] == dependencies
    workflow = yaml.safe_load((tmp_path / "lib/.github/workflows/ci.yml").read_text())
    steps = {step.get("name"): step for step in workflow["jobs"]["test"]["steps"]}
    assert steps["Install opsmith"]["env"]["OPSMITH"] == installs
    assert ("Install what building opsmith needs" in steps) == (
        record is not None and not installs.endswith(".whl")
    )
