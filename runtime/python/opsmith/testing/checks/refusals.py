"""Arguments that break a rule of the spec are refused, and nothing is written."""

from __future__ import annotations

import math
from collections.abc import Iterator, Set
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

import opsmith
from opsmith.testing import plan
from opsmith.testing.case import Case, each_array
from opsmith.testing.checks.base import Check, fetched
from opsmith.testing.failure import Fault
from opsmith.testing.oracle import Oracle, tensors_in
from opsmith.testing.sampling import Sample
from opsmith.testing.sizes import BrokenRuleError, InvalidCaseError, bind
from opsmith_codegen.dtypes import DTYPES, FLOATING, INTEGER_RANGE
from opsmith_codegen.model import Attr, Tensor
from opsmith_codegen.sizes.expr import walk

_CASES = 3
_MORE_CASES = 20
_LARGEST_REAL = 10_000
_LARGEST = 2**56


def _with_shape(array: Any, shape: tuple[int, ...]) -> Any:
    if math.prod(shape) <= _LARGEST_REAL:
        return np.resize(array, shape)
    # It takes no memory, so that a check such as `N < 2**31` can be broken too.
    return np.broadcast_to(np.zeros((), array.dtype), shape)


class Refusals(Check):
    """It changes one thing in a valid case at a time, and judges the result from the spec."""

    @cached_property
    def _rules(self) -> dict[str, str]:
        """The text of each check, by the place that its error cites."""
        rules = {check.position.where: check.text for check in self.spec.checks}
        conditions = (tensor.values.condition for tensor in self.spec.inputs if tensor.values)
        return rules | {each.position.where: each.text for each in conditions}

    @cached_property
    def _edges(self) -> list[Any]:
        """The numbers that the checks mention, and their neighbours."""
        nodes = walk(*(check.condition for check in self.spec.checks))
        numbers = {n.value for n in nodes if n.op == "const" and type(n.value) in (int, float)}
        return sorted({n + step for n in (0, *numbers) for step in (-1, 0, 1)})  # type: ignore[operator]

    def slots(self, examples: int) -> Iterator[plan.Slot]:
        count = max(_CASES, examples // 4)
        bindings = self.bindings[:: max(len(self.bindings) // _MORE_CASES, 1)]
        for index, slot in enumerate(plan.in_turn(bindings, [plan.SMALL], count + _MORE_CASES)):
            if index < count or self._rules.keys() - self.shown:
                yield slot

    def conclude(self) -> list[str]:
        unbroken = (text for where, text in self._rules.items() if where not in self.shown)
        return [f"found no arguments that break only `{text}`" for text in unbroken]

    def examine(self, sample: Sample) -> Set[str]:
        case = replace(sample.case, layouts={})
        cited = {
            self._expect_refusal(changed, f"its type is {tensor.type_text}", what)
            for tensor in self.spec.inputs
            for what, changed in self._wrong_dtypes(case, tensor)
        }
        for what, changed in self._changes(case):
            try:
                with np.errstate(all="ignore"):
                    self._judge(changed)
            except BrokenRuleError as rule:
                if self._applies(rule, changed):
                    cited.add(self._expect_refusal(changed, f"it breaks `{rule}`", what))
            except InvalidCaseError:
                continue
        return cited

    def _judge(self, case: Case) -> None:
        if case.size <= _LARGEST_REAL:
            Oracle(self.library).require_valid(self.spec, case.inputs, case.attrs)
        else:
            bind(self.op, case.inputs, case.attrs)

    def _applies(self, rule: BrokenRuleError, case: Case) -> bool:
        """A check does not, if it is on a dim that only absent inputs have."""
        present = (t for t in self.spec.inputs if tensors_in(case.inputs[t.name]))
        values = (item.value for tensor in present for item in tensor.shape or () if item.value)
        bound = {symbol for value in values for symbol in value.symbols}
        used = rule.condition.symbols if rule.condition else ()
        return all(symbol in bound for symbol in used if symbol.op == "dim")

    def _expect_refusal(self, case: Case, reason: str, what: str) -> str:
        """Gives the place in the spec that the error cites."""
        is_real = case.size <= _LARGEST_REAL
        if not is_real and self.device != "cpu":
            return ""
        inputs = self.inputs(case) if is_real else dict(case.inputs)
        try:
            self.call(case, inputs)
            if self.device != "cpu":
                opsmith.cuda.synchronize(self.device)
        except opsmith.CheckError as error:
            for name in (t.name for t in self.spec.inputs if t.mutable and is_real):
                pairs = zip(
                    tensors_in(case.inputs[name]), tensors_in(fetched(inputs[name])), strict=True
                )
                if any(before.tobytes() != after.tobytes() for before, after in pairs):
                    message = f"with {what}, the call was refused, but changed {name}"
                    raise Fault("input changed", message) from None
            return str(error).rpartition("  [")[2].removesuffix("]")
        raise Fault("not refused", f"with {what}, the call was accepted, but {reason}")

    def _wrong_dtypes(self, case: Case, tensor: Tensor) -> Iterator[tuple[str, Case]]:
        """One that its type never has, and one that another input of its type does not have."""
        if not tensors_in(given := case.inputs[tensor.name]):
            return
        allowed = {tensor.dtype_in(types) for types in self.spec.bindings}
        shares = any(
            other is not tensor
            and other.dtype == tensor.dtype
            and tensors_in(case.inputs[other.name])
            for other in self.spec.inputs
        )
        never = [dtype for dtype in DTYPES if dtype not in allowed]
        unlike = allowed - {tensor.dtype_in(case.types)} if shares else set()
        # Beside acc(T), one half type is as good as another.
        is_loose = any(t.accumulator and t.dtype == tensor.dtype for t in self.spec.inputs)
        for dtype in (*never[-1:], *sorted(unlike)[-1:] * (not is_loose)):
            with np.errstate(all="ignore"):
                value = each_array(given, lambda x, dtype=dtype: x.astype(dtype))
            yield f"{tensor.name} as {dtype}", _with_input(case, tensor, value)

    def _changes(self, case: Case) -> Iterator[tuple[str, Case]]:
        for attr in self.spec.attrs:
            for value in self._attr_values(attr, case):
                yield (
                    f"{attr.name}={value!r}",
                    replace(case, attrs={**case.attrs, attr.name: value}),
                )
        for tensor in self.spec.inputs:
            given = case.inputs[tensor.name]
            if tensor.is_list or (tensor.optional and given is not None):
                nothing: Any = [] if tensor.is_list else None
                yield f"{tensor.name}={nothing}", _with_input(case, tensor, nothing)
            for array in tensors_in(given)[-1:]:
                for what, other in self._arrays(tensor, array, case):
                    value = [*given[:-1], other] if tensor.is_list else other
                    yield f"{tensor.name} {what}", _with_input(case, tensor, value)
        # A dim that several inputs share must change in all, or only their mismatch would show.
        for old in sorted({dim for array in case.arrays for dim in array.shape}):
            for new in sorted({old + 1, *(n for n in self._edges if type(n) is int and n >= 0)}):
                shapes = ([new if d == old else d for d in x.shape] for x in case.arrays)
                if all(math.prod(d or 1 for d in shape) < _LARGEST for shape in shapes):
                    yield f"each dim of {old} made {new}", _with_dim(case, old, new)

    def _attr_values(self, attr: Attr, case: Case) -> Iterator[Any]:
        given = case.attrs[attr.name]
        numbers = [*self._edges, 7, -7, 1000, *[math.nan, math.inf] * (attr.kind == "float")]
        texts = {n.value for c in self.spec.checks for n in walk(c.condition) if n.op == "const"}
        items: Any = {
            "bool": (False, True),
            "enum": attr.choices,
            "str": ["", *sorted(text for text in texts if isinstance(text, str))],
            "int": [n for n in numbers if type(n) is int and n in INTEGER_RANGE["int64"]],
            "axis": (-7, -1, 0, 1, 7),
            "float": list(map(float, numbers)),
            "scalar": numbers,
        }.get(attr.kind, ())
        yield from [None] * attr.optional
        if not attr.is_list:
            yield from items
            return
        given = given or ()
        yield from (
            (*given[:-1], item) if given else (item,) * (attr.length or 1) for item in items
        )
        yield from () if attr.length else (given[:-1], (*given, *given[-1:]))

    def _arrays(self, tensor: Tensor, array: Any, case: Case) -> Iterator[tuple[str, Any]]:
        shape = array.shape
        shapes = [(), shape[1:], (*shape, 2), (2, *shape), (1,) * 6]
        for axis, dim in enumerate(shape):
            shapes += [(*shape[:axis], new, *shape[axis + 1 :]) for new in (0, 1, dim + 1, dim + 9)]
        for other in dict.fromkeys(shapes):
            yield f"of shape {list(other)}", _with_shape(array, other)
        if not (array.size and (tensor.values or tensor.offsets_of)):
            return
        dims = {dim for each in case.arrays for dim in each.shape}
        limits = INTEGER_RANGE.get(array.dtype.name, range(2))
        values: list[Any] = sorted({-1, 0, limits[0], limits[-1], *dims})
        values += [0.5, math.nan, math.inf, -math.inf] * (array.dtype.name in FLOATING)
        for at in {0, array.size // 2, array.size - 1}:
            for value in values:
                changed = array.copy()
                changed.flat[at] = np.array(value).astype(array.dtype)
                yield f"holding {changed.flat[at]} as element {at}", changed


def _with_input(case: Case, tensor: Tensor, value: Any) -> Case:
    return replace(case, inputs={**case.inputs, tensor.name: value})


def _with_dim(case: Case, old: int, new: int) -> Case:
    def change(array: Any) -> Any:
        return _with_shape(array, tuple(new if dim == old else dim for dim in array.shape))

    return replace(case, inputs={name: each_array(x, change) for name, x in case.inputs.items()})
