"""Valid arguments for any op, for tests and benchmarks other than the harness's own."""

from __future__ import annotations

from typing import Literal

from opsmith.testing.sampling import EMPTY, ODD, SMALL, THREADED, Case, Sampler
from opsmith_codegen.library import Library

_SCALES = {"small": SMALL, "empty": EMPTY, "odd": ODD, "large": THREADED}


def sample_arguments(
    library: Library,
    name: str,
    seed: int = 0,
    *,
    dtype: str = "float32",
    size: Literal["small", "empty", "odd", "large"] = "small",
) -> Case:
    """Dense, finite arguments, to call as `op(**case.inputs, **case.attrs)`.

    Each type variable that may be `dtype` is, and any other takes its widest dtype. An op that
    cannot take `size` gets small arguments.
    """
    spec = library.spec_of(name)
    types = {t.name: dtype if dtype in t.dtypes else t.dtypes[-1] for t in spec.types}
    return next(Sampler(library, spec, seed).cases(types, (_SCALES[size], SMALL))).case
