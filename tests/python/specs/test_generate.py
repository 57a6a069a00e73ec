import os
import subprocess
import sys

import pytest

from helpers import ROOT, unary_spec, write_library
from opsmith.cli import main

SPEC = """\
op: f
doc: Größe, 中文.
types:
  T: floating
inputs:
  x: T[*batch, D]
attrs:
  eps: float = 1e-5
outputs:
  out: T[*batch, D]
formula: |
  scale = rsqrt(mean(x * x, -1, keepdims=True) + eps)
  out = x * scale
"""


def generated(library):
    folder = library / "generated"
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def generate(library, *options):
    return main(["generate", str(library), *options])


@pytest.fixture
def library(tmp_path):
    write_library(tmp_path / "lib", f=SPEC, g=unary_spec("g", "2 * x"), h=unary_spec("h", "g(x)"))
    assert generate(tmp_path / "lib") == 0
    return tmp_path / "lib"


def test_the_committed_code_is_current():
    assert generate(ROOT, "--check") == 0


def test_each_op_gets_every_kind_of_file(library):
    names = {str(path) for path in generated(library)}
    kinds = (
        "ops/{}.h",
        "ops/{}.cc",
        "python/_{}.py",
        "tests/{}_test.cc",
        "tests/test_{}.py",
        "docs/{}.md",
    )
    assert {kind.format("f") for kind in kinds} <= names


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        (lambda lib: write_library(lib, g=unary_spec("g", "3 * x")), "+// out = 3 * x"),
        (lambda lib: (lib / "generated/ops/g.h").write_text("edited"), "-edited"),
        (lambda lib: (lib / "generated/docs/g.md").unlink(), "g.md: missing"),
        (lambda lib: (lib / "opdefs/h.yaml").unlink(), "h.cc: orphaned"),
    ],
    ids=["stale", "edited", "missing", "orphaned"],
)
def test_check_prints_a_diff_and_changes_nothing(library, change, shown, capsys):
    assert generate(library, "--check") == 0
    change(library)
    before = generated(library)
    assert generate(library, "--check") == 1
    assert shown in capsys.readouterr().out
    assert generated(library) == before
    assert generate(library) == 0
    assert generate(library, "--check") == 0


def test_an_edit_rewrites_only_that_op_and_its_users(library):
    for path in (library / "generated").rglob("*"):
        os.utime(path, (0, 0))
    write_library(library, g=unary_spec("g", "3 * x"))
    generate(library)
    touched = {p.name for p in (library / "generated").rglob("*.*") if p.stat().st_mtime}
    assert touched == {f"{op}.{kind}" for op in "gh" for kind in ("cc", "cu", "md")}


def test_a_file_that_opsmith_did_not_write_is_left_alone(library):
    (library / "generated/ops/notes.txt").write_text("mine")
    (library / "opdefs/h.yaml").unlink()
    generate(library)
    assert sorted(path.name for path in (library / "generated/ops").iterdir()) == [
        "f.cc",
        "f.cu",
        "f.h",
        "g.cc",
        "g.cu",
        "g.h",
        "notes.txt",
    ]


def test_a_mistake_leaves_the_generated_code_as_it_was(library):
    before = generated(library)
    write_library(library, g=unary_spec("g", "2 *"))
    assert generate(library) == 1
    assert generated(library) == before


@pytest.mark.parametrize(
    "saved",
    [
        SPEC.replace("\n", "\r\n"),
        "\ufeff" + SPEC,
        SPEC.rstrip("\n"),
        SPEC.replace("floating\n", "floating   # a comment\n").replace(
            "T[*batch, D]", '"T[*batch,D]"'
        ),
        SPEC.replace("1e-5", "0.00001") + "...\n",
    ],
    ids=["crlf", "bom", "no final newline", "comments and quotes", "other spelling"],
)
def test_a_spec_as_people_save_it_gives_the_same_bytes(library, saved):
    before = generated(library)
    (library / "opdefs/f.yaml").write_bytes(saved.encode())
    (library / "opdefs/._f.yaml").write_bytes(b"\x00\x05left by an archiver")
    generate(library)
    assert generated(library) == before


def test_the_folder_the_locale_and_the_hash_seed_change_nothing(library, tmp_path):
    before = generated(library)
    moved = library.rename(tmp_path / "größere Ordner")
    settings = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONHASHSEED": "7"}
    command = [sys.executable, "-m", "opsmith", "generate"]
    subprocess.run(command, cwd=moved, env=os.environ | settings, check=True)
    assert generated(moved) == before


def test_the_lets_of_two_callees_with_one_name_come_in_one_order(tmp_path):
    formula = "x * max(x, 0, keepdims=True) * sum(x, [0, 1], keepdims=True)"
    write_library(tmp_path, f=unary_spec("f", formula, "grad: none"))
    generate(tmp_path)
    command = [sys.executable, "-m", "opsmith", "generate", "--check"]
    for seed in "123":
        subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": seed}, check=True)


def test_a_spec_may_end_in_yml(library):
    (library / "opdefs/g.yaml").rename(library / "opdefs/g.yml")
    assert generate(library) == 0
    assert b"opdefs/g.yml:1" in (library / "generated/ops/g.cc").read_bytes()


def test_a_long_formula_generates(tmp_path):
    steps = "".join("  x = tanh(x) * x\n" for _ in range(500))
    assert generate(write_library(tmp_path, f=unary_spec("f", f"|\n{steps}  out = x"))) == 0


@pytest.mark.parametrize("term", ["b + 1", "b.shape[0]"])
def test_a_callee_may_use_an_absent_input_in_the_branch_not_taken(term, tmp_path):
    callee = unary_spec("g", f"x + (7 if b is None else {term})")
    callee = callee.replace("x: T\n", "x: T\n  b: T | None\n")
    assert generate(write_library(tmp_path, f=unary_spec("f", "g(x)"), g=callee)) == 0
    assert "// out = x + 7\n" in (tmp_path / "generated/ops/f.cc").read_text()
