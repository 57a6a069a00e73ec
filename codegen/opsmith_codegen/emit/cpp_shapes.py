"""The bodies of an op's attr checker and shape function."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from opsmith_codegen.diagnostics import Position
from opsmith_codegen.emit import cpp
from opsmith_codegen.emit.cpp_sizes import CppSizes
from opsmith_codegen.formula.expressions import Names
from opsmith_codegen.model import Attr, Check, Spec, Tensor
from opsmith_codegen.op import Op, Variant
from opsmith_codegen.shape_rule import Axis, Expect, Match, Solve, Step
from opsmith_codegen.sizes import build
from opsmith_codegen.sizes.expr import BOOL, FLOAT, INT, INTS, TEXT, Expr, Type, walk
from opsmith_codegen.sizes.text import show

_PLAIN = (INT, INTS, FLOAT, BOOL, Type("list", FLOAT))


@dataclass(frozen=True)
class Exports:
    """The sizes that one variant's code needs, in the order that it finds them."""

    variant: Variant
    values: Sequence[Expr]


def kernel_sizes(spec: Spec) -> list[Expr]:
    """The dims and lets that a handwritten kernel finds in its arguments."""
    named = (symbol for symbol in spec.symbols.values() if symbol.op in ("dim", "let"))
    return [s for s in named if s.type in _PLAIN and s not in spec.dynamic and spec.kernels]


def _rule(text: str, position: Position, note: str | None = None) -> str:
    parts = [text, position.where, *([note] if note else [])]
    return "{" + ", ".join(map(cpp.string, parts)) + "}"


def _can_fail(expr: Expr) -> bool:
    return any(
        part.op not in ("const", "input", "attr", "dim", "shape", "list", "join")
        for part in walk(expr)
    )


class _Writer:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        plain = (name for name, symbol in spec.symbols.items() if symbol.op != "let")
        self.sizes = CppSizes(Names([*cpp.RESERVED, *map(cpp.identifier, plain)]))

    def function(self, body: list[str]) -> list[str]:
        """`body`, after the declarations of all that it uses."""
        lets = [symbol for symbol in list(self.sizes.used) if symbol.op == "let"]
        lines = [
            f"const Lazy {self.sizes.name(let)}({cpp.thunk(self.sizes.exact(let.args[0]))});"
            for let in lets
        ]
        declarations = [
            self._declaration(symbol)
            for symbol in self.spec.symbols.values()
            if symbol in self.sizes.used and symbol.op != "let"
        ]
        return [*declarations, *lines, *body]

    def _declaration(self, symbol: Expr) -> str:
        name = cpp.identifier(symbol.name)
        if symbol.op == "dim":
            return f"{'Dim' if symbol.type == INT else 'Dims'} {name}({cpp.string(symbol.name)});"
        if symbol.op == "input":
            tensor = self.spec.tensors[symbol.name]
            getter = (
                "inputs" if tensor.is_list else "optional_input" if tensor.optional else "input"
            )
            return f"const auto {name} = s.{getter}({self.spec.inputs.index(tensor)});"
        index, attr = next((i, a) for i, a in enumerate(self.spec.attrs) if a.name == symbol.name)
        qualifier = "" if attr.kind == "axis" else "const "
        return f"{qualifier}auto {name} = {_read_attr(index, attr, symbol)};"

    def entering(self, text: str, position: Position, *values: Expr) -> list[str]:
        return [f"s.enter({_rule(text, position)});"] if any(map(_can_fail, values)) else []

    def check(self, check: Check) -> list[str]:
        named = [
            e
            for e in walk(check.condition)
            if e.op in ("attr", "dim") or e in self.spec.symbols.values()
        ]
        shown = [e for e in named if e.type.required in (*_PLAIN, TEXT) or e.type.kind == "scalar"]
        details = [
            f"{{{cpp.string(e.name)}, {self.sizes.exact(e)}}}"
            for e in shown
            if e.op != "let" or _is_always_evaluated(e, check.condition)
        ]
        with_shapes = ", /*with_shapes=*/true" * any(
            e.op == "input" for e in check.condition.symbols
        )
        arguments = [
            _rule(check.text, check.position, check.message),
            cpp.thunk(self.sizes.text(check.condition)),
        ]
        head = cpp.listing("if (!s.holds(", arguments, "))", margin=4)
        return cpp.block(head, [f"s.refuse({{{', '.join(details)}}}{with_shapes});"])

    def _each(self, tensor: Tensor, line: Callable[[str], list[str]]) -> list[str]:
        name = self.sizes.name(self.spec.symbols[tensor.name])
        if tensor.is_list:
            return cpp.block(f"for (const Input& at : {name})", line("at"))
        return cpp.block(f"if ({name})", line(f"*{name}")) if tensor.optional else line(name)

    def step(self, step: Step) -> list[str]:
        sizes = self.sizes
        match step:
            case Check():
                return self.check(step)
            case Axis(attr=attr):
                assert attr.axis_of
                name, index = sizes.name(self.spec.symbols[attr.name]), self.spec.attrs.index(attr)
                enter = f"s.enter({_rule(attr.name, attr.position)});"
                return [enter, f"{name} = s.axis({index}, {sizes.text(attr.axis_of)}, {name});"]
            case Match(tensor=tensor):
                parts = [
                    sizes.name(item.value)
                    if item.binds and item.value
                    else "kAnyDim" + "s" * item.starred
                    for item in tensor.shape or ()
                ]
                return self._each(tensor, lambda x: [f"s.match({x}, {{{', '.join(parts)}}});"])
        return self._compare(step)

    def _compare(self, step: Solve | Expect) -> list[str]:
        sizes = self.sizes
        values = [step.scale, step.offset] if isinstance(step, Solve) else [step.value]
        where = [] if step.axis is None else [str(step.axis), cpp.string(step.text)]
        unknown = [sizes.name(step.dim)] if isinstance(step, Solve) else []
        rest = [*where, *unknown, *map(sizes.dim, values)]
        start = "s.solve(" if unknown else "s.expect("
        is_risky = any(map(_can_fail, values)) or (unknown and not values[0].integer)
        enter = [f"s.enter({_rule(step.text, step.tensor.position)});"] if is_risky else []
        return self._each(step.tensor, lambda x: [*enter, cpp.listing(start, [x, *rest], ");")])

    def variants(self, exports: Sequence[Exports], prefix: Sequence[Expr]) -> list[str]:
        """Each variant's own checks, then the sizes for its kernel."""
        bodies = []
        for index, each in enumerate(exports):
            lines = [line for check in each.variant.checks for line in self.check(check)]
            values = [*prefix, *([build.const(index)] if len(exports) > 1 else []), *each.values]
            bodies.append([*lines, *self.export(values)])
        if len(exports) < 2:
            return bodies[0] if bodies else self.export(prefix)
        lines = []
        for each, body in zip(exports, bodies, strict=True):
            test = (
                f"if ({self.sizes.text(each.variant.condition)})" if each is not exports[-1] else ""
            )
            head = f"{lines.pop()} else {test}".rstrip() if lines else test
            lines += cpp.block(head, body)
        return lines

    def export(self, values: Sequence[Expr]) -> list[str]:
        if not values:
            return []
        enter = self.entering("a size that the kernel needs", self.spec.position, *values)
        return [
            *enter,
            cpp.listing("s.export_sizes(", list(map(self.sizes.exact, values)), ");", 6),
        ]

    def output(self, slot: int, tensor: Tensor, shape: Expr) -> list[str]:
        text = f"the shape of {tensor.name}, {tensor.shape_text or show(shape)},"
        lines = self.entering(text, tensor.position, shape, tensor.when or shape)
        calls = [
            cpp.listing(
                f"s.output{'s' * tensor.is_list}(", [str(slot), self.sizes.text(shape)], ");"
            )
        ]
        for axis, dim in self.spec.dynamic_axes(tensor):
            index, name = list(self.spec.dynamic).index(dim), self.sizes.name(dim)
            calls.append(f"s.dynamic({slot}, {self.sizes.text(axis)}, {index}, {name});")
        return lines + (
            cpp.block(f"if ({self.sizes.text(tensor.when)})", calls) if tensor.when else calls
        )

    def limit(self, dim: Expr, bound: Expr) -> list[str]:
        enter = self.entering(f"the bound of {dim.name}", self.spec.position, bound)
        return [*enter, f"Shapes::limit({self.sizes.name(dim)}, {self.sizes.dim(bound)});"]


