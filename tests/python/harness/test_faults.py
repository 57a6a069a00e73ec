"""Every fault that is planted in a library is caught, for the right reason, in a small case."""

import re
from xml.etree import ElementTree

import pytest

import opsmith
from helpers import ROOT, run_python, write_library
from opsmith import cli
from opsmith.builder import read_library
from opsmith.testing import Conformance, Options, check_library
from quick_builds import quick_builds

FOLDER = ROOT / "tests/python/libraries/faults"

# The check that fails, the kind of failure, part of its message, and the shrunk arguments.
FAULTS = {
    "changed_input": ("values", "input changed", "wrote to x", r"x=float32\[1\]"),
    "dropped_nan": ("values", "lost NaN", "is 0.0, but should be nan", r"x=float32\[1\]"),
    "half_accumulator": ("values", "wrong value", "out is", r"x=float16\[\d\d?\d?\]"),
    "hidden_state": ("values", "not repeatable", "two equal calls", r"x=float32\[\d\]"),
    "ignored_broadcast": ("values", "crash", "SIGSEGV", r"x=broadcast float32\[2\]"),
    "ignored_strides": ("values", "wrong value", "out[", r"x=transposed float32\[2, [23]\]"),
    "narrow_index": ("values", "wrong value", "out[32768]", r"x=float32\[32769\]"),
    "never_empty": ("values", "crash", "SIGABRT", r"x=float32\[0\]"),
    "overflowing_sigmoid": ("values", "wrong value", "is nan, but should be 1", r"x=float32\[\d\]"),
    "overread": ("values", "crash", "read past the end", r"x=float32\[1\]"),
    "overrun": ("values", "overrun", "past the end of out", r"x=float32\[1\]"),
    "paired_gradient": ("gradients", "gradient subset", "only x_grad and y_grad", r".*\[1\]"),
    "permuted_gradient": ("gradients", "wrong gradient", "gradient of x[0]", r"x=float32\[2\]"),
    "race": ("values", "race", "in two orders", r"x=float32\[2\]"),
    "short_scratch": ("values", "overrun", "end of its scratch memory", r"x=float32\[1\]"),
    "single_precision": ("values", "wrong value", "out[", r"x=float64\[\d\]"),
    "skipped_tail": ("values", "unwritten", "did not write out[8]", r"x=float32\[9\]"),
    "sparse_gradient": ("gradients", "unwritten", "did not write x_grad[", r"x=float32\[\d\]"),
    "steep_gradient": ("gradients", "wrong gradient", "gradient of x[0]", r"x=float32\[1\]"),
    "uncleared_scratch": ("values", "stray read", "before writing it", r"x=float32\[4\]"),
}

RUN_SNIPPETS = """
    import sys
    from opsmith.testing.child import run_apart

    for code in sys.argv[1:]:
        try:
            print(run_apart(lambda: exec(code, {}), 100))
        except AssertionError as fault:
            print(fault.kind)
"""


@pytest.fixture(scope="module")
def library(_private_cache):
    with quick_builds():
        yield read_library(FOLDER)


@pytest.fixture(scope="module")
def report(library):
    return check_library(library, Options(seed=0, examples=8, ops=list(FAULTS), devices=["cpu"]))


def failures(report, name):
    return {r.task.check: r.failure for r in report.results if r.failure and r.task.op == name}


def command(*arguments):
    return cli.main(["test", str(FOLDER), "--device=cpu", "--no-hosts", *map(str, arguments)])


def test_no_fault_is_left_out(library):
    assert {op.name for op in library.ops} == {*FAULTS, "endless", "shared_scratch"}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_caught_and_shrunk(report, name):
    check, kind, message, arguments = FAULTS[name]
    found = failures(report, name)
    assert list(found) == [check]
    assert found[check].kind == kind
    assert message in found[check].message
    assert re.fullmatch(rf"{name}\({arguments}\)", found[check].call)


def test_the_mended_twins_pass(library, monkeypatch, capsys):
    monkeypatch.setenv("MENDED", "1")
    assert command("--examples", 8, "--seed", 0) == 0
    assert f"{len(library.ops)} passed, 0 failed" in capsys.readouterr().out


