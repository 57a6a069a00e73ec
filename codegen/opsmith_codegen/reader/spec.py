"""Reads one spec file, gathering every mistake in it."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from opsmith_codegen.diagnostics import (
    MOST_MISTAKES,
    AlreadyReportedError,
    LimitMistake,
    Mistake,
    Position,
    Report,
    StopReadingError,
)
from opsmith_codegen.model import MAX_SLOTS, MAX_TYPES, Attr, Check, Spec, Tensor, TypeVariable
from opsmith_codegen.reader import attrs, behaviour, forms, relations, scalars, tensors, tree
from opsmith_codegen.reader.scope import Scope, check_name
from opsmith_codegen.reader.tree import Node, Table
from opsmith_codegen.sizes import build
from opsmith_codegen.sizes.expr import BOOL, INT, Expr, TooLargeError, make
from opsmith_codegen.sizes.parse import coerce

_LIBRARY_MEMBERS = ("layers", "torch", "jax", "onnxruntime")
_MAX_KERNELS = 1024


class _Reader:
    def __init__(self, root: Table, report: Report) -> None:
        self.root = root
        self.report = report
        self.scope = Scope(report)
        self.checks: list[Check] = []

    def _section(self, key: str, kind: str) -> list[tuple[str, Position, Node]]:
        """Declares the names in a section, and gives those that are sound."""
        declared = []
        with self.report.attempt():
            section = tree.table(self.root.get(key), self.root.position)
            if len(section.entries) > MAX_SLOTS and kind != "let":
                raise LimitMistake(self.root.key(key), f"an op may have at most {MAX_SLOTS} {key}")
            for name, (written, node) in section.entries.items():
                is_dtype = kind == "attr" and attrs.sets_a_type(node)
                with self.report.attempt():
                    self.scope.declare(name, "dtype attr" if is_dtype else kind, written.position)
                    declared.append((name, written.position, node))
        return declared

    def read(self) -> Spec:
        scope, attempt = self.scope, self.report.attempt
        type_nodes = self._section("types", "type")
        input_nodes = self._section("inputs", "input")
        attr_nodes = self._section("attrs", "attr")
        output_nodes = self._section("outputs", "output")
        for name, _, node in self._section("let", "let"):
            scope.define(name, self._let_reader(name, node))
        dynamic_nodes = self._section("dynamic", "dim")
        for name, _, _ in dynamic_nodes:
            scope.define(name, make("dim", INT, value=name))

        types: list[TypeVariable] = []
        for name, position, node in type_nodes:
            with attempt():
                types.append(TypeVariable(name, scalars.dtypes(tree.items(node), node), position))
        drafts: list[tensors.Draft] = []
        for name, position, node in input_nodes:
            with attempt():
                drafts.append(tensors.read_draft(name, position, node, scope, is_input=True))
                scope.define(name, drafts[-1].symbol)
        read_attrs = self._attrs(attr_nodes)
        types += [
            TypeVariable(attr.name, attr.choices, attr.position)
            for attr in read_attrs
            if scope.kind(attr.name) == "dtype attr"
        ]
        if len(types) > MAX_TYPES or math.prod(len(t.dtypes) for t in types) > _MAX_KERNELS:
            limits = f"{MAX_TYPES} type variables, and {_MAX_KERNELS} combinations of their dtypes"
            raise Mistake(types[-1].position, f"an op may have at most {limits}")
        if len(drafts) < len(input_nodes):
            scope.tolerate_unknown_names()

        inputs: list[Tensor] = []
        outputs: list[Tensor] = []
        for draft in drafts:
            with attempt():
                tensors.declare_dims(draft, scope)
        for draft in drafts:
            with attempt():
                inputs.append(tensors.finish(draft, scope, is_input=True))
        is_control = getattr(self.root.get("primitive"), "text", None) == "control"
        for name, position, node in output_nodes:
            with attempt():
                draft = tensors.read_draft(name, position, node, scope, False, is_control)
                outputs.append(tensors.finish(draft, scope, is_input=False))
        attr_checks = [n.get("check") for _, _, n in attr_nodes if isinstance(n, Table)]
        for node in [*filter(None, attr_checks), *tree.items(self.root.get("checks"))]:
            with attempt():
                self.checks.append(self._check(node))

        dynamic: dict[Expr, Expr] = {}
        for name, _, node in dynamic_nodes:
            with attempt():
                bound = scalars.code(node)
                dynamic[scope.meaning(name)] = scope.parser(bound).typed(bound.expression, INT)

        symbols: dict[str, Expr] = {}
        for name in scope.names("input", "attr", "dtype attr", "dim", "let"):
            with attempt():
                symbols[name] = scope.meaning(name)
        spec = Spec(
            name="",
            position=self.root.position,
            doc="",
            version=1,
            types=tuple(types),
            inputs=tuple(inputs),
            attrs=tuple(read_attrs),
            outputs=tuple(outputs),
            symbols=symbols,
            checks=tuple(self.checks),
            dynamic=dynamic,
        )
        for read in (_with_name, _with_doc, _with_version):
            with attempt():
                spec = read(spec, self.root)
        return behaviour.read(spec, self.root, scope)

    def _attrs(self, nodes: list[tuple[str, Position, Node]]) -> list[Attr]:
        read = []
        for name, position, node in nodes:
            with self.report.attempt():
                attr = attrs.read_attr(name, position, node, self.scope)
                self.scope.define(name, attrs.symbol(attr))
                if attr.choices:
                    self.scope.choices[attrs.symbol(attr)] = attr.choices
                read.append(attr)
        return read

    def _let_reader(self, name: str, node: Node) -> Callable[[], Expr]:
        def read() -> Expr:
            snippet = scalars.code(node)
            value = self.scope.parser(snippet).value(snippet.expression)
            if value.type.optional or value.type.kind == "none":
                raise Mistake(snippet.position, "a `let` cannot be None")
            return make("let", value.type, value, value=name)

        return read

    def _check(self, node: Node) -> Check:
        message = None
        if isinstance(node, Table) and node.entries.keys() & forms.CHECK.keys.keys():
            node.allow(forms.CHECK, self.report)
            message = scalars.prose(node.get("message")) or None
            node = node.need("check")
        snippet = scalars.code(node)
        condition = self.scope.parser(snippet).typed(snippet.expression, BOOL)
        return Check(condition, " ".join(snippet.text.split("\n")), snippet.position, message)


def _with_name(spec: Spec, root: Table) -> Spec:
    name = tree.text(root.need("op"))
    check_name(name.text, name.position)
    if name.text in _LIBRARY_MEMBERS:
        message = f"an op cannot be named '{name.text}', which is a member of every library"
        raise Mistake(name.position, message)
    return replace(spec, name=name.text, position=name.position)


def _with_doc(spec: Spec, root: Table) -> Spec:
    return replace(spec, doc=scalars.prose(root.get("doc")))


def _with_version(spec: Spec, root: Table) -> Spec:
    node = root.get("version")
    version = 1 if node is None else scalars.integer(node)
    if version not in forms.VERSIONS:
        raise Mistake(root.key("version"), "a version is a whole number from 1")
    return replace(spec, version=version)


def _whole_spec_mistakes(spec: Spec) -> Iterator[Mistake]:
    if not spec.results:
        yield Mistake(spec.position, f"'{spec.name}' has no output and no mutable input")
    attr_names = {attr.name for attr in spec.attrs}
    for variable in spec.types:
        setters = [t for t in spec.inputs if t.dtype == variable.name and not t.accumulator]
        if not setters and variable.name not in attr_names:
            note = "use it in an input, or make it an attr of type dtype"
            yield Mistake(variable.position, f"no input sets the type '{variable.name}'", note)

    enums: dict[str, Attr] = {}
    for attr in (attr for attr in spec.attrs if attr.kind == "enum"):
        if (rival := enums.setdefault(attr.name.lower().replace("_", ""), attr)) is not attr:
            yield Mistake(attr.position, f"'{attr.name}' is too like the enum '{rival.name}'")

    keywords = {"out": "where to write the result"}
    if all(tensor.random for tensor in spec.inputs):
        keywords["device"] = "the device of an op without inputs"
    arguments: list[Tensor | Attr] = [*spec.inputs, *spec.attrs]
    for argument in arguments:
        if argument.name in keywords:
            message = f"'{argument.name}=' is taken: it says {keywords[argument.name]}"
            yield Mistake(argument.position, message, f"call it '{argument.name}_'")
    yield from _default_mistakes(spec)


def _default_mistakes(spec: Spec) -> Iterator[Mistake]:
    defaults = {
        spec.symbols[attr.name]: coerce(value, spec.symbols[attr.name].type.required) or value
        for attr in spec.attrs
        if attr.has_default and attr.kind != "axis"
        for value in [build.literal(attr.default)]
    }
    for check in spec.checks:
        if build.substitute(check.condition, defaults) is build.FALSE:
            names = ", ".join(f"'{symbol.name}'" for symbol in check.condition.symbols)
            subject = f"the default of {names}" if names else "every call"
            yield Mistake(check.position, f"{subject} fails this check")


def _read(path: Path, label: str, report: Report) -> Spec:
    source = tree.read_source(path, label)
    root = tree.table(tree.compose(source, report), Position(source))
    root.allow(forms.SPEC, report)
    try:
        spec = _Reader(root, report).read()
        if not report.mistakes:
            report.add(*_whole_spec_mistakes(spec))
    except TooLargeError:
        raise Mistake(
            root.position, "with its defaults, a size of this op grows too long"
        ) from None
    if not report.mistakes:
        report.add(
            *relations.mistakes(spec, root.key("dynamic") if spec.dynamic else spec.position)
        )
    return spec


def read_spec(path: Path, label: str, report: Report) -> Spec:
    """Raises AlreadyReportedError if the file has mistakes, all of which are then in `report`."""
    own = Report(MOST_MISTAKES)
    with contextlib.suppress(StopReadingError), own.attempt():
        spec = _read(path, label, own)
        if not own.mistakes:
            return spec
    report.add(*own.mistakes)
    raise AlreadyReportedError
