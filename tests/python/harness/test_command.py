"""`opsmith test`: its options, its reports, and what is at fault other than a kernel."""

import importlib
from xml.etree import ElementTree

import numpy as np
import pytest

import opsmith
from helpers import ROOT
from opsmith import cli, layers, ops, paths
from opsmith.builder import read_library
from opsmith.testing import Conformance, Options, check_library
from opsmith.testing.case import typed_case
from opsmith.testing.conditioning import is_ill_conditioned
from opsmith.testing.conformance import library_of
from opsmith.testing.expectations import Expected
from opsmith.testing.failure import Failure
from opsmith.testing.report import Report, Result, Task
from quick_builds import quick_builds

RELU = str(ROOT / "opdefs/activation/relu.yaml")


def built_in(name):
    return Conformance(lambda: library_of(paths.BUILTIN_SPECS), name)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-k", "rleu"], "no op matches 'rleu'; did you mean"),
        (["--host", "theano"], "'theano' is not one of the installed hosts"),
    ],
)
def test_a_name_that_is_not_there_is_an_error(arguments, message, capsys):
    assert cli.main(["test", RELU, *arguments]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("option", ["--seed=-1", "--examples=0", "--jobs=many", "--timeout=0"])
def test_a_bad_number_is_an_error(option, capsys):
    with pytest.raises(SystemExit):
        cli.main(["test", RELU, option])
    assert "is not a whole number" in capsys.readouterr().err


def test_a_host_has_a_column(capsys):
    pytest.importorskip("onnxruntime")
    assert cli.main(["test", RELU, "--host", "onnxruntime", "--device", "cpu", "-n", "1"]) == 0
    head, row = (line.split() for line in capsys.readouterr().out.splitlines()[:2])
    assert (head[-1], row[0]) == ("onnxruntime", "relu")
    if row[-1] == "skip":
        pytest.skip("opsmith was built without the adapter")
    assert row[-1] == "ok"


def test_a_reference_that_raises_fails_its_op_with_the_traceback(tmp_path):
    (tmp_path / "square.yaml").write_text(
        "op: square\ninputs: {x: 'int32[N]'}\noutputs: {out: 'int32[N]'}\nformula: x * x\n"
    )
    (tmp_path / "square.py").write_text("def square(x):\n    return x.sqare()\n")
    with quick_builds():
        report = check_library(read_library(tmp_path / "square.yaml"), Options(devices=["cpu"]))
    failure = report.results[0].failure
    assert not report.ok
    assert failure.kind == "error"
    assert 'square.py", line 2' in failure.message


def test_a_python_shape_rule_that_drifts_is_caught(monkeypatch):
    generated = importlib.import_module("opsmith.ops._rms_norm")
    op = built_in("rms_norm")
    monkeypatch.setattr(generated, "shapes", lambda x, *_: [(*x[:-1], max(x[-1], 2))])
    with pytest.raises(AssertionError, match=r"shape \([01],\), but the Python rule gives \(2,\)"):
        op.check_shape_rule()
    monkeypatch.setattr(generated, "shapes", lambda x, *_: [x if type(x[0]) is int else ()])
    with pytest.raises(AssertionError, match="but the Python rule on symbols gives"):
        op.check_shape_rule()


def test_a_shape_that_a_program_infers_wrongly_is_caught(monkeypatch):
    def layer(x, **_):
        return layers.data("out", [dim or 1 for dim in x.shape])

    monkeypatch.setattr(importlib.import_module("opsmith.ops._rms_norm"), "layer", layer)
    with pytest.raises(AssertionError, match=r"but a program with dims of \d unknown gives"):
        built_in("rms_norm").check_shape_rule()


def test_every_check_of_an_op_is_broken_in_turn():
    assert built_in("pool2d").run("checks", "cpu", 0, 8).notes == []


def test_only_an_error_that_rounding_explains_makes_a_case_ill_conditioned():
    library = library_of(paths.BUILTIN_SPECS)

    def excused(name, wanted, error, **inputs):
        spec = library.spec_of(name)
        case = typed_case(spec, {"T": "float32"}, inputs)
        expected = Expected("out", 0, np.array(wanted, float), np.array(4e-6))
        return is_ill_conditioned(library, spec, case, [(expected, np.array(error))])

    assert excused("sum", 0, 1e-4, x=[1000, -1000])
    assert not excused("sum", 0, 1e-3, x=[1000, -1000])
    assert not excused("sum", 0, 1e-4, x=[1, -1])
    # The wrong side of a step.
    assert not excused("floor", 2, 1, x=2)


def test_junit_keeps_any_text_and_stays_well_formed():
    failure = Failure("refused", 'a <b> & "c" \x00 \x1b 中文\nmore')
    results = [Result(Task("f", "values"), failure=failure), Result(Task("f", "jax"), skipped="no")]
    root = ElementTree.fromstring(Report("lib", 0, ["values", "jax"], results).junit())
    assert root.find(".//failure").get("message") == 'a <b> & "c" \\x00 \\x1b 中文'
    assert root.find(".//skipped").get("message") == "no"


def test_cos_sim_takes_a_batch_of_unknown_size():
    with opsmith.Program():
        assert layers.cos_sim(layers.data("x", [None, 4]), layers.data("y", [None, 4])).shape == (
            None,
        )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_batch_norm_keeps_an_infinity(dtype):
    one, infinite = np.ones(1, dtype), np.full(1, np.inf, dtype)
    assert ops.batch_norm(one[None], infinite, one.copy()).item() == -np.inf
    assert ops.batch_norm(one[None], 0 * one, one.copy(), weight=infinite).item() == np.inf
    for x in ([np.inf, 1], [1, np.inf]):
        mean = one.copy()
        ops.batch_norm(np.array(x, dtype)[:, None], mean, one.copy(), training=True)
        assert mean.item() == np.inf


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 21))
@pytest.mark.parametrize("folder", [".", "examples/llm", "examples/digits", "examples/detection"])
def test_a_library_passes_under_other_seeds(folder, seed):
    report = check_library(read_library(ROOT / folder), Options(seed=seed, examples=12))
    assert report.ok, report.text()
    assert not any(result.notes for result in report.results if result.task.check == "shapes")
