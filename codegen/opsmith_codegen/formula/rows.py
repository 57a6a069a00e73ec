"""Schedules a row-wise stage: the loops over one row, and the moves between them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeAlias

from opsmith_codegen.formula.graph import POINTWISE, Graph, Node, cost_of, is_leaf, operands, walk
from opsmith_codegen.formula.plan import Fused, Store
from opsmith_codegen.formula.planner import WORTH_STORING
from opsmith_codegen.formula.views import is_row_op
from opsmith_codegen.sizes.build import ONE
from opsmith_codegen.sizes.expr import Expr


@dataclass(eq=False)
class Loop:
    """One walk along the row. With an extent of 1 there is no walk: its values are per row."""

    extent: Expr
    reductions: list[Node] = field(default_factory=list)
    stores: list[Store] = field(default_factory=list)
    fills: list[Node] = field(default_factory=list)
    """Values that a move needs in a scratch row."""
    keeps: list[Node] = field(default_factory=list)
    """Costly values that a later loop takes from scratch, unless the row is too long for that."""
    recalls: list[Node] = field(default_factory=list)

    @property
    def roots(self) -> list[Node]:
        stored = [root for store in self.stores for root in store.roots]
        return [node.args[0] for node in self.reductions] + stored + self.fills


RowStep: TypeAlias = Loop | Node
"""A node is a move: a slice, assemble, take or scatter, from rows in memory to a scratch row."""


def is_move(node: Node) -> bool:
    return is_row_op(node) and node.op not in ("reduce", "arange")


def varies(node: Node) -> bool:
    """Whether it differs along the row."""
    return node.shape.last is not ONE


def loop_operands(node: Node) -> tuple[Node, ...]:
    """The args that are computed in the same loop as the node."""
    return operands(node) if node.op in POINTWISE and varies(node) else ()


def schedule(graph: Graph, stage: Fused, keeps_values: bool = True) -> list[RowStep]:
    nodes = walk(stage.roots, operands)
    phase: dict[Node, int] = {}
    for node in nodes:
        ready = max((phase[arg] for arg in operands(node)), default=0)
        phase[node] = ready + (node.op == "reduce" or is_move(node))

    loops: dict[tuple[int, Expr], Loop] = {}

    def loop(when: int, extent: Expr) -> Loop:
        return loops.setdefault((when, graph.shapes.find(extent)), Loop(extent))

    for node in nodes:
        if node.op == "reduce":
            loop(phase[node] - 1, node.args[0].shape.last).reductions.append(node)
        for arg in node.args if is_move(node) else ():
            if not is_leaf(arg) and not is_move(arg):
                fills = loop(phase[arg], arg.shape.last).fills
                fills += [] if arg in fills else [arg]
    for store in sorted(stage.stores, key=lambda store: -phase[store.value]):
        earliest, extent = (
            max(phase[root] for root in store.roots),
            graph.shapes.find(store.shape.last),
        )
        later = [when for when, other in loops if other is extent and when >= earliest]
        loop(min(later, default=earliest), extent).stores.append(store)

    steps: list[RowStep] = []
    for when in range(max(phase.values()) + 1):
        steps += [each for (at, _), each in loops.items() if at == when]
        steps += [node for node in nodes if is_move(node) and phase[node] == when + 1]
    if keeps_values:
        _share_costly_values(graph, [step for step in steps if isinstance(step, Loop)])
    return steps


def _share_costly_values(graph: Graph, loops: list[Loop]) -> None:
    computed_in: dict[tuple[Node, Expr], Loop] = {}
    for loop in loops:
        extent = graph.shapes.find(loop.extent)

        def args(node: Node, extent: Expr = extent) -> tuple[Node, ...]:
            return () if (node, extent) in computed_in else loop_operands(node)

        nodes = walk(loop.roots, args)
        for node in nodes:
            if first := computed_in.get((node, extent)):
                first.keeps += [] if node in first.keeps else [node]
                loop.recalls.append(node)
        for node in nodes:
            if loop_operands(node) and cost_of(node) >= WORTH_STORING:
                computed_in.setdefault((node, extent), loop)
