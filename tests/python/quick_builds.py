"""For tests that compile many ops and run each only a little."""

import contextlib
import os
import shlex

import pytest

from opsmith import paths
from opsmith.compiler import Toolchain

# Not those that mention the library's name, which would tie the result to one library.
HEADERS = (
    "args",
    "context",
    "eigen",
    "elementwise",
    "kernel_table",
    "proto_maker",
    "rows",
    "shapes",
)


@contextlib.contextmanager
def quick_builds():
    """Libraries are built unoptimised, from SDK headers that have been compiled once."""
    header = paths.cache_folder() / "quick_builds.h"
    flags = f"{os.environ.get('OPSMITH_CXXFLAGS', '')} -O0"
    with pytest.MonkeyPatch.context() as patch:
        if not header.with_suffix(".h.gch").exists():
            patch.setenv("OPSMITH_CXXFLAGS", flags)
            header.write_text("".join(f'#include "opsmith/{name}.h"\n' for name in HEADERS))
            toolchain = Toolchain.find()
            toolchain.run([*toolchain.compile_flags, "-xc++-header", header], "compile the SDK")
        patch.setenv(
            "OPSMITH_CXXFLAGS", f"{flags} -Winvalid-pch -include {shlex.quote(str(header))}"
        )
        yield
