"""A row-wise stage as C++, from its schedule of loops and moves."""

from __future__ import annotations

from collections.abc import Sequence

from opsmith_codegen.emit import cpp
from opsmith_codegen.emit.cpp_stage import StageWriter, fused_nodes
from opsmith_codegen.emit.cpp_values import element_type, is_uniform
from opsmith_codegen.formula.expressions import ATOM, Text
from opsmith_codegen.formula.graph import Column, Node, cost_of, is_leaf, walk
from opsmith_codegen.formula.pieces import fill, pieces_of
from opsmith_codegen.formula.plan import Store
from opsmith_codegen.formula.rows import Loop, is_move, loop_operands, schedule, varies
from opsmith_codegen.formula.typing_rules import computed
from opsmith_codegen.sizes.build import ONE
from opsmith_codegen.sizes.expr import Expr


class _RowWriter:
    def __init__(self, writer: StageWriter) -> None:
        self.writer = writer
        self.values = writer.values
        self.shapes = writer.values.graph.shapes
        self.body: list[str] = []
        self.per_row: dict[Node, Text] = {}
        self.vectors: list[Node] = []
        self.along: dict[str, None] = {}
        """The element types of the tensors that lie along the rows."""
        self.extents: set[Expr] = set()
        self._rows: dict[tuple[Node, Expr, bool], str] = {}

    def _extent(self, extent: Expr, dtype: Column | None = None) -> str:
        self.extents.add(extent)
        if dtype and extent is not ONE:
            self.along[element_type(self.values.spec, dtype)] = None
        return ".per_row()" if extent is ONE else f".along({self.values.size(extent)})"

    def row(self, node: Node, extent: Expr, is_cache: bool = False) -> str:
        """The operand that holds `extent` elements of a node: its tensor, or else scratch."""
        key = (node, self.shapes.find(extent), is_cache)
        if key not in self._rows:
            values = self.values
            element = element_type(values.spec, computed(node.dtype))
            if is_cache:
                argument = f"sdk::cache<{element}>({values.size(extent)})"
            elif is_leaf(node):
                stored = values.place(node).buffer.dtype
                argument = f"sdk::reads({values.view(node)}){self._extent(extent, stored)}"
            else:
                argument = f"sdk::scratch<{element}>(){self._extent(extent)}"
            self._rows[key] = self.writer.operand(values.graph.names.get(node), argument)
        return self._rows[key]

    def _own_row(self, node: Node) -> str:
        return self.row(node, node.shape.last)

    def _widened(self, move: Node, extent: Expr) -> str:
        """A move's row may turn out to have one element, which a longer loop must repeat."""
        is_new = (move, self.shapes.find(extent), False) not in self._rows
        name = self.row(move, extent)
        if is_new and not self.shapes.same_dim(move.shape.last, extent):
            self.body.append(f"row.repeat({name}, {self._own_row(move)});")
        return name

    def _load(self, node: Node, text: str, known: dict[Node, Text], lines: list[str]) -> None:
        known[node] = (self.values.define(lines)(node, text), ATOM)

    def _row_values(self, roots: Sequence[Node]) -> None:
        """Loads what these per-row values are computed from."""

        def args(node: Node) -> Sequence[Node]:
            is_end = node in self.per_row or is_uniform(node) or is_leaf(node) or is_move(node)
            return () if is_end else node.args

        for node in walk(roots, args):
            self.vectors.append(node)
            if (
                node not in self.per_row
                and not is_uniform(node)
                and (is_leaf(node) or is_move(node))
            ):
                self._load(node, f"{self.row(node, ONE)}.load(row)", self.per_row, self.body)

    def _loads(
        self,
        loop: Loop,
        roots: Sequence[Node],
        known: dict[Node, Text],
        lines: list[str],
        recalls: Sequence[Node],
    ) -> None:
        nodes = walk(roots, lambda n: () if n in known or n in recalls else loop_operands(n))
        for node in (node for node in nodes if varies(node) and node not in known):
            if node.op == "arange":
                self._load(
                    node, f"at.template columns<{self.values.vector(node.dtype)}>()", known, lines
                )
            elif is_leaf(node) or is_move(node):
                name = (
                    self.row(node, loop.extent)
                    if is_leaf(node)
                    else self._widened(node, loop.extent)
                )
                self._load(node, f"{name}.load(at)", known, lines)
        for node in (node for node in nodes if node in recalls and node not in known):
            inner: list[str] = []
            again = dict(known)
            self._loads(loop, [node], again, inner, ())
            (text,) = self.values.write([node], again, inner)
            head = f"{self.row(node, loop.extent, is_cache=True)}.recall(at, [&]"
            self._load(
                node, "\n".join(cpp.block(head, [*inner, f"return {text};"], ")")), known, lines
            )

    def _stores(self, loop: Loop, known: dict[Node, Text], lines: list[str], at: str) -> None:
        def cursor(store: Store) -> str:
            assert store.target
            return self.writer.target(store, self._extent(loop.extent, store.target.buffer.dtype))

        for node, text in zip(loop.fills, self.values.write(loop.fills, known, lines), strict=True):
            lines.append(f"{self._own_row(node)}.store({at}, {text});")
        self.writer.write_stores(loop.stores, known, lines, cursor, at)

    def _reduction(self, node: Node, loop: Loop) -> str:
        # Independent partial results hide the latency of adding, unless other work does.
        work = sum(map(cost_of, walk(loop.roots, loop_operands))) / len(loop.reductions)
        chains = 1 if work > 12 else 2 if work > 6 or len(loop.reductions) > 2 else 4
        name = self.values.names.fresh(f"row_{node.data.name}")
        target = self.values.target
        arguments = self.values.vector(node.dtype) + f", {chains}" * target.is_host
        self.body.append(f"{target.passes}::{cpp.camel(node.data.name)}<{arguments}> {name};")
        return name

    def loop(self, loop: Loop) -> None:
        values, lines = self.values, list[str]()
        if loop.extent is ONE:
            self._row_values(loop.roots)
            values.name([node.args[0] for node in loop.reductions], self.per_row, self.body)
            self.per_row |= {node: self.per_row[node.args[0]] for node in loop.reductions}
            self._stores(loop, dict(self.per_row), lines, "row")
            self.body += cpp.block("row.once([&]", lines, ");") if lines else []
            return

        nodes = walk(loop.roots, loop_operands)
        self.vectors += nodes
        outer = [node for node in nodes if not varies(node) and not is_uniform(node)]
        self._row_values(outer)
        values.name(outer, self.per_row, self.body)
        known = dict(self.per_row)
        self._loads(loop, loop.roots, known, lines, loop.recalls)
        values.name(loop.keeps, known, lines)
        lines += [
            f"{self.row(n, loop.extent, is_cache=True)}.keep(at, {known[n][0]});"
            for n in loop.keeps
        ]
        inputs = [node.args[0] for node in loop.reductions]
        if len(inputs) < len(loop.roots):
            others = set(walk(loop.roots[len(inputs) :], loop_operands))
            shared = [
                n
                for n in walk(
                    inputs, lambda n: () if n in others or n in known else loop_operands(n)
                )
                if n in others
            ]
            values.name([n for n in shared if not is_uniform(n)], known, lines)
        totals = [self._reduction(node, loop) for node in loop.reductions]
        lines += [
            f"{name}.add(at, {text});"
            for name, text in zip(totals, values.write(inputs, known, lines), strict=True)
        ]
        self._stores(loop, known, lines, "at")
        tail = "".join(f", {name}" for name in totals) + ");"
        self.body += cpp.block(f"row.loop({values.size(loop.extent)}, [&](auto at)", lines, tail)
        self.per_row |= {
            node: (f"{name}.value", ATOM)
            for node, name in zip(loop.reductions, totals, strict=True)
        }

    def move(self, node: Node) -> None:
        size, target = self.values.size, self._own_row(node)
        sources = [self._own_row(arg) for arg in node.args]
        if node.op == "slice":
            self.body.append(
                f"row.slice({target}, {sources[0]}, {size(node.data.start)}, {node.data.step});"
            )
        elif node.op == "assemble":
            self.body += [] if fill(node, self.shapes) else [f"row.clear({target});"]
            for piece, source in zip(pieces_of(node), sources, strict=True):
                self.body.append(
                    f"row.place({target}, {source}, {size(piece.cut.start)}, {piece.cut.step});"
                )
        else:
            self.body.append(f"row.{node.op}({target}, {', '.join(sources)});")


