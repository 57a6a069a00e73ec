"""Reads inputs and outputs: their types, shape signatures and options."""

from __future__ import annotations

import ast
from dataclasses import dataclass, replace

from opsmith_codegen.diagnostics import LimitMistake, Mistake, Position, did_you_mean
from opsmith_codegen.dtypes import DTYPES
from opsmith_codegen.model import MAX_RANK, ShapeItem, Tensor, Values, shape_value
from opsmith_codegen.reader import forms, scalars, tree
from opsmith_codegen.reader.attrs import elements, strip_optional
from opsmith_codegen.reader.scope import Scope
from opsmith_codegen.reader.tree import Node, Table
from opsmith_codegen.sizes.expr import BOOL, INT, INTS, TENSOR, Expr, Type, make
from opsmith_codegen.sizes.parse import CONSTANTS, FUNCTIONS, SizeParser
from opsmith_codegen.snippet import Snippet


@dataclass(frozen=True)
class Draft:
    """A tensor whose shape is still syntax, because the names in it may not be declared yet."""

    tensor: Tensor
    snippet: Snippet
    dims: list[ast.expr] | None
    generator: ast.GeneratorExp | None
    options: Table

    @property
    def symbol(self) -> Expr:
        kind = Type("list", TENSOR) if self.tensor.is_list else TENSOR
        return make("input", replace(kind, optional=self.tensor.optional), value=self.tensor.name)


def read_draft(
    name: str,
    position: Position,
    node: Node,
    scope: Scope,
    is_input: bool,
    is_control: bool = False,
) -> Draft:
    options = node if isinstance(node, Table) else Table(position)
    options.allow(forms.INPUT if is_input else forms.OUTPUT, scope.report)
    written = scalars.code(options.need("type") if node is options else node)
    # `T[]` is not Python, so it is read as `T()`.
    snippet = replace(written, text=written.text.replace("[]", "()").replace("[ ]", "( )"))

    core, optional = strip_optional(snippet.expression)
    is_list, generator, dims = False, None, None
    if isinstance(core, ast.Subscript) and ast.unparse(core.value) == "list":
        is_list, core = True, core.slice
        if isinstance(core, ast.GeneratorExp) and not is_input:
            generator, core = core, core.elt
    if isinstance(core, ast.Subscript):
        dims, core = elements(core.slice), core.value
    elif isinstance(core, ast.Call) and not core.args and not core.keywords:
        dims, core = [], core.func
    is_accumulator = False
    match core:
        case ast.Call(func=ast.Name(id="acc"), args=[inner], keywords=[]):
            is_accumulator, core = True, inner
    if not isinstance(core, ast.Name):
        note = "write it like T, T[N, 4], int64[], list[T] or T[M] | None"
        raise snippet.mistake(core, "cannot read this as a tensor type", note)
    known = [*scope.names("type", "dtype attr"), *DTYPES]
    if core.id not in known:
        note = (
            did_you_mean(core.id, known) or f"declare it under `types`, like '{core.id}: floating'"
        )
        raise snippet.mistake(core, f"unknown type '{core.id}'", note)
    if is_list and optional:
        raise Mistake(snippet.position, "a list cannot be None", "it may be empty instead")
    if not is_input and optional and "when" not in options.entries:
        raise Mistake(snippet.position, "an output that may be None needs `when`")
    if not is_input and not is_control and is_list and (generator is None or dims is None):
        note = "write it like list[(T[n, D] for n in sizes)]"
        raise Mistake(snippet.position, "a list output must give the shape of each tensor", note)

    tensor = Tensor(name, position, core.id, None, None, is_accumulator, optional, is_list)
    return Draft(_with_options(tensor, options, scope), snippet, dims, generator, options)


def _with_options(tensor: Tensor, options: Table, scope: Scope) -> Tensor:
    def flag(key: str, default: bool = False) -> bool:
        node = options.get(key)
        return default if node is None else scalars.boolean(node)

    def other(key: str, kind: str) -> str | None:
        node = options.get(key)
        names = [name for name in scope.names(kind) if name != tensor.name]
        return None if node is None else scalars.choice(node, names, kind)

    values, sample = options.get("values"), options.get("sample")
    return replace(
        tensor,
        doc=scalars.prose(options.get("doc")),
        mutable=flag("mutable"),
        strided=flag("strided"),
        random=flag("random"),
        intermediate=flag("intermediate"),
        differentiable=flag("differentiable", True),
        values=_read_values(values, scope) if values else None,
        sample=_read_range(sample) if sample else None,
        offsets_of=other("offsets_of", scope.kind(tensor.name) or ""),
        lod=other("lod", "input"),
        view_of=other("view_of", "input"),
    )


