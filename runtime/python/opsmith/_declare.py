"""The layers that add a variable to the current program, and no op."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from opsmith import _core, initializers
from opsmith._program import current_program
from opsmith._variable import Variable
from opsmith.errors import CheckError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

FirstValue: TypeAlias = "initializers.Initializer | ArrayLike"
"""An initializer, an array of the variable's shape, or one number for every element."""


def _dtype(dtype: DTypeLike) -> np.dtype[Any]:
    if isinstance(dtype, str) and dtype == "bfloat16":
        # Importing it teaches NumPy the name.
        import ml_dtypes  # noqa: F401, PLC0415
    try:
        return np.dtype("no dtype" if dtype is None else dtype)
    except TypeError:
        raise CheckError(f"there is no dtype {dtype!r}") from None


def _shape(name: str, shape: Sequence[int | None]) -> list[int | None]:
    try:
        return [None if dim is None else operator.index(dim) for dim in shape]
    except TypeError:
        raise CheckError(f"the shape of '{name}' is {shape!r}, not a list of integers") from None


def _converted(name: str, value: ArrayLike, dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    """Refuses a conversion that would lose more than precision."""
    try:
        converted = np.asarray(value).astype(dtype)
    except (TypeError, ValueError) as error:
        raise CheckError(f"the first value of '{name}' is not an array: {error}") from None
    if dtype.kind in "biu" and not np.array_equal(converted, value):
        raise CheckError(f"the first value of '{name}' does not fit in {dtype}")
    return converted


def data(
    name: str, shape: Sequence[int | None], dtype: DTypeLike = "float32", lod_level: int = 0
) -> Variable:
    """A variable that is fed to each run. A dim of None may have any size.

    With `lod_level=1` its rows are grouped into sequences, and with 2 those are grouped again.
    Its first dim then counts the rows of all sequences together.
    """
    program = current_program()
    added = program._add_data(name, _shape(name, shape), _dtype(dtype).name, lod_level)
    return Variable(program, added)


def persistent(
    name: str,
    shape: Sequence[int | None],
    dtype: DTypeLike,
    init: FirstValue,
    *,
    is_parameter: bool,
    shared: bool,
    trainable: bool = False,
) -> Variable:
    program, kind, given = current_program(), _dtype(dtype), _shape(name, shape)
    dims = tuple(dim for dim in given if dim is not None and dim >= 0)
    if len(dims) != len(given):
        raise CheckError(f"'{name}' needs a size for each dim, but has the shape {given}")
    if isinstance(init, int | float):
        _converted(name, init, kind)
        init = initializers.constant(init)
    op, first_value = None, object()
    if callable(init):
        op_type, attrs = init(dims)
        op, first_value = _core.get_op(op_type), {**attrs, "shape": dims, "dtype": kind.name}
    else:
        first_value = _converted(name, init, kind)
    added = program._add_persistent(
        name,
        dims,
        kind.name,
        is_parameter=is_parameter,
        shared=shared,
        stop_gradient=not trainable,
        op=op,
        first_value=first_value,
    )
    return Variable(program, added)


def parameter(
    shape: Sequence[int],
    dtype: DTypeLike = "float32",
    *,
    name: str | None = None,
    init: FirstValue | None = None,
    trainable: bool = True,
) -> Variable:
    """A variable that the executor keeps and that optimisers train; by default Xavier-uniform.

    All parameters of one `name` are the same, in every program that an executor runs. One with no
    name belongs to this program and its clones.
    """
    return persistent(
        current_program()._unique_name("parameter") if name is None else name,
        shape,
        dtype,
        initializers.xavier_uniform() if init is None else init,
        is_parameter=True,
        shared=name is not None,
        trainable=trainable,
    )
