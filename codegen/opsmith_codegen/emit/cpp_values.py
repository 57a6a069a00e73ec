"""The nodes of a fused stage as C++ vector expressions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from opsmith_codegen.emit import cpp
from opsmith_codegen.emit.target import Target
from opsmith_codegen.formula.expressions import ATOM, SYMBOLS, Names, Text, operation, write_nodes
from opsmith_codegen.formula.graph import Column, Graph, Node, cost_of, is_leaf, operands, walk
from opsmith_codegen.formula.plan import Place
from opsmith_codegen.formula.typing_rules import computed, is_float, plain
from opsmith_codegen.memo import memo
from opsmith_codegen.model import Spec
from opsmith_codegen.sizes.expr import Expr

_NOT_OPERATORS = ("floor_divide", "remainder", "power", "matmul")


def predicate(spec: Spec, holds: Sequence[bool]) -> str:
    """A constant expression that is true for the bindings marked in `holds`."""
    chosen = [binding for binding, is_chosen in zip(spec.bindings, holds, strict=True) if is_chosen]

    def one_of(name: str, dtypes: Sequence[str]) -> str:
        options = ", ".join(map(cpp.element, dict.fromkeys(dtypes)))
        return f"kIsOneOf<{cpp.type_parameter(spec, name)}, {options}>"

    if len(chosen) in (0, len(holds)):
        return cpp.number(bool(chosen))
    for variable in spec.types:
        dtypes = [binding[variable.name] for binding in chosen]
        if list(holds) == [binding[variable.name] in dtypes for binding in spec.bindings]:
            return one_of(variable.name, dtypes)
    cases = (" && ".join(one_of(name, [dtype]) for name, dtype in b.items()) for b in chosen)
    return " || ".join(f"({case})" for case in cases)


@memo
def element_type(spec: Spec, column: Column) -> str:
    """The C++ type that has the dtype `column` gives for each binding."""
    column = plain(column)
    if len(set(column)) == 1:
        return cpp.element(column[0])
    for variable, name in zip(spec.types, cpp.type_parameters(spec), strict=True):
        own = tuple(binding[variable.name] for binding in spec.bindings)
        if column in (own, computed(own)):
            return name if column == own else f"Acc<{name}>"
    first, *rest = dict.fromkeys(column)
    text = cpp.element(first)
    for dtype in rest:
        test = predicate(spec, [each == dtype for each in column])
        text = f"std::conditional_t<{test}, {cpp.element(dtype)}, {text}>"
    return text


def is_uniform(node: Node) -> bool:
    """Whether it is one number for the whole stage."""
    return node.shape.is_scalar


@dataclass
class Values:
    """Spells the nodes of one stage. Uniform ones are computed ahead of it, into `prologue`."""

    spec: Spec
    target: Target
    graph: Graph
    names: Names
    size: Callable[[Expr], str]
    place: Callable[[Node], Place]
    view: Callable[[Node], str]
    prologue: list[str] = field(default_factory=list)
    on_host: list[str] = field(default_factory=list)
    """What comes before the launch. On a GPU, each thread runs the prologue."""
    start_cost: int = 0
    """Of the part of the prologue that needs a tensor's data."""
    known: dict[Node, Text] = field(default_factory=dict)
    """The uniform values, as vectors of the stage."""
    _aliases: dict[Column, str] = field(default_factory=dict)
    _uniform: dict[Node, Text] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.target.is_host:
            self.on_host = self.prologue

    def vector(self, column: Column) -> str:
        column = computed(column)
        if column not in self._aliases:
            hint = "Real" if is_float(column[-1]) else "Mask" if column[-1] == "bool" else "Whole"
            name = self._aliases[column] = self.names.fresh(hint)
            self.prologue.append(
                f"using {name} = {self.target.vectors}::Vec<{element_type(self.spec, column)}, kN>;"
            )
        return self._aliases[column]

    def lanes(self, nodes: Sequence[Node], stored: Sequence[Column]) -> str:
        """The declaration of the stage's vector length, which its widest type decides."""
        types = dict.fromkeys(
            element_type(self.spec, computed(c)) for c in (*(n.dtype for n in nodes), *stored)
        )
        return f"constexpr int kN = simd::kLanes<{', '.join(types)}>;"

    def define(self, lines: list[str]) -> Callable[[Node, str], str]:
        def define(node: Node, text: str) -> str:
            hint = self.graph.names.get(node)
            name = self.names.fresh(hint and cpp.identifier(hint))
            lines.append(f"const auto {name} = {text};")
            return name

        return define

    def hoist(self, nodes: Sequence[Node]) -> None:
        """Makes uniform values known."""
        for node in nodes:
            if node in self.known:
                continue
            if node.op in ("const", "flag"):
                self.known[node] = self._literal(node, self.vector(node.dtype))
                continue
            size = node.args[0] if node.op == "convert" else node
            if size.op == "size":
                text = self.size(size.data)
                self.graph.names.setdefault(
                    node, size.data.name if size.data.op in ("attr", "dim", "let") else "v"
                )
            else:
                text = self._uniform_text(node)
            splat = f"{self.target.passes}::splat<{self.vector(node.dtype)}>({text})"
            self.known[node] = (self.define(self.prologue)(node, splat), ATOM)

    def _uniform_text(self, node: Node) -> str:
        def reads_data(value: Node) -> bool:
            return any(map(is_leaf, walk([value], operands)))

        def define(value: Node, text: str) -> str:
            return self.define(self.prologue if reads_data(value) else self.on_host)(value, text)

        def write(value: Node) -> str:
            return write_nodes([value], self._uniform, self._spell_uniform, define)[0][0]

        nodes = [n for n in walk([node], operands) if n not in self._uniform]
        for leaf in filter(is_leaf, nodes):
            self._uniform[leaf] = (self._single(leaf), ATOM)
        if not self.target.is_host:
            # The host works out all that it can, once.
            on_device = list(filter(reads_data, nodes))
            self.start_cost += sum(cost_of(n) for n in on_device if not is_leaf(n))
            for value in dict.fromkeys([*(a for n in on_device for a in operands(n)), node]):
                if value not in self._uniform and value.args and not reads_data(value):
                    text = write(value)
                    self._uniform.setdefault(value, (define(value, text), ATOM))
        return write(node)

    def _single(self, leaf: Node) -> str:
        if self.target.is_host:
            return f"sdk::uniform({self.view(leaf)})"
        return f"{self.define(self.on_host)(leaf, f'cuda::single(ctx, {self.view(leaf)})')}.load()"

    def _literal(self, node: Node, vector: str) -> Text:
        if node.op == "flag":
            return f"{vector}({predicate(self.spec, node.data)})", ATOM
        is_safe = abs(node.data) < (3e38 if isinstance(node.data, float) else 128) and (
            node.data >= 0 or "uint8" not in plain(node.dtype)
        )
        make = vector if is_safe else f"{self.target.passes}::splat<{vector}>"
        return f"{make}({cpp.number(node.data)})", ATOM

    def _spell_uniform(self, node: Node, args: list[Text]) -> Text:
        space = "" if self.target.is_host else "cuda::"
        vector = f"{space}Uniform<{element_type(self.spec, computed(node.dtype))}>"
        if node.op == "size":
            return f"{vector}({self.size(node.data)})", ATOM
        return (
            self._literal(node, vector) if node.op in ("const", "flag") else self.spell(node, args)
        )

    def spell(self, node: Node, args: list[Text]) -> Text:
        if node.op in ("convert", "cast"):
            column = node.dtype if node.op == "cast" else computed(node.dtype)
            if node.op == "cast" or column != computed(node.args[0].dtype):
                element = element_type(self.spec, column)
                return f"{self.target.vectors}::cast<{element}>({args[0][0]})", ATOM
        if node.op != "apply":
            return args[0]
        name = node.data.name
        if name in SYMBOLS and name not in _NOT_OPERATORS:
            return operation(SYMBOLS[name], args)
        return f"{self.target.vectors}::{name}({', '.join(text for text, _ in args)})", ATOM

    def write(self, roots: Sequence[Node], known: dict[Node, Text], lines: list[str]) -> list[str]:
        """The text of each root. Shared values are defined in `lines`, and added to `known`."""
        nodes = walk(roots, lambda node: () if node in known or is_uniform(node) else node.args)
        self.hoist([node for node in nodes if is_uniform(node) and node not in known])
        known |= self.known
        return [text for text, _ in write_nodes(roots, known, self.spell, self.define(lines))]

    def name(self, nodes: Sequence[Node], known: dict[Node, Text], lines: list[str]) -> None:
        """Defines each of `nodes` in `lines`, so that an inner scope can use it."""
        for node, text in zip(nodes, self.write(nodes, known, lines), strict=True):
            if node not in known:
                known[node] = (
                    text if text.isidentifier() else self.define(lines)(node, text),
                    ATOM,
                )
