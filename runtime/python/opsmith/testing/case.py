"""The arguments of one call, and how they lie in memory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opsmith.testing.oracle import complete_attrs, tensors_in
from opsmith_codegen.model import Binding, Spec, Tensor

LAYOUTS = ("dense", "transposed", "sliced", "reversed", "broadcast")


@dataclass(frozen=True)
class Case:
    types: Binding
    inputs: Mapping[str, Any]
    """A dense array, a list of them, or None, for every input in order."""
    attrs: Mapping[str, Any]
    layouts: Mapping[str, str] = field(default_factory=dict)
    """How an input, or the gradient of an output, is to be passed, unless it is dense."""
    seed: int = 0
    """For what a check draws itself, such as upstream gradients."""

    @property
    def arrays(self) -> Iterator[Any]:
        return (array for value in self.inputs.values() for array in tensors_in(value))

    @property
    def size(self) -> int:
        return sum(array.size for array in self.arrays)

    def laid_out(self, name: str, value: Any) -> Any:
        """A copy of the value of `name`, in the layout that this case gives it."""
        return each_array(value, lambda array: _laid_out(array, self.layouts.get(name, "dense")))

    def __str__(self) -> str:
        def text(name: str, value: Any) -> str:
            if isinstance(value, list):
                return f"[{', '.join(text(name, item) for item in value)}]"
            if not isinstance(value, np.ndarray):
                return repr(value)
            return f"{self.layouts.get(name, '')} {value.dtype}{list(value.shape)}".lstrip()

        arguments = {**self.inputs, **self.attrs}
        return ", ".join(f"{name}={text(name, value)}" for name, value in arguments.items())


def each_array(value: Any, change: Any) -> Any:
    """Applies `change` to an array or to each of a list. None stays."""
    if isinstance(value, list):
        return [change(item) for item in value]
    return None if value is None else change(value)


def repeated(array: Any) -> Any:
    """With its first row in place of the others, so that it can have the layout "broadcast"."""
    return np.broadcast_to(array[:1], array.shape) if array.ndim else array


def _laid_out(array: Any, layout: str) -> Any:
    if layout == "dense" or not array.ndim:
        return np.array(array, order="C")
    if layout == "transposed":
        return np.array(array, order="F")
    if layout == "reversed":
        return np.flip(np.array(np.flip(array), order="C"))
    if layout == "broadcast":
        return repeated(np.array(array, order="C"))
    # Rows with room between them, or for a vector, every other element.
    *outer, last = array.shape
    room = np.zeros((*outer, last + 3) if outer else 2 * last, array.dtype)
    view = room[..., 1 : last + 1] if outer else room[1::2]
    view[...] = array
    return view


def typed_case(spec: Spec, types: Binding, given: Mapping[str, Any]) -> Case:
    """A case from values that a person wrote, which have no dtypes yet."""
    attrs = complete_attrs(spec, {**types, **given})
    types = {name: attrs.get(name, dtype) for name, dtype in types.items()}

    def typed(tensor: Tensor) -> Any:
        value, dtype = given.get(tensor.name), tensor.dtype_in(types)
        if value is None:
            return None
        if tensor.is_list:
            return [np.array(item).astype(dtype, order="C") for item in value]
        return np.array(value).astype(dtype, order="C")

    return Case(types, {tensor.name: typed(tensor) for tensor in spec.inputs}, attrs)
