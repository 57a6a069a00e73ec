"""What generated shape rules are written in. A dim may be symbolic, as under `torch.compile`."""

from __future__ import annotations

import builtins
import functools
import itertools
from builtins import all, any, len, sum  # noqa: A004
from collections.abc import Callable, Iterable, Sequence
from functools import cache as lazy
from math import inf, nan, prod
from typing import Any, NamedTuple

__all__ = ["all", "any", "inf", "lazy", "len", "nan", "prod", "sum"]

Dims = tuple[Any, ...]


class Dynamic(NamedTuple):
    """A dim that the kernel decides. Those with one name are equal."""

    name: str
    bound: Any


def collect(items: Iterable[Any]) -> Dims:
    return tuple(items)


def range(start: int, stop: int, step: int) -> Dims:  # noqa: A001
    return tuple(builtins.range(start, stop, step))


def sorted(items: Dims) -> Dims:  # noqa: A001
    return tuple(builtins.sorted(items))


def _extreme(items: Iterable[Any], compare: Callable[[Any, Any], Any], method: str) -> Any:
    """JAX's symbolic dims may not compare, but have a method for this."""

    def pick(a: Any, b: Any) -> Any:
        if hasattr(a, method):
            return getattr(a, method)(b)
        return getattr(b, method)(a) if hasattr(b, method) else compare(a, b)

    return functools.reduce(pick, items)


def min(items: Iterable[Any]) -> Any:  # noqa: A001
    return _extreme(items, builtins.min, "rmin")


def max(items: Iterable[Any]) -> Any:  # noqa: A001
    return _extreme(items, builtins.max, "rmax")


def listed(value: Any, length: int) -> Dims | None:
    """A list attr, for which a lone value may have been given."""
    if value is None:
        return None
    return (
        tuple(value)
        if isinstance(value, Sequence) and not isinstance(value, str)
        else (value,) * length
    )


def shaped(shape: Dims) -> Dims:
    return shape


def is_integer(value: float) -> bool:
    return isinstance(value, int)


def undefined() -> Any:
    raise ValueError("this shape depends on a value that is None")


def back(shape: Dims, count: int) -> Any:
    return shape[-count] if count <= len(shape) else 1


def broadcast_dim(*dims: Any) -> Any:
    """Asks as little as it can of a symbolic dim, which may have no answer."""
    fixed = [dim for dim in dims if isinstance(dim, int) and dim != 1]
    rest = fixed or [dim for dim in dims if not isinstance(dim, int)] or [1]
    return functools.reduce(lambda a, b: a if a == b or a != 1 else b, rest)


def broadcast(*shapes: Dims) -> Dims:
    columns = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(broadcast_dim(*column) for column in columns)[::-1]
