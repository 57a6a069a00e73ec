"""Reads a library as it is in a folder, or as it was in a git commit."""

from __future__ import annotations

import io
import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from opsmith_codegen.diagnostics import GenerationError, Report, Source
from opsmith_codegen.library import SUFFIXES, Layout, Library
from opsmith_codegen.reader.tree import read_source

ACCEPTED = "accepted-changes.txt"


@dataclass
class Revision:
    layout: Layout | None
    """None if the commit has no library at that place."""
    builtin: Path
    ref: str | None = None
    copy: Path | None = None
    """For a commit: the folder that stands for the top of the work tree."""
    top: Path | None = None

    def shown(self, path: Path) -> Path:
        """Where a file of a commit would be in the work tree."""
        if self.copy and self.top and path.is_relative_to(self.copy):
            return Path(os.path.relpath(self.top / path.relative_to(self.copy)))
        return path

    @contextmanager
    def named(self) -> Iterator[None]:
        """Has errors name a commit's files as git does."""
        try:
            yield
        except GenerationError as error:
            if self.copy is None:
                raise
            raise GenerationError(str(error).replace(f"{self.copy}/", f"{self.ref}:")) from None

    @cached_property
    def library(self) -> Library | None:
        paths = self.layout.spec_paths() if self.layout else []
        if not (self.layout and paths):
            return None
        # Only the built-in library has primitives. Another revision of it calls its own ops.
        is_builtin = not self.layout.stands_alone and any(
            re.search(rb"(?m)^primitive *:", path.read_bytes()) for path in paths if path.is_file()
        )
        with self.named():
            layout = replace(self.layout, only=None)
            return Library(layout, layout.specs if is_builtin else self.builtin)

    @property
    def only(self) -> set[str]:
        """The op of the one spec that was asked for, if it was not the whole library."""
        layout, ops = self.layout, self.library.ops if self.library else ()
        if not (layout and (path := layout.specs if layout.stands_alone else layout.only)):
            return set()
        return {op.name for op in ops if op.spec.position.source.path.resolve() == path.resolve()}

    @cached_property
    def accepted(self) -> Source | None:
        if not (self.layout and (path := self.layout.root / ACCEPTED).exists()):
            return None
        report = Report()
        with report.attempt():
            return read_source(path, ACCEPTED)
        with self.named():
            report.finish()
        return None


def _git(folder: Path, *args: str, given: bytes = b"") -> bytes:
    command = ["git", "--literal-pathspecs", "-C", str(folder), *args]
    result = subprocess.run(command, input=given, capture_output=True, check=False)
    if result.returncode:
        raise GenerationError(result.stderr.decode(errors="replace").strip())
    return result.stdout


def _check_out(top: Path, commit: str, places: list[Path], copy: Path) -> None:
    """Unlike `git archive`, this heeds no attributes, and follows links as a reader would."""
    listing = _git(top, "ls-tree", "-r", "-z", "--name-only", commit, "--", *map(str, places))
    paths = [Path(os.fsdecode(name)) for name in listing.split(b"\0") if name]
    paths = [p for p in paths if p.suffix.lower() in SUFFIXES or p.name == ACCEPTED]
    paths = [p for p in paths if ".." not in p.parts and not p.is_absolute()]
    wanted = b"".join(os.fsencode(f"{commit}:{path}\0") for path in paths)
    objects = io.BytesIO(_git(top, "cat-file", "--batch", "-z", "--follow-symlinks", given=wanted))
    for path in paths:
        *kind, size = objects.readline().split()
        if kind[-1] != b"blob":
            raise GenerationError(f"{path}: error: this link leads to no file of the commit")
        (copy / path).parent.mkdir(parents=True, exist_ok=True)
        (copy / path).write_bytes(objects.read(int(size) + 1)[:-1])


def _from_git(text: str, place: Path, builtin: Path, copy: Path) -> Revision:
    ref, _, within = text.partition(":")
    place = Path() if within else place
    folder = next(p for p in (place.resolve(), *place.resolve().parents) if p.is_dir())
    try:
        top = Path(os.fsdecode(_git(folder, "rev-parse", "--show-toplevel")[:-1]))
        found = _git(top, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{tree}}")
    except (GenerationError, FileNotFoundError) as error:
        raise GenerationError(
            f"error: '{text}' is neither a spec, a library's folder nor a git ref\n"
            f"note: git says: {error}\n"
            "note: a shallow clone, as CI makes by default, has no other commit until it is fetched"
        ) from None
    # As for git, the path after a colon starts at the top unless it starts with ./ or ../
    start = top if within and not re.match(r"\.\.?(/|$)", within) else Path()
    place = (start / within if within else place).resolve()
    if not place.is_relative_to(top):
        raise GenerationError(f"error: {place} is outside the git repository at {top}")
    place = place.relative_to(top)
    is_spec = place.suffix.lower() in SUFFIXES
    folders = [place, *place.parents] if is_spec else [place]
    alone = place if is_spec else place / "opdefs"
    specs = next((folder for folder in folders if folder.name == "opdefs"), alone)
    _check_out(top, found.decode().strip(), [specs, specs.with_name(ACCEPTED)], copy)
    layout = Layout(copy / specs, None, copy, copy / place if is_spec else None)
    return Revision(layout if layout.specs.exists() else None, builtin, ref, copy, top)


def _is_on_disk(text: str) -> bool:
    """A folder that merely shares the name of a branch does not hide it."""
    path = Path(text)
    is_spec = path.is_file() and path.suffix.lower() in SUFFIXES
    return is_spec or (path.is_dir() and (path.name == "opdefs" or (path / "opdefs").is_dir()))


def revisions(
    old: str, new: str, place: Path | None, builtin: Path, scratch: Path
) -> list[Revision]:
    """A ref stands for the library at `place`, or else at the other's path, in that commit."""
    given = [Path(text) for text in (old, new) if _is_on_disk(text)]
    place = place or next(iter(given), Path())
    found = [
        Revision(Layout.at(Path(text)), builtin)
        if _is_on_disk(text)
        else _from_git(text, place, builtin, scratch / side)
        for side, text in (("old", old), ("new", new))
    ]
    if not any(revision.library for revision in found):
        raise GenerationError(f"error: neither {old} nor {new} has any specs at {place}")
    if any(r.layout and r.layout.only for r in found) and not any(r.only for r in found):
        raise GenerationError(f"error: neither {old} nor {new} has the spec {place}")
    return found
