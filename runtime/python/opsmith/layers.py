"""The layer function of every built-in op, and the layers that own variables."""

from typing import TYPE_CHECKING

from opsmith import ops as _ops
from opsmith._declare import data as data  # noqa: PLC0414
from opsmith._declare import parameter as parameter  # noqa: PLC0414
from opsmith._loops import StaticRNN as StaticRNN  # noqa: PLC0414
from opsmith._loops import While as While  # noqa: PLC0414
from opsmith._loops import while_loop as while_loop  # noqa: PLC0414
from opsmith._nn import batch_norm as batch_norm  # noqa: PLC0414
from opsmith._nn import conv2d as conv2d  # noqa: PLC0414
from opsmith._nn import embedding as embedding  # noqa: PLC0414
from opsmith._nn import fc as fc  # noqa: PLC0414
from opsmith._nn import sequence_conv as sequence_conv  # noqa: PLC0414

if TYPE_CHECKING:
    # A type checker keeps the first meaning of a name, so the layers above hide their ops.
    from opsmith.ops.layers import *  # type: ignore[assignment]  # noqa: F403
else:
    _OWN = ("StaticRNN", "While", "data", "fc", "parameter", "while_loop")
    __all__ = sorted({*_ops.__all__, *_OWN})  # noqa: PLE0605

    def __getattr__(name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        layer = globals()[name] = getattr(_ops.layers, name)
        return layer

    def __dir__() -> list[str]:
        return __all__
