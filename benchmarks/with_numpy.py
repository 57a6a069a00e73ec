"""The cases that NumPy has one function for."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from case import Case

from opsmith.bench.timing import Work

OPS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("add", "exp", "sin", "tanh", "sum", "matmul")},
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "relu": lambda x: np.maximum(x, 0),
}


def prepare(case: Case, engine: str) -> Work:
    return functools.partial(OPS[case.op], *case.arrays(), **case.attrs)
