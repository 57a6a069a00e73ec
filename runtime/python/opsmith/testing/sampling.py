"""Draws valid arguments for an op from its spec alone."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from opsmith.testing.oracle import Oracle, beside, complete_attrs
from opsmith.testing.sizes import InvalidCaseError, Sizes, evaluate
from opsmith_codegen.dtypes import FLOATING
from opsmith_codegen.library import Library
from opsmith_codegen.model import Attr, Binding, Spec, Tensor
from opsmith_codegen.sizes.expr import INT

_ATTEMPTS = 300
_MOST_ELEMENTS = 2**20


@dataclass(frozen=True)
class Scale:
    """What the last dim of a shape, and each other dim, is drawn from."""

    last: tuple[int, ...]
    other: tuple[int, ...]


SMALL = Scale((1, 2, 3, 4, 5, 6), (1, 2, 3, 4))
EMPTY = Scale((0, 2, 4), (0, 0, 2))
ODD = Scale((11, 18, 37, 70, 134), (1, 3, 9))
THREADED = Scale((131, 262), (17, 23))


@dataclass(frozen=True)
class Case:
    types: Binding
    inputs: Mapping[str, Any]
    """An array, a list of them, or None, for every input in order."""
    attrs: Mapping[str, Any]

    def __str__(self) -> str:
        def text(value: Any) -> str:
            if isinstance(value, list):
                return f"[{', '.join(map(text, value))}]"
            return (
                f"{value.dtype}{list(value.shape)}"
                if isinstance(value, np.ndarray)
                else repr(value)
            )

        return ", ".join(
            f"{name}={text(value)}" for name, value in {**self.inputs, **self.attrs}.items()
        )


class Sample(NamedTuple):
    """A valid case, with what the oracle found for it."""

    case: Case
    results: Mapping[str, Any]
    kernel_scale: float


def typed_case(spec: Spec, types: Binding, given: Mapping[str, Any]) -> Case:
    """A case from values that a person wrote, which have no dtypes yet."""
    attrs = complete_attrs(spec, {**types, **given})
    types = {name: attrs.get(name, dtype) for name, dtype in types.items()}

    def typed(tensor: Tensor) -> Any:
        value, dtype = given.get(tensor.name), tensor.dtype_in(types)
        if value is None:
            return None
        return (
            [np.array(item).astype(dtype) for item in value]
            if tensor.is_list
            else np.array(value).astype(dtype)
        )

    return Case(types, {tensor.name: typed(tensor) for tensor in spec.inputs}, attrs)


class Sampler:
    def __init__(self, library: Library, spec: Spec, seed: int) -> None:
        self._library = library
        self._spec = spec
        self.rng = np.random.default_rng([seed, *spec.name.encode()])

    def _pick(self, options: Any) -> Any:
        return options[self.rng.integers(len(options))]

    def _attr_item(self, attr: Attr, scale: Scale) -> Any:
        usual = (
            attr.default[0] if isinstance(attr.default, tuple) and attr.default else attr.default
        )
        if attr.choices or attr.kind in ("bool", "str", "axis"):
            options = {"bool": (False, True), "str": (usual or "",), "axis": range(-3, 3)}
            return self._pick(attr.choices or options[attr.kind])
        if attr.kind == "int" or (attr.kind == "scalar" and self.rng.random() < 0.5):
            return self._pick((0, 1, 1, 2, 2, 3, -1, *scale.other))
        return float(
            (usual if isinstance(usual, float) and usual else 1) * self.rng.uniform(0.1, 2)
        )

    def _attr(self, attr: Attr, scale: Scale) -> Any:
        if attr.has_default and self.rng.random() < 0.4:
            return attr.default
        if attr.optional and self.rng.random() < 0.25:
            return None
        count = attr.length or self._pick((0, 1, 1, 2, 2, 3))
        return (
            tuple(self._attr_item(attr, scale) for _ in range(count))
            if attr.is_list
            else self._attr_item(attr, scale)
        )

    def _dims(self, scale: Scale, ends_shape: bool) -> tuple[int, ...]:
        rank = self._pick(
            (0, 1, 2, 2) if scale is SMALL else (1, 2) if scale is not THREADED else (2,)
        )
        rank += ends_shape and (scale is not SMALL or self._pick((0, 1)))
        return tuple(
            self._pick(scale.last if ends_shape and i == rank - 1 else scale.other)
            for i in range(rank)
        )

    def _free_shape(self, base: tuple[int, ...]) -> tuple[int, ...]:
        """For an input of any shape: `base`, or something that broadcasts to it."""
        if self.rng.random() < 0.6:
            return base
        kept = base[self.rng.integers(len(base) + 1) :]
        return tuple(1 if self.rng.random() < 0.4 else dim for dim in kept)

    def _shape(
        self, tensor: Tensor, sizes: Sizes, scale: Scale, base: tuple[int, ...]
    ) -> tuple[int, ...]:
        if tensor.shape is None:
            return self._free_shape(base)
        shape: tuple[int, ...] = ()
        for item in tensor.shape:
            is_last = item is tensor.shape[-1]
            for dim in (
                s
                for s in (item.value.symbols if item.value else ())
                if s.op == "dim" and s not in sizes
            ):
                ends = any(
                    t.shape
                    and t.shape[-1].value
                    and dim in t.shape[-1].value.symbols
                    and len(t.shape) > 1
                    for t in self._spec.inputs
                )
                sizes[dim] = (
                    self._pick(scale.last if ends or is_last else scale.other)
                    if dim.type == INT
                    else self._dims(scale, is_last and len(tensor.shape) == 1)
                )
            value: Any = evaluate(item.value, sizes) if item.value else self._free_shape(base[:-1])
            shape += value if item.starred else (value,)
        return shape

    def _values(self, tensor: Tensor, dtype: str, shape: tuple[int, ...], sizes: Sizes) -> Any:
        if min(shape, default=0) < 0 or math.prod(shape) > _MOST_ELEMENTS:
            raise InvalidCaseError("the shape is of no use")
        if tensor.offsets_of:
            rows = sizes[self._spec.symbols[tensor.offsets_of]][0]
            inner = np.sort(self.rng.integers(0, rows + 1, max(shape[0] - 2, 0)))
            return np.array([0, *inner, rows][: shape[0]], dtype)
        dims = [size for symbol, size in sizes.items() if symbol.op == "dim" and symbol.type == INT]
        widest = max(dims, default=0) if tensor.values else 0
        low, high = tensor.sample or ((-2, 2) if dtype in FLOATING else (-4, max(widest, 5)))

        def draw() -> Any:
            if dtype in FLOATING:
                return np.asarray(self.rng.uniform(low, high, shape)).astype(dtype)
            first, last = (0, 1) if dtype == "bool" else (math.ceil(low), math.floor(high))
            return np.asarray(
                self.rng.integers(max(first, 0) if dtype == "uint8" else first, last + 1, shape)
            ).astype(dtype)

        def lookup(name: str) -> Any:
            symbols = self._spec.symbols
            return evaluate(symbols[name], sizes) if name in symbols else NotImplemented

        values = draw()
        for attempt in range(_ATTEMPTS):
            wrong = Oracle(self._library).violations(self._spec, tensor, values, lookup)
            # With so many draws and none right, there may be no right value.
            if not wrong.any() or (wrong.all() and attempt * wrong.size >= _ATTEMPTS):
                break
            # Where few draws are right, those that were are used again.
            reuses = attempt % 4 == 3 and not wrong.all()
            values = np.where(
                wrong, self.rng.choice(values[~wrong], shape) if reuses else draw(), values
            )
        return values

    def _draw(self, types: Binding, scale: Scale) -> Case:
        spec = self._spec
        if sample := beside(spec, "sample"):
            return typed_case(spec, types, sample(self.rng))
        attrs = {attr.name: types.get(attr.name) or self._attr(attr, scale) for attr in spec.attrs}
        sizes = {spec.symbols[name]: value for name, value in attrs.items()}
        base = self._dims(scale, ends_shape=True)
        counts = {
            t.name: self._pick((1, 2, 3))
            if t.is_list
            else int(not t.optional or self.rng.random() < 0.7)
            for t in spec.inputs
        }
        shapes: dict[str, list[tuple[int, ...]]] = {}
        try:
            for tensor in spec.inputs:
                own = shapes[tensor.name] = [
                    self._shape(tensor, sizes, scale, base)
                    for _ in range(max(counts[tensor.name], 1))
                ]
                sizes[spec.symbols[tensor.name]] = (
                    tuple(own) if tensor.is_list else own[0] if counts[tensor.name] else None
                )
        except (ArithmeticError, LookupError, ValueError) as error:
            raise InvalidCaseError(str(error)) from error
        inputs = {}
        for tensor in spec.inputs:
            arrays = [
                self._values(tensor, tensor.dtype_in(types), shape, sizes)
                for shape in shapes[tensor.name]
            ]
            inputs[tensor.name] = (
                arrays if tensor.is_list else arrays[0] if counts[tensor.name] else None
            )
        return Case(types, inputs, attrs)

    def cases(self, types: Binding, scales: tuple[Scale, ...]) -> Iterator[Sample]:
        """A scale that the op cannot take is skipped."""
        for scale in scales:
            reasons = []
            for _ in range(_ATTEMPTS if scale is SMALL else _ATTEMPTS // 10):
                oracle = Oracle(self._library)
                try:
                    case = self._draw(types, scale)
                    results = oracle.results(self._spec, case.inputs, case.attrs, case.types)
                except InvalidCaseError as error:
                    reasons.append(str(error))
                    continue
                yield Sample(case, results, oracle.kernel_scale)
                break
            else:
                if scale is SMALL:
                    name, reason = self._spec.name, max(reasons, key=reasons.count)
                    message = f"found no valid arguments ({reason}); write sample(rng) in {name}.py"
                    raise AssertionError(message)
