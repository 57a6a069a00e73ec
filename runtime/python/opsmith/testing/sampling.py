"""Draws valid arguments for an op: from its spec alone, or through the `sample` beside it."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from opsmith.testing import plan
from opsmith.testing.case import LAYOUTS, Case, each_array, repeated, typed_case
from opsmith.testing.choices import Choices
from opsmith.testing.elements import draw_inputs, rounded
from opsmith.testing.failure import Fault
from opsmith.testing.oracle import MOST_ELEMENTS, Oracle, beside, has_oracle, tensors_in, widened
from opsmith.testing.plan import Kind, Slot
from opsmith.testing.signature import Signature
from opsmith.testing.sizes import InvalidCaseError
from opsmith_codegen.dtypes import FLOATING
from opsmith_codegen.library import Library
from opsmith_codegen.model import Spec

__all__ = ["Case", "Sample", "Sampler", "sample_arguments", "typed_case"]

_T = TypeVar("_T")

_ATTEMPTS = 300
_LONGEST_REPEATED = 1024
"""A reference function may take time and memory that grow with the square of a dim."""
_NOT_FINITE = (math.nan, math.inf, -math.inf)


class Sample(NamedTuple):
    """A valid case, with what the oracle found for it, if there is one."""

    case: Case
    results: Mapping[str, Any]
    kernel_scale: float


def _resized(case: Case, old: int, new: int) -> Case:
    """Cuts or repeats every axis that has the size `old`."""

    def resize(array: Any) -> Any:
        for axis in (axis for axis, dim in enumerate(array.shape) if dim == old):
            array = array.take(np.arange(new) % old, axis)
        return array

    return replace(case, inputs={name: each_array(x, resize) for name, x in case.inputs.items()})


def _varied(case: Case, rng: np.random.Generator) -> Case:
    """A sum of repeated floats rounds the same way each time. One of floats on a grid is exact."""

    def vary(array: Any) -> Any:
        if array.dtype.name not in FLOATING or not (widened(array) * 256 % 1).any():
            return array
        return np.asarray(widened(array) * rng.uniform(0.99, 1, array.shape)).astype(array.dtype)

    return replace(case, inputs={name: each_array(x, vary) for name, x in case.inputs.items()})


class Sampler:
    def __init__(self, library: Library, spec: Spec, for_gradients: bool = False) -> None:
        """For gradients, it avoids equal elements, at which there may be no slope."""
        self._library = library
        self._spec = spec
        self._for_gradients = for_gradients
        self._written = beside(spec, "sample")
        self._misses: Counter[Kind] = Counter()

    def solve(self, case: Case) -> Sample:
        oracle = Oracle(self._library)
        if not has_oracle(self._spec):
            oracle.require_valid(self._spec, case.inputs, case.attrs)
            return Sample(case, {}, 0)
        results = oracle.results(self._spec, case.inputs, case.attrs, case.types)
        return Sample(case, results, oracle.kernel_scale)

    def draw(self, slot: Slot, seed: int, choices: Choices) -> Sample:
        """`choices` decide the shapes, attrs and layouts, and `seed` the elements.

        It raises InvalidCaseError for a draw that is of no use.
        """
        rng = np.random.default_rng(seed)
        if self._written:
            written = typed_case(self._spec, slot.types, self._written(rng))
            case = self._reshaped(written, slot.kind, rng, choices)
            is_altered = case is not written
        else:
            case, is_altered = self._from_spec(slot, rng, choices), False
        sizes = [array.size for array in case.arrays]
        if choices.is_fresh and slot.kind is plan.EMPTY and sizes and all(sizes):
            raise InvalidCaseError("no input is empty")
        case = self._with_nan(case, choices) if slot.kind.has_nan else case
        case = self._with_layouts(replace(case, seed=seed), choices)
        try:
            return self.solve(case)
        except (ArithmeticError, LookupError, ValueError) as error:
            # A `sample` keeps rules that only its reference function knows.
            if is_altered or slot.kind.has_nan:
                raise InvalidCaseError(str(error)) from error
            raise

    def _from_spec(self, slot: Slot, rng: np.random.Generator, choices: Choices) -> Case:
        spec, drawn = self._spec, Signature(self._spec, slot, choices)
        for tensor in spec.inputs:
            given = drawn.shapes[tensor.name]
            shapes = given if tensor.is_list else [given or ()]
            if sum(map(math.prod, shapes)) > MOST_ELEMENTS // 8:
                raise InvalidCaseError(f"{tensor.name} would be too large")
        is_positive = slot.kind is plan.LONG
        case = draw_inputs(
            self._library, spec, slot.types, drawn.shapes, drawn.attrs, rng, is_positive
        )
        # Whole numbers, two decimals, or as drawn.
        grain = 0 if slot.kind.has_ties else choices.integer(2, 2, least=self._for_gradients)
        if grain == 2:
            return case
        inputs = {
            t.name: each_array(case.inputs[t.name], functools.partial(rounded, t, digits=2 * grain))
            for t in spec.inputs
        }
        return replace(case, inputs=inputs)

    def _reshaped(self, case: Case, kind: Kind, rng: np.random.Generator, choices: Choices) -> Case:
        """Makes what `sample` gave empty or large, and lets it shrink, an axis size at a time."""

        def sizes() -> list[int]:
            return sorted({dim for array in case.arrays for dim in array.shape if dim})

        if kind is plan.EMPTY and sizes():
            case = _resized(case, choices.pick(sizes()), 0)
        for _ in range({plan.LONG: 1, plan.LARGE: 3}.get(kind, 0) if case.size else 0):
            # Repeating a single element would leave nothing to tell its places apart.
            old = choices.pick([size for size in sizes() if size > 1] or [2])
            power = max(array.shape.count(old) for array in case.arrays) or 1
            times = math.ceil((plan.THREADED_ELEMENTS / case.size) ** (1 / power))
            times = min(times, _LONGEST_REPEATED // old)
            case = _varied(_resized(case, old, old * times), rng) if times > 1 else case
        for old in sizes():
            new = choices.integer(old, old, least=1)
            case = _resized(case, old, new) if new < old else case
        return case

    def _with_nan(self, case: Case, choices: Choices) -> Case:
        inputs = {name: each_array(x, np.array) for name, x in case.inputs.items()}
        arrays = (array for value in inputs.values() for array in tensors_in(value))
        if not (floats := [x for x in arrays if x.size and x.dtype.name in FLOATING]):
            return case
        # The first is a NaN, since dropping one is the commonest fault.
        for index in range(choices.integer(2, 4, least=1)):
            array = choices.pick(floats)
            value = _NOT_FINITE[choices.integer(*((0, 0) if index == 0 else (0, 2)))]
            array.flat[choices.integer(0, array.size - 1)] = value
        return replace(case, inputs=inputs)

    def _with_layouts(self, case: Case, choices: Choices) -> Case:
        if not choices.chance(5):
            return case
        inputs = dict(case.inputs)
        layouts: dict[str, str] = {}
        # Broadcasting makes elements equal. With an `eps` of 0, rounding then decides the result.
        has_zero = any(value == 0 for value in case.attrs.values() if isinstance(value, float))
        all_differ = self._for_gradients or self._written or has_zero
        outputs = self._spec.differentiable_outputs if self._for_gradients else ()
        for tensor in (*self._spec.inputs, *outputs):
            is_input = tensor.name in inputs
            if is_input and not any(x.size > 1 for x in tensors_in(inputs[tensor.name])):
                continue
            must_differ = all_differ or tensor.mutable or tensor.offsets_of
            layout = choices.pick(LAYOUTS[:-1] if is_input and must_differ else LAYOUTS)
            layouts |= {tensor.name: layout} if layout != "dense" else {}
            if is_input and layout == "broadcast":
                inputs[tensor.name] = each_array(inputs[tensor.name], lambda x: repeated(x).copy())
        return replace(case, inputs=inputs, layouts=layouts)

    def insist(self, kind: Kind, attempt: Callable[[], _T]) -> _T | None:
        """Repeats `attempt` while its cases are invalid. An op need only take small ones."""
        reasons: Counter[str] = Counter()
        # A kind that has been out of reach for other dtypes is likely to be so again.
        for _ in range(_ATTEMPTS if kind is plan.SMALL else max(30 >> self._misses[kind], 3)):
            try:
                return attempt()
            except InvalidCaseError as error:
                reasons[str(error)] += 1
        if kind is not plan.SMALL:
            self._misses[kind] += 1
            return None
        reason, name = reasons.most_common(1)[0][0], self._spec.name
        raise Fault(
            "no cases", f"found no valid arguments ({reason}); write sample(rng) in {name}.py"
        )

    def find(self, slot: Slot, rng: np.random.Generator) -> Sample | None:
        """Without Hypothesis, for a caller that will not shrink it."""
        return self.insist(
            slot.kind, lambda: self.draw(slot, int(rng.integers(2**31)), Choices.seeded(rng))
        )


def generator(seed: int, *names: str) -> np.random.Generator:
    """One that does not depend on what other ops or checks have drawn."""
    return np.random.default_rng([seed, *"/".join(names).encode()])


def sample_arguments(
    library: Library,
    name: str,
    seed: int = 0,
    *,
    dtype: str = "float32",
    size: Literal["small", "empty", "odd", "large"] = "small",
) -> Case:
    """Dense, finite arguments for any op, to call as `op(**case.inputs, **case.attrs)`.

    Each type variable that may be `dtype` is, and any other takes its widest dtype. An op that
    cannot take `size` gets small arguments.
    """
    spec, rng = library.spec_of(name), generator(seed, name)
    types = {t.name: dtype if dtype in t.dtypes else t.dtypes[-1] for t in spec.types}
    sampler = Sampler(library, spec, for_gradients=True)
    kinds = [plan.KINDS[size]] * 5 + [plan.SMALL] * 5
    for sample in filter(None, (sampler.find(Slot(types, kind), rng) for kind in kinds)):
        results = (x for value in sample.results.values() for x in tensors_in(value))
        # An attr may be at an edge, such as an `eps` of 0.
        if size == "empty" or all(np.isfinite(x).all() for x in results):
            break
    return replace(sample.case, layouts={})
