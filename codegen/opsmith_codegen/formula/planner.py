"""Decides what is fused with what, and what goes through a temporary tensor."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from opsmith_codegen.formula import pieces, structure
from opsmith_codegen.formula.builder import Builder, Guard
from opsmith_codegen.formula.graph import (
    BUFFERS,
    POINTWISE,
    SCALARS,
    VIEWS,
    Node,
    cost_of,
    is_leaf,
    operands,
    walk,
)
from opsmith_codegen.formula.invoke import arguments_of
from opsmith_codegen.formula.order import Job, Work, arrange, updates_safely
from opsmith_codegen.formula.plan import Buffer, Call, Place, Plan, Store
from opsmith_codegen.formula.shapes import Shape, is_repeated_in
from opsmith_codegen.formula.typing_rules import computed, plain
from opsmith_codegen.formula.views import Reshape, Views, is_row_op
from opsmith_codegen.model import Tensor
from opsmith_codegen.sizes.build import ONE

WORTH_STORING = 8
"""A value that costs this much is computed once and kept, not computed again."""

Target = tuple[Tensor, Node]


def _stuck(root: Node) -> list[Node]:
    """The reshapes of computed values, which would cut a kernel in two."""
    nodes = walk([root], lambda node: () if node.op == "reshape" else operands(node))
    return [node for node in nodes if node.op == "reshape" and not is_leaf(node)]


def _has_row_op(root: Node) -> bool:
    return any(map(is_row_op, walk([root], operands)))


class _Planner:
    def __init__(self, b: Builder, targets: Sequence[Target], indirect: Collection[str]) -> None:
        self.b = b
        self.graph = b.graph
        self.views = Views(b.graph)
        self.work = Work()
        self.homes: dict[Node, Buffer] = {}
        self.calls: dict[Node, Job] = {}
        self.results: defaultdict[Node, list[Node]] = defaultdict(list)
        self.targets = targets
        self.indirect = indirect

    def plan(self, guards: Sequence[Guard]) -> Work:
        roots = [value for _, value in self.targets] + [guard.condition for guard in guards]
        nodes = walk(roots)
        uses = Counter(roots + [arg for node in nodes for arg in node.args])
        for node in nodes:
            if node.op == "result":
                self.results[node.args[0]].append(node)

        pending = []
        for tensor, value in self.targets:
            buffer = Buffer(tensor.name, self.b.types.of(tensor), value.shape, {tensor.name})
            # A call may write its result straight to an output that is sure to be there.
            is_sure = not tensor.mutable and (not tensor.on_request or uses[value] == 1)
            if (
                value.op == "result"
                and is_sure
                and value.dtype == buffer.dtype
                and value not in self.homes
            ):
                self.homes[value] = buffer
            elif value.each:
                raise self.b.mistake(f"the list '{tensor.name}' must come straight from one call")
            pending.append((buffer, value))

        for guard in guards:
            self._add(
                Store(
                    self.views.normal(guard.condition),
                    guard.condition.shape,
                    None,
                    False,
                    guard,
                    self.views.normal(guard.shown),
                )
            )
        self.work.checks = list(self.work.jobs)
        for buffer, value in pending:
            if self.homes.get(value) is buffer:
                self._call(value.args[0])
            elif buffer.name in self.indirect:
                staged = self.graph.node("stored", [value], value.dtype, value.shape)
                self.work.last.append(self._add(Store(staged, value.shape, Place(buffer))))
            else:
                self.write(value, Place(buffer))
        return self.work

    def place(self, leaf: Node) -> Place:
        if leaf.op not in BUFFERS:
            return self.place(leaf.args[0]).viewed(leaf.op, leaf.shape, leaf.data)
        if leaf.op == "input":
            return Place(
                self.work.inputs.setdefault(leaf.data, Buffer(leaf.data, leaf.dtype, leaf.shape))
            )
        if leaf.op == "result":
            self._call(leaf.args[0])
        elif leaf not in self.homes:
            exact = leaf.data is not None
            self.homes[leaf] = Buffer(
                None, plain(leaf.dtype) if exact else computed(leaf.dtype), leaf.shape
            )
            self.write(leaf.args[0], Place(self.homes[leaf]))
        return Place(self.homes[leaf])

    def _argument(self, value: Node) -> Place:
        """A value as another op's input: in memory, with exactly its dtype."""
        source = value
        while source.op in (*VIEWS, "broadcast"):
            source = source.args[0]
        if is_leaf(value) and source.dtype == value.dtype:
            return self.place(value)
        return self.place(self.graph.node("stored", [value], value.dtype, value.shape, "exact"))

    def _call(self, call: Node) -> None:
        if call in self.calls:
            return
        outputs: list[list[Place]] = []
        for slot, tensor in enumerate(call.data.op.spec.outputs):
            used = [result for result in self.results[call] if result.data[0] == slot]
            whole = self.b.outputs[call][1].get(tensor.name)
            is_written = whole and (used or not tensor.on_request)
            outputs.append(self._result_places(whole, used) if whole and is_written else [])
        inputs = [[self._argument(x) for x in nodes] for nodes in arguments_of(call).values()]
        reads = [place for slot in inputs for place in slot]
        self.calls[call] = self.work.add(Call(call, inputs, outputs), reads)

    def _result_places(self, whole: Node, used: list[Node]) -> list[Place]:
        """Where one output of a call goes: every tensor of it, even those that nothing uses."""
        count = (used or [whole])[0].data[2]
        if count is None and not (used and used[0] in self.homes):
            name = whole.args[0].data.op.name
            raise self.b.mistake(f"the list that '{name}' gives must be unpacked, or be an output")
        items = (
            [structure.item(self.b, whole, i, count) for i in range(count)]
            if whole.each and count
            else [whole]
        )
        by_index = dict(enumerate(items)) | {result.data[1]: result for result in used}
        return [
            Place(self.homes.setdefault(x, Buffer(None, plain(x.dtype), x.shape)))
            for x in by_index.values()
        ]

    def write(
        self, value: Node, target: Place, shape: Shape | None = None, after: Sequence[Job] = ()
    ) -> None:
        """Has `value` written to `target`, or with a `shape`, summed into it from that shape."""
        graph = self.graph
        if value.op == "sum_to" and shape is None:
            return self.write(value.args[0], target, value.args[0].shape, after)
        if value.op == "reshape" and not is_leaf(value):
            moved = self._reframed(target, shape, value.shape, value.args[0].shape)
            if moved:
                return self.write(value.args[0], *moved, after)
        if value.op == "assemble" and self._write_pieces(value, target, shape, after):
            return None

        normal = self.views.normal(value)
        for reshape in _stuck(normal):
            inner = reshape.args[0].shape
            fits = graph.shapes.same(reshape.shape, normal.shape)
            moved = self._reframed(target, shape, normal.shape, inner) if fits else None
            if not moved:
                continue
            better = self.views.reshape(normal, inner)
            # A reshape that stuck at the top only hides the others, and would be undone above.
            if better not in (left := _stuck(better)) and len(left) < len(_stuck(normal)):
                return self.write(better, *moved, after)
        if normal.op == "assemble" and self._write_pieces(normal, target, shape, after):
            return None
        self._add(Store(normal, shape or target.shape, target, shape is not None), after)
        return None

    def _reframed(
        self, target: Place, shape: Shape | None, old: Shape, new: Shape
    ) -> tuple[Place, Shape | None] | None:
        """The target and summed shape that do for shape `new` what these did for `old`."""
        shapes = self.graph.shapes
        edit = Reshape.between(shapes, old, new)
        moved = edit.of_operand(shapes, target.shape)
        if moved is None or not shapes.same(shape or target.shape, old):
            return None
        if edit.merges and any(view.op != "reshape" for view in target.views):
            return None
        return target if shapes.same(moved, target.shape) else target.viewed(
            "reshape", moved
        ), shape and new

    def _write_pieces(
        self, value: Node, target: Place, shape: Shape | None, after: Sequence[Job]
    ) -> bool:
        shapes, axis = self.graph.shapes, value.data[0].axis
        is_filled = pieces.fill(value, shapes)
        if not shapes.same_dim(target.shape.dim(axis), value.shape.dim(axis)):
            return False
        if not is_filled:
            zero = self.b.convert(self.b.constant(0), value.dtype)
            after = [self._add(Store(zero, target.shape, target), after)]
        for piece in pieces.pieces_of(value):
            part = target.viewed("slice", target.shape.with_dim(axis, piece.length), piece.cut)
            summed = shape and shape.with_dim(axis, piece.length)
            self.write(self.graph.broadcast(piece.value, summed or part.shape), part, summed, after)
        return True

    def _add(self, store: Store, after: Sequence[Job] = ()) -> Job:
        by_rows = any(_has_row_op(self._detached(root)) for root in store.roots)
        value, *shown = (self._fusable(root, store.shape, by_rows) for root in store.roots)
        store = replace(store, value=value, shown=shown[0] if shown else None)
        leaves = [node for node in walk(store.roots, operands) if is_leaf(node)]
        self.work.places |= {leaf: self.place(leaf) for leaf in leaves}
        return self.work.add(store, [self.work.places[leaf] for leaf in leaves], after)

    def _detached(self, root: Node) -> Node:
        """With the value under each stuck reshape stored."""
        done: dict[Node, Node] = {}
        for node in walk([root], lambda n: () if n.op == "reshape" else operands(n)):
            if is_leaf(node):
                done[node] = node
            elif node.op == "reshape":
                done[node] = self.graph.rebuilt(node, [self.views.stored(node.args[0])])
            else:
                done[node] = self.graph.rebuilt(node, [done[arg] for arg in node.args])
        return done[root]

    def _fusable(self, root: Node, shape: Shape, by_rows: bool) -> Node:
        """Stores the values that the pass would otherwise compute many times over."""
        done: dict[Node, Node] = {}
        root = self._detached(root)

        def visit(node: Node) -> Node:
            if node not in done:
                if is_leaf(node) or node.shape.is_scalar:
                    done[node] = node
                elif node is not root and self._is_better_stored(node, shape, by_rows):
                    done[node] = self.views.stored(node)
                else:
                    done[node] = self.graph.rebuilt(node, [visit(arg) for arg in node.args])
            return done[node]

        return visit(root)

    def _is_better_stored(self, node: Node, shape: Shape, by_rows: bool) -> bool:
        if node.op in ("arange", "broadcast") or node.op in SCALARS:
            return False
        same_rows = self.graph.shapes.same(node.shape.outer, shape.outer)
        if node.op not in POINTWISE:
            return not same_rows
        is_row_value = by_rows and node.shape.last is ONE
        is_repeated = (
            is_repeated_in(node.shape.outer, shape.outer)
            if by_rows
            else is_repeated_in(node.shape, shape)
        )
        if not (is_row_value or is_repeated):
            return False
        cone = walk([node], lambda n: () if n.shape.is_scalar else operands(n))
        cone = [n for n in cone if not n.shape.is_scalar]
        if same_rows and any(is_row_op(n) and n.op != "arange" for n in cone):
            return False
        # One 64-bit value would halve the lanes of the whole kernel.
        pairs = (zip(computed(n.dtype), self.b.types.working, strict=True) for n in cone)
        is_wide = any(d.endswith("64") and w == "float32" for pair in pairs for d, w in pair)
        return is_wide or (is_repeated and sum(map(cost_of, cone)) >= WORTH_STORING + len(cone))


def make_plan(b: Builder, targets: Sequence[Target], guards: Sequence[Guard]) -> Plan:
    """`targets` gives the simplified value of each output and mutable input."""
    mutable = [tensor.name for tensor, _ in targets if tensor.mutable]
    results = [tensor.name for tensor, _ in targets]
    plan = arrange(b.graph, _Planner(b, targets, ()).plan(guards), results, mutable)
    if all(updates_safely(plan, name) for name in mutable):
        return plan
    # An update in place would be seen too early, so all are made last, from temporaries.
    return arrange(b.graph, _Planner(b, targets, mutable).plan(guards), results, mutable)
