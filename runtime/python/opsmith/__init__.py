"""Write a tensor op once, as a YAML spec.

Names load on first use, so that the generator works before anything is compiled, and so that
running an op does not pay for importing the generator.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from opsmith.errors import BuildError, CheckError, Error, SpecError

if TYPE_CHECKING:
    from opsmith import initializers, layers, ops, optim
    from opsmith._core import (
        Tensor,
        cpu_level,
        get_num_threads,
        memory_stats,
        reset_peak_memory,
        seed,
        set_cache_limit,
        set_num_threads,
    )
    from opsmith._op import vjp
    from opsmith._program import Executor, Program, gradients
    from opsmith._register import register_layer
    from opsmith._variable import Variable
    from opsmith.builder import build

__all__ = [
    "BuildError",
    "CheckError",
    "Error",
    "Executor",
    "Program",
    "SpecError",
    "Tensor",
    "Variable",
    "build",
    "cpu_level",
    "get_num_threads",
    "gradients",
    "initializers",
    "layers",
    "memory_stats",
    "ops",
    "optim",
    "register_layer",
    "reset_peak_memory",
    "seed",
    "set_cache_limit",
    "set_num_threads",
    "vjp",
]

_SUBMODULES = ("initializers", "layers", "ops", "optim")
_HOMES = {
    "Executor": "_program",
    "Program": "_program",
    "Variable": "_variable",
    "build": "builder",
    "gradients": "_program",
    "register_layer": "_register",
    "vjp": "_op",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return importlib.import_module(f"opsmith.{name}")
        if name not in __all__:
            raise AttributeError(f"module 'opsmith' has no attribute '{name}'")
        value = getattr(importlib.import_module(f"opsmith.{_HOMES.get(name, '_core')}"), name)
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return __all__
