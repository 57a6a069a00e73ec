"""Puts the work of a shape function in order: what is bound, solved and checked, and when."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from opsmith_codegen.diagnostics import Mistake, did_you_mean
from opsmith_codegen.model import Attr, Check, ShapeItem, Spec, Tensor, shape_value
from opsmith_codegen.sizes import build, linear
from opsmith_codegen.sizes.expr import INT, Expr, make


@dataclass(frozen=True)
class Match:
    """Checks a tensor's rank, and binds or checks the bare names in its signature."""

    tensor: Tensor


@dataclass(frozen=True)
class Expect:
    """Compares one dim, or with no `axis` the whole shape, with an expression."""

    tensor: Tensor
    axis: int | None
    text: str
    value: Expr


@dataclass(frozen=True)
class Solve:
    """Binds `dim`, given that one dim of the tensor is `scale * dim + offset`."""

    tensor: Tensor
    axis: int
    text: str
    dim: Expr
    scale: Expr
    offset: Expr


@dataclass(frozen=True)
class Axis:
    """Range-checks an axis attr, and makes it non-negative."""

    attr: Attr


Step: TypeAlias = Match | Expect | Solve | Axis | Check


def axes_of(shape: tuple[ShapeItem, ...]) -> list[int]:
    """Where each item lies: counted from the end once a starred item has been passed."""
    star = next((i for i, item in enumerate(shape) if item.starred), len(shape))
    return [i if i <= star else i - len(shape) for i in range(len(shape))]


def _is_matchable(tensor: Tensor) -> bool:
    return tensor.shape is not None and sum(item.starred for item in tensor.shape) <= 1


@dataclass(frozen=True)
class ShapeRule:
    spec: Spec
    attr_checks: tuple[Check, ...]
    steps: tuple[Step, ...]

    @cached_property
    def definitions(self) -> dict[Expr, Expr]:
        """Each dim and axis in terms of the inputs, the attrs and those before it."""
        sources: dict[Expr, list[tuple[Expr, Expr]]] = {}
        for step in self.steps:
            if isinstance(step, Axis):
                symbol = self.spec.symbols[step.attr.name]
                sources[symbol] = [(build.TRUE, _wrapped_axis(symbol, step.attr))]
            elif isinstance(step, Match | Solve):
                given, shape = self._shape_of(step.tensor)
                for symbol, value in _bound_by(step, shape):
                    sources.setdefault(symbol, []).append((given, value))
        definitions = {}
        for symbol, options in sources.items():
            value = build.ZERO if symbol.type == INT else build.EMPTY
            for given, option in sorted(options, key=lambda o: o[0] is not build.TRUE)[::-1]:
                value = build.choose(given, option, value)
            definitions[symbol] = value
        return definitions

    def _shape_of(self, tensor: Tensor) -> tuple[Expr, Expr]:
        """Whether the input has a tensor, and the shape of its first."""
        symbol = self.spec.symbols[tensor.name]
        if tensor.is_list:
            given = build.compare(">", build.length(symbol), build.ZERO)
            return given, build.shape(build.index(symbol, build.ZERO))
        return build.invert(build.is_none(symbol)), build.shape(build.present(symbol))


def item_values(tensor: Tensor, shape: Expr) -> list[tuple[ShapeItem, Expr]]:
    """The part of `shape` that each item of a signature with at most one star stands for."""
    signature = tensor.shape or ()
    parts = []
    for item, axis in zip(signature, axes_of(signature), strict=True):
        after = axis + 1 - len(signature)
        bounds = [build.const(bound) if bound else build.NOTHING for bound in (axis, after)]
        whole = build.slice_of(shape, *bounds)
        parts.append((item, whole if item.starred else build.index(shape, build.const(axis))))
    return parts


def _bound_by(step: Match | Solve, shape: Expr) -> list[tuple[Expr, Expr]]:
    if isinstance(step, Match):
        parts = item_values(step.tensor, shape)
        return [(item.value, value) for item, value in parts if item.binds and item.value]
    rest = build.arithmetic("-", build.index(shape, build.const(step.axis)), step.offset)
    return [(step.dim, build.arithmetic("//", rest, step.scale))]