def test_each_snippet_fails_in_the_same_way(report):
    failed = [result.failure for result in report.results if result.failure]
    assert {"op.replay(", "op.redraw("} <= {line for f in failed for line in f.snippet.split("\n")}
    printed = run_python(RUN_SNIPPETS, *(failure.snippet for failure in failed))
    assert printed.splitlines() == [failure.kind for failure in failed]


def test_a_snippet_passes_once_the_fault_is_mended(report, monkeypatch):
    monkeypatch.setenv("MENDED", "1")
    for name in ("dropped_nan", "narrow_index", "paired_gradient"):
        (failure,) = failures(report, name).values()
        exec(failure.snippet, {})


def test_a_hang_and_a_crash_fail_only_their_own_ops(library, tmp_path, capsys):
    xml = tmp_path / "reports" / "junit.xml"
    names = ["-k", "endless", "-k", "never_*", "-k", "steep_gradient"]
    assert command(*names, "-n", 4, "-j", 1, "--seed", 5, "--timeout", 3, "--junit", xml) == 1
    printed = capsys.readouterr().out
    table = [line.split() for line in re.sub(r"ok \d+", "ok", printed).splitlines()[:4]]
    assert table == [
        ["op", "values", "gradients", "shapes", "checks"],
        ["endless", "FAIL", "-", "skip", "skip", "hang"],
        ["never_empty", "FAIL", "-", "skip", "skip", "crash"],
        ["steep_gradient", "ok", "FAIL", "ok", "ok", "wrong", "gradient"],
    ]
    assert re.search(r"0 passed, 3 failed \(\d+ cases, seed 5\)\n$", printed)

    root = ElementTree.parse(xml).getroot()
    assert [root.get(key) for key in ("tests", "failures", "skipped")] == ["10", "3", "4"]
    failed = [
        (t.get("classname"), t.get("name"), t[0].get("type"))
        for t in root.iterfind(".//*[failure]")
    ]
    assert failed == [
        ("faults.endless", "values", "hang"),
        ("faults.never_empty", "values", "crash"),
        ("faults.steep_gradient", "gradients", "wrong gradient"),
    ]
    assert all("op.replay(" in failure.text for failure in root.iter("failure"))


def test_a_generated_test_fails_with_the_snippet(library):
    op = Conformance.beside(str(FOLDER / "generated/tests/test.py"), "../../opdefs", "overrun")
    with pytest.raises(AssertionError, match=r"(?s)past the end of out.*op\.replay\("):
        op.check_values()


@pytest.mark.parametrize(
    ("old", "new", "check", "message"),
    [
        ("grad:", "checks: [N != 2]\ngrad:", "refusals", "accepted, but it breaks `N != 2`"),
        ("grad:", "checks: [N < 2**20]\ngrad:", "refusals", "accepted, but it breaks `N < 2"),
        ("x: T[N]", "x: {type: 'T[N]', values: x != 0}", "refusals", "holding 0.0 as element"),
        ("[float32, float64]", "[float32]", "refusals", "with x as float64, the call was accepted"),
        ("formula: 2 * x\n", "", "values", "has no formula, no examples and no function"),
        ("grad:", "checks: [N > 1000]\ngrad:", "values", "found no valid arguments (N > 1000)"),
    ],
)
def test_a_build_that_is_not_of_the_spec_is_caught(library, tmp_path, old, new, check, message):
    """Generated code keeps a spec's rules, so here the spec changes after the build."""
    name = "single_precision"
    spec = (FOLDER / f"opdefs/{name}.yaml").read_text().replace(old, new)
    other = read_library(write_library(tmp_path, **{name: spec}))
    op = Conformance(lambda: other, name, opsmith.build(FOLDER))
    with pytest.raises(AssertionError, match=re.escape(message)):
        getattr(op, f"check_{check}")()


@pytest.mark.slow
def test_threads_that_share_scratch_are_caught(library):
    """It needs two CPUs, and threads that happen to overlap."""
    report = check_library(library, Options(examples=200, ops=["shared_scratch"], devices=["cpu"]))
    assert failures(report, "shared_scratch")["values"].kind in ("race", "wrong value")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 11))
def test_the_faults_are_caught_under_other_seeds(library, seed):
    report = check_library(library, Options(seed=seed, ops=list(FAULTS), devices=["cpu"]))
    found = {r.task.op: (r.task.check, r.failure.kind) for r in report.results if r.failure}
    assert found == {name: fault[:2] for name, fault in FAULTS.items()}
