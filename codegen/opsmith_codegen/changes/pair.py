"""Two revisions of one op, with their arguments and dtypes matched up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TypeVar

from opsmith_codegen.changes.rules import EVERYONE, KERNELS, Change, Party, Rule
from opsmith_codegen.diagnostics import Position
from opsmith_codegen.library import Library
from opsmith_codegen.model import Attr, Binding, Tensor

_Item = TypeVar("_Item", Tensor, Attr)


def _kind(item: Tensor | Attr) -> object:
    """What a renamed argument keeps."""
    if isinstance(item, Attr):
        return item.kind, item.is_list
    return item.is_list, item.mutable, item.intermediate


def _matched(old: Sequence[_Item], new: Sequence[_Item]) -> list[tuple[_Item, _Item]]:
    """By name. One that takes the place of another of its kind is that one, renamed."""
    by_name = {item.name: item for item in new}
    taken = {item.name for item in old}
    pairs = []
    for index, item in enumerate(old):
        if item.name in by_name:
            pairs.append((item, by_name[item.name]))
        elif index < len(new) and new[index].name not in taken and _kind(new[index]) == _kind(item):
            pairs.append((item, new[index]))
    return pairs


class Pair:
    def __init__(self, name: str, old: Library, new: Library) -> None:
        self.name = name
        self.old_library, self.new_library = old, new
        self.old, self.new = old.spec_of(name), new.spec_of(name)
        self.old_op = old.compiled(self.old, self.old.position)
        self.new_op = new.compiled(self.new, self.new.position)
        self.inputs = _matched(self.old.inputs, self.new.inputs)
        self.attrs = _matched(self.old.attrs, self.new.attrs)
        self.outputs = _matched(self.old.outputs, self.new.outputs)
        pairs: list[tuple[Tensor | Attr, Tensor | Attr]] = [
            *self.inputs,
            *self.attrs,
            *self.outputs,
        ]
        self.old_name: Mapping[str, str] = {after.name: before.name for before, after in pairs}

    def reversed(self) -> Pair:
        return Pair(self.name, self.new_library, self.old_library)

    @property
    def has_kernels(self) -> bool:
        """Whether handwritten code that was written for the old spec now serves the new one."""
        return bool(self.old.kernels.keys() & self.new.kernels.keys()) or self.has_grad_kernels

    @property
    def has_grad_kernels(self) -> bool:
        return bool({*self.old.grad.devices} & {*self.new.grad.devices})

    def change(self, rule: Rule, at: Position, message: str, only: Party = EVERYONE) -> Change:
        breaks = rule.breaks & only
        return Change(
            self.name, rule, at, message, breaks if self.has_kernels else breaks & ~KERNELS
        )

    @cached_property
    def bindings(self) -> list[tuple[Binding, Binding | None]]:
        """Each old choice of dtypes, and the new one that the same call selects."""
        attrs = [(a, b) for a, b in self.attrs if a.name in self.old.bindings[0]]
        attrs = [(a, b) for a, b in attrs if b.name in self.new.bindings[0]]
        defaults = {
            attr.name: attr.default
            for attr in self.new.attrs
            if attr.name in self.new.bindings[0] and attr.name not in self.old_name
            if attr.has_default
        }

        def selection(binding: Binding, side: int) -> tuple[str, ...]:
            of_inputs = (pair[side].dtype_in(binding) for pair in self.inputs)
            return (*of_inputs, *(binding[pair[side].name] for pair in attrs))

        selected = {
            selection(binding, 1): binding
            for binding in self.new.bindings
            if all(binding[name] == value for name, value in defaults.items())
        }
        return [(binding, selected.get(selection(binding, 0))) for binding in self.old.bindings]

    @property
    def shared_bindings(self) -> list[tuple[Binding, Binding]]:
        return [(old, new) for old, new in self.bindings if new is not None]
