"""Everything about one call that is known before it runs, apart from its operands' shapes."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opsmith._sizes import Dims
from opsmith.errors import CheckError
from opsmith.hosts import Meta, Schema, Slot

NO_DATA = (0,)
"""The last dim of an array that stands for a tensor whose data is not read."""
WORDS = (2,)
"""That of an array of uint32 that holds the bits of a hidden 64-bit output, for a JAX that has no
such types. The gradient gets them back unchanged."""
_ANY_DIM = 48


@dataclass(frozen=True)
class Attrs:
    """Compared by their text, which tells 1 from 1.0 and 0.0 from -0.0, and matches a NaN."""

    text: str
    values: tuple[Any, ...] = field(compare=False)

    @staticmethod
    def of(values: tuple[Any, ...]) -> Attrs:
        return Attrs(repr(values), values)


class Operand(NamedTuple):
    """One tensor of an input."""

    slot: int
    dtype: str
    """As the op sees it: int64 for an array of 32 bits that is widened on the way."""
    loops: tuple[bool, ...] = ()
    """Which of the site's loops it has a leading dim for."""
    tail: Dims = ()
    """NO_DATA or WORDS, if its shape ends with that."""

    def example(self, shape: Dims) -> Dims:
        """What one run of the op sees of an array's shape."""
        return tuple(shape[sum(self.loops) : len(shape) - len(self.tail)])


class Result(NamedTuple):
    """One tensor of an output, or the new value of one of a mutable input."""

    slot: Slot
    item: int
    dtype: str
    shape: Dims
    """For one run of the op. The array has a dim for each loop before these."""
    operand: int | None = None
    """The one that it updates."""
    tail: Dims = ()


@dataclass(frozen=True)
class Site:
    schema: Schema
    attrs: Attrs
    operands: tuple[Operand, ...]
    """In the order of their slots."""
    is_narrow: bool
    """Whether JAX has no 64-bit types, so that an int64 result becomes int32."""
    depth: int = 0
    """How many loops the handler runs around the op."""
    wanted: tuple[tuple[str, int], ...] | None = None
    """For a grad op: the name and item of each output to compute, if not all."""

    def __repr__(self) -> str:
        return f"{self.schema.op.type}{self.attrs.text}" + f" in {self.depth} loops" * bool(
            self.depth
        )

    def positions(self, slot: int) -> list[int]:
        """Those of an input's tensors among the operands."""
        return [i for i, operand in enumerate(self.operands) if operand.slot == slot]

    def extents(self, arrays: Sequence[Any]) -> Dims:
        """Of the loops."""
        found = {
            level: array.shape[sum(operand.loops[:level])]
            for operand, array in zip(self.operands, arrays, strict=True)
            for level in range(self.depth)
            if operand.loops[level]
        }
        return tuple(found[level] for level in range(self.depth))

    def metas(self, arrays: Sequence[Any]) -> list[Any]:
        """The inputs of one run of the op."""
        pairs = zip(self.operands, arrays, strict=True)
        flat = [Meta(operand.dtype, operand.example(array.shape)) for operand, array in pairs]
        return [
            slot.value([flat[i] for i in self.positions(index)])
            for index, slot in enumerate(self.schema.inputs)
        ]

    def _infer(self, inputs: Sequence[Any]) -> list[Any]:
        try:
            return self.schema.infer(inputs, self.attrs.values)
        except CheckError:
            # Symbolic dims may have left a choice open. A real mistake is one whatever they are.
            with contextlib.suppress(CheckError):
                return self.schema.infer(
                    inputs, self.attrs.values, lambda dim: dim if isinstance(dim, int) else _ANY_DIM
                )
            raise

    def results(self, arrays: Sequence[Any]) -> list[Result]:
        """Runs the op's checks. Of `arrays`, only the shapes are used."""
        schema, inputs = self.schema, self.metas(arrays)
        outputs = zip(schema.outputs, self._infer(inputs), strict=True)
        results = [
            Result(slot, item, meta.dtype, tuple(meta.shape), None, self._tail(slot, meta))
            for slot, value in outputs
            for item, meta in enumerate(slot.items(value))
            if self.wanted is None or (slot.name, item) in self.wanted
        ]
        for index, slot in enumerate(schema.inputs):
            pairs = zip(slot.items(inputs[index]), self.positions(index), strict=True)
            results += [
                Result(slot, item, meta.dtype, meta.shape, position)
                for item, (meta, position) in enumerate(pairs)
                if slot.mutated
            ]
        return results

    def _tail(self, output: Slot, meta: Meta) -> Dims:
        return WORDS if self.is_narrow and output.intermediate and "64" in meta.dtype else ()

    def dtype_in_jax(self, result: Result) -> str:
        if result.tail:
            return "uint32"
        return "int32" if self.is_narrow and result.dtype == "int64" else result.dtype
