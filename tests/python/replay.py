"""Records a call of each built-in op and of its gradient; as a script, makes them again elsewhere.

An emulated CPU is too slow to draw the conformance tests' cases and work out their answers.
"""

import copy
import pickle
import sys
from pathlib import Path

import ml_dtypes
import numpy as np

import opsmith
from opsmith._op import lookup

DTYPES = ("float16", "bfloat16", "float32", "float64")


def _arrays(value):
    if isinstance(value, tuple | list):
        return [array for item in value for array in _arrays(item)]
    return [] if value is None else [np.asarray(value)]


def _results(name, inputs, attrs, seeds):
    function, inputs = getattr(opsmith.ops, name), copy.deepcopy(inputs)
    outputs = function(**inputs, **attrs, **seeds)
    results = _arrays([outputs, *inputs.values()])
    if lookup(f"opsmith.ops._{name}").grad:
        upstream = outputs if isinstance(outputs, tuple) else (outputs,)
        results += _arrays(opsmith.vjp(function, list(inputs.values()), upstream, **attrs, **seeds))
    return results


def record(path):
    """Gives how many calls there are."""
    from opsmith import paths  # noqa: PLC0415
    from opsmith.builder import read_library  # noqa: PLC0415
    from opsmith.testing import sample_arguments  # noqa: PLC0415

    library, calls = read_library(paths.BUILTIN_SPECS), []
    for op in library.callable_ops:
        for seed, dtype in enumerate(DTYPES):
            case = sample_arguments(library, op.name, seed, dtype=dtype, size="odd")
            inputs = dict(case.inputs)
            seeds = {t.name: inputs.pop(t.name) for t in op.spec.inputs if t.random}
            call = (op.name, inputs, dict(case.attrs), seeds)
            calls.append((call, _results(*call)))
    path.write_bytes(pickle.dumps(calls))
    return len(calls)


def _agree(got, wanted):
    """Levels round differently, as they sum in other orders and only some fuse their products."""
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape) or got.dtype.name not in DTYPES:
        return got.dtype == wanted.dtype and np.array_equal(got, wanted)
    error = float(ml_dtypes.finfo(got.dtype).eps) * (4 if got.itemsize == 2 else 64)
    got, wanted = got.astype(np.float64), wanted.astype(np.float64)
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
    return np.allclose(got, wanted, rtol=0, atol=error * scale, equal_nan=True)


if __name__ == "__main__":
    calls = pickle.loads(Path(sys.argv[1]).read_bytes())
    wrong = [
        f"{call[0]}:{wanted[0].dtype}"
        for call, wanted in calls
        if not all(_agree(*pair) for pair in zip(_results(*call), wanted, strict=True))
    ]
    maps = Path("/proc/self/maps").read_text()
    levels = sorted({f"x86-64-{part[:2]}" for part in maps.split("/x86-64-")[1:]})
    print(f"{len(calls)} calls on {opsmith.cpu_level()} with {levels}; wrong: {wrong}")
