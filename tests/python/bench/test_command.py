"""`opsmith bench`, and how it outlives a case that fails. No time is judged here."""

import importlib
import json
import os
import select
import subprocess
import sys

import pytest

from helpers import ROOT, small_spec, unary_spec, write_files, write_library
from opsmith.bench import timing
from opsmith.bench.contest import Contest, Referee
from opsmith.cli import main

LLM = str(ROOT / "examples/llm")
ROUGHLY = ["--check", "--size", "small"]

HALVE = {
    "opdefs/halve.yaml": unary_spec("halve", "x / 2", "kernel: [cpu]\n"),
    "kernels/halve.cc": """
        #include "ops/halve.h"

        namespace opsmith::ops {

        template <typename T>
        void halve(const CpuContext&, const HalveArgs<T>& args) {
          // It forgets that a size may be odd.
          for (Index i = 0; i < args.x.size(); ++i) {
            args.out[i] = i < args.x.size() / 2 * 2 ? args.x[i] / 2 : 0;
          }
        }

        }  // namespace opsmith::ops
        """,
}

FICKLE = """
    import os, signal, time
    import numpy as np
    from opsmith.bench.agreement import Agreement
    from opsmith.bench.call import UnsupportedError

    class Case:
        agreement = Agreement(0)

        def __init__(self, name):
            self.name = name

        def cost(self):
            return None

        def prepare(self, engine):
            match self.name * (engine == "peer"):
                case "crashes":
                    os.kill(os.getpid(), signal.SIGKILL)
                case "hangs":
                    time.sleep(600)
                case "raises":
                    raise KeyError("lost")
                case "declines":
                    raise UnsupportedError("it is shy")
            return lambda: np.ones(3)
    """


def test_forward_and_backward_beside_the_peers_and_the_limit(tmp_path, capsys):
    pytest.importorskip("torch")
    spec = write_files(tmp_path, {"soft.yaml": unary_spec("soft", "x * tanh(x)")}) / "soft.yaml"
    assert main(["bench", str(spec), *ROUGHLY, "--through", "program", "--format", "json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["machine"]["flops_per_second"] > 0
    assert {row["name"]: list(row["values"]) for row in found["rows"]} == {
        "soft 64×256": ["opsmith", "opsmith.program", "numpy", "torch"],  # noqa: RUF001
        "soft 64×256 + backward": ["opsmith", "opsmith.program", "torch"],  # noqa: RUF001
    }
    assert found["rows"][0]["ratio"] <= found["rows"][1]["ratio"]
    for row in found["rows"]:
        best = min(row["values"].get(peer, 1e9) for peer in ("numpy", "torch"))
        assert row["ratio"] == best / row["values"]["opsmith"]
        assert (row["bound"], row["of_limit"]) == ("copy", row["limit"] / row["values"]["opsmith"])


def test_a_wrong_kernel_fails_and_the_other_rows_are_kept(tmp_path, capsys):
    write_files(tmp_path, HALVE)
    assert main(["bench", str(tmp_path), *ROUGHLY, "--size", "odd", "--peer", "numpy"]) == 1
    text = capsys.readouterr().out
    rows = [line for line in text.splitlines() if line.startswith("| halve")]
    assert ["FAILED" in row for row in rows] == [True, False, False, False]
    assert "FAILED halve 301×1003, in numpy: result 0 differs in 1 of" in text  # noqa: RUF001
    assert "With no peer, the results of 2 rows were not checked." in text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--op", "swigl"], "no op named 'swigl'; did you mean 'swiglu'?"),
        (["--op", "rms_norm", "--dim", "width=4"], "no dim named 'width'; there are: D, batch"),
        (["--op", "swiglu", "--attr", "eps=1"], "no attr named 'eps'"),
        (["--op", "swiglu", "--dtype", "int8"], "none of these ops takes int8"),
        (["--threads", "100000"], "100000 threads are more than"),
    ],
)
def test_a_mistaken_option_is_named(options, words, capsys):
    assert main(["bench", LLM, *ROUGHLY, *options]) == 1
    assert words in capsys.readouterr().err


def test_arguments_that_the_op_refuses_are_named(tmp_path, capsys):
    more = "attrs:\n  eps: float = 1\nchecks: [eps > 0, D % 2 == 0]\n"
    spec = write_library(tmp_path, f=f"op: f\n{small_spec('x + eps', more=more, x='T[D]')}")
    for option, words in (
        ("--attr=eps=-1", "eps > 0"),
        ("--attr=eps=tiny", "f: eps is 'tiny', but needs the type float"),
        ("--dim=D=4x4", "D is one dim of f"),
        ("--dim=D=3", "found no valid arguments (D % 2 == 0)"),
    ):
        assert main(["bench", str(spec), *ROUGHLY, option]) == 1
        assert words in "".join(capsys.readouterr())


def test_an_engine_that_fails_loses_only_its_own_cell(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(write_files(tmp_path, {"fickle.py": FICKLE}))
    case = importlib.import_module("fickle").Case
    with Referee(threads=1, timeout=100) as referee:

        def run(name):
            row = referee.run(Contest("", case(name), ["ours", "peer"], ["peer"]), timing.ONCE)
            return list(row.values), row.errors.get("peer"), row.skipped.get("peer")

        assert run("crashes") == (["ours"], "its process ended with SIGKILL", None)
        assert run("raises") == (["ours"], "KeyError: 'lost'", None)
        assert run("declines") == (["ours"], None, "it is shy")
        referee.timeout = 2
        assert run("hangs") == (["ours"], "it took over 2 s", None)
        referee.timeout = 100
        assert run("works") == (["ours", "peer"], None, None)


def test_a_stopped_worker_ends_when_its_parent_is_killed():
    code = (
        "import os; from opsmith.bench.workers import Worker\n"
        "print((worker := Worker(1, {})).call(os.getpid, timeout=100), flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as parent:
        worker = os.pidfd_open(int(parent.stdout.readline()))
        parent.kill()
    assert select.select([worker], [], [], 30)[0] == [worker]
    os.close(worker)


@pytest.mark.slow
@pytest.mark.parametrize("library", ["llm", "digits", "detection"])
def test_the_examples_agree_with_every_peer_through_every_interface(library):
    options = [f"--peer={peer}" for peer in ("numpy", "torch", "jax")]
    options += [f"--through={name}" for name in ("Tensor", "program", "torch", "jax")]
    assert main(["bench", str(ROOT / "examples" / library), *ROUGHLY, *options]) == 0
