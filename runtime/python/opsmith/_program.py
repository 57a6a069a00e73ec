"""Programs, and the appending of ops and gradients to them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self

from opsmith import _core
from opsmith._core import Executor
from opsmith._variable import Variable
from opsmith.errors import CheckError, SignatureError

if TYPE_CHECKING:
    from opsmith._draw import Drawing

__all__ = ["Executor", "Program", "append", "current_program", "gradients"]

_entered: ContextVar[tuple[Program, ...]] = ContextVar("programs", default=())
"""Innermost last. Each thread and each asyncio task has its own."""


class Program(_core.Program):
    """A list of ops on named variables. Layers append to it inside `with program:`.

    Its initializers and random ops draw from `seed`, or else from `opsmith.seed`.
    """

    def __enter__(self) -> Self:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *error: object) -> None:
        _entered.set(_entered.get()[:-1])

    @contextlib.contextmanager
    def block(self) -> Iterator[None]:
        """Gathers the ops that are appended inside it into one net."""
        self._open_block()
        try:
            with self:
                yield
        finally:
            self._close_block()

    def variable(self, name: str) -> Variable:
        return Variable(self, name)

    def parameters(self) -> list[Variable]:
        """In the order that they were made."""
        return [Variable(self, name) for name in self._names("parameter")]

    def clone(self, *, for_inference: bool = False) -> Program:
        """A copy that shares this program's parameters, and takes its variables as its own.

        One for inference lacks the gradients, the optimiser's steps, and all that depends on them.
        """
        clone = Program(seed=0)
        clone._become_clone(self, for_inference)
        return clone

    def draw(self) -> Drawing:
        """A graph of its ops and variables, which is also how a notebook shows the program."""
        from opsmith._draw import draw  # noqa: PLC0415

        return draw(self)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return self.draw()._repr_mimebundle_(**options)

    def to_bytes(self) -> bytes:
        """A ProgramDesc of framework.proto. The values of parameters are not part of it."""
        return self._serialize()

    @staticmethod
    def from_bytes(data: bytes) -> Program:
        program = Program(seed=0)
        program._become_parsed(bytes(data))
        return program


def current_program(arguments: Iterable[Any] = ()) -> Program:
    """That of the innermost `with`, or else that of the first variable among the arguments."""
    if entered := _entered.get():
        return entered[-1]
    for argument in arguments:
        for item in argument if isinstance(argument, list | tuple) else [argument]:
            if isinstance(item, Variable):
                return item.program
    raise CheckError("there is no program to add to; call layers inside `with opsmith.Program():`")


def append(op: _core.Op, arguments: dict[str, Any]) -> Any:
    """Appends an op, and returns its outputs as the array function would."""
    program = current_program(arguments.values())

    def wrap(names: str | list[str] | None) -> Variable | list[Variable] | None:
        if isinstance(names, list):
            return [Variable(program, name) for name in names]
        return None if names is None else Variable(program, names)

    results = tuple(map(wrap, program._append(op, arguments)))
    return results if len(results) > 1 else results[0] if results else None


def gradients(
    loss: Variable,
    inputs: Iterable[Variable],
    *,
    no_grad: Iterable[Variable] = (),
    loss_grad: Variable | None = None,
) -> tuple[Variable | None, ...]:
    """Appends the gradient of `loss` for each input. It is None if the loss does not depend on it.

    The variables in `no_grad` count as constants. The loss must have one element, unless
    `loss_grad` gives its own gradient.
    """
    if isinstance(inputs, Variable) or isinstance(no_grad, Variable):
        raise SignatureError("gradients takes its inputs and no_grad as lists, like [x]")
    wanted, stopped = list(inputs), list(no_grad)
    for given in (loss, *wanted, *stopped, *([] if loss_grad is None else [loss_grad])):
        if not isinstance(given, Variable):
            raise SignatureError(f"gradients takes Variables, not {type(given).__name__}")
    program = current_program([loss])
    names = program._gradients(loss, [*wanted], [*stopped], loss_grad)
    return tuple(Variable(program, name) if name else None for name in names)
