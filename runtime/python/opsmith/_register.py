"""`opsmith.register_layer`: a layer function made at run time from an OpProto."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

from opsmith import _core, _op
from opsmith.errors import SignatureError


def _is_filled(var: dict[str, Any]) -> bool:
    """Whether the program supplies this input, or keeps this output to itself."""
    return bool(var["random"] or var["offsets_of"] or var["intermediate"])


def _signature(proto: dict[str, Any]) -> Signature:
    inputs = [var for var in proto["inputs"] if not _is_filled(var)]
    defaults = {var["name"]: None if var["dispensable"] else Parameter.empty for var in inputs}
    defaults |= {attr["name"]: attr.get("default", Parameter.empty) for attr in proto["attrs"]}
    parameters: list[Parameter] = []
    for name, default in defaults.items():
        after_default = bool(parameters) and parameters[-1].default is not Parameter.empty
        shown = _op.REQUIRED if after_default and default is Parameter.empty else default
        parameters.append(Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=shown))
    keywords: dict[str, Any] = {var["name"]: None for var in proto["inputs"] if _is_filled(var)}
    if not inputs:
        keywords["device"] = "cpu"
    parameters += [Parameter(k, Parameter.KEYWORD_ONLY, default=v) for k, v in keywords.items()]
    return Signature(parameters)


def _doc(name: str, proto: dict[str, Any]) -> str:
    def entry(item: dict[str, Any]) -> str:
        return f"{item['name']} ({item['type']}){': ' if item['doc'] else ''}{item['doc']}"

    sections = {
        "Args": [entry(item) for item in (*proto["inputs"], *proto["attrs"])],
        "Returns": [entry(var) for var in proto["outputs"] if not _is_filled(var)],
        "Updates in place": [var["name"] for var in proto["inputs"] if var["mutated"]],
        "Requires": proto["checks"],
    }
    parts = ["\n    ".join([f"{title}:", *lines]) for title, lines in sections.items() if lines]
    summary = proto["doc"] or f"The op `{name}`."
    return "\n\n".join([summary, *parts, f"Appends `{name}` to the current program."])


@functools.cache
def _make_layer(op_type: str) -> Callable[..., Any]:
    op = _core.get_op(op_type)
    proto = _core.op_proto(op)
    signature = _signature(proto)

    def layer(*arguments: Any, **keywords: Any) -> Any:
        try:
            bound = signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise SignatureError(f"{op.name}: {error}; it takes {signature}") from None
        return _op.append(op, **bound.arguments)

    layer.__name__ = layer.__qualname__ = op.name
    layer.__doc__ = _doc(op.name, proto)
    vars(layer)["__signature__"] = signature
    return layer


def register_layer(name: str) -> Callable[..., Any]:
    """The layer function of any registered op, a grad op too, named "op" or "library.op"."""
    importlib.import_module(_op.BUILTIN)
    return _make_layer(_core.get_op(name).type)
