import os
import shutil
import subprocess
import sys

import pytest

from helpers import ROOT, run_python, unary_spec, write_library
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
        SPEC.replace("\n", "\r"),
        SPEC.replace("\n", "\r\n", 5),
        SPEC.replace("floating", "floating \t").replace("x * scale\n", "x * scale  \n \n\n"),
        "\ufeff" + SPEC,
        SPEC.rstrip("\n"),
        SPEC.replace("floating\n", "floating   # a comment\n").replace(
            "T[*batch, D]", '"T[*batch,D]"'
        ),
        SPEC.replace("1e-5", "0.00001") + "...\n",
    ],
    ids=[
        "crlf",
        "cr",
        "mixed line ends",
        "trailing spaces",
        "bom",
        "no final newline",
        "comments and quotes",
        "other spelling",
    ],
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
    """Only the name by which errors cite it differs."""
    before = generated(library)
    (library / "opdefs/g.yaml").rename(library / "opdefs/g.yml")
    assert generate(library) == 0
    assert generated(library) == {
        p: text.replace(b"g.yaml", b"g.yml") for p, text in before.items()
    }


def test_a_german_locale_changes_nothing(library, tmp_path):
    """The locale is made here, since few machines have it. Its decimal mark is a comma."""
    (tmp_path / "numbers").write_text(
        'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n'
    )
    if not shutil.which("localedef"):
        pytest.skip("there is no localedef")
    command = ["localedef", "-c", "-i", tmp_path / "numbers", tmp_path / "de_DE"]
    subprocess.run(command, capture_output=True, check=False)
    if not (tmp_path / "de_DE/LC_NUMERIC").exists():
        pytest.skip("localedef could not make a locale")
    code = """
        import locale, sys
        from opsmith.cli import main
        locale.setlocale(locale.LC_NUMERIC, "de_DE")
        assert locale.str(0.5) == "0,5"
        sys.exit(main(["generate", "--check", sys.argv[1]]))
    """
    run_python(code, library, env=os.environ | {"LOCPATH": str(tmp_path)})


def test_an_edit_to_one_spec_of_a_hundred(tmp_path):
    write_library(tmp_path, **{f"f{i}": unary_spec(f"f{i}", f"x + {i}") for i in range(99)})
    generate(write_library(tmp_path, user=unary_spec("user", "f7(x) * x")))
    for path in (tmp_path / "generated").rglob("*"):
        os.utime(path, (0, 0))
    generate(write_library(tmp_path, f7=unary_spec("f7", "x + 7", "grad:\n  x: 2 * out.grad\n")))
    touched = {p.stem for p in (tmp_path / "generated").rglob("*.*") if p.stat().st_mtime}
    assert touched == {"f7", "user"}
    assert generate(tmp_path, "--check") == 0


def test_a_renamed_op_leaves_nothing_behind(library, tmp_path):
    (library / "opdefs/h.yaml").unlink()
    generate(write_library(library, k=unary_spec("k", "g(x)")))
    shutil.copytree(library / "opdefs", tmp_path / "clean/opdefs")
    generate(tmp_path / "clean")
    assert generated(library) == generated(tmp_path / "clean")


def test_a_run_that_is_killed_halfway_is_made_good_by_the_next(library):
    before = generated(library)
    write_library(library, g=unary_spec("g", "3 * x"))
    code = """import os, sys
from opsmith.cli import main
replace = os.replace
os.replace = lambda a, b: os._exit(9) if str(b).endswith("h.cc") else replace(a, b)
main(["generate", sys.argv[1]])"""
    assert subprocess.run([sys.executable, "-c", code, library], check=False).returncode == 9
    assert generated(library).keys() > before.keys()
    generate(write_library(library, g=unary_spec("g", "2 * x")))
    assert generated(library) == before


def test_processes_that_generate_at_once(library):
    before = generated(library)
    shutil.rmtree(library / "generated")
    command = [sys.executable, "-m", "opsmith", "generate", library]
    environment = os.environ | {"OPSMITH_CACHE_DIR": str(library / "cache")}
    runs = [subprocess.Popen(command, env=environment) for _ in range(2)]
    assert [run.wait() for run in runs] == [0, 0]
    assert generated(library) == before


def test_a_long_formula_generates(tmp_path):
    steps = "".join("  x = tanh(x) * x\n" for _ in range(500))
    assert generate(write_library(tmp_path, f=unary_spec("f", f"|\n{steps}  out = x"))) == 0


@pytest.mark.parametrize("term", ["b + 1", "b.shape[0]"])
def test_a_callee_may_use_an_absent_input_in_the_branch_not_taken(term, tmp_path):
    callee = unary_spec("g", f"x + (7 if b is None else {term})")
    callee = callee.replace("x: T\n", "x: T\n  b: T | None\n")
    assert generate(write_library(tmp_path, f=unary_spec("f", "g(x)"), g=callee)) == 0
    assert "// out = x + 7\n" in (tmp_path / "generated/ops/f.cc").read_text()


@pytest.mark.parametrize(("to", "casts"), [("bfloat16", 0), ("float16", 1)])
def test_a_cast_to_the_outputs_own_dtype_is_left_to_the_store(to, casts, tmp_path):
    text = unary_spec("f", f"cast(x * 3, {to})", "grad: none").replace("out: T", "out: bfloat16")
    generate(write_library(tmp_path, f=text))
    assert (tmp_path / "generated/ops/f.cc").read_text().count("simd::cast<") == casts
