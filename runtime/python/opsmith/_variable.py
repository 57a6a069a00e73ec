"""The variables of programs, and their operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from opsmith import _core, ops
from opsmith.errors import SignatureError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from opsmith._program import Program

VariableLike: TypeAlias = "Variable | ArrayLike"
"""Numbers and arrays become constants."""


def _operator(name: str, reflected: bool = False) -> Callable[[Variable, VariableLike], Variable]:
    def method(self: Variable, other: VariableLike) -> Variable:
        if other is None or isinstance(other, str):
            return NotImplemented  # type: ignore[no-any-return]
        layer: Callable[[VariableLike, VariableLike], Variable] = getattr(ops.layers, name)
        return layer(other, self) if reflected else layer(self, other)

    return method


class Variable(_core.Variable):
    """A tensor of a program, which has a value only while that runs.

    Operators append ops, and compare element by element as NumPy's do.
    """

    __slots__ = ()
    # Has `array + variable` call our operator, instead of making an array of variables.
    __array_ufunc__ = None

    @property
    def program(self) -> Program:
        program: Program = self._program
        return program

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def lod(self) -> tuple[Variable, ...]:
        """The variables that hold its sequence offsets, outermost first."""
        return tuple(Variable(self.program, name) for name in self._lod)

    __add__ = _operator("add")
    __radd__ = _operator("add", reflected=True)
    __sub__ = _operator("subtract")
    __rsub__ = _operator("subtract", reflected=True)
    __mul__ = _operator("multiply")
    __rmul__ = _operator("multiply", reflected=True)
    __truediv__ = _operator("divide")
    __rtruediv__ = _operator("divide", reflected=True)
    __floordiv__ = _operator("floor_divide")
    __rfloordiv__ = _operator("floor_divide", reflected=True)
    __mod__ = _operator("remainder")
    __rmod__ = _operator("remainder", reflected=True)
    __pow__ = _operator("power")
    __rpow__ = _operator("power", reflected=True)
    __matmul__ = _operator("matmul")
    __rmatmul__ = _operator("matmul", reflected=True)
    __and__ = _operator("bitwise_and")
    __rand__ = _operator("bitwise_and", reflected=True)
    __or__ = _operator("bitwise_or")
    __ror__ = _operator("bitwise_or", reflected=True)
    __xor__ = _operator("bitwise_xor")
    __rxor__ = _operator("bitwise_xor", reflected=True)
    __lt__ = _operator("less")
    __le__ = _operator("less_equal")
    __gt__ = _operator("greater")
    __ge__ = _operator("greater_equal")
    __eq__ = _operator("equal")  # type: ignore[assignment]
    __ne__ = _operator("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> Variable:
        return ops.layers.negative(self)

    def __abs__(self) -> Variable:
        return ops.layers.abs(self)

    def __invert__(self) -> Variable:
        return ops.layers.invert(self)

    def __bool__(self) -> NoReturn:
        raise SignatureError(
            f"'{self.name}' is neither true nor false until its program runs; choose between "
            "values with layers.where, or tell variables apart by their names"
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise SignatureError(
            f"'{self.name}' has no value until its program runs; pass it to a layer, or fetch it"
        )
