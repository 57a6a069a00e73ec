"""Finds the specs of a library, and compiles them together with the ops that they call."""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from opsmith_codegen.compile import compile_spec
from opsmith_codegen.diagnostics import (
    AlreadyReportedError,
    GenerationError,
    Mistake,
    Position,
    Report,
)
from opsmith_codegen.model import Spec
from opsmith_codegen.op import Op
from opsmith_codegen.reader.spec import read_spec
from opsmith_codegen.settings import Settings, read_settings
from opsmith_codegen.sizes.expr import TooLargeError

SUFFIXES = (".yaml", ".yml")
_RECURSION_LIMIT = 20_000


@contextmanager
def deep_recursion() -> Iterator[None]:
    """The passes recurse as deeply as a spec's values depend on each other."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def files_under(folder: Path, *suffixes: str) -> list[Path]:
    """In a fixed order, without what editors and archivers leave behind."""
    found = []
    for place, folders, names in os.walk(folder):
        folders[:] = (name for name in folders if name[0] not in ".~#")
        parent = Path(place)
        found += [parent / n for n in names if n[0] not in ".~#" and n.lower().endswith(suffixes)]
    return sorted(found, key=str)


def folded(name: str) -> str:
    """Generated names ignore case and underscores, as some file systems and C++ types do."""
    return name.lower().replace("_", "")


@dataclass(frozen=True)
class Layout:
    """Where a library's files are."""

    specs: Path
    """A folder, or the one file of a spec that stands alone."""
    kernels: Path | None
    generated: Path
    only: Path | None = None
    """One spec of the folder, if just that op and those it calls are wanted."""

    @property
    def root(self) -> Path:
        return self.specs.parent

    @property
    def stands_alone(self) -> bool:
        return self.specs.suffix.lower() in SUFFIXES and not self.specs.is_dir()

    @cached_property
    def settings(self) -> Settings:
        """A spec that stands alone has none."""
        file = self.root / "pyproject.toml"
        return Settings(file) if self.stands_alone else read_settings(file)

    def spec_paths(self) -> list[Path]:
        return [self.specs] if self.stands_alone else files_under(self.specs, *SUFFIXES)

    @staticmethod
    def at(path: Path) -> Layout:
        """`path` is a library's folder, or a spec file."""
        if not path.exists():
            raise GenerationError(f"{path}: error: there is no such file or folder")
        folders = [path, *path.parents, *path.absolute().parents] if path.is_file() else [path]
        specs = next((folder for folder in folders if folder.name == "opdefs"), path / "opdefs")
        if specs.is_dir():
            only = path if path.is_file() else None
            return Layout(specs, specs.with_name("kernels"), specs.with_name("generated"), only)
        if path.is_file() and path.suffix.lower() in SUFFIXES:
            return Layout(path, None, path.parent / "generated" / path.stem)
        message = "expected a .yaml spec, or a library: a folder with the specs in its opdefs/"
        raise GenerationError(f"{path}: error: {message}")


class _Shelf:
    """The specs of one library. Those that are not asked for by name are never read."""

    def __init__(self, layout: Layout, report: Report) -> None:
        self._layout = layout
        self._report = report
        self._read: dict[Path, Spec | None] = {}
        self.by_name: dict[str, Spec] = {}

    @cached_property
    def paths(self) -> list[Path]:
        return self._layout.spec_paths()

    @cached_property
    def by_stem(self) -> dict[str, Path]:
        return {path.stem: path for path in self.paths}

    @property
    def read_paths(self) -> Collection[Path]:
        return self._read.keys()

    def read(self, path: Path) -> Spec | None:
        if path not in self._read:
            self._read[path] = None
            with self._report.attempt():
                spec = read_spec(path, path.relative_to(self._layout.root).as_posix(), self._report)
                if rival := self.by_name.get(spec.name):
                    message = f"the op '{spec.name}' is defined twice"
                    raise Mistake(spec.position, message, f"it is also at {rival.position}")
                self._read[path] = self.by_name[spec.name] = spec
        return self._read[path]

    def find(self, name: str) -> Spec | None:
        if name not in self.by_name and name in self.by_stem and not self.read(self.by_stem[name]):
            raise AlreadyReportedError
        return self.by_name.get(name)


