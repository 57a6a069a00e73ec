"""Writes the trials of a library as JSON, for the generated GoogleTests to run through C++."""

from __future__ import annotations

import argparse
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from opsmith.testing.conformance import library_of
from opsmith.testing.expectations import Trial, Trials
from opsmith.testing.oracle import tensors_in

_MOST_ELEMENTS = 20_000


def _tensor(array: Any) -> dict[str, Any]:
    return {"dtype": array.dtype.name, "shape": array.shape, "bytes": array.tobytes().hex()}


def _attr(value: Any) -> Any:
    """A float goes as its bytes, since JSON has no infinity."""
    if isinstance(value, tuple):
        return [_attr(item) for item in value]
    return _tensor(np.float64(value)) if isinstance(value, float) else value


def _trial(trial: Trial) -> dict[str, Any]:
    return {
        "case": str(trial.case),
        "inputs": [list(map(_tensor, tensors_in(value))) for value in trial.case.inputs.values()],
        "attrs": {name: _attr(value) for name, value in trial.case.attrs.items()},
        "upstream": {
            name: list(map(_tensor, tensors_in(v))) for name, v in (trial.upstream or {}).items()
        },
        "expected": [
            {
                "name": e.name,
                "item": e.item,
                "values": _tensor(e.values.astype(np.float64)),
                "allowed": _tensor(e.allowed),
            }
            for e in trial.expected
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("specs", type=Path)
    parser.add_argument("folder", type=Path, help="gets <op>.values.json and <op>.gradients.json")
    args = parser.parse_args()
    library = library_of(args.specs)
    args.folder.mkdir(parents=True, exist_ok=True)
    for op in library.callable_ops:
        # Other cases than the Python tests draw.
        trials = Trials(
            library, library.spec_of(op.name), int(os.environ.get("OPSMITH_TEST_SEED", "0")) + 1
        )
        for kind, found in (
            ("values", trials.values()),
            ("gradients", trials.gradients() if op.grad else ()),
        ):
            small = (t for t in found if all(e.values.size <= _MOST_ELEMENTS for e in t.expected))
            (args.folder / f"{op.name}.{kind}.json").write_text(
                json.dumps(list(map(_trial, small)))
            )


if __name__ == "__main__":
    main()
