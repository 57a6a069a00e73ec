"""The typed tree of a size expression.

Trees are interned, so equal ones are the same object. Build them through `sizes.build`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal
from weakref import WeakValueDictionary


@dataclass(frozen=True)
class Type:
    kind: Literal["int", "float", "scalar", "bool", "text", "tensor", "none", "list"]
    items: Type | None = None
    """None for the empty list, which fits any list."""
    optional: bool = False

    @property
    def item(self) -> Type:
        return self.items or INT

    @property
    def required(self) -> Type:
        return replace(self, optional=False)

    def __str__(self) -> str:
        names = {"text": "str", "none": "None", "list": f"list[{self.items or 'int'}]"}
        return names.get(self.kind, self.kind) + (" | None" if self.optional else "")


INT = Type("int")
FLOAT = Type("float")
SCALAR = Type("scalar")
BOOL = Type("bool")
TEXT = Type("text")
TENSOR = Type("tensor")
NONE = Type("none")
INTS = Type("list", INT)

Value = bool | int | float | str | None
SYMBOLS = ("input", "attr", "dim")
MAX_DEPTH = 200
MAX_WEIGHT = 10_000
"""Of what a spec writes. What the passes make of that may be some times larger."""


class TooLargeError(Exception):
    """An expression has grown past all reason, as one can that doubles with each call."""


@dataclass(frozen=True, eq=False, repr=False)
class Expr:
    """An operation on `args`.

    `value` is the value of a "const", or the name of a symbol, a "local" or a "let". The args of a
    "for" are its element, then a local, an iterable and a condition for each clause.
    """

    op: str
    type: Type
    args: tuple[Expr, ...]
    value: Value
    weight: int
    """How many nodes it takes to write out."""
    extent: int
    """The same, with each `let` written out too."""
    depth: int
    """How far its nodes nest, those of each `let` included."""

    @property
    def name(self) -> str:
        return str(self.value)

    @property
    def integer(self) -> int | None:
        """Its value, if it is a constant int."""
        return self.value if self.op == "const" and type(self.value) is int else None

    @cached_property
    def structure(self) -> tuple[object, ...]:
        """Tells it apart from every other expression, in a way that can be sorted."""
        return (self.op, repr(self.value), str(self.type), *(arg.structure for arg in self.args))

    @cached_property
    def symbols(self) -> tuple[Expr, ...]:
        """The inputs, attrs and dims that it depends on, in order of first use."""
        if self.op in SYMBOLS:
            return (self,)
        return tuple(dict.fromkeys(symbol for arg in self.args for symbol in arg.symbols))

    @cached_property
    def free_locals(self) -> frozenset[Expr]:
        """Those that belong to a comprehension around it."""
        if self.op == "local":
            return frozenset([self])
        if self.op != "for":
            return frozenset().union(*(arg.free_locals for arg in self.args))
        free = self.args[0].free_locals
        for i in reversed(range(1, len(self.args), 3)):
            local, source, test = self.args[i : i + 3]
            free = (free | test.free_locals) - {local} | source.free_locals
        return free


_interned: WeakValueDictionary[object, Expr] = WeakValueDictionary()


def make(op: str, kind: Type, *args: Expr, value: Value = None) -> Expr:
    # `repr` tells apart 1, 1.0 and True, and 0.0 and -0.0.
    key = (op, kind, args, repr(value))
    if known := _interned.get(key):
        return known
    weight = 1 if op == "let" else 1 + sum(arg.weight for arg in args)
    extent = 1 + sum(arg.extent for arg in args)
    depth = 1 + max((arg.depth for arg in args), default=0)
    if weight > 10 * MAX_WEIGHT or depth > 5 * MAX_DEPTH:
        raise TooLargeError
    return _interned.setdefault(key, Expr(op, kind, args, value, weight, extent, depth))


def walk(*roots: Expr) -> Iterator[Expr]:
    """Each distinct node once, after its args."""
    seen: set[Expr] = set()

    def visit(expr: Expr) -> Iterator[Expr]:
        if expr not in seen:
            seen.add(expr)
            for arg in expr.args:
                yield from visit(arg)
            yield expr

    for root in roots:
        yield from visit(root)
