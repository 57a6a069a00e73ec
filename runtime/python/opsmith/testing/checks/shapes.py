"""The shapes that a call gives are those that programs infer, and those that tracers are told."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Set
from functools import partial
from typing import Any

import opsmith
from opsmith import _sizes, layers
from opsmith.testing import plan
from opsmith.testing.case import Case, each_array
from opsmith.testing.checks.base import Check
from opsmith.testing.failure import Fault
from opsmith.testing.probe import Probe
from opsmith.testing.sampling import Sample
from opsmith.testing.sizes import shape_of

_UNDECIDED = "needs a dim that is not known until run time"
"""A rule may have no answer until then, as where it sorts dims. That is a limit, not a fault."""


class _Symbol:
    """A dim as a tracer has it: it computes and compares as its value would, but is no int."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __index__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __hash__(self) -> int:
        return hash(self.value)

    def __neg__(self) -> _Symbol:
        return _Symbol(-self.value)

    def __repr__(self) -> str:
        return repr(self.value)


def _method(function: Callable[[Any, Any], Any], is_reflected: bool = False) -> Any:
    def apply(self: _Symbol, other: Any) -> Any:
        pair = (self.value, other.value if isinstance(other, _Symbol) else other)
        result = function(*(pair[::-1] if is_reflected else pair))
        return _Symbol(result) if type(result) is int else result

    return apply


for _name in ("add", "sub", "mul", "floordiv", "truediv", "mod", "pow"):
    setattr(_Symbol, f"__{_name}__", _method(getattr(operator, _name)))
    setattr(_Symbol, f"__r{_name}__", _method(getattr(operator, _name), is_reflected=True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(_Symbol, f"__{_name}__", _method(getattr(operator, _name)))


def _fits(predicted: Any, real: Any, may_be_unknown: bool = False) -> bool:
    """Each is a shape, a list of shapes, or None for an output that is absent."""
    if isinstance(predicted, _sizes.Dynamic):
        return bool(real <= predicted.bound)
    if isinstance(predicted, tuple) and isinstance(real, tuple):
        pairs = zip(predicted, real, strict=False)
        return len(predicted) == len(real) and all(_fits(*p, may_be_unknown) for p in pairs)
    return bool(predicted == real) or (may_be_unknown and predicted is None and type(real) is int)


class Shapes(Check):
    def slots(self, examples: int) -> Iterator[plan.Slot]:
        return plan.in_turn(self.bindings, plan.FOR_SHAPES, max(examples, len(plan.FOR_SHAPES)))

    def examine(self, sample: Sample) -> Set[str]:
        case = sample.case
        # A kernel that overruns is found out here, before an ordinary call lets it do damage.
        Probe(self.built, case.inputs, case.attrs, self.device).once()
        real = {name: shape_of(x) for name, x in self.call(case, self.inputs(case)).items()}
        undecided = set()
        for source, predict, may_be_unknown in self._sources(case):
            try:
                predicted = predict()
            except (opsmith.CheckError, ArithmeticError, LookupError, TypeError) as error:
                if may_be_unknown and _UNDECIDED in str(error):
                    undecided.add(str(error).removeprefix(f"{self.spec.name}: "))
                    continue
                raise Fault(
                    "shape rule", f"{source} failed for valid arguments: {error}"
                ) from error
            for name, shape in predicted.items():
                is_dynamic = bool(self.spec.dynamic_axes(self.spec.tensors[name]))
                if not _fits(shape, real[name], may_be_unknown or is_dynamic):
                    message = f"{name} has shape {real[name]}, but {source} gives {shape}"
                    raise Fault("shape rule", message)
        return undecided

    def conclude(self) -> list[str]:
        return [f"a program cannot use it with unknown dims: {each}" for each in sorted(self.shown)]

    def _sources(self, case: Case) -> Iterator[tuple[str, Callable[[], dict[str, Any]], bool]]:
        yield "the Python rule", partial(self._traced, case, int), False
        yield "the Python rule on symbols", partial(self._traced, case, _Symbol), False
        sizes = sorted({dim for array in case.arrays for dim in array.shape})
        for unknown in dict.fromkeys([(), *((size,) for size in sizes), tuple(sizes)]):
            which = f" with dims of {' and '.join(map(str, unknown))} unknown" * bool(unknown)
            yield f"a program{which}", partial(self._inferred, case, unknown), bool(unknown)

    def _traced(self, case: Case, dim: Callable[[int], Any]) -> dict[str, Any]:
        given = (each_array(x, lambda a: tuple(map(dim, a.shape))) for x in case.inputs.values())
        shapes = (tuple(each) if isinstance(each, list) else each for each in given)
        predicted = self.generated.shapes(*shapes, *case.attrs.values())
        pairs = zip(self.spec.outputs, predicted, strict=False)
        return {tensor.name: shape for tensor, shape in pairs if not tensor.intermediate}

    def _inferred(self, case: Case, unknown: tuple[int, ...]) -> dict[str, Any]:
        declared: list[opsmith.Variable] = []

        def declare(array: Any) -> opsmith.Variable:
            shape = [None if dim in unknown else dim for dim in array.shape]
            declared.append(layers.data(f"input{len(declared)}", shape, array.dtype))
            return declared[-1]

        with opsmith.Program():
            inputs = {name: each_array(value, declare) for name, value in case.inputs.items()}
            returned = self.generated.layer(**inputs, **case.attrs)
        outputs = [t for t in self.spec.visible_outputs if not t.offsets_of]
        pairs = zip(outputs, returned if len(outputs) > 1 else [returned], strict=False)
        shapes = ((tensor, each_array(value, lambda x: x.shape)) for tensor, value in pairs)
        return {t.name: tuple(shape) if isinstance(shape, list) else shape for t, shape in shapes}