def _read_values(node: Node, scope: Scope) -> Values:
    if not isinstance(node, Table):
        return Values(scalars.code(node))
    node.allow(forms.VALUES, scope.report)
    dtypes = node.get("dtypes")
    return Values(
        scalars.code(node.need("check")),
        scalars.prose(node.get("message")) or None,
        scalars.dtypes(tree.items(dtypes), dtypes) if dtypes else DTYPES,
    )


def _read_range(node: Node) -> tuple[float, float]:
    bounds = [scalars.real(item) for item in tree.items(node)]
    if len(bounds) != 2 or not bounds[0] <= bounds[1]:
        raise Mistake(node.position, "expected a range, as [low, high]")
    return bounds[0], bounds[1]


def declare_dims(draft: Draft, scope: Scope) -> None:
    """Any name in an input's shape that means nothing else is a dim."""
    for item in draft.dims or ():
        nodes = list(ast.walk(item))
        skipped = {id(n.func) for n in nodes if isinstance(n, ast.Call)}
        bound = {ast.unparse(n.target) for n in nodes if isinstance(n, ast.comprehension)}
        bound |= {*CONSTANTS, *(c for choices in scope.choices.values() for c in choices)}
        for node in nodes:
            if not isinstance(node, ast.Name) or scope.kind(node.id):
                continue
            starred = isinstance(item, ast.Starred) and item.value is node
            is_function = id(node) in skipped or node.id in FUNCTIONS
            if node is item or starred or not (is_function or node.id in bound):
                scope.declare(node.id, "dim", draft.snippet.at(node))
                scope.define(node.id, make("dim", INTS if starred else INT, value=node.id))


def _read_item(parser: SizeParser, node: ast.expr, is_input: bool) -> ShapeItem:
    text = ast.unparse(node)
    if isinstance(node, ast.Constant) and node.value is Ellipsis:
        if not is_input:
            note = "name those dims in an input, as in T[*batch, D], and use the name here"
            raise parser.snippet.mistake(node, "an output's shape cannot have '...'", note)
        return ShapeItem(text, True, None)
    starred = isinstance(node, ast.Starred)
    value = (
        parser.typed(node.value, INTS) if isinstance(node, ast.Starred) else parser.typed(node, INT)
    )
    if (value.integer or 0) < 0:
        raise parser.snippet.mistake(node, "a dim cannot be negative")
    return ShapeItem(text, starred, value, binds=is_input and value.op == "dim")


def finish(draft: Draft, scope: Scope, is_input: bool) -> Tensor:
    tensor, dims = draft.tensor, draft.dims
    parser = scope.parser(draft.snippet)
    if dims is not None and sum(not isinstance(d, ast.Starred) for d in dims) > MAX_RANK:
        raise LimitMistake(draft.snippet.position, f"a tensor may have at most {MAX_RANK} dims")

    def read_shape(inner: SizeParser) -> tuple[ShapeItem, ...]:
        return tuple(_read_item(inner, node, is_input) for node in dims or ())

    if draft.generator:
        each = parser.comprehension(draft.generator, lambda p: shape_value(read_shape(p)))
        tensor = replace(tensor, each=each)
    elif dims is not None:
        tensor = replace(tensor, shape=read_shape(parser))
    if condition := draft.options.get("when"):
        when = scalars.code(condition)
        tensor = replace(
            tensor, optional=True, when=scope.parser(when).typed(when.expression, BOOL)
        )
    if tensor.random and tensor.type_text != "int64[2]":
        raise Mistake(
            draft.snippet.position, "a random input must be int64[2]: a seed and a counter"
        )
    if tensor.is_list and tensor.values:
        raise Mistake(draft.options.key("values"), "a list input cannot have `values`")
    return tensor
