"""The JSON Schema of a spec, which gives editors completion, help and first checks.

An editor's YAML parser types each scalar, where ours reads text. So wherever the reader takes
text, the schema takes numbers, booleans and null too: it must never refuse a sound spec.
"""

from __future__ import annotations

import json
from typing import Any, TypeAlias, assert_never

from opsmith_codegen.reader import forms
from opsmith_codegen.reader.forms import Form

Schema: TypeAlias = dict[str, Any]

_SCALARS = ["string", "number", "boolean", "null"]
_NUMBER_AS_TEXT = r"^\s*[-+]?(\.?\d|\.?[iI][nN][fF]|\.?[nN][aA][nN])"


def _text(form: forms.Text) -> Schema:
    schema: Schema = {"type": _SCALARS}
    if form.pattern:
        schema = {"type": ["string", "boolean", "null"], "pattern": f"^{form.pattern}$"}
    return schema | ({"examples": list(form.examples)} if form.examples else {})


def _record(form: forms.Record) -> Schema:
    keys = {key: {"description": doc, **_schema(value)} for key, (value, doc) in form.keys.items()}
    schema = {"type": "object", "properties": keys, "additionalProperties": False}
    return schema | ({"required": list(form.required)} if form.required else {})


def _named(form: forms.Named) -> Schema:
    if isinstance(form.key, forms.Choice):
        keys = dict.fromkeys(form.key.options, _schema(form.value))
        return {"type": "object", "properties": keys, "additionalProperties": False}
    schema = {
        "type": ["object", "null"],
        "propertyNames": {"pattern": f"^{form.key.pattern}$"},
        "additionalProperties": _schema(form.value),
    }
    return schema | ({"maxProperties": form.most} if form.most else {})


def _schema(form: Form) -> Schema:
    match form:
        case forms.Text():
            return _text(form)
        case forms.Choice(options):
            return {"enum": [*options, *[None] * ("null" in options)]}
        case forms.Number(whole):
            if whole is None:
                return {"type": ["number", "string"], "pattern": _NUMBER_AS_TEXT}
            bounds = {"minimum": whole[0], "maximum": whole[-1]}
            return {"type": ["integer", "string"], "pattern": r"^\s*\+?\d\w*\s*$", **bounds}
        case forms.Flag():
            words = ("".join(f"[{c}{c.upper()}]" for c in word) for word in forms.BOOLEANS)
            return {"type": ["boolean", "string"], "pattern": f"^({'|'.join(words)})$"}
        case forms.Array():
            return {"$ref": "#/definitions/array"}
        case forms.Many(item):
            return {"anyOf": [_schema(item), {"type": ["array", "null"], "items": _schema(item)}]}
        case forms.Named():
            return _named(form)
        case forms.Record():
            return _record(form)
        case forms.Either(short, long):
            return {"anyOf": [_schema(short), _schema(long)]}
    assert_never(form)


def schema_text() -> str:
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "An opsmith spec",
        **_schema(forms.SPEC),
        "definitions": {"array": {"type": [*_SCALARS, "array"], "items": _schema(forms.Array())}},
    }
    return json.dumps(schema, indent=2) + "\n"
