"""One thing to time, and the arrays that every engine gets for it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import ml_dtypes  # noqa: F401  (It teaches NumPy the name "bfloat16".)
import numpy as np

Shape: TypeAlias = tuple[int, ...]
Work: TypeAlias = Callable[[], Any]
"""One timed call. It gives arrays, in any nesting, for the engines to be compared on."""

LEARNING_RATE = 1e-3


@dataclass(frozen=True)
class Case:
    group: str
    op: str
    shapes: tuple[Shape, ...]
    dtype: str = "float32"
    with_backward: bool = False
    attrs: dict[str, Any] = field(default_factory=dict, hash=False)
    """Under opsmith's names, which every engine's table takes."""
    kinds: str = ""
    """A letter of `_draw` for each input. Those that it leaves out are "x"."""

    @property
    def name(self) -> str:
        shown = ("×".join(map(str, shape)) for shape in self.shapes[:2] if shape)  # noqa: RUF001
        attrs = (f"{name}={value}".replace(" ", "") for name, value in self.attrs.items())
        dtype = "" if self.dtype == "float32" else self.dtype
        words = [self.op, ", ".join(dict.fromkeys(shown)), *attrs, dtype]
        return " ".join(filter(None, words)) + " + backward" * self.with_backward

    @property
    def differentiable(self) -> list[bool]:
        """Whether a backward case takes the gradient of each input."""
        return [kind in "xwpu" for kind in self.kinds.ljust(len(self.shapes), "x")]

    def arrays(self) -> list[Any]:
        rng = np.random.default_rng(0)
        kinds = self.kinds.ljust(len(self.shapes), "x")
        return [self._draw(rng, *pair) for pair in zip(kinds, self.shapes, strict=False)]

    def upstream(self, shape: Shape) -> Any:
        return np.random.default_rng(1).standard_normal(shape, np.float32).astype(self.dtype)

    def _draw(self, rng: np.random.Generator, kind: str, shape: Shape) -> Any:
        def floats(draw: Any, scale: float = 1, low: float = 0) -> Any:
            return np.asarray(draw(shape, np.float32) * scale + low).astype(self.dtype)

        match kind:
            case "x":
                return floats(rng.standard_normal)
            case "w":  # The weight of a layer: [from, to], or [to, from, height, width].
                fan_in = shape[0] if len(shape) <= 2 else math.prod(shape[1:])
                return floats(rng.standard_normal, fan_in**-0.5)
            case "p":  # Positive.
                return floats(rng.random, low=0.5)
            case "u":  # A probability.
                return floats(rng.random, 0.98, 0.01)
            case "s":  # The state of an optimiser or a norm.
                return rng.random(shape, np.float32) + 0.5
            case "l":
                return np.full(shape, LEARNING_RATE, np.float32)
            case "0":
                return np.zeros(shape, np.int64)
            case "i":
                return rng.integers(-(2**31), 2**31, shape, np.int32)
            case "b":  # The larger half is true.
                return rng.permutation(np.arange(math.prod(shape)) % 2 == 0).reshape(shape)
            case "c":  # A column of the first input.
                return rng.integers(0, self.shapes[0][-1], shape)
            case "r":  # A row of the last input.
                return rng.integers(0, self.shapes[-1][0], shape)
            case "o":  # Offsets that cut the first input's rows into sequences, none empty.
                rows = self.shapes[0][0]
                cuts = rng.choice(rows - 1, shape[0] - 2, replace=False) + 1
                return np.array([0, *sorted(cuts), rows])
        raise ValueError(f"{self.name}: there is no kind of input '{kind}'")


def flatten(results: Any) -> list[Any]:
    """The arrays among the results of a call."""
    if isinstance(results, tuple | list):
        return [array for item in results for array in flatten(item)]
    return [] if results is None else [results]
