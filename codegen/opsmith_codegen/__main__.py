"""What `opsmith_add_library` runs: regenerates a library, and prints a line of JSON per source."""

import argparse
import json
import sys
from pathlib import Path

from opsmith_codegen import output
from opsmith_codegen.diagnostics import GenerationError
from opsmith_codegen.emit.target import CPU, TARGETS
from opsmith_codegen.incremental import generate
from opsmith_codegen.library import Layout
from opsmith_codegen.sources import units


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
        found = [unit for t in targets for unit in units(ops, layout, args.generated, t)]
    except (GenerationError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    for unit in found:
        folder = str(unit.kernel.parent) if unit.kernel else ""
        print(json.dumps({"source": str(unit.source), "kernel_folder": folder}))
    return 0


if __name__ == "__main__":
    sys.exit(main())