def _is_always_evaluated(let: Expr, condition: Expr) -> bool:
    """Whether showing a `let` beside a failed check cannot itself fail."""
    return not _can_fail(let.args[0]) or all(
        part.op not in ("if", "or", "for") for part in walk(condition)
    )


def _read_attr(index: int, attr: Attr, symbol: Expr) -> str:
    if not attr.choices and not (attr.kind == "bool" and attr.is_list):
        return f"s.attr<{cpp.size_type(symbol.type)}>({index})"
    stored = "Span<Index>" if attr.is_list else "Index"
    stored = f"Optional<{stored}>" if attr.optional else stored
    names = f"{{{', '.join(map(cpp.string, attr.choices))}}}"
    table = {"bool": "<bool>({false, true}", "dtype": "<Text>(sizes::dtype_names()"}.get(
        attr.kind, f"<Text>({names}"
    )
    return f"s.decode{table}, s.attr<{stored}>({index}))"


def _flat(parts: Iterable[list[str]]) -> list[str]:
    return [line for part in parts for line in part]


def attr_checker(op: Op) -> list[str]:
    writer = _Writer(op.spec)
    return writer.function(_flat(map(writer.check, op.rule.attr_checks)))


def shape_function(op: Op, exports: Sequence[Exports]) -> list[str]:
    if op.spec.is_control:
        return []
    writer = _Writer(op.spec)
    lines = _flat(map(writer.step, op.rule.steps))
    if for_kernel := writer.variants(exports, kernel_sizes(op.spec)):
        lines += cpp.block("s.if_decided([&]", for_kernel, ");")
    lines += _flat(writer.limit(*pair) for pair in op.spec.dynamic.items())
    lines += _flat(writer.output(i, t, op.shapes[t.name]) for i, t in enumerate(op.spec.outputs))
    return writer.function(lines)
