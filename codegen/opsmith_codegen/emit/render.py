"""Fills in a template. Templates hold layout only; every decision is made before they run."""

from __future__ import annotations

import functools
from pathlib import Path

import jinja2

from opsmith_codegen.emit import cpp
from opsmith_codegen.model import Spec
from opsmith_codegen.output import MARK


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters["body"] = lambda lines, by=2: "".join(
        f"{line}\n" for line in cpp.indented(lines, by)
    )
    return environment


@functools.cache
def _template(name: str) -> jinja2.Template:
    template = _environment().get_template(f"{name}.j2")
    # Jinja copies the globals for each rendering, which is slow for its own chain of mappings.
    template.globals = {**template.globals, "cpp": cpp}
    return template


def render(template: str, spec: Spec | None, **values: object) -> str:
    origin = cpp.comment(spec.position.source.label).replace("--", "-_") if spec else "the specs"
    mark = f"{MARK} from {origin}. Do not edit."
    return _template(template).render(mark=mark, spec=spec, **values)
