"""The layers that own a block: `StaticRNN` and `While`."""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from opsmith import ops
from opsmith._program import Program, current_program
from opsmith._variable import Variable, VariableLike
from opsmith.errors import CheckError, SignatureError

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

_innermost: ContextVar[_Loop | None] = ContextVar("loop", default=None)
_PLAIN_DTYPES = {"b": "bool", "i": "int64", "f": "float32"}


def _as_variable(program: Program, value: VariableLike, dtype: DTypeLike | None = None) -> Variable:
    """An array becomes a constant of its dtype; Python's numbers, of `dtype` or the usual one."""
    if isinstance(value, Variable):
        return value
    array = np.asarray(value)
    if not hasattr(value, "dtype"):
        if array.dtype.kind not in _PLAIN_DTYPES:
            raise SignatureError(f"a loop takes Variables, arrays and numbers, not {value!r}")
        converted = array.astype(_PLAIN_DTYPES[array.dtype.kind] if dtype is None else dtype)
        if converted.dtype.kind in "biu" and not np.array_equal(converted, array):
            raise CheckError(f"{value!r} does not fit in {converted.dtype}")
        array = converted
    return Variable(program, program._add_constant(array))


class _Loop(abc.ABC):
    """What the two share: a body that is written once, with memories and step outputs."""

    def __init__(self) -> None:
        self._program: Program | None = None
        self._memories: list[str] = []
        self._results: tuple[list[str], list[str]] | None = None

    @abc.abstractmethod
    def _find_program(self) -> Program: ...

    @abc.abstractmethod
    def _close(self, program: Program) -> tuple[list[str], list[str]]: ...

    @contextlib.contextmanager
    def step(self) -> Iterator[Self]:
        """The layers inside it are the body. They may use any variable from outside.

        An exception takes the whole loop out of the program again.
        """
        if self._program is not None:
            raise CheckError(f"a {type(self).__name__} has one body; make a new one for another")
        program = self._program = self._find_program()
        program._open_loop()
        outer = _innermost.set(self)
        try:
            with program:
                yield self
                self._results = self._close(program)
        except BaseException:
            program._cancel_loop()
            raise
        finally:
            _innermost.reset(outer)

    def _inside(self, method: str) -> Program:
        """The program, if this is its innermost open loop."""
        if self._program is None or _innermost.get() is not self:
            raise CheckError(f"call {method} directly inside this loop's `with loop.step():`")
        return self._program

    def _finished(self, what: str) -> tuple[Program, list[str], list[str]]:
        if self._program is None or self._results is None:
            raise CheckError(f"a loop has its {what} only after `with loop.step():` has ended")
        return self._program, *self._results

    def memory(self, init: VariableLike) -> Variable:
        """A value that is `init` in the first step, and then what `update_memory` last gave it."""
        program = self._inside("memory")
        name = program._atomically(lambda: program._add_memory(_as_variable(program, init)))
        self._memories.append(name)
        return Variable(program, name)

    def update_memory(self, memory: Variable, value: VariableLike) -> None:
        """Gives a memory its value for the next step, which has the same dtype and shape."""
        program = self._inside("update_memory")
        if not isinstance(memory, Variable):
            raise SignatureError("update_memory takes the memory first, and then its next value")
        program._atomically(
            lambda: program._update_memory(memory, _as_variable(program, value, memory.dtype))
        )

    def step_output(self, *values: VariableLike) -> None:
        """Keeps each value from every step, for `outputs`."""
        program = self._inside("step_output")
        for value in values:
            program._add_step_output(_as_variable(program, value))

    @property
    def outputs(self) -> tuple[Variable, ...]:
        """For each step output, its values along a new first axis."""
        program, _, stacked = self._finished("outputs")
        return tuple(Variable(program, name) for name in stacked)

    def __call__(self) -> Variable | tuple[Variable, ...]:
        """The only one of `outputs`, or else all."""
        outputs = self.outputs
        return outputs[0] if len(outputs) == 1 else outputs

    def final(self, memory: Variable) -> Variable:
        """The value of a memory after the last step; its first value if there were no steps."""
        program, finals, _ = self._finished("final values")
        if not isinstance(memory, Variable) or memory.name not in self._memories:
            raise CheckError("final takes a variable that this loop's `memory` returned")
        return Variable(program, finals[self._memories.index(memory.name)])


