"""Writes the trials of a library as JSON, for the generated GoogleTests to run through C++."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from opsmith.testing import plan
from opsmith.testing.case import Case
from opsmith.testing.conformance import library_of, setting
from opsmith.testing.differences import Differences
from opsmith.testing.expectations import Expectations, Expected
from opsmith.testing.oracle import has_oracle, tensors_in
from opsmith.testing.sampling import Sample, Sampler, generator
from opsmith_codegen.library import Library
from opsmith_codegen.op import Op

# The Python tests have the large cases, which would be slow to pass as text.
_FOR_VALUES = (plan.SMALL, plan.EMPTY, plan.ODD, plan.NAN, plan.SCALAR, plan.SMALL)
_FOR_GRADIENTS = (plan.SMALL, plan.ODD, plan.EMPTY, plan.SMALL)


def _tensor(array: Any) -> dict[str, Any]:
    return {"dtype": array.dtype.name, "shape": array.shape, "bytes": array.tobytes().hex()}


def _attr(value: Any) -> Any:
    """A float goes as its bytes, since JSON has no infinity."""
    if isinstance(value, tuple):
        return [_attr(item) for item in value]
    return _tensor(np.float64(value)) if isinstance(value, float) else value


def _trial(case: Case, expected: Sequence[Expected], upstream: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "case": str(replace(case, layouts={})),
        "inputs": [list(map(_tensor, tensors_in(value))) for value in case.inputs.values()],
        "attrs": {name: _attr(value) for name, value in case.attrs.items()},
        "upstream": {name: list(map(_tensor, tensors_in(v))) for name, v in upstream.items()},
        "expected": [
            {
                "name": e.name,
                "item": e.item,
                "values": _tensor(e.values.astype(np.float64)),
                "allowed": _tensor(e.allowed),
            }
            for e in expected
        ],
    }


def _samples(library: Library, op: Op, for_gradients: bool) -> Iterator[Sample]:
    spec = library.spec_of(op.name)
    tested, kinds = (op.grad, _FOR_GRADIENTS) if for_gradients else (op, _FOR_VALUES)
    if tested and has_oracle(spec) and (bindings := plan.bindings_on(tested, "cpu")):
        sampler = Sampler(library, spec, for_gradients)
        rng = generator(setting("OPSMITH_TEST_SEED", 0), tested.name, "export")
        slots = plan.for_each(bindings, kinds, len(kinds) - 1)
        yield from filter(None, (sampler.find(slot, rng) for slot in slots))


def _values(library: Library, op: Op) -> Iterator[dict[str, Any]]:
    expectations = Expectations(library, library.spec_of(op.name))
    for case, expected in expectations.examples("cpu") if op.runs_on("cpu") else ():
        yield _trial(case, expected, {})
    for sample in _samples(library, op, for_gradients=False):
        yield _trial(sample.case, expectations.of(sample), {})


def _gradients(library: Library, op: Op) -> Iterator[dict[str, Any]]:
    for sample in _samples(library, op, for_gradients=True):
        differences = Differences(library, library.spec_of(op.name), sample)
        if expected := list(differences.expected()):
            yield _trial(sample.case, expected, differences.upstream)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("specs", type=Path)
    parser.add_argument("folder", type=Path, help="gets <op>.values.json and <op>.gradients.json")
    args = parser.parse_args()
    library = library_of(args.specs)
    args.folder.mkdir(parents=True, exist_ok=True)
    for op in library.callable_ops:
        for kind, trials in (("values", _values), ("gradients", _gradients)):
            text = json.dumps(list(trials(library, op)))
            (args.folder / f"{op.name}.{kind}.json").write_text(text)


if __name__ == "__main__":
    main()
