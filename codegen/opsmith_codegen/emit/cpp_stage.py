"""One fused stage as C++: an elementwise pass, or a pass over rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field, replace

from opsmith_codegen.emit import cpp
from opsmith_codegen.emit.cpp_values import Values, element_type, is_uniform, predicate
from opsmith_codegen.formula.expressions import ATOM, Text
from opsmith_codegen.formula.graph import POINTWISE, Node, cost_of, is_leaf, operands, walk
from opsmith_codegen.formula.plan import Fused, Place, Store
from opsmith_codegen.sizes.text import show

_COSTLY_START = 10


def fused_nodes(roots: Sequence[Node]) -> list[Node]:
    """The nodes that vary within a stage, and the uniform ones that those use directly."""
    return walk(roots, lambda node: () if is_uniform(node) else operands(node))


def _without_cast(store: Store, known: Container[Node]) -> Store:
    """A store converts just as `cast` does, so a cast to its target's dtype would round twice."""
    value, target = store.value, store.target
    is_needless = target and value.op == "cast" and value.dtype == target.buffer.dtype
    if is_needless and not (store.is_summed or value in known or is_uniform(value)):
        return replace(store, value=value.args[0])
    return store


@dataclass
class StageWriter:
    """What both kinds of pass share: operands, stores and guards."""

    stage: Fused
    values: Values
    place: Callable[[Place], str]
    may_be_unwanted: bool
    operands: dict[str, str] = field(default_factory=dict)
    """What is passed for each parameter of the body."""
    _checks: list[str] = field(default_factory=list)

    def operand(self, hint: str | None, argument: str) -> str:
        name = self.values.names.fresh(f"{hint.rstrip('_')}_at" if hint else "temporary_at")
        self.operands[name] = argument
        return name

    def target(self, store: Store, suffix: str = "") -> str:
        assert store.target
        role = "sums_into" if store.is_summed else "writes"
        return self.operand(
            store.target.buffer.name, f"sdk::{role}({self.place(store.target)}){suffix}"
        )

    def write_stores(
        self,
        stores: Sequence[Store],
        known: dict[Node, Text],
        lines: list[str],
        cursor: Callable[[Store], str],
        at: str,
    ) -> None:
        """A value that only an unwanted gradient needs is never computed."""
        values = self.values
        stores = [_without_cast(store, known) for store in stores]
        if self.may_be_unwanted and len(stores) > 1:
            cones = [
                walk(store.roots, lambda n: () if n in known or is_uniform(n) else n.args)
                for store in stores
            ]
            uses = Counter(node for cone in cones for node in cone if not is_uniform(node))
            exclusive = [node for node, count in uses.items() if count == 1]
            needed = [
                *(root for store in stores for root in store.roots),
                *(a for n in exclusive for a in n.args if n not in known),
            ]
            values.name(list(dict.fromkeys(n for n in needed if uses[n] > 1)), known, lines)
        elif len(stores) > 1:
            values.name([root for store in stores for root in store.roots], known, lines)
        for store in stores:
            inner: list[str] = []
            texts = values.write(store.roots, dict(known), inner)
            if store.guard:
                inner.append(f"{self._check(store)}({', '.join(texts)}{at and ', '}{at});")
                test = predicate(values.spec, store.guard.applies)
                # nvcc captures nothing from within an `if constexpr`.
                head = f"if {'constexpr ' * values.target.is_host}({test})"
                lines += inner if test == "true" else cpp.block(head, inner)
                continue
            name = cursor(store)
            inner.append(f"{name}.store({at}{at and ', '}{texts[0]});")
            lines += cpp.block(f"if ({name})", inner) if self.may_be_unwanted else inner

    def _check(self, store: Store) -> str:
        guard, values = store.guard, self.values
        assert guard
        sizes = [n.data for n in walk([store.value]) if n.op == "size"]
        details = [f"{{{cpp.string(show(size))}, {values.size(size)}}}" for size in sizes]
        rule = ", ".join(
            map(cpp.string, [guard.text, guard.position.where, *filter(None, [guard.message])])
        )
        name = values.names.fresh("check")
        arguments = ["ctx", f"{{{rule}}}", cpp.string(guard.name), f"{{{', '.join(details)}}}"]
        kind = "ValueCheck" if values.target.is_host else "const cuda::ValueCheck"
        values.on_host.append(cpp.listing(f"{kind} {name}(", arguments, ");"))
        self._checks.append(name)
        return name

    def launch(
        self, function: str, leading: list[str], parameters: list[str], body: list[str]
    ) -> list[str]:
        """As `finish`, for CUDA."""
        head = cpp.listing(
            "pass.each([&](", [*parameters, *(f"auto& {name}" for name in self.operands)], ")", 10
        )
        lanes = ["constexpr int kN = decltype(pass)::kLanes;"]
        prologue = self.values.prologue
        kernel = [*(lanes if prologue else []), *prologue, *cpp.block(head, body, ");")]
        arguments = [
            ", ".join(["ctx", *leading]),
            "\n".join(cpp.block("[=] __device__(auto pass)", kernel)),
            self._operand_list(),
        ]
        return [
            *self.values.on_host,
            f"cuda::{function}(",
            *cpp.indented([",\n".join(arguments)], 4),
            *(["cuda::ValueCheck::finish(ctx);"] if self._checks else []),
        ]

    def _operand_list(self) -> str:
        listed = cpp.listing("", list(self.operands.values()), ");", 8)
        return listed.lstrip("\n").replace("    ", "")

    def finish(
        self,
        function: str,
        leading: list[str],
        parameters: list[str],
        body: list[str],
        vectors: Sequence[Node],
    ) -> list[str]:
        nodes = fused_nodes(self.stage.roots)
        cost = sum(
            cost_of(node)
            for node in nodes
            if node.op in (*POINTWISE, "reduce") and not is_uniform(node)
        )
        lanes = self.values.lanes(vectors, [place.buffer.dtype for place in self.stage.targets])
        captures = "".join(f", &{name}" for name in self._checks)
        head = cpp.listing(
            f"[={captures}](", [*parameters, *(f"auto {name}" for name in self.operands)], ")", 8
        )
        arguments = [
            ", ".join(["ctx", *leading, f"/*cost=*/{max(1, (cost + len(self.operands)) // 3)}"]),
            "\n".join(cpp.block(head, body)),
            self._operand_list(),
        ]
        call = [f"sdk::{function}<kN>(", *cpp.indented([",\n".join(arguments)], 4)]
        return [
            lanes,
            *self.values.prologue,
            *call,
            *(f"{name}.finish();" for name in self._checks),
        ]

    def element(self, node: Node) -> str:
        return element_type(self.values.spec, node.dtype)


