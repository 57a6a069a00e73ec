"""Drawings of programs."""

import json
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

import opsmith
from opsmith import layers

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).findall(".//{*}text")]


def read_back(program):
    """The graph as Graphviz understands it: the edges, and each frame's nodes, by first lines."""
    source = str(program.draw()).encode()
    graph = json.loads(subprocess.check_output(["dot", "-Tdot_json"], input=source))
    names = [item["label"].split("\\n")[0] for item in graph["objects"]]
    edges = [(names[e["tail"]], names[e["head"]], e.get("dir", "")) for e in graph["edges"]]
    frames = [item for item in graph["objects"] if item["name"].startswith("cluster")]
    return sorted(edges), [(f["label"], sorted(names[i] for i in f["nodes"])) for f in frames]


@needs_dot
def test_ops_variables_updates_and_blocks(program):
    x, w = layers.data("x", [None, 2]), layers.parameter([2], name="w")
    with program.block():
        product = x * w
    total = layers.sum(product, axis=0)
    layers.sgd(w, total, layers.data("rate", []))
    edges, frames = read_back(program)
    assert edges == sorted(
        [
            *((source, "multiply", "") for source in "xw"),
            ("multiply", product.name, ""),
            (product.name, "sum", ""),
            ("sum", total.name, ""),
            *((source, "sgd", "") for source in (total.name, "rate")),
            ("w", "sgd", "both"),
        ]
    )
    assert frames == [("net", ["multiply", product.name])]
    shown = texts(program._repr_mimebundle_(include=None, exclude=None)["image/svg+xml"])
    assert {"float32[?, 2]", "axis=[0]"} <= set(shown)
    assert not [text for text in shown if "keepdims" in text]


@needs_dot
def test_names_stay_text(program):
    plain = [
        'a"]; x -> y [label="',
        "\\",
        "\\N\\l\\",
        "<b>x</b>",
        "&lt;&#65;",
        "{a|b}",
        "node",
        "权重",
    ]
    plain += ["</svg><script>", "é" * 9000]
    odd = {"tab\t\0\x1b\r": ["tab\\x09\\x00\\x1b\\x0d"], "two\nlines": ["two", "lines"]}
    odd["no\ufffe\uffff"] = ["no\\ufffe\\uffff"]
    for name in (*plain, *odd):
        layers.data(name, [])
    shown = [text for text in texts(program.draw().svg()) if text != "float32[]"]
    assert shown == [*plain, *(line for lines in odd.values() for line in lines)]


def test_without_graphviz_a_notebook_gets_the_text(program, monkeypatch, tmp_path):
    layers.relu(layers.data("x", [2]))
    monkeypatch.setenv("PATH", str(tmp_path))
    (text,) = program._repr_mimebundle_().values()
    assert text.startswith("// a picture needs Graphviz")
    assert text.endswith(str(program.draw()))
    assert '[label="relu"' in text
    with pytest.raises(opsmith.Error, match="needs Graphviz"):
        program.draw().svg()
