"""What `opsmith_add_library` runs.

It regenerates a library, and prints a line of JSON with its settings, then one for each source.
"""

import argparse
import json
import re
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

from opsmith_codegen import output
from opsmith_codegen.diagnostics import GenerationError
from opsmith_codegen.emit.target import CPU, TARGETS
from opsmith_codegen.incremental import generate
from opsmith_codegen.library import Layout
from opsmith_codegen.sources import units


def _cmake_list(items: Iterable[object]) -> str:
    return ";".join(str(item).replace(";", "\\;").replace("$<", "$<1:$><") for item in items)


def _link_item(flag: str) -> str:
    """CMake quotes a path, but puts whatever starts with a dash on the command line as it is."""
    return f"-{shlex.quote(flag[1:])}" if flag.startswith("-") else flag


def _print(**fields: str) -> None:
    # CMake takes the lines as a list, in which these characters have a meaning.
    print(re.sub(r"[][;]", lambda match: f"\\u{ord(match[0]):04x}", json.dumps(fields)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--specs", "--generated", "--builtin", "--cache"):
        parser.add_argument(option, type=Path, required=True)
    parser.add_argument("--kernels", type=Path)
    parser.add_argument("--cuda", action="store_true")
    args = parser.parse_args()
    try:
        layout = Layout(args.specs, args.kernels, args.generated)
        ops, files = generate(layout, args.builtin, args.cache)
        output.write(args.generated, files)
        targets = TARGETS if args.cuda else (CPU,)
        found = [(t, unit) for t in targets for unit in units(ops, layout, args.generated, t)]
        settings = layout.settings
        include_dirs = settings.include_dirs()
    except (GenerationError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    # CMake's patterns have no `**`, but its search is always recursive.
    patterns = (re.sub(r"\*\*/?", "*", pattern) for pattern in settings.source_patterns)
    _print(
        include_dirs=_cmake_list(include_dirs),
        link_flags=_cmake_list(map(_link_item, settings.link_flags)),
        source_patterns=_cmake_list(settings.root / pattern for pattern in patterns),
    )
    for target, unit in found:
        _print(
            source=str(unit.source),
            kernel_folder=str(unit.kernel.parent) if unit.kernel else "",
            flags=_cmake_list(settings.compile_flags if target.is_host else settings.cuda_flags),
        )
    return 0


if __name__ == "__main__":
    sys.exit(main())
