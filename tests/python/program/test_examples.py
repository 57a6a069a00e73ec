"""The examples that train on sequences reach their goals."""

import re

import pytest

from helpers import ROOT, run_python


@pytest.mark.parametrize(("name", "epochs", "goal"), [("text", 8, 80), ("rnn", 10, 95)])
def test_an_example_learns(name, epochs, goal):
    code = "import runpy, sys; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
    output = run_python(code, ROOT / f"examples/{name}/train.py", "--epochs", epochs)
    assert float(re.search(r"Held-out accuracy: ([\d.]+)%", output)[1]) >= goal
