"""Any text or number in a spec reads back from the generated code as it was, bit for bit."""

import ast
import math
import random
import struct
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import unary_spec, write_library
from opsmith import paths
from opsmith_codegen.emit import cpp, python
from opsmith_codegen.library import Layout, Library

PIECES = ['"', "'", '"""', "\\", "??/", "???", "*/", "//", "{{", "%}", "\n", "\r", "\t", "7", "é"]
PIECES += ["中", "\U0001f600", "\u2028", "\x1b", "\x85", "`", "#", ": ", "$("]
TEXTS = st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8", min_codepoint=1)).map(
    "".join
)


def quoted(text):
    return '"' + "".join(f"\\U{ord(c):08x}" for c in text) + '"'


def bits(value):
    return struct.pack("<d", value)


def defaults(op):
    """As Python would read them from the op's module."""
    module = ast.parse(python.module(op))
    function = next(node for node in module.body if isinstance(node, ast.FunctionDef))
    texts = (ast.unparse(node).replace("_sizes.", "") for node in function.args.defaults)
    values = [eval(text, {"inf": math.inf, "nan": math.nan}) for text in texts]
    return values, ast.get_docstring(function, clean=False)


def read(folder, more):
    write_library(folder, f=unary_spec("f", "x", more))
    return Library(Layout.at(folder), paths.BUILTIN_SPECS).ops[0]


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(TEXTS, st.floats(allow_nan=False))
def test_from_a_spec_to_python(tmp_path_factory, text, number):
    more = f"doc: {quoted(f'<{text}>')}\nattrs:\n  s: {{type: str, default: {quoted(text)}}}\n"
    more += f"  long: {{type: float, default: {number!r}}}\n  short: float = {number!r}\n"
    more += f"checks: {{check: x.rank > 0, message: {quoted(f'<{text}>')}}}\n"
    op = read(tmp_path_factory.getbasetemp() / "literals", more)
    (string, *numbers), doc = defaults(op)
    assert string == text
    assert list(map(bits, numbers)) == [bits(number)] * 2
    assert doc.replace("\n    ", "\n").startswith(f"<{text}>")
    assert op.spec.checks[0].message == f"<{text}>"


@pytest.mark.parametrize("name", ["off", "on", "no", "y", "null", "default", "ctx"])
def test_yaml_types_no_name_or_number(name, tmp_path):
    op = read(tmp_path, f"attrs:\n  {name}:\n    type: float\n    default: 1e-5\n")
    assert op.spec.attrs[0].name == name
    assert defaults(op)[0] == [0.00001]


def test_to_cpp(tmp_path):
    rng = random.Random(0)
    texts = ["".join(rng.choices([*PIECES, "\0"], k=8)) for _ in range(200)]
    numbers = [struct.unpack("<d", rng.randbytes(8))[0] for _ in range(200)]
    numbers = [x for x in numbers if not math.isnan(x)]
    numbers += [0.0, -0.0, 5e-324, 1e22, 1e23, math.inf, -math.inf, math.nan, -math.nan]
    lines = [f"PUT({cpp.string(text)});  // {cpp.comment(text)}" for text in texts]
    lines += [f"{{ const double x[] = {{{cpp.number(x)}}}; PUT(x); }}" for x in numbers]
    source = "#include <cstdio>\n#define PUT(x) std::fwrite(x, 1, sizeof(x), stdout)\n"
    source += "int main() {\n" + "\n".join(lines) + "\n}\n"
    command = ["c++", "-trigraphs", "-Wall", "-Werror", "-xc++", "-", "-o", tmp_path / "put"]
    subprocess.run(command, input=source.encode("ascii"), check=True)
    expected = [text.encode() + b"\0" for text in texts] + list(map(bits, numbers))
    assert subprocess.check_output([tmp_path / "put"]) == b"".join(expected)
