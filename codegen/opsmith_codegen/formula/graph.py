"""The graph that a formula becomes.

| op          | args            | data                 | meaning                                  |
|-------------|-----------------|----------------------|------------------------------------------|
| input       |                 | name                 | A tensor of the op                       |
| const, size |                 | number, Expr         | A scalar                                 |
| flag        |                 | a bool per binding   | True for some dtypes                     |
| apply       | operands        | Spec                 | An elementwise primitive                 |
| convert     | x               |                      | To another type, never rounding to half  |
| cast        | x               |                      | To another type, really rounding         |
| stop        | x               |                      | `x`, with no gradient                    |
| custom      | value, rules    | is pointwise, name   | `value`: an output of an op with `grad`  |
| rules       | operands        | which use of the op  | Where that op's output gradients meet    |
| broadcast   | x               |                      | `x`, repeated to fill the shape          |
| reshape     | x               |                      |                                          |
| slice       | x               | Cut                  |                                          |
| assemble    | pieces          | a Cut for each       | Disjoint pieces, and zeros between them  |
| reduce      | x               | Spec                 | Along the last axis, which stays         |
| take        | x, indices      |                      | Along the last axis                      |
| scatter     | x, indices      |                      | The transpose of `take`                  |
| arange      |                 |                      |                                          |
| sum_to      | x               |                      | The transpose of `broadcast`             |
| call        | arguments       | Invocation           | Runs another op                          |
| result      | call            | (slot, item, count)  | An output of a call                      |
| stored      | x               |                      | `x`, by way of a temporary tensor        |
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from opsmith_codegen.formula.shapes import Equalities, Shape
from opsmith_codegen.model import Spec
from opsmith_codegen.sizes.expr import Expr

if TYPE_CHECKING:
    from opsmith_codegen.op import Op

Column: TypeAlias = tuple[str, ...]
"""A dtype for each binding of the op's type variables. A leading "~" marks a weak one."""

POINTWISE = ("apply", "convert", "cast", "broadcast")
SCALARS = ("const", "size", "flag")
VIEWS = ("reshape", "slice")
BUFFERS = ("input", "result", "stored")


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    op: str
    args: tuple[Node, ...]
    dtype: Column
    shape: Shape
    data: Any = None
    each: Expr | None = None
    """For a whole list of tensors, which only calls can use: the list of their shapes."""

    def applies(self, name: str) -> bool:
        return self.op == "apply" and self.data.name == name

    def equals(self, value: float) -> bool:
        return self.op == "const" and self.data == value


@dataclass(frozen=True)
class Cut:
    """Every `step`th index from `start`, along a negative `axis`."""

    axis: int
    start: Expr
    step: int = 1


@dataclass(frozen=True)
class Invocation:
    op: Op
    counts: tuple[int, ...]
    """How many of the node's args go to each input."""
    attrs: tuple[Expr | Column, ...]
    types: tuple[Column, ...]


Pullback: TypeAlias = Callable[[int, Node], Node]
"""Given which arg, and the gradient of the node, gives that arg's gradient."""


class Graph:
    """Makes each distinct node once, which shares common subexpressions."""

    def __init__(self) -> None:
        self.shapes = Equalities()
        self.pullbacks: dict[Node, Pullback] = {}
        self.rules: dict[Node, Callable[[int, Mapping[Node, Node]], Node]] = {}
        """For a "rules" node: an arg's gradient, from those of its "custom" nodes."""
        self.names: dict[Node, str] = {}
        """What the formula calls a value, for generated code to call it too."""
        self._nodes: dict[Hashable, Node] = {}

    def node(
        self,
        op: str,
        args: Sequence[Node],
        dtype: Column,
        shape: Shape,
        data: Hashable = None,
        each: Expr | None = None,
    ) -> Node:
        key = (op, tuple(args), dtype, shape, repr(data) if op == "const" else data)
        node = self._nodes.get(key)
        if node is None:
            node = self._nodes[key] = Node(op, key[1], dtype, shape, data, each)
        return node

    def rebuilt(self, node: Node, args: Sequence[Node], shape: Shape | None = None) -> Node:
        if shape is None and tuple(args) == node.args:
            return node
        new = self.node(node.op, args, node.dtype, shape or node.shape, node.data, node.each)
        return self.named_like(new, node)

    def named_like(self, new: Node, old: Node) -> Node:
        if old in self.names:
            self.names.setdefault(new, self.names[old])
        return new

    def _reshaped(self, op: str, x: Node, shape: Shape) -> Node:
        x = x.args[0] if x.op == op and op != "sum_to" else x
        return x if self.shapes.same(x.shape, shape) else self.node(op, [x], x.dtype, shape)

    def broadcast(self, x: Node, shape: Shape) -> Node:
        return self._reshaped("broadcast", x, shape)

    def reshape(self, x: Node, shape: Shape) -> Node:
        return self._reshaped("reshape", x, shape)

    def sum_to(self, x: Node, shape: Shape) -> Node:
        return self._reshaped("sum_to", x, shape)

    def slice(self, x: Node, cut: Cut, length: Expr) -> Node:
        whole = cut.start.integer == 0 and cut.step == 1
        if whole and self.shapes.same_dim(length, x.shape.dim(cut.axis)):
            return x
        return self.node("slice", [x], x.dtype, x.shape.with_dim(cut.axis, length), cut)


def walk(roots: Iterable[Node], into: Callable[[Node], Iterable[Node]] | None = None) -> list[Node]:
    """Each node once, after those that `into` gives for it: by default, its args."""
    order: list[Node] = []
    seen: set[Node] = set()
    path: list[tuple[Node, Iterator[Node]]] = []
    siblings = iter(roots)
    while True:
        for node in siblings:
            if node not in seen:
                seen.add(node)
                if args := into(node) if into else node.args:
                    path.append((node, siblings))
                    siblings = iter(args)
                    break
                order.append(node)
        else:
            if not path:
                return order
            node, siblings = path.pop()
            order.append(node)


def is_leaf(node: Node) -> bool:
    """Whether it lies in memory: a buffer, or a view of one."""
    while node.op in VIEWS or (node.op == "broadcast" and not node.args[0].shape.is_scalar):
        node = node.args[0]
    return node.op in BUFFERS


def operands(node: Node) -> tuple[Node, ...]:
    """Its args within one fused kernel."""
    return node.args if node.op == "apply" or not is_leaf(node) else ()


def cost_of(node: Node) -> int:
    if node.op in SCALARS or node.op == "broadcast":
        return 0
    spec = node.data
    return spec.cost if isinstance(spec, Spec) else 1
