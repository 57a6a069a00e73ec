"""Constructors of size expressions, which fold whatever is known at generation time."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any

from opsmith_codegen.sizes.expr import (
    BOOL,
    FLOAT,
    INT,
    INTS,
    NONE,
    TENSOR,
    TEXT,
    Expr,
    Type,
    Value,
    make,
    walk,
)

ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": lambda base, exponent: base**exponent if 0 <= exponent < 64 else math.nan,
}
COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
LARGEST = 2**63 - 1
_KINDS = {bool: BOOL, int: INT, float: FLOAT, str: TEXT, type(None): NONE}
_LONGEST_RANGE = 16
_LONGEST_UNROLLED = 1000


def const(value: Value) -> Expr:
    return make("const", _KINDS[type(value)], value=value)


TRUE, FALSE, NOTHING, ZERO, ONE = const(True), const(False), const(None), const(0), const(1)
EMPTY = make("list", Type("list"))


def literal(value: object) -> Expr:
    """The expression for an attr's default."""
    if isinstance(value, tuple):
        return list_of(literal(item) for item in value)
    assert isinstance(value, Value)
    return const(value)


def arithmetic(op: str, a: Expr, b: Expr) -> Expr:
    if a.op == b.op == "const":
        try:
            folded = ARITHMETIC[op](a.value, b.value)
        except ArithmeticError:
            folded = None
        if (
            isinstance(folded, int | float)
            and type(folded) is type(a.value)
            and abs(folded) <= LARGEST
        ):
            return const(folded)
    if (op in ("+", "-") and b is ZERO) or (op in ("*", "//") and b is ONE):
        return a
    if (op == "+" and a is ZERO) or (op == "*" and a is ONE):
        return b
    return make(op, a.type, a, b)


def negate(a: Expr) -> Expr:
    return const(-a.value) if isinstance(a.value, int | float) else make("neg", a.type, a)


def to_float(a: Expr) -> Expr:
    if a.type == FLOAT:
        return a
    if a.op == "boxed":
        return to_float(a.args[0])
    return const(float(a.value)) if isinstance(a.value, int) else make("float", FLOAT, a)


def compare(op: str, a: Expr, b: Expr) -> Expr:
    if a.op == b.op == "const":
        return const(COMPARISONS[op](a.value, b.value))
    if a is b and a.type in (INT, INTS):
        return const("=" in op and op != "!=")
    return make(op, BOOL, a, b)


def both(a: Expr, b: Expr) -> Expr:
    return b if a is TRUE else a if a is FALSE or b is TRUE else make("and", BOOL, a, b)


def either(a: Expr, b: Expr) -> Expr:
    return b if a is FALSE else a if a is TRUE or b is FALSE else make("or", BOOL, a, b)


def invert(a: Expr) -> Expr:
    if a.op == "const":
        return const(not a.value)
    return a.args[0] if a.op == "not" else make("not", BOOL, a)


def choose(condition: Expr, a: Expr, b: Expr) -> Expr:
    if condition.op == "const" or a is b:
        return a if condition is TRUE else b
    if a is TRUE and b is FALSE:
        return condition
    return make("if", b.type if a is EMPTY else a.type, condition, a, b)


def is_none(a: Expr) -> Expr:
    a = a.args[0] if a.op == "optional" else a
    return make("is_none", BOOL, a) if a.type.optional else const(a is NOTHING)


def present(a: Expr) -> Expr:
    """The value of something optional. At run time, None is an error."""
    if a.op == "optional" and a.args[0] is not NOTHING:
        return a.args[0]
    return make("present", a.type.required, a) if a.type.optional else a


def list_of(items: Iterable[Expr]) -> Expr:
    args = tuple(items)
    return make("list", Type("list", args[0].type), *args) if args else EMPTY


def _small(expr: Expr) -> Expr:
    """Looks through a short `let`, so that its parts can be seen."""
    return _small(expr.args[0]) if expr.op == "let" and expr.args[0].weight <= 24 else expr


