"""Remembers the results of small pure functions, which the passes ask the same of many times."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])


def memo(function: _Function) -> _Function:
    """Callers share each result, and so must not change it."""
    return cast(_Function, functools.lru_cache(maxsize=4096)(function))
