"""An op as the hosts see it. All of it comes from the built library, so no spec file is needed."""

from __future__ import annotations

import enum
import functools
import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple, NoReturn

from opsmith import _core, _op
from opsmith._sizes import Dims
from opsmith.errors import CheckError, SignatureError

EVERY = 2**64 - 1
"""As a set of outputs, with a bit for each: all of them."""

FLOATING = ("float16", "bfloat16", "float32", "float64")


class Role(enum.Enum):
    """What a slot of a grad op stands for, as in OpsmithGradRole."""

    FORWARD_INPUT = 0
    FORWARD_OUTPUT = 1
    OUTPUT_GRADIENT = 2
    INPUT_GRADIENT = 3


class Meta(NamedTuple):
    """A tensor without its data. A dim may be symbolic, and in an output a `_sizes.Dynamic`."""

    dtype: str
    shape: Dims


@dataclass(frozen=True)
class Slot:
    """An input or an output, as in OpsmithTensorInfo."""

    name: str
    type: str
    shape: str | None
    where: str
    accumulator: bool
    dispensable: bool
    duplicable: bool
    mutated: bool
    random: bool
    intermediate: bool
    no_gradient: bool
    on_request: bool
    unread_by: int
    dynamic: bool

    def items(self, value: Any) -> list[Any]:
        """The tensors in a value of this slot: none, one, or those of a list."""
        return [] if value is None else list(value) if self.duplicable else [value]

    def value(self, items: Sequence[Any]) -> Any:
        """The inverse of `items`."""
        return list(items) if self.duplicable else items[0] if items else None

    def map(self, change: Callable[[Any], Any], value: Any) -> Any:
        return self.value([change(item) for item in self.items(value)])

    def is_read(self, wanted: int = EVERY) -> bool:
        """Whether an input's data is read for the outputs whose bits are set in `wanted`."""
        return self.mutated or bool(wanted & ~self.unread_by)

    def dtype_given(self, dtype: str) -> str:
        """Its dtype, where its `type` stands for `dtype`."""
        return "float32" if self.accumulator and dtype in FLOATING[:2] else dtype


@dataclass(frozen=True)
class Attr:
    name: str
    kind: str
    """Of its items, for a list: int, float, scalar, bool, str, dtype, block, enum or axis."""
    type: str
    where: str
    is_list: bool
    length: int
    optional: bool
    has_default: bool
    default: Any


def _if_int(dim: Any) -> int | None:
    return dim if isinstance(dim, int) else None


class Schema:
    """Arguments and results are lists with a value for each slot: a tensor, a list, or None."""

    def __init__(self, op: _core.Op, package: str, forward: Schema | None = None) -> None:
        entry = _core.op_schema(op)
        self.op = op
        self.name = op.name
        self.library = op.type.rpartition(".")[0]
        """What this process calls it, which after an edit differs from `built_as`."""
        self.built_as: str = entry["library"]
        self.package = package
        self.where: str = entry["where"]
        self.version: int = entry["version"]
        self.types: dict[str, tuple[str, ...]] = dict(entry["types"])
        """The dtypes that each type variable, or dtype attr, allows."""
        self.inputs = tuple(Slot(**slot) for slot in entry["inputs"])
        self.outputs = tuple(Slot(**slot) for slot in entry["outputs"])
        self.attrs = tuple(Attr(**attr) for attr in entry["attrs"])
        self.forward = forward
        """The op whose gradient this one is."""
        self.grad = Schema(op.grad, package, self) if op.grad else None
        """It takes this op's attrs."""
        self.grad_inputs = tuple((Role(role), slot) for role, slot in entry["grad_inputs"])
        """For each input of the grad op, what it is of which slot of this op."""
        self.grad_outputs: tuple[int, ...] = tuple(slot for _, slot in entry["grad_outputs"])
        """For each output of the grad op, the input of this op whose gradient it is."""

    def __repr__(self) -> str:
        return f"<schema of {self.op.type}>"

    @functools.cached_property
    def module(self) -> ModuleType:
        """The generated module of the op, or for a grad op, of the op that it stems from."""
        if self.forward:
            return self.forward.module
        return importlib.import_module(f"{self.package}._{self.name}")

    def refuse(self, message: str, where: str | None = None) -> NoReturn:
        raise CheckError(f"{self.name}: {message}  [{where or self.where}]")

    def check_given(self, arguments: Sequence[Any]) -> None:
        """Refuses a parameter that has a default only because one before it has."""
        slots: tuple[Slot | Attr, ...] = (*self.inputs, *self.attrs)
        for slot, value in zip(slots, arguments, strict=False):
            if isinstance(value, type(_op.REQUIRED)):
                kind = "attr" if isinstance(slot, Attr) else "input"
                message = f"{self.name}: the {kind} {slot.name} is missing  [{self.where}]"
                raise SignatureError(message)

    def complete_attrs(self, given: Mapping[str, Any]) -> tuple[Any, ...]:
        """All attrs, checked and in order: lists as tuples, and enums and dtypes by name."""
        return _core.op_attrs(self.op, dict(given))

    def shapes(self, inputs: Sequence[Any], attrs: Sequence[Any]) -> list[Any]:
        """The shape of each output, given that of each input. Nothing is checked."""
        if not self.forward:
            return list(self.module.shapes(*inputs, *attrs))
        wires = self.forward.grad_inputs
        return [inputs[wires.index((Role.FORWARD_INPUT, i))] for i in self.forward.grad_outputs]

    def infer(
        self,
        inputs: Sequence[Any],
        attrs: Sequence[Any],
        concrete: Callable[[Any], int | None] = _if_int,
    ) -> list[Any]:
        """The Meta of each output, given that of each input. Dims and int attrs may be symbolic.

        The checks see those as `concrete` gives them, and where that is None, wait for run time.
        """

        def known(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return tuple(map(known, value))
            if value is None or isinstance(value, bool | float | str):
                return value
            return ... if (number := concrete(value)) is None else number

        slots = list(zip(self.inputs, inputs, strict=True))
        found = _core.op_infer(
            self.op,
            [[(x.dtype, list(map(concrete, x.shape))) for x in s.items(v)] for s, v in slots],
            tuple(
                known(value) if attr.kind == "int" else value
                for attr, value in zip(self.attrs, attrs, strict=True)
            ),
        )
        shapes = self.shapes([s.map(lambda x: tuple(x.shape), v) for s, v in slots], attrs)
        return [
            # The gradient of integers has a shape, but no tensors.
            slot.value(
                [Meta(x[0], dims) for x, dims in zip(metas, slot.items(shape), strict=False)]
            )
            for slot, metas, shape in zip(self.outputs, found, shapes, strict=True)
        ]


@functools.cache
def schema_of(package: str, name: str) -> Schema:
    """Of an op of an imported library, such as `("opsmith.ops", "add")`."""
    return Schema(_op.lookup(f"{package}._{name}"), package)
