"""Generates a library in parallel, reusing the files of each op that no edit has reached."""

from __future__ import annotations

import contextlib
import gc
import hashlib
import os
import pickle
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from opsmith_codegen.diagnostics import GenerationError
from opsmith_codegen.emit.files import library_files, op_files, shared_files
from opsmith_codegen.emit.outline import Outline, outline, outlines
from opsmith_codegen.library import Layout, Library, files_under, folded
from opsmith_codegen.output import locked
from opsmith_codegen.reader.tree import read_bytes

_BATCH = 100
"""Each batch reads the built-in specs that it needs again, so a smaller one would not pay."""


@dataclass(frozen=True)
class _Product:
    outline: Outline
    files: dict[str, str]
    depends_on: set[str]
    """Names in the library, including those that no spec has: a new one would hide a built-in."""


def _digest(paths: Iterable[Path]) -> str:
    total = hashlib.sha256()
    for path in paths:
        data = read_bytes(path)
        total.update(b"%a %d %b" % (str(path), len(data), data))
    return total.hexdigest()


def _products(layout: Layout, builtin: Path, paths: Sequence[Path]) -> list[_Product]:
    library = Library(layout, builtin, paths)
    return [
        _Product(outline(op, library), op_files(op, library), library.depends_on(op))
        for op in library.ops
    ]


def _start_worker() -> None:
    # A batch keeps nearly all that it makes, so the usual frequent collections find nothing.
    gc.freeze()
    gc.set_threshold(1_000_000)


def _make(layout: Layout, builtin: Path, paths: Sequence[Path], may_fork: bool) -> list[_Product]:
    workers = min(len(os.sched_getaffinity(0)), len(paths) // _BATCH) if may_fork else 1
    if workers < 2:
        return _products(layout, builtin, paths) if paths else []
    import multiprocessing  # noqa: PLC0415
    from concurrent.futures import ProcessPoolExecutor  # noqa: PLC0415

    batches = [paths[i : i + _BATCH] for i in range(0, len(paths), _BATCH)]
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_worker) as pool:
        made = pool.map(partial(_products, layout, builtin), batches)
        return [product for batch in made for product in batch]


class _Cache:
    """One library's products, and the digests of the specs that they were made from."""

    def __init__(self, folder: Path, layout: Layout, builtin: Path) -> None:
        places = repr((layout.specs, layout.specs.resolve(), layout.generated.absolute()))
        self._path = folder / f"generated-{hashlib.sha256(places.encode()).hexdigest()[:24]}"
        generator = files_under(Path(__file__).parent, ".py", ".j2")
        self._stamp = (_digest([*generator, *files_under(builtin, ".yaml")]), sys.version)

    def load(self) -> tuple[dict[str, str], dict[str, _Product]]:
        unreadable = contextlib.suppress(OSError, EOFError, pickle.UnpicklingError)
        with unreadable, self._path.open("rb") as file:
            if pickle.load(file) == self._stamp:
                return pickle.load(file), pickle.load(file)
        return {}, {}

    def save(self, digests: dict[str, str], products: dict[str, _Product]) -> None:
        """A cache that cannot be written costs only time."""
        unfinished = self._path.with_suffix(".partial")
        with contextlib.suppress(OSError), locked(self._path.parent):
            with unfinished.open("wb") as file:
                for part in (self._stamp, digests, products):
                    pickle.dump(part, file)
            unfinished.replace(self._path)


def _update(layout: Layout, builtin: Path, cache: _Cache, may_fork: bool) -> list[_Product] | None:
    """None if the specs cannot be taken a few at a time, as when some of them clash."""
    paths = layout.spec_paths()
    digests = {path.stem: _digest([path]) for path in paths}
    known, products = cache.load()
    edited = {name for name, _ in known.items() ^ digests.items()}
    products = {name: p for name, p in products.items() if edited.isdisjoint(p.depends_on)}
    stale = [path for path in paths if path.stem not in products]
    try:
        products |= {p.outline.name: p for p in _make(layout, builtin, stale, may_fork)}
    except GenerationError:
        return None
    names = [folded(name) for product in products.values() for name in product.outline.family]
    by_file = sorted((p.outline.position.source.path.stem, name) for name, p in products.items())
    if by_file != sorted((path.stem, path.stem) for path in paths) or len(set(names)) < len(names):
        return None
    # A spec that was saved meanwhile must not be remembered under its old digest.
    if edited and digests == {path.stem: _digest([path]) for path in paths}:
        cache.save(digests, products)
    return [products[name] for name in sorted(products)]


def generate(
    layout: Layout, builtin: Path, cache: Path, may_fork: bool = True
) -> tuple[list[Outline], dict[str, str]]:
    """The same files as `library_files` gives, and the same GenerationError."""
    products = None
    if not layout.only:
        with contextlib.suppress(OSError):
            products = _update(layout, builtin, _Cache(cache, layout, builtin), may_fork)
    if not products:
        # Read together, the specs report all their mistakes at once.
        library = Library(layout, builtin)
        return outlines(library), library_files(library)
    ops = [product.outline for product in products]
    files = shared_files(ops)
    for product in products:
        files |= product.files
    return ops, files


def generate_for_build(
    layout: Layout, builtin: Path, cache: Path
) -> tuple[list[Outline], dict[str, str]]:
    """The files that `runtime_files` gives. The caller may have threads, so this does not fork."""
    ops, files = generate(layout, builtin, cache, may_fork=False)
    return ops, {
        name: text for name, text in files.items() if not name.startswith(("docs/", "tests/"))
    }
