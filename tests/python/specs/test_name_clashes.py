"""Each word of the generated C++, and each macro, may be a name in a spec and still compile."""

import keyword
import re
import subprocess

import pytest

from helpers import ROOT, write_library
from opsmith import paths
from opsmith.cli import main
from opsmith_codegen.emit import cpp

pytestmark = pytest.mark.slow

COMPILER = ["c++", "-std=c++20", f"-I{paths.SDK}", "-DOPSMITH_LIBRARY=names"]
HEADERS = ("args", "compose", "elementwise", "entry", "registration", "rows")
SPEC = """\
op: {op}
types:
  Q: [float32]
{types}
inputs:
  q: Q[*qs, QD]
{inputs}
attrs:
  qm: enum[qa, qb] = qa
  qt: dtype[float32] = float32
{attrs}
let:
  ql: QD + 1
{lets}
checks:
  - {sizes} + ql != 0
outputs:
  qo: Q
formula: |
  qv = q * ({sizes})
{values}
  qo = softmax(qv) if qm == qa else qv[..., 1:]
"""
OWN = ["f", "FArgs", "FQmChoice", "QtType", "Args", "formula", "formula_0", "raw", "main", "op"]


def words():
    """Those that stand unqualified in generated code and come from no spec, and odd macros."""
    code = "".join(path.read_text() for path in (ROOT / "generated/ops").iterdir())
    code = re.sub(r'"(\\.|[^"\\])*"|//.*|/\*.*?\*/|#.*', "", code)
    found = set(re.findall(r"(?<![\w.:])[A-Za-z]\w*", code))
    for path in paths.BUILTIN_SPECS.rglob("*.yaml"):
        found -= set(re.findall(r"\w+", path.read_text()))
    numbered = r"\d$|_at$|_view$|_grad|.Args$|Choice$|^op_|^k[A-Z]"
    found = {word for word in found if not re.search(numbered, word)}
    includes = "".join(f'#include "opsmith/{name}.h"\n' for name in HEADERS)
    defined = subprocess.check_output(
        [*COMPILER, "-dM", "-E", "-xc++", "-"], input=includes, text=True
    )
    found |= set(re.findall(r"#define ([A-Za-z]\w*[a-z]\w*)", defined))
    found |= {"check", "shape", "size", "list", "temporary", "item", *OWN}
    return sorted(w for w in found if not keyword.iskeyword(w) and w not in cpp.RESERVED - set(OWN))


def spec(role, names):
    def lines(form):
        return "".join(f"  {form.replace('@', name)}\n" for name in names)

    parts = {
        "op": "f",
        "sizes": "QD",
        "types": "",
        "inputs": "",
        "attrs": "",
        "lets": "",
        "values": "",
    }
    total = " + ".join(names)
    parts |= {
        "types": {"types": lines("@: [float32]"), "inputs": lines("q_@: @[]")},
        "inputs": {"inputs": lines("@: Q[]"), "values": lines("qv = qv + @")},
        "dims": {"inputs": lines("q_@: int32[@]"), "sizes": total},
        "attrs": {"attrs": lines("@: int = 1"), "sizes": total},
        "lets": {"lets": lines("@: QD * 2"), "sizes": total},
        "values": {"values": lines("@ = -qv * q; qv = @ * @")},
        "loops": {"sizes": " + ".join(f"sum({name} * QD for {name} in qs)" for name in names)},
        "op": {"op": names[0]},
    }[role]
    return SPEC.format(**parts) + "grad: none\n" * (role in ("values", "inputs"))


@pytest.mark.parametrize(
    ("role", "count"),
    [
        ("types", 6),
        ("op", 1),
        *((r, 50) for r in ("inputs", "dims", "attrs", "lets", "values", "loops")),
    ],
)
def test_names_compile(role, count, tmp_path):
    names = [*OWN, "issubnormal", "DynamicDim", "run"] if role == "op" else words()
    for start in range(0, len(names), count):
        folder = write_library(tmp_path / str(start), f=spec(role, names[start : start + count]))
        assert main(["generate", str(folder)]) == 0
        (source,) = (folder / "generated/ops").glob("*.cc")
        result = subprocess.run(
            [*COMPILER, "-fsyntax-only", source], capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, re.findall("error: .*", result.stderr)[:9]