def elementwise(writer: StageWriter) -> list[str]:
    stage, values = writer.stage, writer.values
    nodes = fused_nodes(stage.roots)
    known: dict[Node, Text] = {}
    body: list[str] = []
    for leaf in (node for node in nodes if is_leaf(node) and not is_uniform(node)):
        source = next(
            node
            for node in walk([leaf], lambda n: n.args[: n.op in ("reshape", "slice", "broadcast")])
        )
        hint = values.graph.names.get(leaf) or values.graph.names.get(source)
        cursor = writer.operand(hint, f"sdk::reads({values.view(leaf)})")
        name = values.names.fresh(hint and cpp.identifier(hint))
        body.append(f"const auto {name} = {cursor}.load();")
        known[leaf] = (name, ATOM)
    writer.write_stores(stage.stores, known, body, writer.target, at="")

    # The operands tell the host what to loop over, unless there are none or it writes only sums.
    is_implied = (
        any(store.target and not store.is_summed for store in stage.stores)
        and not writer.may_be_unwanted
    )
    if not writer.operands or (
        not is_implied
        and any(n.op == "broadcast" and not is_leaf(n) for n in nodes)
        and any(s.is_summed for s in stage.stores)
    ):
        writer.operands["/*extent*/"] = f"sdk::spans(sdk::Extent({values.size(stage.shape.expr)}))"
    if values.target.is_host:
        return writer.finish("map", [], [], body, nodes)
    is_costly = values.start_cost >= _COSTLY_START
    return writer.launch("map</*kCostlyStart=*/true>" if is_costly else "map", [], [], body)
