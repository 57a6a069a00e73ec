"""What a spec says reaches C++ and Python unchanged, whatever it looks like."""

import inspect
import math
import os

import numpy as np
import pytest

import opsmith
from helpers import ROOT, run_python


def test_defaults_read_back_bit_for_bit(features):
    defaults = {n: p.default for n, p in inspect.signature(features.default).parameters.items()}
    assert defaults["new"] == 0.1
    assert defaults["off"] is False
    assert defaults["min"] == -(2**63) + 1
    assert defaults["text"] == '"\\n中??/%s{}'
    assert defaults["tiny"] == 5e-324
    assert defaults["huge"] == -math.inf


def test_the_doc_reads_back(features):
    assert '"Quotes", a \\ backslash, ??/ a trigraph, */ and 中文.' in features.default.__doc__


def test_show_escapes_what_the_terminal_cannot_print():
    spec = ROOT / "tests/python/libraries/features/opdefs/default.yaml"
    code = "from opsmith.cli import main; raise SystemExit(main())"
    shown = run_python(code, "show", spec, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert r"\u4e2d\u6587" in shown


def test_a_message_stays_text(features):
    with pytest.raises(opsmith.CheckError) as error:
        features.default(ctx=np.ones((1, 2), np.float32), args=[1, 2, 3], NULL=0)
    assert 'but errno = 2, EDOM = 3, min = -9223372036854775807: {} "%s" \\n  [' in str(error.value)