def _rejoins(first: Expr, second: Expr) -> bool:
    """Whether they are `a[:i]` and `a[i:]`."""
    return first.op == second.op == "slice" and (first.args, second.args[2:]) == (
        (second.args[0], NOTHING, second.args[1], ONE),
        (NOTHING, ONE),
    )


def join(parts: Iterable[Expr]) -> Expr:
    merged: list[Expr] = []
    for whole in parts:
        for part in whole.args if whole.op == "join" else (whole,):
            if merged and merged[-1].op == part.op == "list":
                merged[-1] = list_of(merged[-1].args + part.args)
            elif merged and _rejoins(merged[-1], part):
                merged[-1] = part.args[0]
            elif part is not EMPTY:
                merged.append(part)
    if len(merged) < 2:
        return merged[0] if merged else EMPTY
    return make("join", merged[0].type, *merged)


def split_tail(items: Expr) -> tuple[Expr, tuple[Expr, ...]]:
    """A list as a part of unknown length and the items that are known to follow it."""
    inner = _small(items)
    if inner.op == "list":
        return EMPTY, inner.args
    if inner.op == "join" and inner.args[-1].op == "list":
        return join(inner.args[:-1]), inner.args[-1].args
    return inner if inner.weight <= 3 else items, ()


def length(items: Expr) -> Expr:
    head, tail = split_tail(items)
    known = const(len(tail))
    return known if head is EMPTY else arithmetic("+", make("len", INT, head), known)


def index(items: Expr, at: Expr) -> Expr:
    head, tail = split_tail(items)
    i = at.integer
    if i is not None and -len(tail) <= i < (len(tail) if head is EMPTY else 0):
        return tail[i]
    front = items.args[0] if items.op == "join" else EMPTY
    if i is not None and front.op == "list" and 0 <= i < len(front.args):
        return front.args[i]
    return make("index", items.type.item, items, at)


def slice_of(items: Expr, start: Expr, stop: Expr, step: Expr = ONE) -> Expr:
    head, tail = split_tail(items)
    first, last = start.integer, stop.integer
    if start.op == stop.op == "const" and step.integer:
        if head is EMPTY:
            return list_of(tail[first : last : step.integer])
        from_end = (first is None or first < 0) and (last is None or last < 0)
        if step is ONE and from_end and tail:
            # Each bound falls either in the tail or in the head.
            in_head = [
                NOTHING if bound is None or bound >= -len(tail) else const(bound + len(tail))
                for bound in (first, last)
            ]
            skipped = first is not None and first >= -len(tail)
            return join([EMPTY if skipped else slice_of(head, *in_head), list_of(tail[first:last])])
        if step is ONE and first is None and last is None:
            return items
        if step is ONE and first is None and from_end and last and dropped(head)[1]:
            whole, count = dropped(head)
            return slice_of(whole, NOTHING, const(last - count))
    return make("slice", items.type, items, start, stop, step)


def dropped(items: Expr) -> tuple[Expr, int]:
    """Reads `a[:-n]` as (a, n)."""
    if items.op == "slice":
        whole, start, stop, step = items.args
        if start is NOTHING and step is ONE and (stop.integer or 0) < 0:
            return whole, -(stop.integer or 0)
    return items, 0


def shape(tensor: Expr) -> Expr:
    return tensor.args[0] if tensor.op == "shaped" else make("shape", INTS, tensor)


def shaped(dims: Expr) -> Expr:
    """A tensor of which only the shape is known: an argument of a called op."""
    return dims.args[0] if dims.op == "shape" else make("shaped", TENSOR, dims)


def broadcast(shapes: Iterable[Expr]) -> Expr:
    flat = (part for s in shapes for part in (s.args if s.op == "broadcast" else (s,)))
    args = [part for part in dict.fromkeys(flat) if part is not EMPTY]
    if len(args) < 2:
        return args[0] if args else EMPTY
    return make("broadcast", INTS, *args)


def reduce(op: str, items: Expr) -> Expr:
    """`sum`, `prod`, `min`, `max`, `all` or `any` of a list."""
    if items.op == "list" and op in ("sum", "prod"):
        total = ZERO if op == "sum" else ONE
        total = to_float(total) if items.type.item == FLOAT else total
        for item in items.args:
            total = arithmetic("+" if op == "sum" else "*", total, item)
        return total
    if items.op == "list" and op in ("min", "max") and items.args:
        known = [item.integer for item in items.args if item.integer is not None]
        if len(known) == len(items.args):
            return const(min(known) if op == "min" else max(known))
    return make(op, BOOL if op in ("all", "any") else items.type.item, items)


