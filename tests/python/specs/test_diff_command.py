"""`opsmith diff` on git refs, its formats, and the file of accepted changes."""

import json
import subprocess

import pytest

from helpers import unary_spec, write_files, write_library
from opsmith.cli import main

DOUBLE, TRIPLE = unary_spec("f", "2 * x"), unary_spec("f", "3 * x")
CHANGED = "opdefs/f.yaml:8:10: error: f: the formula gives another 'out'"


def git(*args):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.org", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *args], check=True, capture_output=True)


def commit(tag):
    git("add", "-A")
    git("commit", "--allow-empty", "-m", tag)
    git("tag", tag)


@pytest.fixture
def lib(tmp_path, monkeypatch):
    """A repository with no library at v0, and one in lib/ at v1."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)
    git("init")
    commit("v0")
    write_files(tmp_path, {".gitattributes": "*.yaml export-ignore\n"})
    write_library(tmp_path / "lib", f=DOUBLE, g=unary_spec("g", "x"))
    commit("v1")
    return tmp_path / "lib"


@pytest.fixture
def diff(capsys):
    def run(status, *args):
        assert main(["diff", *args]) == status
        return "".join(capsys.readouterr())

    return run


def test_each_way_to_name_the_sides(lib, diff, monkeypatch):
    assert diff(0, "v1", "lib") == "no change of meaning\n"
    assert diff(0, "v0", "lib").count("[op-added]") == 2
    assert diff(1, "v1", "v0", "lib").count("[op-removed]") == 2
    write_library(lib, f=TRIPLE)
    commit("v2")
    for sides in (["v1", "lib"], ["v1", "v2", "lib"], ["v1:lib", "v2:lib"], ["v1", "lib/opdefs"]):
        assert diff(1, *sides).startswith(f"lib/{CHANGED}")
    assert diff(1, "v1", "lib/opdefs/f.yaml").startswith(f"lib/{CHANGED}")
    assert diff(0, "v1", "lib/opdefs/g.yaml") == "no change of meaning\n"
    monkeypatch.chdir(lib)
    (lib / "v1").mkdir()
    for sides in (["v1"], ["HEAD~1", "HEAD"], ["v1:lib", "."], ["v1:./", "v2"]):
        assert diff(1, *sides).startswith(CHANGED)


def test_moved_linked_and_oddly_named_files(lib, diff, tmp_path):
    (lib / "opdefs/f.yaml").rename(lib / "opdefs/größer [1].yml")
    (lib / "opdefs/g.yaml").rename(tmp_path / "shared.yaml")
    (lib / "opdefs/g.yaml").symlink_to("../../shared.yaml")
    commit("v2")
    assert diff(0, "v1", "v2", "lib") == "no change of meaning\n"
    assert diff(0, "v1", "lib/opdefs/größer [1].yml") == "no change of meaning\n"


def test_two_spec_files(tmp_path, diff):
    write_files(tmp_path, {"a.yaml": DOUBLE, "b.yaml": TRIPLE})
    assert "[formula-changed]" in diff(1, str(tmp_path / "a.yaml"), str(tmp_path / "b.yaml"))


def test_a_side_that_cannot_be_read_is_no_verdict(lib, diff, tmp_path):
    assert "'v9' is neither a spec, a library's folder nor a git ref" in diff(2, "v9", "lib")
    assert "nor a git ref" in diff(2, "--", "--output=x", "lib")
    assert "neither v0 nor v1 has any specs at ." in diff(2, "v0", "v1")
    assert "has the spec lib/opdefs/h.yaml" in diff(2, "v0", "v1", "lib/opdefs/h.yaml")
    assert "is outside the git repository" in diff(2, "v1:../..", "lib")
    write_library(lib, f=unary_spec("f", "y"))
    commit("v2")
    assert diff(2, "v1", "v2", "lib").startswith("v2:lib/opdefs/f.yaml:8:10: error: unknown name")
    (lib / "opdefs/h.yaml").symlink_to("nowhere")
    commit("v3")
    assert "this link leads to no file" in diff(2, "v1", "v3", "lib")


def test_an_accepted_change_is_allowed_once(lib, diff):
    (lib / "opdefs/g.yaml").unlink()
    write_library(lib, f=TRIPLE)
    accepted = lib / "accepted-changes.txt"
    accepted.write_bytes(b"\xef\xbb\xbf# Notes\r\n\r\ng op-removed: unused\r\n")
    printed = diff(1, "v1", "lib")
    assert "lib/opdefs/g.yaml:1:5: warning: g: the op was removed" in printed
    assert "(allowed: accepted-changes.txt: unused)" in printed
    accepted.write_text("g op-removed: unused\nf formula-changed: a mistake\n")
    diff(0, "v1", "lib")
    commit("v2")
    write_library(lib, f=DOUBLE)
    diff(1, "v2", "lib")


@pytest.mark.parametrize(
    ("line", "phrase"),
    [("g op-removed", "a colon and a reason"), ("g op-remove: x", "did you mean 'op-removed'?")],
)
def test_a_bad_line_of_accepted_changes(line, phrase, lib, diff):
    (lib / "accepted-changes.txt").write_text(f"\n{line}\n")
    printed = diff(2, "v1", "lib")
    assert printed.startswith("lib/accepted-changes.txt:2:1: error: ")
    assert phrase in printed


def test_json(lib, diff):
    write_library(lib, f=TRIPLE + "version: 2\n")
    result = json.loads(diff(0, "v1", "lib", "--format", "json"))
    assert result["ok"] is True
    assert result["changes"][1] == {
        "op": "f",
        "rule": "formula-changed",
        "level": "warning",
        "breaks": ["saved programs", "callers"],
        "allowed_by": "its version was raised",
        "message": "the formula gives another 'out'",
        "file": "lib/opdefs/f.yaml",
        "line": 8,
        "column": 10,
    }


def test_a_specs_text_cannot_forge_an_annotation(lib, diff, monkeypatch, tmp_path):
    (lib / "opdefs/f.yaml").unlink()
    check = 'checks:\n  - "(x.rank % 2\\r== 1)"\n'
    write_library(lib, **{"a,b:c\n::d%": DOUBLE + check})
    monkeypatch.chdir(lib)
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path))
    first, *rest = diff(1, "v1", "--format", "github").splitlines()
    assert first == (
        "::error file=lib/opdefs/a%2Cb%3Ac%0A%3A%3Ad%25.yaml,line=10,col=5,title=check-added::"
        "f: it now needs `(x.rank %25 2%0D== 1)`; breaks saved programs, callers"
    )
    assert not any(line.startswith("::") for line in rest + diff(1, "v1").splitlines())
