"""Prints a size expression as a spec would write it."""

from __future__ import annotations

import math
from collections.abc import Iterable

from opsmith_codegen.memo import memo
from opsmith_codegen.sizes.build import COMPARISONS, NOTHING, ONE, TRUE
from opsmith_codegen.sizes.expr import Expr

_PRECEDENCE = {
    "if": 1,
    "or": 2,
    "and": 3,
    "not": 4,
    **dict.fromkeys([*COMPARISONS, "in", "is_none"], 5),
    **dict.fromkeys(["+", "-"], 6),
    **dict.fromkeys(["*", "/", "//", "%"], 7),
    "neg": 8,
    "**": 9,
}
_ATOM = 10
# Conversions that Python makes by itself.
_SILENT = ("present", "float", "int", "integer", "optional", "boxed")


class Printer:
    """Python syntax. A subclass may change how names, lists and functions are spelt."""

    def name(self, expr: Expr) -> str:
        return expr.name

    def function(self, name: str) -> str:
        return name

    def sequence(self, items: Iterable[str]) -> str:
        return f"[{', '.join(items)}]"

    def shape(self, tensor: Expr) -> str:
        return f"{self.text(tensor, _ATOM)}.shape"

    def comprehension(self, clauses: str) -> str:
        return f"[{clauses}]"

    def number(self, value: float) -> str:
        return repr(value)

    def text(self, expr: Expr, context: int = 0) -> str:
        if expr.op in _SILENT:
            return self.text(expr.args[0], context)
        negative = isinstance(expr.value, int | float) and math.copysign(1, expr.value) < 0
        level = _PRECEDENCE.get("neg" if negative else expr.op, _ATOM)
        text = self._atom(expr) if expr.op not in _PRECEDENCE else self._operator(expr, level)
        return f"({text})" if level < context else text

    def _operator(self, expr: Expr, level: int) -> str:
        first, *rest = expr.args
        match expr.op:
            case "if":
                test = self.text(first, level + 1)
                return f"{self.text(rest[0], level + 1)} if {test} else {self.text(rest[1], level)}"
            case "not" if first.op == "is_none":
                return f"{self.text(first.args[0], _ATOM)} is not None"
            case "not":
                return f"not {self.text(first, level)}"
            case "neg":
                return f"-{self.text(first, level)}"
            case "is_none":
                return f"{self.text(first, _ATOM)} is None"
        chains = expr.op == "**" or level == _PRECEDENCE["in"]
        return f"{self.text(first, level + chains)} {expr.op} {self.text(rest[0], level + 1)}"

    def _clauses(self, expr: Expr) -> str:
        text = self.text(expr.args[0])
        for i in range(1, len(expr.args), 3):
            local, items, condition = expr.args[i : i + 3]
            text += f" for {self.name(local)} in {self.text(items, 2)}"
            text += "" if condition is TRUE else f" if {self.text(condition, 2)}"
        return text

    def _atom(self, expr: Expr) -> str:
        args = expr.args
        match expr.op:
            case "const":
                return self.number(expr.value) if type(expr.value) is float else repr(expr.value)
            case "input" | "attr" | "dim" | "local" | "let":
                return self.name(expr)
            case "shape":
                return self.shape(args[0])
            case "list":
                return self.sequence(map(self.text, args))
            case "join":
                return self.sequence(item for part in args for item in self.spread(part))
            case "index":
                return f"{self.text(args[0], _ATOM)}[{self.text(args[1])}]"
            case "slice":
                bounds = ["" if bound is NOTHING else self.text(bound, 2) for bound in args[1:]]
                return (
                    f"{self.text(args[0], _ATOM)}[{':'.join(bounds[: 2 + (args[3] is not ONE)])}]"
                )
            case "for":
                return self.comprehension(self._clauses(expr))
            case "all" | "any" if args[0].op == "for":
                return f"{self.function(expr.op)}({self._clauses(args[0])})"
        return f"{self.function(expr.op)}({', '.join(map(self.text, args))})"

    def spread(self, items: Expr) -> list[str]:
        """The items of a list, as they would stand between brackets."""
        if items.op == "join":
            return [item for part in items.args for item in self.spread(part)]
        if items.op == "list":
            return [self.text(item) for item in items.args]
        return [f"*{self.text(items, _ATOM)}"]


@memo
def show(expr: Expr) -> str:
    return Printer().text(expr)


def sort_key(expr: Expr) -> tuple[object, ...]:
    """The same on every run, even for the lets of two ops that have one name."""
    return show(expr), expr.structure
