"""An op's typed function in each framework, which binds the arguments for `opsmith.hosts`."""

from __future__ import annotations

from dataclasses import dataclass, replace

from opsmith_codegen.emit import python
from opsmith_codegen.model import Spec


@dataclass(frozen=True)
class Host:
    name: str
    title: str
    imports: tuple[str, ...]
    """They define `_Tensor`, `_Input` and `_DType`."""
    is_functional: bool
    """Whether the caller passes seeds, and gets the new values of mutable inputs as results."""


HOSTS = (
    Host(
        "torch",
        "PyTorch",
        (
            "from torch import Tensor as _Tensor",
            "",
            "from opsmith.hosts.torch import Device as _Device",
            "from opsmith.hosts.torch import DType as _DType",
            "from opsmith.hosts.torch import Input as _Input",
        ),
        is_functional=False,
    ),
    Host(
        "jax",
        "JAX",
        (
            "from jax import Array as _Tensor",
            "from jax.typing import ArrayLike as _Input",
            "from jax.typing import DTypeLike as _DType",
        ),
        is_functional=True,
    ),
)


def function(spec: Spec, host: Host) -> str:
    seeds = [tensor.name for tensor in spec.inputs if tensor.random]
    names = [tensor.name for tensor in spec.inputs] + [attr.name for attr in spec.attrs]
    if host.is_functional:
        keywords = [f"{name}: _Input" for name in seeds]
        result = python.result(replace(spec, outputs=spec.results), "_Tensor")
    else:
        keywords = [f"{name}: _Tensor | int | None = None" for name in seeds]
        result = python.result(spec, "_Tensor")
        if len(seeds) == len(spec.inputs):
            keywords.append("device: _Device | None = None")
            names.append("device")
    parameters = python.parameters(spec, "_Input", "_DType")
    doc = python.docstring(spec.doc.strip() or f"The op `{spec.name}`.")
    return "\n".join(
        [
            python.signature(spec.name, parameters, keywords, result),
            f'    """{doc}"""',
            f'    return _call["{spec.name}"]({", ".join(names)})',
        ]
    )
