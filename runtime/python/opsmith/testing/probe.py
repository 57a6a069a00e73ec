"""Checks how a kernel behaves, whatever it computes: where it writes, and that it repeats."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from opsmith import _core
from opsmith.testing.expectations import element, first_of, share_of
from opsmith.testing.failure import Fault
from opsmith.testing.oracle import tensors_in
from opsmith_codegen.model import Tensor

# As floats, the first is NaN and the second is finite.
_POISONS = (0xFF, 0x55)
_WORTH_RACING = 64

_DAMAGE = {
    "before": ("overrun", "the kernel wrote before the start of {}"),
    "after": ("overrun", "the kernel wrote past the end of {}"),
    "between": ("overrun", "the kernel wrote between the elements of {}, which has strides"),
    "inside": ("input changed", "the kernel wrote to {}, which is not `mutable`"),
}

Results = Mapping[str, Any]
"""Each tensor that a kernel wrote, by its `label`."""


class _Order(enum.IntEnum):
    """In which the ranges of a `parallel_for` run."""

    FORWARD = 0
    BACKWARD = 1
    TOGETHER = 2


def label(tensor: Tensor, item: int) -> str:
    return f"{tensor.name}[{item}]" if tensor.is_list else tensor.name


def _bits(array: Any) -> Any:
    return array.view(f"u{array.itemsize}")


def _is_poison(array: Any, poison: int) -> Any:
    return _bits(array) == int.from_bytes([poison] * array.itemsize)


def _difference(first: Results, second: Results) -> str | None:
    for name, one in first.items():
        other = second[name]
        if one.shape != other.shape:
            return f"{name} has shape {list(one.shape)}, then {list(other.shape)}"
        if one.tobytes() != other.tobytes():
            differs = np.asarray(_bits(one) != _bits(other))
            at = first_of(differs)
            return f"{element(name, at)} is {one[at]!s}, then {other[at]!s} ({share_of(differs)})"
    return None


@dataclass(frozen=True)
class Probe:
    """One call of an op or of a grad op, to run in several ways."""

    op: _core.Op
    inputs: Mapping[str, Any]
    attrs: Mapping[str, Any]
    device: str
    wanted: dict[str, set[int]] | None = None
    """The items of each output to compute, if not all. An input that they do not need is null."""

    def _run(self, poison: int, order: _Order, is_fenced: bool = False) -> Results:
        inputs = {name: tensors_in(value) for name, value in self.inputs.items()}
        results, damage = _core.probe(
            self.op, inputs, dict(self.attrs), self.wanted, self.device, poison, is_fenced, order
        )
        for name, where in damage.items():
            kind, text = _DAMAGE[where]
            raise Fault(kind, text.format(name))
        return results

    def once(self) -> Results:
        return self._run(_POISONS[0], _Order.FORWARD)

    def thoroughly(self) -> Results:
        first = self.once()
        second = self._run(_POISONS[1], _Order.BACKWARD, is_fenced=True)
        if difference := _difference(first, second):
            raise self._explained(first, second, difference)
        size = sum(x.size for v in (*self.inputs.values(), *first.values()) for x in tensors_in(v))
        races = self.device == "cpu" and size >= _WORTH_RACING
        if races and (difference := _difference(first, self._run(_POISONS[0], _Order.TOGETHER))):
            raise Fault("race", f"on one thread and on several, {difference}")
        return first

    def _explained(self, first: Results, second: Results, difference: str) -> Fault:
        """The two runs differed in more than one way, so more runs tell which one mattered."""
        for name, one in first.items():
            if one.shape == second[name].shape:
                left = _is_poison(one, _POISONS[0]) & _is_poison(second[name], _POISONS[1])
                if left.any():
                    where = f"{element(name, first_of(left))} ({share_of(left)})"
                    return Fault("unwritten", f"the kernel did not write {where}")
        if again := _difference(first, self.once()):
            return Fault("not repeatable", f"in two equal calls, {again}")
        if poisoned := _difference(first, self._run(_POISONS[1], _Order.FORWARD)):
            cause = "the kernel reads an output or scratch before writing it, or outside a tensor"
            return Fault("stray read", f"{cause}: as that memory changes, {poisoned}")
        if self.device != "cpu":
            return Fault("not repeatable", f"in two equal calls, {difference}")
        return Fault("race", f"with the ranges of parallel_for in two orders, {difference}")
