"""Write a tensor op once, as a YAML spec.

Names load on first use, so that the generator works before anything is compiled, and so that
running an op does not pay for importing the generator.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from opsmith.errors import BuildError, CheckError, Error, SpecError

if TYPE_CHECKING:
    from opsmith import cuda, initializers, layers, ops, optim
    from opsmith._core import (
        LoDTensor,
        Profile,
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
    from opsmith._saved import Model, load_checkpoint, load_model, save_checkpoint, save_model
    from opsmith._variable import Variable
    from opsmith.builder import build

__all__ = [
    "BuildError",
    "CheckError",
    "Error",
    "Executor",
    "LoDTensor",
    "Model",
    "Profile",
    "Program",
    "SpecError",
    "Tensor",
    "Variable",
    "build",
    "cpu_level",
    "cuda",
    "get_num_threads",
    "gradients",
    "initializers",
    "layers",
    "load_checkpoint",
    "load_model",
    "memory_stats",
    "ops",
    "optim",
    "register_layer",
    "reset_peak_memory",
    "save_checkpoint",
    "save_model",
    "seed",
    "set_cache_limit",
    "set_num_threads",
    "vjp",
]

_SUBMODULES = ("cuda", "initializers", "layers", "ops", "optim")
_HOMES = {
    "Executor": "_program",
    "Model": "_saved",
    "Program": "_program",
    "Variable": "_variable",
    "build": "builder",
    "gradients": "_program",
    "load_checkpoint": "_saved",
    "load_model": "_saved",
    "register_layer": "_register",
    "save_checkpoint": "_saved",
    "save_model": "_saved",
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
