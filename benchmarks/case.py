"""One thing to time, and the arrays that every engine gets for it."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from opsmith.bench.agreement import TOLERANCES, Agreement
from opsmith.bench.call import Call, Shape, describe, normal
from opsmith.bench.limits import Cost
from opsmith.bench.timing import Work

LEARNING_RATE = 1e-3
RANDOM = ("dropout", "uniform_random", "gaussian_random")

_MODULES = {"custom_op": "torch", "opsmith.c++": "cpp", "opsmith.c++ typed": "cpp"}
"""Any other engine's is named after its first word."""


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
        return describe(self.op, self.shapes[:2], self.attrs, self.dtype, self.with_backward)

    @property
    def agreement(self) -> Agreement:
        if (self.group, self.op) == ("formulas", "cross_entropy") and self.dtype == "float32":
            return Agreement(
                1e-3
            )  # Over so long a row, torch.compile strays that far from float64.
        return Agreement(
            TOLERANCES[self.dtype],
            # A quantised value may fall on either side of a half.
            outliers=0.01 * (self.op == "quantize_per_token"),
            is_random=self.op in RANDOM,
            # The second loss shows the gradients and the update too.
            calls=2 if self.group == "training" else 1,
        )

    def prepare(self, engine: str) -> Work:
        module = importlib.import_module(f"with_{_MODULES.get(engine, engine.partition('.')[0])}")
        work: Work = module.prepare(self, engine)
        return work

    def cost(self) -> Cost | None:
        cost: Cost | None = importlib.import_module("costs").cost_of(self)
        return cost

    def resized(self, change: Callable[[int], int]) -> Case:
        """For a case whose dims are tied only by being equal to each other, or to `groups`."""
        attrs = {name: change(x) if name == "groups" else x for name, x in self.attrs.items()}
        return replace(self, shapes=tuple(tuple(map(change, s)) for s in self.shapes), attrs=attrs)

    @property
    def differentiable(self) -> list[bool]:
        """Whether a backward case takes the gradient of each input."""
        return [kind in "xwpu" for kind in self.kinds.ljust(len(self.shapes), "x")]

    def arrays(self) -> list[Any]:
        kinds = self.kinds.ljust(len(self.shapes), "x")
        return [self._draw(i, kinds[i], shape) for i, shape in enumerate(self.shapes)]

    def call(self) -> Call:
        return Call(self.arrays(), self.attrs, self.differentiable if self.with_backward else ())

    def _draw(self, stream: int, kind: str, shape: Shape) -> Any:
        rng = np.random.default_rng(stream)

        def floats(draw: Any, scale: float = 1, low: float = 0) -> Any:
            return np.asarray(draw(shape, np.float32) * scale + low).astype(self.dtype)

        match kind:
            case "x":
                return normal(shape, self.dtype, stream)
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
