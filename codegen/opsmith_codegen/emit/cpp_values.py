"""The nodes of a fused stage as C++ vector expressions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from opsmith_codegen.emit import cpp
from opsmith_codegen.formula.expressions import ATOM, SYMBOLS, Names, Text, operation, write_nodes
from opsmith_codegen.formula.graph import Column, Graph, Node, is_leaf, operands, walk
from opsmith_codegen.formula.typing_rules import computed, is_float, plain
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
    graph: Graph
    names: Names
    size: Callable[[Expr], str]
    view: Callable[[Node], str]
    prologue: list[str] = field(default_factory=list)
    known: dict[Node, Text] = field(default_factory=dict)
    """The uniform values, as vectors of the stage."""
    _aliases: dict[Column, str] = field(default_factory=dict)
    _uniform: dict[Node, Text] = field(default_factory=dict)

    def vector(self, column: Column) -> str:
        column = computed(column)
        if column not in self._aliases:
            hint = "Real" if is_float(column[-1]) else "Mask" if column[-1] == "bool" else "Whole"
            name = self._aliases[column] = self.names.fresh(hint)
            self.prologue.append(
                f"using {name} = simd::Vec<{element_type(self.spec, column)}, kN>;"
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
                leaves = [n for n in walk([node], operands) if is_leaf(n)]
                self._uniform |= {
                    leaf: (f"sdk::uniform({self.view(leaf)})", ATOM) for leaf in leaves
                }
                ((text, _),) = write_nodes(
                    [node], self._uniform, self._spell_uniform, self.define(self.prologue)
                )
            splat = f"sdk::splat<{self.vector(node.dtype)}>({text})"
            self.known[node] = (self.define(self.prologue)(node, splat), ATOM)

    def _literal(self, node: Node, vector: str) -> Text:
        if node.op == "flag":
            return f"{vector}({predicate(self.spec, node.data)})", ATOM
        is_safe = abs(node.data) < (3e38 if isinstance(node.data, float) else 128) and (
            node.data >= 0 or "uint8" not in plain(node.dtype)
        )
        return f"{vector if is_safe else f'sdk::splat<{vector}>'}({cpp.number(node.data)})", ATOM

    def _spell_uniform(self, node: Node, args: list[Text]) -> Text:
        vector = f"Uniform<{element_type(self.spec, computed(node.dtype))}>"
        if node.op == "size":
            return f"{vector}({self.size(node.data)})", ATOM
        return (
            self._literal(node, vector) if node.op in ("const", "flag") else self.spell(node, args)
        )

    def spell(self, node: Node, args: list[Text]) -> Text:
        if node.op in ("convert", "cast"):
            column = node.dtype if node.op == "cast" else computed(node.dtype)
            if node.op == "cast" or column != computed(node.args[0].dtype):
                return f"simd::cast<{element_type(self.spec, column)}>({args[0][0]})", ATOM
        if node.op != "apply":
            return args[0]
        name = node.data.name
        if name in SYMBOLS and name not in _NOT_OPERATORS:
            return operation(SYMBOLS[name], args)
        return f"simd::{name}({', '.join(text for text, _ in args)})", ATOM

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
