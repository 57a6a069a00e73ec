"""Optimisers, which append their steps to a program so that each run of it trains."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from opsmith import ops
from opsmith._declare import persistent
from opsmith._program import current_program, gradients
from opsmith._variable import Variable
from opsmith.errors import CheckError

__all__ = ["SGD", "Adam", "Momentum", "Optimizer"]


@dataclass(frozen=True, eq=False)
class Optimizer(abc.ABC):
    learning_rate: float | Variable
    """For a schedule, make it a float32 scalar that is fed or computed."""

    def __post_init__(self) -> None:
        if not isinstance(self.learning_rate, Variable) and not self.learning_rate >= 0:
            raise CheckError(f"the learning rate is {self.learning_rate}, but must be at least 0")

    def minimize(
        self,
        loss: Variable,
        parameters: Iterable[Variable] | None = None,
        *,
        no_grad: Iterable[Variable] = (),
    ) -> list[tuple[Variable, Variable]]:
        """Appends the gradients of `loss`, and a step for each parameter that it depends on.

        Returns each of those parameters with its gradient.
        """
        program = current_program([loss])
        given = program.parameters() if parameters is None else parameters
        distinct = list({parameter.name: parameter for parameter in given}.values())

        def build() -> list[tuple[Variable, Variable]]:
            found = zip(distinct, gradients(loss, distinct, no_grad=no_grad), strict=True)
            pairs = [(parameter, grad) for parameter, grad in found if grad is not None]
            if not pairs:
                raise CheckError(f"the loss '{loss.name}' depends on no trainable parameter")
            self.apply(pairs)
            return pairs

        result: list[tuple[Variable, Variable]] = program._atomically(build)
        return result

    def apply(self, pairs: Sequence[tuple[Variable, Variable]]) -> None:
        """Appends a step for each (parameter, gradient), such as gradients that were clipped."""
        rate = self.learning_rate
        rate = rate if isinstance(rate, Variable) else float(rate)
        with current_program(pairs) as program:
            program._atomically(lambda: [self._step(*pair, rate) for pair in pairs])

    @abc.abstractmethod
    def _step(self, parameter: Variable, gradient: Variable, rate: float | Variable) -> object: ...


def _state(
    parameter: Variable, role: str, shape: Sequence[int | None] | None = None, dtype: str = ""
) -> Variable:
    """Zeros that an optimiser keeps for a parameter: by default one for each of its elements."""
    wide = "float64" if parameter.dtype.name == "float64" else "float32"
    name, dims = f"{parameter.name}@{role}", parameter.shape if shape is None else shape
    return persistent(name, dims, dtype or wide, 0, is_parameter=False, shared=False)


class SGD(Optimizer):
    """Plain gradient descent."""

    def _step(self, parameter: Variable, gradient: Variable, rate: float | Variable) -> None:
        ops.layers.sgd(parameter, gradient, rate)


@dataclass(frozen=True, eq=False)
class Momentum(Optimizer):
    """Gradient descent with momentum, as in PyTorch's SGD."""

    momentum: float = 0.9
    nesterov: bool = False

    def _step(self, parameter: Variable, gradient: Variable, rate: float | Variable) -> None:
        velocity = _state(parameter, "VELOCITY")
        ops.layers.momentum(parameter, gradient, velocity, rate, self.momentum, self.nesterov)


@dataclass(frozen=True, eq=False)
class Adam(Optimizer):
    """Adam, with PyTorch's defaults and bias correction."""

    learning_rate: float | Variable = 1e-3
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8

    def _step(self, parameter: Variable, gradient: Variable, rate: float | Variable) -> None:
        mean, square = _state(parameter, "MEAN"), _state(parameter, "SQUARE")
        step = _state(parameter, "STEP", [], "int64")
        ops.layers.adam(
            parameter, gradient, mean, square, step, rate, self.beta1, self.beta2, self.eps
        )
