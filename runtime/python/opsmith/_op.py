"""What the generated Python of an op library is written in."""

from __future__ import annotations

import functools
import importlib
import os
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar, cast

from opsmith import _core
from opsmith.errors import SignatureError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from opsmith._variable import Variable, VariableLike

    Array: TypeAlias = Any
    """A NumPy array, or an `opsmith.Tensor` if any input was one."""
    DType: TypeAlias = DTypeLike
    Seed: TypeAlias = VariableLike | None
else:
    Array = ArrayLike = DType = Seed = Variable = VariableLike = Any

__all__ = [
    "Any",
    "Array",
    "ArrayLike",
    "DType",
    "Literal",
    "Seed",
    "Sequence",
    "Variable",
    "VariableLike",
]

_F = TypeVar("_F", bound=Callable[..., Any])

BUILTIN = "opsmith.ops"
HOSTS = ("jax", "torch")


class _Required:
    def __repr__(self) -> str:
        return "<required>"


REQUIRED: Any = _Required()
"""The default of a parameter that must be given, though one before it need not be."""

_library_names: dict[str, str] = {}
"""What the registry calls the ops of each package."""


def _members(module: ModuleType, package: str, function: str) -> Callable[[str], Any]:
    def find(name: str) -> Any:
        if name in HOSTS and module.__name__ == package:
            return importlib.import_module(f"{package}.{name}")
        names = sys.modules[package].__all__
        if name == "onnxruntime" and module.__name__ == package and name not in names:
            # It serves the library as a whole, and has no function for each op.
            setattr(module, name, importlib.import_module(f"opsmith.hosts.{name}").bind(module))
            return getattr(module, name)
        if name not in names:
            import difflib  # noqa: PLC0415

            hint = "".join(
                f"; did you mean '{m}'?" for m in difflib.get_close_matches(name, names, 1)
            )
            raise AttributeError(f"'{_library_names[package]}' has no op named '{name}'{hint}")
        setattr(module, name, getattr(importlib.import_module(f"{package}._{name}"), function))
        return getattr(module, name)

    return find


def open_library(package: str) -> None:
    """Loads the package's compiled ops, and gives it its functions and its `layers`."""
    module = sys.modules[package]
    if package != BUILTIN:
        # Its formulas may call built-in ops.
        importlib.import_module(BUILTIN)
    path = os.path.join(os.path.dirname(module.__file__ or ""), "libops.so")  # noqa: PTH118, PTH120
    _library_names[package] = _core.load_library(path, getattr(module, "_alias", ""))

    layers = sys.modules[f"{package}.layers"] = ModuleType(f"{package}.layers")
    vars(module).update(layers=layers, __dir__=lambda: [*module.__all__, "layers"])
    vars(module).update(__getattr__=_members(module, package, "array_function"))
    vars(layers).update(__all__=module.__all__, __dir__=lambda: module.__all__)
    vars(layers).update(__getattr__=_members(layers, package, "layer"))


def open_host(module: str) -> dict[str, Callable[..., Any]]:
    """For a package's generated `torch` or `jax` module: what each of its functions calls."""
    from opsmith.hosts import require, schema_of  # noqa: PLC0415

    package, _, host = module.rpartition(".")
    require(host, extra=host, user=f"{_library_names[package]}.{host}")
    adapter = importlib.import_module(f"opsmith.hosts.{host}")
    return {
        name: adapter.function(schema_of(package, name)) for name in sys.modules[module].__all__
    }


def lookup(module: str) -> _core.Op:
    """The op of a generated module."""
    package, _, name = module.rpartition("._")
    return _core.get_op(f"{_library_names[package]}.{name}")


def array_function(op: _core.Op, module: str) -> Callable[[_F], _F]:
    """Replaces a definition with the native function, which keeps its signature and its doc."""

    def replace(definition: _F) -> _F:
        definition.__name__ = definition.__qualname__ = op.name
        definition.__module__ = module.rpartition("._")[0]
        return cast(_F, functools.update_wrapper(_core.make_function(op), definition))

    return replace


def layer(function: Callable[..., Any]) -> Callable[[_F], _F]:
    """Gives a layer the name and doc of its array function."""

    def rename(definition: _F) -> _F:
        definition.__name__ = definition.__qualname__ = function.__name__
        definition.__module__ = f"{function.__module__}.layers"
        definition.__doc__ = f"{function.__doc__}\n    {definition.__doc__}"
        return definition

    return rename


def append(op: _core.Op, /, **arguments: Any) -> Any:
    """The body of every layer function."""
    # Imported here so that array functions do not pay for it.
    from opsmith import _program  # noqa: PLC0415

    return _program.append(op, {k: v for k, v in arguments.items() if v is not REQUIRED})


def vjp(
    op: Callable[..., Any], inputs: Sequence[Any], output_grads: Sequence[Any], /, **attrs: Any
) -> tuple[Any, ...]:
    """The gradient of each of `inputs`, or None where it has none, given that of each output.

    An output gradient of None counts as zeros.
    """
    for given in (inputs, output_grads):
        if not isinstance(given, tuple | list):
            raise SignatureError("vjp takes its inputs and output gradients as tuples, like (x,)")
    return _core.vjp(op, tuple(inputs), tuple(output_grads), attrs)[: len(inputs)]
