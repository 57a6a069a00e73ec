"""Where the SDK, the built-in specs, the build flags and the cache are."""

import functools
import json
import os
from pathlib import Path
from typing import NamedTuple

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries them under share/, laid out as they are in a checkout.
_ROOT = _PACKAGE / "share" if (_PACKAGE / "share").is_dir() else _PACKAGE.parents[2]

SDK = _ROOT / "runtime" / "include"
BUILTIN_SPECS = _ROOT / "opdefs"
CMAKE = _ROOT / "cmake"


class Installed(NamedTuple):
    """What only a build knows. A wheel names nothing outside itself."""

    cmake_package: Path
    eigen: Path
    cuda_compiler: str
    """The one that built a checkout, if any."""


@functools.cache
def installed() -> Installed:
    from opsmith import _core  # noqa: PLC0415

    # In an editable install, this is not the folder of the Python files.
    package = Path(_core.__file__).parent
    found = json.loads((package / "cmake" / "paths.json").read_text(encoding="utf-8"))
    return Installed(package / "cmake", package / found["eigen"], found["cuda_compiler"])


def cache_folder() -> Path:
    if given := os.environ.get("OPSMITH_CACHE_DIR"):
        return Path(given).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "opsmith"
