"""Compiles and links an op library, redoing only what has changed."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from opsmith import _core, paths
from opsmith.errors import BuildError
from opsmith_codegen.sources import Unit


def digest(parts: Iterable[str | bytes]) -> str:
    total = hashlib.sha256()
    for part in parts:
        total.update(hashlib.sha256(os.fsencode(part)).digest())
    return total.hexdigest()[:24]


def _contents(files: Iterable[str]) -> list[bytes]:
    return [Path(name).read_bytes() if Path(name).is_file() else b"\0" for name in files]


def linked_files(flags: Sequence[str]) -> list[bytes]:
    """What is in each file that link flags name: by its path, or with -l in a folder of theirs."""
    folders = [flag[2:] for flag in flags if flag.startswith("-L")]
    names = [flag[2:] for flag in flags if flag.startswith("-l")]
    archives = (f"{folder}/lib{name}.a" for folder in folders for name in names)
    return _contents([*(flag for flag in flags if flag.startswith("/")), *archives])


def _dependencies(makefile: Path) -> list[str]:
    """The files that the compiler says it read, but for the system's."""
    rule = os.fsdecode(makefile.read_bytes()).replace("\\\n", " ").partition(": ")[2]
    words = re.findall(r"(?:\\[ #]|\S)+", rule)
    return [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]


@dataclass(frozen=True)
class Toolchain:
    compiler: tuple[str, ...]
    compile_flags: tuple[str, ...]
    link_flags: tuple[str, ...]
    identity: str
    """Changes when the compiler does."""

    @staticmethod
    def _identity(program: str) -> str:
        status = Path(program).stat()
        return f"{Path(program).resolve()} {status.st_size} {status.st_mtime_ns}"

    def for_cuda(self, architecture: int) -> Toolchain | None:
        """Its `link_flags` go after this one's. None if there is no nvcc."""
        flags = json.loads((paths.CMAKE / "toolchain.json").read_text())
        built_with = Path(paths.installed().cuda_compiler)
        if built_with.name == "libcuda_emulator.so":
            settings = json.loads(built_with.with_suffix(".json").read_text())
            extra = [flag for folder in settings["includes"] for flag in ("-isystem", folder)]
            return replace(
                self,
                compile_flags=(*self.compile_flags, *extra, *flags["emulate"], "-x", "c++"),
                link_flags=(str(built_with),),
            )
        program = shutil.which(os.environ.get("CUDACXX") or "nvcc") or shutil.which(built_with)
        if program is None:
            return None
        host = [f"-Xcompiler={flag}" for flag in flags["compile"] if flag.startswith("-f")]
        extra = shlex.split(os.environ.get("OPSMITH_NVCCFLAGS", ""))
        target = f"-gencode=arch=compute_{architecture},code=sm_{architecture}"
        root = Path(program).resolve().parents[1]
        return Toolchain(
            (program, "-ccbin", self.compiler[0]),
            (*flags["cuda"], *host, target, f"-I{paths.SDK}", *extra),
            (f"-L{root / 'lib64'}", f"-L{root / 'lib'}", "-lcudart_static", "-ldl", "-lrt"),
            f"{self.identity} {self._identity(program)}",
        )

    @staticmethod
    def find() -> Toolchain:
        name, *options = shlex.split(os.environ.get("CXX") or "c++")
        program = shutil.which(name)
        if program is None:
            raise BuildError(
                f"there is no C++ compiler '{name}'; install g++ or clang++, or set CXX"
            )
        flags = json.loads((paths.CMAKE / "toolchain.json").read_text())
        level = [f"-march={_core.cpu_level()}"] if _core.cpu_level() != "generic" else []
        includes = [f"-I{paths.SDK}", "-isystem", str(paths.installed().eigen)]
        extra = shlex.split(os.environ.get("OPSMITH_CXXFLAGS", ""))
        exports = ["-Xlinker", f"--version-script={paths.CMAKE / 'exports.map'}"]
        return Toolchain(
            (program, *options),
            (*flags["compile"], *level, *includes, *extra),
            ("-shared", *flags["link"], *exports, *extra),
            Toolchain._identity(program),
        )

    def run(self, arguments: Sequence[str | Path], what: str) -> None:
        result = subprocess.run(
            [*self.compiler, *arguments],
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        if result.returncode != 0:
            raise BuildError(f"could not {what}:\n{result.stdout}{result.stderr}")


class Objects:
    """A folder of object files, each named by all that went into it. Use it under a lock."""

    def __init__(self, folder: Path, toolchain: Toolchain, flags: Sequence[str]) -> None:
        self._folder = folder
        self._toolchain = toolchain
        self._flags = (*toolchain.compile_flags, *flags)
        folder.mkdir(exist_ok=True)

    def _build(self, unit: Unit) -> list[Path]:
        """The object, and the record of what it was made from."""
        kernel = [f"-I{unit.kernel.parent.absolute()}"] if unit.kernel else []
        command = [*self._flags, *kernel, "-c", str(unit.source.absolute())]
        recipe = digest([self._toolchain.identity, *self._toolchain.compiler, *command])
        record = self._folder / f"{recipe}.d"

        def current() -> Path:
            return self._folder / f"{digest([recipe, *_contents(_dependencies(record))])}.o"

        if record.exists() and (built := current()).exists():
            return [built, record]
        # The compiler of a killed build may still be running, so no name is used twice.
        partial = self._folder / f"partial-{os.getpid()}-{time.time_ns()}-{recipe}"
        while True:
            partial.with_suffix(".d").touch()
            started = partial.with_suffix(".d").stat().st_mtime_ns
            outputs: list[str | Path] = [
                "-MMD",
                "-MT",
                "object",
                "-MF",
                partial.with_suffix(".d"),
                "-o",
                partial,
            ]
            self._toolchain.run([*command, *outputs], f"compile {unit.kernel or unit.source.stem}")
            partial.with_suffix(".d").replace(record)
            built, now = current(), time.time_ns()
            # A file that was saved meanwhile may not be the one that was compiled.
            if not any(
                started < Path(name).stat().st_mtime_ns <= now for name in _dependencies(record)
            ):
                return [partial.replace(built), record]

    def build(self, units: Sequence[Unit]) -> list[Path]:
        """Also removes what no unit needs any longer."""
        with ThreadPoolExecutor(_core.get_num_threads()) as pool:
            built = list(pool.map(self._build, units))
        for path in set(self._folder.iterdir()) - {path for pair in built for path in pair}:
            path.unlink(missing_ok=True)
        return [compiled for compiled, _ in built]
