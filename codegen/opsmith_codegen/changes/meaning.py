"""Numbers sizes and formula values, so that two spellings of one thing get one number.

Equal numbers prove equal values. Different ones prove nothing, and count as a change.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from typing import TypeAlias

from opsmith_codegen.formula.expressions import SYMBOLS
from opsmith_codegen.formula.graph import Column, Cut, Node, walk
from opsmith_codegen.formula.shapes import Equalities, Shape
from opsmith_codegen.formula.typing_rules import computed, plain
from opsmith_codegen.model import Attr, Spec
from opsmith_codegen.sizes import build, linear
from opsmith_codegen.sizes.expr import INT, Expr, make
from opsmith_codegen.sizes.parse import coerce

_COMMUTATIVE = ("+", "*", "==", "!=", "&", "|", "^", "and", "or", "broadcast", "broadcast_dim")
_MIRRORED = {">": "<", ">=": "<="}
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_LARGEST_PRODUCT = 512
"""The factors and coefficient bits of a product that is still multiplied out."""

_Levels: TypeAlias = Mapping[Expr, int]
"""How deeply the comprehension of each local is nested, which stands in for its name."""
_Polynomial: TypeAlias = dict[tuple[int, ...], int]


def _unwrapped(expr: Expr) -> Expr:
    while expr.op == "let":
        expr = expr.args[0]
    return expr


def conjuncts(condition: Expr) -> Iterator[Expr]:
    condition = _unwrapped(condition)
    if condition.op == "and":
        for part in dict.fromkeys(condition.args):
            yield from conjuncts(part)
    elif condition is not build.TRUE:
        yield condition


def _ordered(condition: Expr) -> Expr:
    """With < and <= for > and >=. Between integers, which have no NaN, without `not` too."""
    condition = _unwrapped(condition)
    inner = _unwrapped(condition.args[0]) if condition.op == "not" else condition
    if inner is not condition and inner.op in _OPPOSITE and inner.args[0].type == INT:
        condition = make(_OPPOSITE[inner.op], inner.type, *inner.args)
    if condition.op in _MIRRORED:
        return make(_MIRRORED[condition.op], condition.type, *condition.args[::-1])
    if condition.op == "!=":
        return build.invert(make("==", condition.type, *condition.args))
    return condition


def _slack(condition: Expr) -> Expr | None:
    """What an inequality of integers says is not negative."""
    if condition.op not in ("<", "<=") or condition.args[0].type != INT:
        return None
    difference = build.arithmetic("-", *condition.args[::-1])
    return build.arithmetic("-", difference, build.const(int(condition.op == "<")))


def _is_default(spec: Spec, attr: Attr, value: Expr | Column) -> bool:
    if not isinstance(value, Expr):
        return set(value) == {attr.default}
    default = coerce(build.literal(attr.default), spec.symbols[attr.name].type)
    return attr.has_default and value is default


class Meanings:
    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._sizes: dict[Hashable, int] = {}
        self._polynomials: dict[Hashable, _Polynomial] = {}
        self._questions: dict[int, Expr] = {}
        self._callees: dict[str, Spec] = {}

    def _number(self, *parts: Hashable) -> int:
        return self._numbers.setdefault(parts, len(self._numbers))

    def size(self, expr: Expr, levels: _Levels | None = None) -> int:
        free = {
            local: level for local, level in (levels or {}).items() if local in expr.free_locals
        }
        key = (expr, frozenset(free.items()))
        if key not in self._sizes:
            self._sizes[key] = self._size(_ordered(expr), free)
        return self._sizes[key]

    def _size(self, expr: Expr, levels: _Levels) -> int:
        if expr.type == INT:
            return self._number("terms", frozenset(self._polynomial(expr, levels).items()))
        if slack := _slack(expr):
            return self._number("not negative", self.size(slack, levels))
        return self._operation(expr, levels)

    def _operation(self, expr: Expr, levels: _Levels) -> int:
        if expr.op == "local":
            return self._number("local", levels.get(expr, expr))
        if expr.op == "for":
            parts = []
            for i in range(1, len(expr.args), 3):
                local, source, test = expr.args[i : i + 3]
                parts.append(self.size(source, levels))
                levels = {**levels, local: max(levels.values(), default=0) + 1}
                parts.append(self.size(test, levels))
            return self._number("for", self.size(expr.args[0], levels), *parts)
        args = [self.size(arg, levels) for arg in expr.args]
        args = sorted(args) if expr.op in _COMMUTATIVE else args
        return self._number(expr.op, repr(expr.value), *args)

    def _polynomial(self, expr: Expr, levels: _Levels) -> _Polynomial:
        key = (expr := _unwrapped(expr), frozenset(levels.items()))
        if key not in self._polynomials:
            terms = self._terms(expr, levels)
            self._polynomials[key] = {term: count for term, count in terms.items() if count}
        return self._polynomials[key]

    def _terms(self, expr: Expr, levels: _Levels) -> _Polynomial:
        if expr.integer is not None:
            return {(): expr.integer}
        if expr.op in ("+", "-", "*", "neg"):
            *first, last = (self._polynomial(arg, levels) for arg in expr.args)
            total = Counter(*first)
            if expr.op != "*":
                (total.update if expr.op == "+" else total.subtract)(last)
                return total
            products = list(itertools.product(total.items(), last.items()))
            work = sum(len(a) + len(b) + abs(m * n).bit_length() for (a, m), (b, n) in products)
            if work <= _LARGEST_PRODUCT:
                total.clear()
                for (a, m), (b, n) in products:
                    total[tuple(sorted(a + b))] += m * n
                return total
        return {(self._operation(expr, levels),): 1}

    def question(self, condition: Expr) -> Expr:
        """The first spelling that was seen of a condition, or the negation of its opposite's."""
        condition = _ordered(condition)
        if condition.op in ("const", "not", "and", "or"):
            return condition
        if opposite := self._questions.get(self.size(build.invert(condition))):
            return build.invert(opposite)
        return self._questions.setdefault(self.size(condition), condition)

    def implies(self, known: Expr, wanted: Expr) -> bool:
        known, wanted = _ordered(known), _ordered(wanted)
        if self.size(known) == self.size(wanted):
            return True
        if known.op == "or":
            return all(self.implies(part, wanted) for part in known.args)
        if wanted.op in ("and", "or"):
            combine = all if wanted.op == "and" else any
            return combine(self.implies(known, part) for part in wanted.args)
        if known.op == "and":
            return any(self.implies(part, wanted) for part in known.args)
        if known.op == "==" and known.args[0].type.kind in ("int", "float"):
            sides = (known.args, known.args[::-1])
            return any(self.implies(make("<=", known.type, *side), wanted) for side in sides)
        if wanted_slack := _slack(wanted):
            slack = _slack(known) or build.ZERO
            excess = self._polynomial(build.arithmetic("-", wanted_slack, slack), {})
            is_constant = excess.keys() <= {()} and excess.get((), 0) >= 0
            return is_constant or linear.at_most(build.ZERO, wanted_slack)
        if not {known.op, wanted.op} <= {"<", "<="}:
            return False
        # From a < b follows c < d, if c <= a and b <= d.
        pairs = ((wanted.args[0], known.args[0]), (known.args[1], wanted.args[1]))
        strict = [build.compare("<", *pair) is build.TRUE for pair in pairs]
        same = [self.size(a) == self.size(b) for a, b in pairs]
        is_strict_enough = any(strict) or known.op == "<" or wanted.op == "<="
        return is_strict_enough and all(map(max, strict, same))

    def shape(self, shape: Shape, equal: Equalities) -> int:
        dims = [self.size(equal.find(dim)) for dim in shape.dims]
        return self._number("shape", frozenset(map(self.size, shape.head)), *dims)

    def value(self, root: Node, equal: Equalities) -> int:
        numbers: dict[Node, int] = {}
        for node in walk([root]):
            numbers[node] = self._value(node, [numbers[arg] for arg in node.args], equal)
        return numbers[root]

    def _value(self, node: Node, args: list[int], equal: Equalities) -> int:
        match node.op:
            case "input":
                return self._number("tensor", node.data)
            case "const":
                exact = float(node.data) == node.data
                return self._number("number", repr(float(node.data) if exact else node.data))
            case "size":
                plain_size = node.data.args[0] if node.data.op == "float" else node.data
                return self._number("size", self.size(plain_size))
            case "apply":
                return self._applied(node, args)
            case "call":
                return self._call(node, args)
            case "result":
                name = node.args[0].data.op.spec.outputs[node.data[0]].name
                return self._number("result", name, node.data[1], *args)
            case "convert" | "cast":
                return self._number(node.op, plain(node.dtype), *args)
            case "reduce":
                return self._number("reduce", node.data.name, computed(node.dtype), *args)
        cuts = node.data if isinstance(node.data, tuple) else (node.data,)
        data = [(c.axis, self.size(c.start), c.step) if isinstance(c, Cut) else c for c in cuts]
        return self._number(node.op, self.shape(node.shape, equal), tuple(data), *args)

    def _applied(self, node: Node, args: list[int]) -> int:
        name = SYMBOLS.get(node.data.name, node.data.name)
        if name in ("+", "-") and len(args) == 2 and node.args[1].equals(0):
            return args[0]
        if name == "+" and node.args[0].equals(0):
            return args[1]
        if name in _MIRRORED:
            name, args = _MIRRORED[name], args[::-1]
        dtypes = frozenset(computed(arg.dtype) for arg in node.args)
        return self._number(
            "apply", name, dtypes, *(sorted(args) if name in _COMMUTATIVE else args)
        )

    def _call(self, node: Node, args: list[int]) -> int:
        """Attrs that the op has gained since it was first seen count only if they are given."""
        spec, remaining = node.data.op.spec, iter(args)
        first = self._callees.setdefault(spec.name, spec)
        slots = zip(spec.inputs, node.data.counts, strict=True)
        inputs = [(t.name, *itertools.islice(remaining, count)) for t, count in slots if count]
        attrs = [
            (attr.name, self.size(value) if isinstance(value, Expr) else value)
            for attr, value in zip(spec.attrs, node.data.attrs, strict=True)
            if attr.name in first.symbols or not _is_default(spec, attr, value)
        ]
        return self._number("call", spec.name, frozenset(inputs), frozenset(attrs))