def _known_items(items: Expr) -> tuple[Expr, ...] | None:
    """Those of a list that is written out, or of a range that is no longer than a shape."""
    items = _small(items)
    bounds = [arg.integer for arg in items.args if arg.integer is not None]
    if items.op == "range" and len(bounds) == 3 and bounds[2]:
        numbers = range(*bounds)
        return None if numbers[_LONGEST_RANGE:] else tuple(map(const, numbers))
    return items.args if items.op == "list" else None


def _unrolled(element: Expr, local: Expr, source: Expr, test: Expr) -> Expr | None:
    """A comprehension as a plain list, so that the rank of a shape made by one is known."""
    items = _known_items(source)
    if items and len(items) * (element.weight + test.weight) > _LONGEST_UNROLLED:
        return None
    tests = [substitute(test, {local: item}) for item in items or ()]
    if items is None or not set(tests) <= {TRUE, FALSE}:
        return None
    kept = (item for item, passes in zip(items, tests, strict=True) if passes is TRUE)
    return list_of(substitute(element, {local: item}) for item in kept)


def _rebuild(expr: Expr, args: list[Expr]) -> Expr:
    op = expr.op
    if op in ARITHMETIC:
        return arithmetic(op, *args)
    if op in COMPARISONS:
        return compare(op, *args)
    if op in ("sum", "prod", "min", "max", "all", "any"):
        return reduce(op, args[0])
    if op == "let" and args[0].weight <= 3:
        return args[0]
    if op == "present" and args[0] is NOTHING:
        return make("undefined", expr.type)
    if op == "for" and len(args) == 4 and (unrolled := _unrolled(*args)):
        return unrolled
    if op == "in" and (items := _known_items(args[1])) is not None:
        tests = {compare("==", args[0], item) for item in items}
        if tests <= {TRUE, FALSE}:
            return const(TRUE in tests)
    if op in _OF_LIST:
        return _OF_LIST[op](args)
    return _OF_ARGS[op](*args) if op in _OF_ARGS else make(op, expr.type, *args, value=expr.value)


_OF_LIST: dict[str, Callable[[list[Expr]], Expr]] = {
    "list": list_of,
    "join": join,
    "broadcast": broadcast,
}
_OF_ARGS: dict[str, Callable[..., Expr]] = {
    "neg": negate,
    "float": to_float,
    "and": both,
    "or": either,
    "not": invert,
    "if": choose,
    "is_none": is_none,
    "present": present,
    "len": length,
    "index": index,
    "slice": slice_of,
    "shape": shape,
    "shaped": shaped,
}


def _renamed(loop: Expr, taken: Set[Expr]) -> Expr:
    """The same comprehension, with new names for those of its locals that are taken."""
    args = list(loop.args)
    for i in range(1, len(args), 3):
        if (old := args[i]) in taken:
            used = {part.name for part in walk(*args, *taken) if part.op == "local"}
            names = (f"{old.name}{n}" for n in range(2, len(used) + 3))
            name = next(name for name in names if name not in used)
            new = {old: make("local", old.type, value=name)}
            # Its own iterable and the earlier clauses are outside its scope.
            for j in (0, i, *range(i + 2, len(args))):
                args[j] = substitute(args[j], new)
    return make("for", loop.type, *args)


def substitute(root: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    """Replaces subexpressions, all at once, and folds again. No inner loop captures a local."""
    done = dict(replacements)
    taken = {local for pair in done.items() for side in pair for local in side.free_locals}

    def visit(expr: Expr) -> Expr:
        if expr not in done:
            safe = _renamed(expr, taken) if taken and expr.op == "for" else expr
            args = [visit(arg) for arg in safe.args]
            done[expr] = expr if tuple(args) == safe.args else _rebuild(safe, args)
        return done[expr]

    return visit(root)
