"""Where the SDK, the built-in specs and the build flags are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries them under share/, laid out as they are in a checkout.
_ROOT = _PACKAGE / "share" if (_PACKAGE / "share").is_dir() else _PACKAGE.parents[2]

SDK = _ROOT / "runtime" / "include"
BUILTIN_SPECS = _ROOT / "opdefs"
CMAKE = _ROOT / "cmake"