def by_rows(writer: StageWriter) -> list[str]:
    rows = _RowWriter(writer)
    values = writer.values
    # On a GPU it is quicker to compute a value again than to keep it.
    planned = schedule(values.graph, writer.stage, keeps_values=values.target.is_host)
    for step in planned:
        if isinstance(step, Loop):
            rows.loop(step)
        else:
            rows.move(step)
    if not writer.operands:
        # A check on `arange` alone touches no tensor, but a pass needs an operand.
        writer.operands["/*unused*/"] = "sdk::scratch<bool>().per_row()"
    nodes = fused_nodes(writer.stage.roots)
    steps = sum(line.startswith("row.") for line in rows.body)
    reductions = sum(node.op == "reduce" for node in nodes)
    leading = [
        writer.values.size(writer.stage.shape.expr),
        f"{{.steps = {steps}, .reductions = {reductions}}}",
    ]
    if values.target.is_host:
        return writer.finish("rows", leading, ["auto& row"], rows.body, rows.vectors)
    # The host must know every extent, to tell whether all are whole vectors.
    for index, step in enumerate(planned):
        if isinstance(step, Loop) and step.extent not in (ONE, *rows.extents):
            writer.operands[f"/*extent {index}*/"] = f"sdk::spans({values.size(step.extent)})"
    along = list(rows.along) or ["float"]
    return writer.launch(cpp.templated("rows", along), leading, ["auto& row"], rows.body)
