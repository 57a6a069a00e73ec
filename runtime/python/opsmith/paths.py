"""Where the SDK, the built-in specs, the build flags and the cache are."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries them under share/, laid out as they are in a checkout.
_ROOT = _PACKAGE / "share" if (_PACKAGE / "share").is_dir() else _PACKAGE.parents[2]

SDK = _ROOT / "runtime" / "include"
BUILTIN_SPECS = _ROOT / "opdefs"
CMAKE = _ROOT / "cmake"


def cache_folder() -> Path:
    if given := os.environ.get("OPSMITH_CACHE_DIR"):
        return Path(given).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "opsmith"
