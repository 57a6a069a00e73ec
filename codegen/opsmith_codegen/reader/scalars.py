"""Every YAML scalar arrives as text. These give it the type that its key calls for."""

from __future__ import annotations

import re
from collections.abc import Collection

from opsmith_codegen.diagnostics import Mistake, did_you_mean
from opsmith_codegen.dtypes import DTYPES, GROUPS
from opsmith_codegen.reader import tree
from opsmith_codegen.reader.forms import BOOLEANS, DTYPE, NONES
from opsmith_codegen.reader.tree import Node
from opsmith_codegen.sizes.build import LARGEST
from opsmith_codegen.snippet import Snippet


def is_none(node: Node) -> bool:
    return isinstance(node, Snippet) and not node.style and node.text in NONES


def boolean(node: Node) -> bool:
    snippet = tree.text(node)
    if snippet.text.lower() not in BOOLEANS:
        raise Mistake(snippet.position, f"expected true or false, but got '{snippet.text}'")
    return BOOLEANS[snippet.text.lower()]


def integer(node: Node) -> int:
    snippet = tree.text(node)
    try:
        value = int(snippet.text, 0)
    except ValueError:
        raise Mistake(snippet.position, f"expected an integer, but got '{snippet.text}'") from None
    if abs(value) > LARGEST:
        raise Mistake(snippet.position, "this integer does not fit in 64 bits")
    return value


def real(node: Node) -> float:
    snippet = tree.text(node)
    try:
        return float(re.sub(r"(?i)\.(inf|nan)$", r"\1", snippet.text))
    except ValueError:
        note = "write decimals with a point" if "," in snippet.text else None
        message = f"expected a number, but got '{snippet.text}'"
        raise Mistake(snippet.position, message, note) from None


def number(node: Node) -> int | float:
    return integer(node) if re.fullmatch(r"[+-]?[\d_]+", tree.text(node).text) else real(node)


def choice(node: Node, options: Collection[str], what: str) -> str:
    snippet = tree.text(node)
    if snippet.text not in options:
        note = did_you_mean(snippet.text, options) or f"there are {', '.join(options)}"
        raise Mistake(snippet.position, f"unknown {what} '{snippet.text}'", note)
    return snippet.text


def dtypes(nodes: list[Node], whole: Node) -> tuple[str, ...]:
    """Dtypes and groups, as the dtypes that they cover."""
    names = [choice(node, DTYPE.options, "dtype") for node in nodes]
    covered = {dtype for name in names for dtype in GROUPS.get(name, (name,))}
    if not covered:
        raise Mistake(whole.position, "expected at least one dtype")
    return tuple(dtype for dtype in DTYPES if dtype in covered)


def prose(node: Node | None) -> str:
    if node is None:
        return ""
    snippet = tree.text(node)
    if "\0" in snippet.text:
        raise Mistake(snippet.position, "text cannot hold a NUL character")
    return snippet.text.rstrip("\n")


def code(node: Node) -> Snippet:
    snippet = tree.text(node)
    return Snippet(snippet.text.strip(), snippet.position, snippet.style)
