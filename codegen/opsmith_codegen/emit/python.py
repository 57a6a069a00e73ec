"""An op's Python module: its array function, layer function and symbolic shape rule."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import replace

from opsmith_codegen.emit.render import render
from opsmith_codegen.formula.expressions import Names
from opsmith_codegen.model import Attr, Constant, Spec, Tensor
from opsmith_codegen.op import Op
from opsmith_codegen.sizes.build import NOTHING
from opsmith_codegen.sizes.expr import SYMBOLS, Expr, walk
from opsmith_codegen.sizes.text import Printer

_ANNOTATIONS = {"float": "float", "scalar": "float", "bool": "bool", "str": "str"}


class _ShapePrinter(Printer):
    """A tensor is its shape, and a list is a tuple. The names that we add begin with "_"."""

    def __init__(self, spec: Spec) -> None:
        self._names = Names(name for name, symbol in spec.symbols.items() if symbol.op != "let")
        self._named: dict[Expr, str] = {}

    def declared(self, expr: Expr) -> str:
        if expr.op not in SYMBOLS and expr not in self._named:
            self._named[expr] = self._names.fresh(expr.name)
        return self._named.get(expr, expr.name)

    def name(self, expr: Expr) -> str:
        return self.declared(expr) + "()" * (expr.op == "let")

    def function(self, name: str) -> str:
        return f"_sizes.{name}"

    def sequence(self, items: Iterable[str]) -> str:
        texts = list(items)
        return f"({', '.join(texts)}{',' * (len(texts) == 1)})"

    def shape(self, tensor: Expr) -> str:
        return self.text(tensor, 10)

    def comprehension(self, clauses: str) -> str:
        return f"_sizes.collect({clauses})"

    def number(self, value: float) -> str:
        return literal(value)


def literal(value: Constant) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
    if isinstance(value, float) and not math.isfinite(value):
        return f"{'-' * (math.copysign(1, value) < 0)}_sizes.{abs(value)}"
    return ascii(value)


def docstring(text: str) -> str:
    """The inside of a docstring that reads back as `text`, but for its indentation."""
    escaped = re.sub(r"[^\n -~]|\\", lambda match: ascii(match[0])[1:-1], text)
    return "\n".join(
        f"    {line}" if line else "" for line in escaped.replace('"', '\\"').split("\n")
    ).lstrip(" ")


def _doc(spec: Spec) -> str:
    def entry(item: Tensor | Attr) -> str:
        return f"    {item.name} ({item.type_text}){': ' if item.doc else ''}{item.doc}"

    sections = {
        "Args": [*map(entry, spec.inputs), *map(entry, spec.attrs)],
        "Returns": list(map(entry, spec.visible_outputs)),
        "Updates in place": [f"    {tensor.name}" for tensor in spec.inputs if tensor.mutable],
        "Requires": [f"    {check.text}" for check in spec.checks],
    }
    parts = ["\n".join([f"{title}:", *lines]) for title, lines in sections.items() if lines]
    return docstring("\n\n".join([spec.doc or f"The op `{spec.name}`.", *parts]))


def _attr_annotation(attr: Attr, dtype: str) -> str:
    choices = ", ".join(map(repr, attr.choices))
    text = {**_ANNOTATIONS, "enum": f"_op.Literal[{choices}]", "dtype": dtype}.get(attr.kind, "int")
    text = f"{text} | _op.Sequence[{text}]" if attr.is_list else text
    return f"{text} | None" if attr.optional else text


def _annotation(tensor: Tensor, kind: str, many: str) -> str:
    text = f"{many}[{kind}]" if tensor.is_list else kind
    return f"{text} | None" if tensor.optional else text


def parameters(spec: Spec, kind: str, dtype: str = "_op.DType") -> list[str]:
    typed = [
        (t.name, _annotation(t, kind, "_op.Sequence"), "None" if t.optional else None)
        for t in spec.inputs
        if not t.random
    ]
    typed += [
        (a.name, _attr_annotation(a, dtype), literal(a.default) if a.has_default else None)
        for a in spec.attrs
    ]
    texts: list[str] = []
    for name, annotation, default in typed:
        needs_default = default or any(" = " in earlier for earlier in texts)
        texts.append(
            f"{name}: {annotation}" + (f" = {default or '_op.REQUIRED'}" if needs_default else "")
        )
    return texts


def _keywords(spec: Spec) -> list[str]:
    keywords = [f"{tensor.name}: _op.Seed = None" for tensor in spec.inputs if tensor.random]
    return keywords + ['device: str = "cpu"'] * all(tensor.random for tensor in spec.inputs)


def result(spec: Spec, kind: str) -> str:
    results = [_annotation(output, kind, "list") for output in spec.visible_outputs]
    return f"tuple[{', '.join(results)}]" if len(results) > 1 else results[0] if results else "None"


def _as_layer(spec: Spec) -> Spec:
    """In a program, offsets travel with the tensors that they belong to, or come by keyword."""
    inputs, outputs = (
        tuple(tensor for tensor in tensors if not tensor.offsets_of)
        for tensors in (spec.inputs, spec.outputs)
    )
    return replace(spec, inputs=inputs, outputs=outputs)


def signature(name: str, parameters: list[str], keywords: list[str], result: str) -> str:
    every = [*parameters, *(["*", *keywords] if keywords else [])]
    line = f"def {name}({', '.join(every)}) -> {result}:"
    return (
        line
        if len(line) <= 100
        else "\n".join([f"def {name}(", *(f"    {p}," for p in every), f") -> {result}:"])
    )


def _definitions(op: Op, printer: _ShapePrinter, roots: list[Expr]) -> list[str]:
    """The statements that give a value to each name in `roots`."""
    spec = op.spec
    definitions: dict[Expr, Expr] = {}
    for symbol, definition in reversed(op.rule.definitions.items()):
        if any(symbol in expr.symbols for expr in (*roots, *definitions.values())):
            definitions[symbol] = definition
    every = list(walk(*roots, *definitions.values()))

    lines = [
        f"{attr.name} = _sizes.listed({attr.name}, {attr.length or 1})"
        for attr in spec.attrs
        if attr.is_list and spec.symbols[attr.name] in every
    ]
    lines += [
        f"{printer.declared(e)} = _sizes.lazy(lambda: {printer.text(e.args[0])})"
        for e in every
        if e.op == "let"
    ]
    lines += [
        f"{symbol.name} = {printer.text(value)}" for symbol, value in reversed(definitions.items())
    ]
    return lines


def _batching(op: Op) -> list[str]:
    if op.batching is NOTHING:
        return []
    printer = _ShapePrinter(op.spec)
    return [*_definitions(op, printer, [op.batching]), f"return {printer.text(op.batching)}"]


def _shape_rule(op: Op) -> list[str]:
    spec, printer = op.spec, _ShapePrinter(op.spec)
    results = [(op.shapes[output.name], output.when) for output in spec.outputs]
    roots = [*(expr for result in results for expr in result if expr), *spec.dynamic.values()]
    lines = _definitions(op, printer, roots)
    lines += [
        f"{dim.name} = _sizes.Dynamic({dim.name!r}, {printer.text(bound)})"
        for dim, bound in spec.dynamic.items()
    ]
    texts = (
        f"{printer.text(shape, 2)} if {printer.text(when, 2)} else None"
        if when
        else printer.text(shape)
        for shape, when in results
    )
    return [*lines, f"return [{', '.join(texts)}]"]


def module(op: Op) -> str:
    spec = op.spec
    keywords = _keywords(spec)
    out = [f"out: {result(spec, '_op.Array')} | None = None"] if spec.visible_outputs else []
    names = [tensor.name for tensor in spec.inputs] + [attr.name for attr in spec.attrs]
    layer = _as_layer(spec)
    offsets = [f"{t.name}: _op.VariableLike | None = None" for t in spec.inputs if t.offsets_of]
    forwarded = [*names, *(["device"] if all(tensor.random for tensor in spec.inputs) else [])]
    return render(
        "op.py",
        spec,
        doc=_doc(spec),
        array_signature=signature(
            "array_function",
            parameters(spec, "_op.ArrayLike"),
            keywords + [text.replace("None | None", "None") for text in out],
            result(spec, "_op.Array"),
        ),
        layer_signature=signature(
            "layer",
            parameters(layer, "_op.VariableLike"),
            offsets + keywords,
            result(layer, "_op.Variable"),
        ),
        forwarded=", ".join(f"{name}={name}" for name in forwarded),
        shapes_signature=signature(
            "shapes", [f"{name}: _op.Any" for name in names], [], "list[_op.Any]"
        ),
        shape_rule=_shape_rule(op),
        batching_signature=signature(
            "batching", [f"{name}: _op.Any" for name in names], [], "_op.Any"
        ),
        batching=_batching(op),
    )