class StaticRNN(_Loop):
    """Runs its body once for each index of the first axis of its step inputs, which is time.

        rnn = layers.StaticRNN()
        with rnn.step():
            word = rnn.step_input(words)    # [time, batch, 8] gives [batch, 8]
            state = rnn.memory(shape=[32])  # Zeros, [batch, 32]
            new = layers.fc([word, state], 32, act="tanh")
            rnn.update_memory(state, new)
            rnn.step_output(new)
        (states,), last = rnn.outputs, rnn.final(state)

    With `reverse` it starts at the last index. Each step output stays at the index of its step.
    """

    def __init__(self, *, reverse: bool = False) -> None:
        super().__init__()
        self._reverse = reverse
        self._sequences: list[Variable] = []

    def _find_program(self) -> Program:
        return current_program()

    def _close(self, program: Program) -> tuple[list[str], list[str]]:
        return program._close_static_rnn(bool(self._reverse))

    def step_input(self, sequence: VariableLike) -> Variable:
        """`sequence[t]` in step t."""
        program = self._inside("step_input")
        outer = _as_variable(program, sequence)
        step = Variable(program, program._add_step_input(outer))
        self._sequences.append(outer)
        return step

    def memory(
        self,
        init: VariableLike | None = None,
        *,
        shape: Sequence[int] | None = None,
        value: float = 0,
        dtype: DTypeLike | None = None,
    ) -> Variable:
        """A value that is `init` in the first step, and then what `update_memory` last gave it.

        Given `shape` instead, it starts full of `value`, as `[batch, *shape]`. The batch is axis 1
        of the first step input. The dtype is by default that of the first floating one, or float32.
        """
        program = self._inside("memory")
        if (init is None) == (shape is None):
            raise SignatureError("memory takes either `init` or `shape`")
        if shape is None:
            return super().memory(init)  # type: ignore[arg-type]
        if not self._sequences or self._sequences[0].ndim < 2:
            raise CheckError("memory(shape=...) must come after a step_input of [time, batch, ...]")
        floats = (x.dtype for x in self._sequences if "float" in x.dtype.name)
        kind = next(floats, "float32") if dtype is None else dtype
        return super().memory(
            program._before_loop(
                lambda: ops.layers.fill_batch(self._sequences[0], shape, value, 1, kind)
            )
        )


class While(_Loop):
    """Runs its body for as long as a condition, a single bool, holds. It may not run at all.

        loop = layers.While(x < 100)
        with loop.step():
            y = loop.memory(x)
            loop.update_memory(y, doubled := y * 2)
            loop.update_condition(doubled < 100)
        result = loop.final(y)

    `while_loop` makes the same from two functions.
    """

    def __init__(self, condition: VariableLike) -> None:
        super().__init__()
        self._first = condition
        self._next: Variable | None = None

    def _find_program(self) -> Program:
        return current_program([self._first])

    def _close(self, program: Program) -> tuple[list[str], list[str]]:
        if self._next is None:
            raise CheckError("this While would never end: call update_condition in its body")
        return program._close_while(_as_variable(program, self._first), self._next)

    def update_condition(self, condition: VariableLike) -> None:
        """Says whether another step follows this one."""
        program = self._inside("update_condition")
        if self._next is not None:
            raise CheckError("the condition of a While is updated twice")
        self._next = _as_variable(program, condition)


def while_loop(
    condition: Callable[..., VariableLike],
    body: Callable[..., VariableLike | Sequence[VariableLike]],
    values: Sequence[VariableLike],
) -> tuple[Variable, ...]:
    """A `While` that does `while condition(*values): values = body(*values)`, and gives `values`.

    `condition` is called twice, so any parameters that it makes need a `name`.
    """
    if not isinstance(values, list | tuple):
        raise SignatureError("while_loop takes its values as a list, like [x]")
    program = current_program([values])

    def build() -> tuple[Variable, ...]:
        first = [_as_variable(program, value) for value in values]
        with While(condition(*first)).step() as loop:
            memories = [loop.memory(value) for value in first]
            returned = body(*memories)
            results: Sequence[Any] = returned if isinstance(returned, list | tuple) else [returned]
            if len(results) != len(memories):
                raise CheckError(f"the body takes {len(memories)} values, but gives {len(results)}")
            pairs = zip(memories, results, strict=True)
            updated = [_as_variable(program, new, old.dtype) for old, new in pairs]
            for memory, value in zip(memories, updated, strict=True):
                loop.update_memory(memory, value)
            loop.update_condition(condition(*updated))
        return tuple(map(loop.final, memories))

    with program:
        finals: tuple[Variable, ...] = program._atomically(build)
    return finals