def _wrapped_axis(symbol: Expr, attr: Attr) -> Expr:
    assert attr.axis_of
    rank = build.length(build.shape(attr.axis_of))
    given = build.present(symbol)
    if attr.is_list:
        item = make("local", INT, value="item")
        wrapped = make(
            "for", given.type, build.arithmetic("%", item, rank), item, given, build.TRUE
        )
    else:
        wrapped = build.arithmetic("%", given, rank)
    if not attr.optional:
        return wrapped
    return build.choose(build.is_none(symbol), symbol, make("optional", symbol.type, wrapped))


class _Scheduler:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.axes = {spec.symbols[a.name]: a for a in spec.attrs if a.kind == "axis"}
        self.bound = {spec.symbols[attr.name] for attr in spec.attrs} - self.axes.keys()
        self.checks = list(spec.checks)
        self.steps: list[Step] = []

    def missing(self, value: Expr) -> list[Expr]:
        """The unbound names in `value`. An axis can be bound as soon as its tensor is."""
        missing = []
        for symbol in value.symbols:
            tensor = self.axes[symbol].axis_of if symbol in self.axes else None
            if symbol not in self.bound and (tensor is None or self.missing(tensor)):
                missing.append(symbol)
        return missing

    def add(self, step: Step, uses: Iterable[Expr] = ()) -> None:
        for symbol in uses:
            if symbol in self.axes and symbol not in self.bound:
                self.steps.append(Axis(self.axes[symbol]))
                self.bound.add(symbol)
        self.steps.append(step)

    def run_ready_checks(self) -> None:
        for check in list(self.checks):
            if not self.missing(check.condition):
                self.add(check, check.condition.symbols)
                self.checks.remove(check)

    def match(self, tensor: Tensor) -> list[Expect]:
        """Binds the bare names in a signature, and gives what is left to compare."""
        self.bound.add(self.spec.symbols[tensor.name])
        shape = tensor.shape or ()
        is_one_expression = len(shape) == 1 and shape[0].starred and not shape[0].binds
        if _is_matchable(tensor) and not (is_one_expression and shape[0].value):
            self.add(Match(tensor))
            self.bound.update(item.value for item in shape if item.binds and item.value)
            if not any(item.starred and item.value and not item.binds for item in shape):
                items = zip(shape, axes_of(shape), strict=True)
                return [
                    Expect(tensor, a, i.text, i.value) for i, a in items if i.value and not i.binds
                ]
        if any(item.value is None for item in shape):
            raise Mistake(tensor.position, "a shape with '...' can have no other starred item")
        return [Expect(tensor, None, tensor.shape_text or "", shape_value(shape))] if shape else []

    def settle(self, step: Expect) -> bool:
        missing = self.missing(step.value)
        if not missing:
            self.add(step, step.value.symbols)
            return True
        solution = (
            len(missing) == 1 and step.axis is not None and linear.solve(step.value, *missing)
        )
        if not solution or step.axis is None:
            return False
        self.add(
            Solve(step.tensor, step.axis, step.text, missing[0], *solution), step.value.symbols
        )
        self.bound.add(missing[0])
        self.run_ready_checks()
        return True

    def schedule(self) -> ShapeRule:
        self.run_ready_checks()
        attr_checks = tuple(step for step in self.steps if isinstance(step, Check))
        self.steps = []
        pending: list[Expect] = []
        for tensor in self.spec.inputs:
            pending += self.match(tensor)
            self.run_ready_checks()
        while pending:
            settled = next((step for step in pending if self.settle(step)), None)
            if settled is None:
                raise self._unsolvable(pending[0])
            pending.remove(settled)
        self.steps += [Axis(attr) for symbol, attr in self.axes.items() if symbol not in self.bound]
        return ShapeRule(self.spec, attr_checks, tuple(self.steps))

    def _unsolvable(self, step: Expect) -> Mistake:
        name = self.missing(step.value)[0].name
        note = did_you_mean(name, sorted(symbol.name for symbol in self.bound))
        note = note or "a new name must stand alone as a dim, or be the only one in a linear form"
        return Mistake(step.tensor.position, f"cannot work out '{name}' from {step.text}", note)


def shape_rule(spec: Spec) -> ShapeRule:
    return _Scheduler(spec).schedule()
