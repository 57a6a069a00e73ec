"""Oversized specs are refused, and awkward ones generated, in little time and memory."""

import json
import subprocess
import sys

import pytest

from opsmith.cli import main
from specs import oversized

SLOW = ("many ", "long default", "long doc", "large example", "doubling calls", "deep at the end")


def is_slow(name):
    return name.startswith(SLOW)


@pytest.fixture(scope="module")
def results():
    """All the quick cases, or all the slow ones, come from one process."""
    known = {}

    def result(name):
        if name not in known:
            every = [*oversized.REFUSED, *oversized.ACCEPTED]
            names = [other for other in every if is_slow(other) == is_slow(name)]
            command = [sys.executable, oversized.__file__, *names]
            known.update(json.loads(subprocess.check_output(command)))
        return known[name]

    return result


def cases(names):
    return [pytest.param(name, marks=[pytest.mark.slow] * is_slow(name)) for name in names]


@pytest.mark.parametrize("name", cases(oversized.REFUSED))
def test_refused(name, results):
    assert results(name)["status"] == 1
    assert oversized.REFUSED[name][1] in results(name)["printed"]


@pytest.mark.parametrize("name", cases(oversized.ACCEPTED))
def test_accepted(name, results):
    assert results(name)["status"] == 0, results(name)["printed"]


@pytest.mark.parametrize("command", ["check", "generate"])
def test_a_file_without_end(command, tmp_path, capsys):
    (tmp_path / "opdefs").mkdir()
    (tmp_path / "opdefs/f.yaml").symlink_to("/dev/zero")
    assert main([command, str(tmp_path)]) == 1
    assert "at most 1 MiB" in capsys.readouterr().err


def test_a_spec_at_the_limits(tmp_path):
    text = oversized.formula("-" * 98 + "x").replace("*batch", "1, " * 14 + "N") + "doc: "
    (tmp_path / "f.yaml").write_text(text.ljust(oversized.MIB, "x"))
    assert main(["check", str(tmp_path / "f.yaml")]) == 0
