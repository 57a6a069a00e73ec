"""Asks an op for one of its gradients at a time, as programs do. `vjp` always asks for all."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import opsmith
from opsmith import layers
from opsmith.testing.case import Case
from opsmith.testing.expectations import Expected
from opsmith.testing.oracle import tensors_in
from opsmith_codegen.model import Spec


def _weighted(outputs: Sequence[Any], upstream: Sequence[Any]) -> Iterator[opsmith.Variable]:
    for output, gradients in zip(outputs, upstream, strict=True):
        for item, gradient in zip(tensors_in(output), tensors_in(gradients), strict=False):
            yield layers.sum(layers.cast(item, "float64") * np.asarray(gradient, np.float64))


def gradients_alone(
    layer: Callable[..., Any],
    spec: Spec,
    case: Case,
    upstream: Mapping[str, Any],
    gradients: Sequence[Expected],
) -> Iterator[tuple[Expected, Any]]:
    """Each of `gradients`, and its value when no other is wanted."""
    feed: dict[opsmith.Variable, Any] = {}

    def declare(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(declare, value))
        variable = layers.data(f"input{len(feed)}", value.shape, value.dtype)
        feed[variable] = np.array(value)
        return variable

    with opsmith.Program() as program:
        inputs = {name: declare(x) for name, x in case.inputs.items() if x is not None}
        returned = layer(**{**case.inputs, **inputs}, **case.attrs)
        names = [tensor.name for tensor in spec.visible_outputs if not tensor.offsets_of]
        outputs = returned if len(names) > 1 else [returned]
        loss = layers.sums(list(_weighted(outputs, list(map(upstream.get, names)))))
    for expected in gradients:
        wanted = tensors_in(inputs[expected.name])[expected.item]
        (gradient,) = opsmith.gradients(loss, [wanted])
        fetch = layers.fill_zeros_like(wanted) if gradient is None else gradient
        fresh = {variable: value.copy() for variable, value in feed.items()}
        yield expected, opsmith.Executor().run(program, fresh, [fetch])[0]
