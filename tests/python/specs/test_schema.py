"""The JSON Schema takes all that the reader takes, and finds what needs no knowledge of names."""

import json

import pytest
import yaml

from helpers import ROOT, unary_spec, write_library
from opsmith.cli import main
from opsmith_codegen.schema import schema_text

jsonschema = pytest.importorskip("jsonschema")
VALIDATOR = jsonschema.Draft7Validator(json.loads(schema_text()))
WHOLE = unary_spec("f", "x")
KERNEL = WHOLE.replace("out: T", "out: T[2]").replace("formula: x", "kernel: cpu")


def errors(text):
    """An editor's keys are always text, as JSON's are."""
    return list(VALIDATOR.iter_errors(json.loads(json.dumps(yaml.load(text, yaml.CSafeLoader)))))


def test_the_command_prints_a_schema_with_help_for_each_key(capsys):
    assert main(["schema"]) == 0
    schema = json.loads(capsys.readouterr().out)
    jsonschema.Draft7Validator.check_schema(schema)
    manual = (ROOT / "docs/specs.md").read_text(encoding="utf-8")
    for key, entry in schema["properties"].items():
        assert entry["description"]
        assert f"`{key}`" in manual
    assert "bfloat16" in schema["properties"]["types"]["additionalProperties"]["anyOf"][0]["enum"]


@pytest.mark.parametrize("folder", ["opdefs", "examples", "tests/python/libraries"])
def test_the_projects_specs_are_valid(folder):
    paths = sorted((ROOT / folder).rglob("*.yaml"))
    assert paths
    assert [path for path in paths if errors(path.read_text(encoding="utf-8"))] == []


@pytest.mark.parametrize(
    "text",
    [
        WHOLE + "attrs:\nchecks:\nlet:\nexamples:\ndoc: 12\n",
        WHOLE + "version: '2'\ngrad: null\n",
        WHOLE + "attrs:\n  off: {type: float, default: 1e-5, check: off > 0}\n",
        WHOLE + "attrs:\n  k: {type: 'int[2]', default: [1, 2]}\nlet: {n: 3}\nchecks: True\n",
        WHOLE + "tolerance:\n  out: {rtol: 1e-3, atol: .5, reason: why}\n",
        WHOLE + "examples: {inputs: {x: [[1, .inf]]}, outputs: {out: [[1, .inf]]}}\n",
        WHOLE.replace("x: T", "x: &a {type: T, strided: 'Yes'}\n  y: {<<: *a, sample: [0, 1]}"),
        KERNEL + "grad_kernel: {devices: cpu, saves: x}\n",
        KERNEL.replace("cpu", "{cpu: floating, cuda: [float32]}") + "grad: {x: none}\n",
    ],
)
def test_unusual_specs_suit_both(text, tmp_path):
    assert main(["check", str(write_library(tmp_path, f=text))]) == 0
    assert errors(text) == []


@pytest.mark.parametrize(
    ("text", "key"),
    [
        (WHOLE + "formulas: x\n", None),
        (WHOLE.replace("op: f\n", ""), None),
        (WHOLE.replace("op: f", "op: my-op"), "op"),
        (WHOLE + "version: 0\n", "version"),
        (WHOLE + "version: new\n", "version"),
        (WHOLE + "grad_order: 3\n", "grad_order"),
        (WHOLE + "grad: x\n", "grad"),
        (WHOLE + "kernel: [gpu]\n", "kernel"),
        (WHOLE + "kernel: {cpu: half}\n", "kernel"),
        (WHOLE + "grad_kernel: {saves: [x]}\n", "grad_kernel"),
        (WHOLE + "let: {n: [1, 2]}\n", "let"),
        (WHOLE + "checks: [{message: no check}]\n", "checks"),
        (WHOLE + "tolerance: {out: {rtol: 1}}\n", "tolerance"),
        (WHOLE + "examples: [{input: {x: 1}}]\n", "examples"),
        (WHOLE + "attrs: {k: {default: 1}}\n", "attrs"),
        (WHOLE.replace("[float32]", "float"), "types"),
        (WHOLE.replace("x: T", "- x: T"), "inputs"),
        (WHOLE.replace("x: T", "x: T\n  2y: T"), "inputs"),
        (WHOLE.replace("x: T", "x: {type: T, mutable: maybe}"), "inputs"),
        (WHOLE.replace("x: T", "x: {type: T, when: true}"), "inputs"),
        (WHOLE.replace("out: T", "out: {type: T, mutable: true}"), "outputs"),
    ],
)
def test_bad_specs_suit_neither(text, key, tmp_path):
    assert main(["check", str(write_library(tmp_path, f=text))]) == 1
    assert {next(iter(error.path), None) for error in errors(text)} == {key}
