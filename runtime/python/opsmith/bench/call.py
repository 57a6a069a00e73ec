"""The arguments that every engine gets."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import ml_dtypes  # noqa: F401  (It teaches NumPy the name "bfloat16".)
import numpy as np

Shape: TypeAlias = tuple[int, ...]

_POOL = 1_000_003


class UnsupportedError(Exception):
    """An engine cannot do a case, and that is no fault. The message says why."""


@dataclass(frozen=True)
class Call:
    inputs: Sequence[Any]
    """In order: each a NumPy array, a list of them, or None."""
    attrs: Mapping[str, Any]
    wanted: Sequence[bool] = ()
    """Whether the gradient of each input is taken. Then those gradients are the results."""

    def converted(self, convert: Callable[[Any], Any]) -> list[Any]:
        return [each(convert, value) for value in self.inputs]

    def chosen(self, values: Sequence[Any]) -> list[Any]:
        """Of a value for each input, those for the inputs whose gradients are wanted."""
        return [value for value, wanted in zip(values, self.wanted, strict=False) if wanted]


def each(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [each(function, item) for item in value]
    return None if value is None else function(value)


def flatten(value: Any) -> list[Any]:
    """The arrays among the inputs or results of a call."""
    if isinstance(value, tuple | list):
        return [array for item in value for array in flatten(item)]
    return [] if value is None else [value]


def dtype_name(array: Any) -> str:
    """For an array of any framework."""
    return str(array.dtype).removeprefix("torch.")


def is_floating(array: Any) -> bool:
    return "float" in dtype_name(array)


def size_in_bytes(value: Any) -> int:
    return sum(math.prod(x.shape) * np.dtype(dtype_name(x)).itemsize for x in flatten(value))


@functools.cache
def _pool(dtype: str) -> Any:
    return np.random.default_rng(0).standard_normal(_POOL, np.float32).astype(dtype)


def normal(shape: Shape, dtype: str, stream: int) -> Any:
    """Normal values that repeat after a million, since drawing more takes longer than timing."""
    start = stream * 7919 % (_POOL // 2)
    return np.resize(_pool(dtype)[start : start + math.prod(shape)], shape)


def upstream(outputs: Any) -> list[Any]:
    """The gradient of each of the flattened outputs of any engine, or None if it is no float."""
    return [
        normal(tuple(out.shape), dtype_name(out), -1 - i) if is_floating(out) else None
        for i, out in enumerate(flatten(outputs))
    ]


def describe(
    op: str, shapes: Iterable[Shape], attrs: Mapping[str, Any], dtype: str, with_backward: bool
) -> str:
    shown = dict.fromkeys("×".join(map(str, shape)) for shape in shapes if shape)  # noqa: RUF001
    settings = (f"{name}={value}".replace(" ", "") for name, value in attrs.items())
    words = [op, ", ".join(shown), *settings, "" if dtype == "float32" else dtype]
    return " ".join(filter(None, words)) + " + backward" * with_backward
