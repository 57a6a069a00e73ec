"""Each diagnostic of the generator is given, at the right place, for some bad spec."""

import ast
import contextlib
import io
import sys
from pathlib import Path

import pytest

import opsmith_codegen
from helpers import unary_spec, write_library
from opsmith.cli import main
from opsmith_codegen.diagnostics import Mistake
from opsmith_codegen.reader import advice
from specs.bad_specs import CASES, WHOLE

GENERATOR = Path(opsmith_codegen.__file__).parent
# These speak of other files than specs, and the tests of building and of `diff` have them.
ELSEWHERE = ("changes", "settings.py", "sources.py")


class Run:
    """`opsmith check` on one case. `lines` are those of the generator that made its mistakes."""

    def __init__(self, files, folder):
        self.lines = set()
        (folder / "opdefs").mkdir()
        for name, text in (files if isinstance(files, dict) else {"f": files}).items():
            path = folder / f"opdefs/{name}.yaml"
            if text is None:
                path.symlink_to("nowhere")
                self.place = f"{path}:1:1"
                continue
            path.write_bytes(text.replace("«", "").encode(errors="surrogateescape"))
            if "«" in text:
                before = text[: text.index("«")].split("\n")
                self.place = f"{path}:{len(before)}:{len(before[-1]) + 1}"
        original = Mistake.__init__

        def record(*args):
            frame = sys._getframe(1)
            for caller in (frame, frame.f_back):
                self.lines.add((caller.f_code.co_filename, caller.f_lineno))
            original(*args)

        with (
            pytest.MonkeyPatch.context() as patch,
            contextlib.redirect_stderr(io.StringIO()) as error,
        ):
            patch.setattr(Mistake, "__init__", record)
            if "primitive: elementwise" in str(files) and "add" in files:
                patch.setattr("opsmith.paths.BUILTIN_SPECS", folder / "opdefs")
            self.status = main(["check", str(folder)])
        self.message = error.getvalue()


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return [Run(case[0], tmp_path_factory.mktemp("bad")) for case in CASES]


@pytest.mark.parametrize("index", range(len(CASES)), ids=[case[1] for case in CASES])
def test_a_mistake_is_reported_where_it_is(index, runs):
    run, (_, phrase, *notes) = runs[index], CASES[index]
    assert run.status == 1
    there = [line for line in run.message.splitlines() if line.startswith(f"{run.place}: error: ")]
    assert any(phrase in line for line in there), run.message
    for note in notes:
        assert note in run.message


def test_no_diagnostic_lacks_a_case(runs):
    reached = set().union(*(run.lines for run in runs))
    calls = [
        (path, node)
        for path in sorted(GENERATOR.rglob("*.py"))
        if path.relative_to(GENERATOR).parts[0] not in ELSEWHERE
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Call) and ast.unparse(node.func).lower().endswith("mistake")
    ]
    assert len(calls) > 100
    untested = [
        f"{path.relative_to(GENERATOR)}:{call.lineno}"
        for path, call in calls
        if not any((str(path), line) in reached for line in range(call.lineno, call.end_lineno + 1))
    ]
    assert not untested, f"add a case to bad_specs.py for {', '.join(untested)}"


def test_no_advice_on_yaml_lacks_a_case(runs):
    printed = "".join(run.message for run in runs)
    for _, note in advice.TRAPS:
        assert all(part in printed for part in note.split(r"\1")), note


def check(path, capsys):
    assert main(["check", str(path)]) == 1
    return capsys.readouterr().err


def test_the_source_line_is_shown_with_the_mistake_underlined(tmp_path, capsys):
    write_library(tmp_path, f=unary_spec("f", "2 * xx"))
    assert check(tmp_path, capsys).splitlines()[1:] == [
        "    8 | formula: 2 * xx",
        "      |              ^~",
        "note: did you mean the input 'x'?",
    ]


def test_the_mistakes_of_all_files_come_together(tmp_path, capsys):
    many = "op: f\ntypes:\n  T: flaoting\ninputs:\n  for: T\n"
    many += "attrs:\n  k: int = a\nbogus: 1\nformula: x\n"
    write_library(tmp_path, f=many, g=unary_spec("g", "nope(x)"), h=unary_spec("h", "x"))
    assert check(tmp_path, capsys).count(": error: ") == 5


def test_a_callee_with_a_mistake_is_not_blamed_on_its_caller(tmp_path, capsys):
    write_library(tmp_path, f=unary_spec("f", "g(x)"), g=unary_spec("g", "x + y"))
    message = check(tmp_path, capsys)
    assert message.count(": error: ") == 1
    assert "g.yaml:8:14" in message


def test_a_path_with_no_specs(tmp_path, capsys):
    assert "no such file or folder" in check(tmp_path / "missing", capsys)
    assert "a folder with the specs in its opdefs/" in check(tmp_path, capsys)
    (tmp_path / "opdefs").mkdir()
    assert "there are no .yaml specs here" in check(tmp_path, capsys)


def test_a_message_that_quotes_a_spec_stays_one_short_line(tmp_path, capsys):
    write_library(tmp_path, f=WHOLE + 'version: "\\e[2J\\n' + "9" * 9999 + '"\n')
    first = check(tmp_path, capsys).splitlines()[0]
    assert r"but got '\x1b[2J\n999" in first
    assert len(first) < len(str(tmp_path)) + 400