class Library:
    """Raises GenerationError, with every mistake, if any spec has one."""

    def __init__(self, layout: Layout, builtin_specs: Path, part: Sequence[Path] = ()) -> None:
        """With `part`, the library has only those specs and the ones that they call."""
        self.layout = layout
        self.settings = layout.settings
        self.is_builtin = layout.specs.resolve() == builtin_specs.resolve()
        self._report = Report()
        self._own = _Shelf(layout, self._report)
        builtin = Layout(builtin_specs, None, builtin_specs)
        self._builtin = self._own if self.is_builtin else _Shelf(builtin, self._report)
        self._ops: dict[Spec, Op | None] = {}
        self._in_progress: list[Spec] = []
        self._asked: dict[Path, set[str]] = defaultdict(set)

        if not (part or self._own.paths):
            raise GenerationError(f"{layout.specs}: error: there are no .yaml specs here")
        wanted = part or [p for p in self._own.paths if not layout.only or p.samefile(layout.only)]
        with deep_recursion():
            for spec in list(filter(None, map(self._own.read, wanted))):
                with self._report.attempt():
                    self.compiled(spec, spec.position)
        own = (op for spec, op in self._ops.items() if op and self.owns(spec))
        self.ops = sorted(own, key=lambda op: op.name)
        self._check_names()
        self._report.finish()

    @property
    def callable_ops(self) -> list[Op]:
        """Those that can be run on arrays, which control flow cannot."""
        return [op for op in self.ops if not op.spec.is_control]

    def owns(self, spec: Spec) -> bool:
        """Whether an op or a grad op is of this library, as against the built-in one."""
        return spec.position.source.path in self._own.read_paths

    def _check_names(self) -> None:
        taken: dict[str, Op] = {}
        for member in (member for op in self.ops for member in op.family):
            rival = taken.setdefault(folded(member.name), member)
            if rival is not member:
                message = f"the name '{member.name}' is too like that of the op '{rival.name}'"
                note = f"that one comes from {rival.spec.position}"
                self._report.add(Mistake(member.spec.position, message, note))

    def spec_of(self, name: str) -> Spec:
        """As it was written, without what compiling it adds."""
        return self._own.by_name[name]

    def depends_on(self, op: Op) -> set[str]:
        """The op's name, and each that it or its callees looked up, whether it was found or not."""
        names, pending = set(), [op.name]
        while pending:
            names.add(name := pending.pop())
            if spec := self._own.by_name.get(name):
                pending += self._asked[spec.position.source.path] - names
        return names

    def names(self) -> list[str]:
        return [*self._own.by_name, *self._builtin.by_stem]

    def find(self, name: str, caller: Spec) -> Spec | None:
        self._asked[caller.position.source.path].add(name)
        # An op may be defined by the built-in one of its name, as in `formula: exp(x)`.
        is_own = self.owns(caller) and (name != caller.name or self.is_builtin)
        found = (self._own.find(name) if is_own else None) or self._builtin.find(name)
        return None if found and found.is_control else found

    def builtin(self, name: str) -> Spec:
        spec = self._builtin.find(name)
        if spec is None:
            raise GenerationError(f"error: the spec of the built-in op '{name}' is missing")
        return spec

    def compiled(self, spec: Spec, position: Position) -> Op:
        if spec in self._in_progress:
            cycle = [each.name for each in self._in_progress[self._in_progress.index(spec) :]]
            raise Mistake(
                position, f"these ops call each other: {' -> '.join([*cycle, spec.name])}"
            )
        if spec not in self._ops:
            self._ops[spec] = None
            self._in_progress.append(spec)
            with self._report.attempt():
                self._ops[spec] = self._compile(spec)
            self._in_progress.pop()
        if op := self._ops[spec]:
            return op
        raise AlreadyReportedError

    def _compile(self, spec: Spec) -> Op:
        if spec.primitive and self.owns(spec) and not self.is_builtin:
            note = "give it a `formula` or a `kernel`"
            raise Mistake(spec.position, "only a built-in op can be a primitive of the SDK", note)
        try:
            return compile_spec(spec, self)
        except (RecursionError, TooLargeError):
            raise Mistake(
                spec.position, "the formula or the sizes of this op grow too long"
            ) from None
