"""Reads attrs: their types, and values of those types."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from dataclasses import replace
from typing import cast

from opsmith_codegen.diagnostics import Mistake, Position, did_you_mean
from opsmith_codegen.dtypes import DTYPES
from opsmith_codegen.model import Attr, AttrKind, Constant
from opsmith_codegen.reader import scalars, tree
from opsmith_codegen.reader.forms import ATTR, ATTR_FORMS, ATTR_KINDS
from opsmith_codegen.reader.scope import Scope
from opsmith_codegen.reader.tree import Items, Node, Table
from opsmith_codegen.sizes.expr import BOOL, FLOAT, INT, SCALAR, TENSOR, TEXT, Expr, Type, make
from opsmith_codegen.snippet import Snippet

_VALUE_TYPES = {"float": FLOAT, "scalar": SCALAR, "bool": BOOL} | dict.fromkeys(
    ("str", "dtype", "enum"), TEXT
)


def symbol(attr: Attr) -> Expr:
    kind = _VALUE_TYPES.get(attr.kind, INT)
    kind = Type("list", kind) if attr.is_list else kind
    return make("attr", replace(kind, optional=attr.optional), value=attr.name)


def sets_a_type(node: Node) -> bool:
    """Whether an attr is one dtype, and so can serve as a type variable."""
    written = node.get("type") if isinstance(node, Table) else node
    text = written.text if isinstance(written, Snippet) else ""
    return bool(re.fullmatch(r"\s*dtype(\[[a-z][^]]*\])?\s*(=.*)?", text, re.DOTALL))


def strip_optional(node: ast.expr) -> tuple[ast.expr, bool]:
    match node:
        case ast.BinOp(op=ast.BitOr(), right=ast.Constant(value=None)):
            return node.left, True
    return node, False


def elements(node: ast.expr) -> list[ast.expr]:
    """What stands between the brackets of a subscript."""
    return node.elts if isinstance(node, ast.Tuple) else [node]


def _as_node(snippet: Snippet, node: ast.expr) -> Node:
    """Lets a value written in Python syntax be read as if it were YAML."""
    match node:
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return Items(snippet.at(node), [_as_node(snippet, item) for item in items])
        case ast.Constant(value=str(value)):
            return Snippet(value, snippet.at(node), "'")
    return Snippet(snippet.written(node), snippet.at(node))


def read_value(attr: Attr, node: Node) -> Constant:
    if scalars.is_none(node) and tree.text(node).text not in attr.choices:
        if attr.optional:
            return None
        if attr.kind != "str" or tree.text(node).text == "None":
            note = f"to allow it, write the type as '{attr.type_text} | None'"
            raise Mistake(node.position, f"'{attr.name}' cannot be None", note)
    if not attr.is_list:
        return _read_item(attr, node)
    values = tuple(_read_item(attr, item) for item in tree.items(node))
    if attr.length and not isinstance(node, Items):
        values *= attr.length
    if attr.length and len(values) != attr.length:
        raise Mistake(node.position, f"expected {attr.length} values, but got {len(values)}")
    return values


def _read_item(attr: Attr, node: Node) -> Constant:
    if attr.choices:
        return scalars.choice(node, attr.choices, "dtype" if attr.kind == "dtype" else "choice")
    readers: dict[str, Callable[[Node], Constant]] = {
        "float": scalars.real,
        "scalar": scalars.number,
        "bool": scalars.boolean,
        "str": lambda text: tree.text(text).text,
    }
    return readers.get(attr.kind, scalars.integer)(node)


def _read_type(attr: Attr, snippet: Snippet, node: ast.expr, scope: Scope) -> Attr:
    match node:
        case ast.Name(id=kind) if kind in ATTR_KINDS:
            return replace(attr, kind=cast(AttrKind, kind), choices=DTYPES * (kind == "dtype"))
        case ast.Call(func=ast.Name(id="axis"), args=[tensor], keywords=[]):
            return replace(attr, kind="axis", axis_of=scope.parser(snippet).typed(tensor, TENSOR))
        case ast.Subscript(value=ast.Name(id="list")) if not attr.is_list:
            return _read_type(replace(attr, is_list=True), snippet, node.slice, scope)
        case ast.Subscript(slice=ast.Constant(value=int(n))) if not attr.is_list and 1 <= n <= 1024:
            return _read_type(replace(attr, is_list=True, length=n), snippet, node.value, scope)
        case ast.Subscript(value=ast.Name(id="dtype")):
            names = [_as_node(snippet, item) for item in elements(node.slice)]
            return replace(attr, kind="dtype", choices=scalars.dtypes(names, snippet))
        case ast.Subscript(value=ast.Name(id="enum")):
            return replace(attr, kind="enum", choices=_read_choices(snippet, node))
    note = did_you_mean(ast.unparse(node), ATTR_KINDS)
    note = note or f"there are {', '.join(ATTR_KINDS + ATTR_FORMS)}"
    raise snippet.mistake(node, f"unknown attr type '{ast.unparse(node)}'", note)


def _read_choices(snippet: Snippet, node: ast.Subscript) -> tuple[str, ...]:
    choices: dict[str, str] = {}
    for item in elements(node.slice):
        choice = tree.text(_as_node(snippet, item)).text
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", choice):
            raise snippet.mistake(item, f"'{choice}' cannot be the name of a choice")
        key = choice.lower().replace("_", "")
        if key in choices:
            raise snippet.mistake(item, f"'{choice}' is too like the choice '{choices[key]}'")
        choices[key] = choice
    if not choices:
        raise snippet.mistake(node, "an enum needs at least one choice")
    return tuple(choices.values())


def read_attr(name: str, position: Position, node: Node, scope: Scope) -> Attr:
    options = node if isinstance(node, Table) else Table(position)
    options.allow(ATTR, scope.report)
    snippet = scalars.code(options.need("type") if node is options else node)
    default = options.get("default")

    type_text, equals, default_text = snippet.text.partition("=")
    if equals:
        if default is not None:
            raise Mistake(options.key("default"), f"'{name}' already has a default in its type")
        start = len(snippet.text) - len(default_text.lstrip())
        written = Snippet(default_text.strip(), snippet.span(start, len(snippet.text)))
        is_word = re.fullmatch(r"[\w.+-]+", written.text)
        default = written if is_word else _as_node(written, written.expression)
        snippet = Snippet(type_text.strip(), snippet.position, snippet.style)

    core, optional = strip_optional(snippet.expression)
    doc = scalars.prose(options.get("doc"))
    attr = Attr(name, position, ast.unparse(snippet.expression), "int", optional=optional, doc=doc)
    attr = _read_type(attr, snippet, core, scope)
    if default is not None:
        return replace(attr, has_default=True, default=read_value(attr, default))
    return replace(attr, has_default=optional)
