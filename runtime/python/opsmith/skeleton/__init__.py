"""The files that `opsmith new` and `opsmith add` write."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path

import jinja2

from opsmith.errors import Error

_TEMPLATES = Path(__file__).parent


def render(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    # A JSON string is also one of TOML and of YAML.
    environment.filters["quoted"] = json.dumps
    return environment.get_template(f"{template}.j2").render(**values)


def write_new(files: Mapping[Path, str]) -> None:
    """Writes none of the files if any of them is there already."""
    if taken := [str(path) for path in files if path.exists() or path.is_symlink()]:
        raise Error(f"error: nothing was written, as it would replace {', '.join(taken)}")
    for path in files:
        path.parent.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
