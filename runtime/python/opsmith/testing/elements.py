"""Fills tensors of given shapes with values that their spec allows."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from opsmith.testing.case import Case
from opsmith.testing.oracle import Oracle
from opsmith.testing.sizes import Sizes, bind_shapes, evaluate
from opsmith_codegen.dtypes import FLOATING
from opsmith_codegen.library import Library
from opsmith_codegen.model import Binding, Spec, Tensor
from opsmith_codegen.sizes.expr import INT

_ATTEMPTS = 300


def draw_inputs(
    library: Library,
    spec: Spec,
    types: Binding,
    shapes: Mapping[str, Any],
    attrs: Mapping[str, Any],
    rng: np.random.Generator,
    is_positive: bool = False,
) -> Case:
    """Values for the shape of each input, which for a list is a tuple of shapes, or may be None.

    `is_positive` keeps floats above 0 where their range allows, so that sums do not cancel. It
    raises InvalidCaseError if the shapes or attrs break a rule.
    """
    sizes = bind_shapes(library.compiled(spec, spec.position), shapes, attrs)
    inputs: dict[str, Any] = {}
    # With a stream for each input, its first values stay the same while the others shrink.
    for tensor, own in zip(spec.inputs, rng.spawn(len(spec.inputs)), strict=True):
        given, dtype = shapes[tensor.name], tensor.dtype_in(types)
        arrays = [
            _values(library, spec, tensor, dtype, tuple(shape), sizes, own, is_positive)
            for shape in (() if given is None else given if tensor.is_list else [given])
        ]
        inputs[tensor.name] = None if given is None else arrays if tensor.is_list else arrays[0]
    return Case(types, inputs, attrs)


def _values(
    library: Library,
    spec: Spec,
    tensor: Tensor,
    dtype: str,
    shape: tuple[int, ...],
    sizes: Sizes,
    rng: np.random.Generator,
    is_positive: bool,
) -> Any:
    if tensor.offsets_of:
        rows = sizes[spec.symbols[tensor.offsets_of]][0]
        inner = np.sort(rng.integers(0, rows + 1, max(shape[0] - 2, 0)))
        return np.array([0, *inner, rows][: shape[0]], dtype)
    dims = [size for symbol, size in sizes.items() if symbol.op == "dim" and symbol.type == INT]
    widest = max(dims, default=0) if tensor.values else 0
    low, high = tensor.sample or ((-2, 2) if dtype in FLOATING else (-4, max(widest, 5)))

    def draw(is_positive: bool = False) -> Any:
        if dtype in FLOATING:
            least = max(low, 0) if is_positive and high > 0 else low
            return np.asarray(rng.uniform(least, high, shape)).astype(dtype)
        first, last = (0, 1) if dtype == "bool" else (math.ceil(low), math.floor(high))
        first = max(first, 0) if dtype == "uint8" else first
        return np.asarray(rng.integers(first, last + 1, shape)).astype(dtype)

    def lookup(name: str) -> Any:
        return evaluate(spec.symbols[name], sizes) if name in spec.symbols else NotImplemented

    values = draw(is_positive)
    for attempt in range(_ATTEMPTS if tensor.values else 0):
        wrong = Oracle(library).violations(spec, tensor, values, lookup)
        # With so many draws and none right, there may be no right value.
        if not wrong.any() or (wrong.all() and attempt * wrong.size >= _ATTEMPTS):
            break
        # Where few draws are right, those that were are used again.
        reuses = attempt % 4 == 3 and not wrong.all()
        values = np.where(wrong, rng.choice(values[~wrong], shape) if reuses else draw(), values)
    return values


def rounded(tensor: Tensor, array: Any, digits: int) -> Any:
    """Floats with no more decimals than `digits`, where that keeps them in their range."""
    if array.dtype.name not in FLOATING:
        return array
    low, high = tensor.sample or (-math.inf, math.inf)
    # Adding 0 turns -0.0 into 0.0.
    near = np.round(array.astype(np.float64), digits) + 0.0
    return np.where((low <= near) & (near <= high), near, array).astype(array.dtype)
