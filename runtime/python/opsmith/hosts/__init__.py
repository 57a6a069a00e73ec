"""The Python side of the adapters, a module for each host. Only those import their framework.

A library's generated `torch.py` and `jax.py` call `function(schema)` of the host's module for each
op. What that returns takes, by position, all of the op's inputs and then all of its attrs.
"""

import importlib

from opsmith.hosts._schema import Attr, Meta, Role, Schema, Slot, schema_of

__all__ = ["Attr", "Meta", "Role", "Schema", "Slot", "require", "schema_of"]


def require(module: str, extra: str, user: str) -> None:
    """Imports a framework, or says which of opsmith's extras brings it."""
    try:
        importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module:
            raise
        message = f"{user} needs {module}: pip install 'opsmith[{extra}]'"
        raise ModuleNotFoundError(message, name=module) from None
