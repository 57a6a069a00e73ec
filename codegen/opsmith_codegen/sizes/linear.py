"""Integer expressions as sums of terms, to tell at generation time when two dims are equal."""

from __future__ import annotations

from collections import defaultdict

from opsmith_codegen.memo import memo
from opsmith_codegen.sizes import build
from opsmith_codegen.sizes.expr import INT, Expr
from opsmith_codegen.sizes.text import sort_key

_LARGEST_EXPANDED = 200
"""A chain of short lets can stand for an expression of any length."""

Terms = dict[Expr, int]
"""The coefficient of each term. That of `build.ONE` is the constant."""


def _scaled(terms: Terms, factor: int) -> Terms:
    return {term: count * factor for term, count in terms.items() if factor}


def _sum(a: Terms, b: Terms) -> Terms:
    total = defaultdict(int, a)
    for term, count in b.items():
        total[term] += count
    return {term: count for term, count in total.items() if count}


def _constant(terms: Terms) -> int | None:
    return terms.get(build.ONE, 0) if terms.keys() <= {build.ONE} else None


def _factors(term: Expr) -> list[Expr]:
    if term.op == "*":
        return [factor for arg in term.args for factor in _factors(arg)]
    return [] if term is build.ONE else [term]


def _product(a: Terms, b: Terms) -> Terms:
    total: Terms = {}
    for left, m in a.items():
        for right, n in b.items():
            factors = sorted(_factors(left) + _factors(right), key=sort_key)
            total = _sum(total, {build.reduce("prod", build.list_of(factors)): m * n})
    return total


def _quotient(a: Terms, b: Terms) -> Terms:
    divisor = _constant(b)
    if not divisor or divisor < 0:
        return {build.arithmetic("//", _expr(a), _expr(b)): 1}
    whole = {term: count // divisor for term, count in a.items() if count % divisor == 0}
    rest = {term: count for term, count in a.items() if count % divisor}
    remainder = build.arithmetic("//", _expr(rest), build.const(divisor))
    return _sum(whole, {remainder: 1} if remainder.integer is None else terms_of(remainder))


@memo
def terms_of(expr: Expr) -> Terms:
    if expr.integer is not None:
        return _scaled({build.ONE: 1}, expr.integer)
    if expr.op == "let" and expr.args[0].weight <= 12 and expr.args[0].op != "let":
        return terms_of(expr.args[0]) if expr.extent <= _LARGEST_EXPANDED else {expr: 1}
    if expr.op == "neg":
        return _scaled(terms_of(expr.args[0]), -1)
    if expr.op not in ("+", "-", "*", "//") or expr.type != INT:
        return {expr: 1}
    a, b = map(terms_of, expr.args)
    if expr.op == "*":
        return _product(a, b) if len(a) * len(b) <= 16 else {expr: 1}
    return _quotient(a, b) if expr.op == "//" else _sum(a, _scaled(b, -1 if expr.op == "-" else 1))


def _expr(terms: Terms) -> Expr:
    total = build.ZERO
    for term, count in sorted(
        terms.items(), key=lambda t: (t[1] < 0, t[0] is build.ONE, sort_key(t[0]))
    ):
        part = build.arithmetic("*", build.const(abs(count)), term)
        total = build.arithmetic("+" if count > 0 else "-", total, part)
    return total


@memo
def canonical(expr: Expr) -> Expr:
    """The one form of all the expressions that expand to the same terms."""
    terms = terms_of(expr)
    return _expr(terms) if all(abs(count) <= build.LARGEST for count in terms.values()) else expr


def combine(op: str, a: Expr, b: Expr) -> Expr:
    return canonical(build.arithmetic(op, a, b))


def _never_negative(term: Expr) -> bool:
    match term.op:
        case "dim" | "len" | "back" | "broadcast_dim" | "const":
            return True
        case "index" | "prod":
            return term.args[0].op in ("shape", "dim")
        case "*" | "//":
            return all(at_most(build.ZERO, arg) for arg in term.args)
        case "min" | "max" if term.args[0].op == "list":
            test = all if term.op == "min" else any
            return test(at_most(build.ZERO, item) for item in term.args[0].args)
    return False


def _upper_bounds(term: Expr) -> tuple[Expr, ...]:
    if term.op == "//" and (term.args[1].integer or 0) > 0 and _never_negative(term):
        return term.args[:1]
    return term.args[0].args if term.op == "min" and term.args[0].op == "list" else ()


def _is_non_negative(terms: Terms) -> bool:
    for term, count in terms.items():
        if count < 0:
            rest = _sum(terms, {term: -count})
            bounds = (_scaled(terms_of(bound), count) for bound in _upper_bounds(term))
            return any(_is_non_negative(_sum(rest, bound)) for bound in bounds)
    return all(map(_never_negative, terms))


def at_most(a: Expr, b: Expr) -> bool:
    """True only if `a <= b` for all sizes."""
    return _is_non_negative(terms_of(build.arithmetic("-", b, a)))


def smaller(a: Expr, b: Expr) -> Expr:
    return (
        a if at_most(a, b) else b if at_most(b, a) else build.reduce("min", build.list_of([a, b]))
    )


def larger(a: Expr, b: Expr) -> Expr:
    return (
        b if at_most(a, b) else a if at_most(b, a) else build.reduce("max", build.list_of([a, b]))
    )


def solve(expr: Expr, unknown: Expr) -> tuple[Expr, Expr] | None:
    """The scale and offset with which `expr` is `scale * unknown + offset`, if there are any."""
    scale: Terms = {}
    offset: Terms = {}
    for term, count in terms_of(expr).items():
        others = [factor for factor in _factors(term) if factor is not unknown]
        power = len(_factors(term)) - len(others)
        if power > 1 or any(unknown in factor.symbols for factor in others):
            return None
        (scale if power else offset)[build.reduce("prod", build.list_of(others))] = count
    return (_expr(scale), _expr(offset)) if scale else None
