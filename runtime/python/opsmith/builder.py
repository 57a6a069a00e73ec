"""`opsmith.build`: from specs outside the repository to an imported library, through a cache."""

from __future__ import annotations

import importlib
import importlib.util
import os
import re
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType

from opsmith import _core, paths
from opsmith.compiler import Objects, Toolchain, digest, linked_files
from opsmith.errors import BuildError, SpecError
from opsmith_codegen import output
from opsmith_codegen.diagnostics import GenerationError
from opsmith_codegen.emit.files import runtime_files
from opsmith_codegen.emit.outline import Outline, outlines
from opsmith_codegen.emit.target import CUDA
from opsmith_codegen.incremental import generate_for_build
from opsmith_codegen.library import Layout, Library
from opsmith_codegen.sources import Unit, units

_UNUSED_SECONDS = 30 * 24 * 3600
_USUAL_ARCHITECTURE = 90
_importing = threading.Lock()


def read_library(path: str | os.PathLike[str]) -> Library:
    try:
        return Library(Layout.at(Path(path)), paths.BUILTIN_SPECS)
    except GenerationError as error:
        raise SpecError(str(error)) from None


def _library_name(layout: Layout) -> str:
    if layout.settings.name:
        return layout.settings.name
    written = layout.specs.stem if layout.stands_alone else layout.root.resolve().name
    name = re.sub(r"[^A-Za-z0-9]+", "_", written).strip("_")
    return name if re.match(r"[A-Za-z]", name) and name != "opsmith" else f"ops_{name}".rstrip("_")


def _remove_unused(packages: Path) -> None:
    """A replaced package stays a while, since a running program may still import from it."""
    for folder in packages.iterdir():
        if (
            folder.name.startswith("partial")
            or time.time() - folder.stat().st_mtime > _UNUSED_SECONDS
        ):
            # Renaming first means that a kill never leaves half a package under its real name.
            shutil.rmtree(folder.rename(packages / f"partial-{time.time_ns()}"), ignore_errors=True)


def _cuda_toolchain(host: Toolchain, wanted: bool | None) -> Toolchain | None:
    """By default, CUDA is compiled where there is both a GPU to run it and nvcc."""
    if wanted is None and os.environ.get("OPSMITH_CUDA", "").upper() == "OFF":
        return None
    has_gpu = wanted is not False and _core.cuda_device_count() > 0
    if not (wanted or has_gpu):
        return None
    found = host.for_cuda(_core.cuda_architecture("cuda") if has_gpu else _USUAL_ARCHITECTURE)
    if found is None and wanted:
        raise BuildError("there is no CUDA compiler; put nvcc on the PATH, or set CUDACXX")
    return found


def _compile(
    layout: Layout, ops: Sequence[Outline], files: Mapping[str, str], cuda: bool | None
) -> Path:
    """The folder of the library's Python package, which is whole or is not there at all."""
    toolchain, settings = Toolchain.find(), layout.settings
    nvcc = _cuda_toolchain(toolchain, cuda)
    name = _library_name(layout)
    origin = [str(path.resolve()) for path in (layout.specs, layout.only) if path]
    home = paths.cache_folder() / f"{name}-{digest([*origin, _core.cpu_level()])}"
    generated = home / "generated"
    try:
        sources = [*units(ops, layout, generated), Unit(generated / "library.cc")]
        cuda_sources = units(ops, layout, generated, CUDA) if nvcc else []
        includes = [generated, (layout.kernels or layout.root).absolute(), *settings.include_dirs()]
    except GenerationError as error:
        raise BuildError(str(error)) from None

    with output.locked(home):
        output.write(generated, files)
        flags = [f"-DOPSMITH_LIBRARY={name}", *(f"-I{folder}" for folder in includes)]
        flags += ["-DOPSMITH_WITH_CUDA"] if nvcc else []
        cxx_flags, cuda_flags = [*flags, *settings.compile_flags], [*flags, *settings.cuda_flags]
        objects = Objects(home / "objects", toolchain, cxx_flags).build(sources)
        link_flags = [*toolchain.link_flags, *settings.link_flags]
        if nvcc:
            objects += Objects(home / "cuda_objects", nvcc, cuda_flags).build(cuda_sources)
            link_flags += nvcc.link_flags
        modules = {path: text for path, text in files.items() if path.startswith("python/")}
        packages = home / "packages"
        parts = [*(p.name for p in objects), *modules.values(), *link_flags]
        package = packages / digest([*parts, *linked_files(settings.link_flags)])
        packages.mkdir(exist_ok=True)
        if not package.exists():
            partial = Path(tempfile.mkdtemp(prefix="partial", dir=packages))
            toolchain.run([*objects, *link_flags, "-o", partial / "libops.so"], f"link {name}")
            for path, text in modules.items():
                (partial / Path(path).name).write_bytes(text.encode())
            partial.chmod(packages.stat().st_mode)
            partial.rename(package)
        package.touch()
        _remove_unused(packages)
    return package


def _import(name: str, package: Path) -> ModuleType:
    module_name = f"opsmith_built_{name}_{package.name}"
    if module_name in sys.modules:
        return sys.modules[module_name]
    spec = importlib.util.spec_from_file_location(module_name, package / "__init__.py")
    assert spec and spec.loader  # noqa: PT018
    module = importlib.util.module_from_spec(spec)
    # After an edit, or beside another library of this name, the ops need a new namespace.
    if any(known.startswith(f"{name}.") for known in _core.op_types()):
        vars(module)["_alias"] = f"{name}_{package.name[:8]}"
    sys.modules[module_name] = module
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[module_name]
        raise
    return module


def import_package(package: Path) -> ModuleType:
    """Imports a folder that `build` or `load` compiled, perhaps in another process."""
    with _importing:
        return _import(package.parents[1].name.rpartition("-")[0], package)


def _load(
    layout: Layout, ops: Sequence[Outline], files: Mapping[str, str], cuda: bool | None
) -> ModuleType:
    try:
        package = _compile(layout, ops, files, cuda)
    except OSError as error:
        hint = "set OPSMITH_CACHE_DIR to a folder that can be written"
        raise BuildError(f"could not build in {paths.cache_folder()}: {error}; {hint}") from error
    return import_package(package)


def load(library: Library, cuda: bool | None = None) -> ModuleType:
    """Builds the specs as they were when `library` read them."""
    if library.is_builtin:
        return importlib.import_module("opsmith.ops")
    return _load(library.layout, outlines(library), runtime_files(library), cuda)


def build(path: str | os.PathLike[str] = ".", *, cuda: bool | None = None) -> ModuleType:
    """Generates, compiles and imports a spec file, or a library's folder.

    Nothing is written beside the specs. The result is kept in `OPSMITH_CACHE_DIR` (by default
    `~/.cache/opsmith`), and after an edit only the ops that it touches are compiled again.
    CUDA kernels are compiled where there is a GPU and nvcc, unless `cuda` says otherwise.
    """
    try:
        layout = Layout.at(Path(path))
        if layout.specs.resolve() == paths.BUILTIN_SPECS.resolve():
            return importlib.import_module("opsmith.ops")
        # Cached files would leave a mistake in these unreported.
        _ = layout.settings
        ops, files = generate_for_build(layout, paths.BUILTIN_SPECS, paths.cache_folder())
    except GenerationError as error:
        raise SpecError(str(error)) from None
    return _load(layout, ops, files, cuda)
