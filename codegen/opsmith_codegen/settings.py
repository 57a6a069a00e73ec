"""The `[tool.opsmith]` table of a library's pyproject.toml, which every kind of build honours."""

from __future__ import annotations

import glob
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opsmith_codegen.diagnostics import GenerationError, did_you_mean

LIBRARY_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")

_LISTS = ("sources", "include-dirs", "compile-flags", "cuda-flags", "link-flags")
_SOURCE_SUFFIXES = (".cc", ".cpp", ".cxx", ".cu")
_SETS_CPU_LEVEL = re.compile(r"-m(arch=|cpu=|avx|s?sse[34]|fma|f16c|bmi|amx)")


def _mistake(file: Path, message: str, note: str | None = None) -> GenerationError:
    text = f"{file}: error: [tool.opsmith] {message}"
    return GenerationError(f"{text}\nnote: {note}" if note else text)


@dataclass(frozen=True)
class Settings:
    file: Path
    name: str | None = None
    source_patterns: tuple[str, ...] = ()
    include_names: tuple[str, ...] = ()
    compile_flags: tuple[str, ...] = ()
    cuda_flags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()

    @property
    def root(self) -> Path:
        return self.file.parent.absolute()

    def sources(self) -> list[Path]:
        found: set[Path] = set()
        for pattern in self.source_patterns:
            # Unlike Path.glob, this takes absolute patterns, and skips hidden files.
            names = glob.glob(pattern, root_dir=self.root, recursive=True)  # noqa: PTH207
            paths = {self.root / name for name in names if name.endswith(_SOURCE_SUFFIXES)}
            if not paths:
                kinds = ", ".join(_SOURCE_SUFFIXES)
                raise _mistake(self.file, f"sources: '{pattern}' matches no source file ({kinds})")
            found |= paths
        return sorted(found)

    def include_dirs(self) -> list[Path]:
        for name in self.include_names:
            if not (self.root / name).is_dir():
                raise _mistake(self.file, f"include-dirs: there is no folder '{name}'")
        return [self.root / name for name in self.include_names]


def _table(file: Path) -> dict[str, Any]:
    try:
        tools = tomllib.loads(file.read_text(encoding="utf-8-sig")).get("tool", {})
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise GenerationError(f"{file}: error: {error}") from None
    table = tools.get("opsmith", {}) if isinstance(tools, dict) else None
    if not isinstance(table, dict):
        raise _mistake(file, "must be a table")
    return table


def read_settings(file: Path) -> Settings:
    if not file.is_file():
        return Settings(file)
    table = _table(file)
    for key, value in table.items():
        if key == "name":
            if not (isinstance(value, str) and LIBRARY_NAME.fullmatch(value)) or value == "opsmith":
                note = "a name starts with an ASCII letter, and has letters, digits and '_'"
                raise _mistake(file, f"name: a library cannot be called {value!r}", note)
        elif key not in _LISTS:
            raise _mistake(file, f"has no key '{key}'", did_you_mean(key, ["name", *_LISTS]))
        elif not (isinstance(value, list) and all(isinstance(v, str) and v for v in value)):
            raise _mistake(file, f"{key} must be a list of strings, none of them empty")

    def flags(key: str) -> tuple[str, ...]:
        root = str(file.parent.absolute())
        return tuple(flag.replace("{root}", root) for flag in table.get(key, ()))

    if flag := next(filter(_SETS_CPU_LEVEL.match, flags("compile-flags")), None):
        note = "the library is built once for each CPU level; test for one with `#ifdef __AVX2__`"
        raise _mistake(file, f"compile-flags: '{flag}' would crash on other CPUs", note)
    if flag := next((f for f in flags("link-flags") if not f.startswith(("-", "/"))), None):
        note = "write a path as '{root}/lib/libname.a', and a linker's option as '-Wl,option,value'"
        raise _mistake(file, f"link-flags: '{flag}' is neither an option nor a full path", note)
    return Settings(
        file,
        name=table.get("name"),
        source_patterns=tuple(table.get("sources", ())),
        include_names=tuple(table.get("include-dirs", ())),
        compile_flags=flags("compile-flags"),
        cuda_flags=flags("cuda-flags"),
        link_flags=flags("link-flags"),
    )
