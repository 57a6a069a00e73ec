"""What the formula passes hand to an emitter: buffers, and stages that read and write them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeAlias

from opsmith_codegen.formula.graph import Column, Cut, Graph, Node
from opsmith_codegen.formula.shapes import Shape

if TYPE_CHECKING:
    from opsmith_codegen.formula.builder import Guard


@dataclass(eq=False)
class Buffer:
    """A tensor of the op, or a temporary one."""

    name: str | None
    dtype: Column
    shape: Shape
    wanted_by: set[str] = field(default_factory=set)
    """The op's results that need its data."""


@dataclass(frozen=True)
class View:
    op: str
    shape: Shape
    cut: Cut | None = None


@dataclass(frozen=True)
class Place:
    """A buffer, or a view of one."""

    buffer: Buffer
    views: tuple[View, ...] = ()

    @property
    def shape(self) -> Shape:
        return self.views[-1].shape if self.views else self.buffer.shape

    def viewed(self, op: str, shape: Shape, cut: Cut | None = None) -> Place:
        is_redone = op == "reshape" and self.views and self.views[-1].op == op
        return replace(self, views=(*self.views[: -1 if is_redone else None], View(op, shape, cut)))


@dataclass(eq=False)
class Store:
    """Computes `value` at each index of `shape`, and writes it, sums it, or checks it."""

    value: Node
    shape: Shape
    target: Place | None
    is_summed: bool = False
    guard: Guard | None = None
    shown: Node | None = None
    """What a failed guard prints."""

    @property
    def roots(self) -> list[Node]:
        return [self.value, self.shown] if self.shown else [self.value]


@dataclass(eq=False)
class Fused:
    """One pass. By rows, `shape` is that of all axes but the last."""

    shape: Shape
    by_rows: bool
    stores: list[Store]

    @property
    def targets(self) -> list[Place]:
        return [store.target for store in self.stores if store.target]

    @property
    def roots(self) -> list[Node]:
        return [root for store in self.stores for root in store.roots]


@dataclass(eq=False)
class Call:
    """Runs another op. Each slot lists its places."""

    node: Node
    inputs: list[list[Place]]
    outputs: list[list[Place]]

    @property
    def targets(self) -> list[Place]:
        return [place for slot in self.outputs for place in slot]


Stage: TypeAlias = Fused | Call


@dataclass(frozen=True)
class Plan:
    graph: Graph
    stages: tuple[Stage, ...]
    places: Mapping[Node, Place]
    """Where each leaf of a fused stage lies."""
    reads: Mapping[Stage, list[Place]]
    inputs: Mapping[str, Buffer]
    checking: int
    """How many of the stages, from the first, serve only to check values."""
