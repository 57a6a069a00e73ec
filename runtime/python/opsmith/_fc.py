"""The fully connected layer."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from opsmith import initializers, ops
from opsmith._declare import FirstValue, persistent
from opsmith._program import current_program
from opsmith._variable import Variable
from opsmith.errors import CheckError, SignatureError

_Activation = Callable[[Variable], Variable]


def _flatten(x: Variable, leading: int) -> Variable:
    """Joins the dims that follow the leading ones."""
    if not 0 <= leading < x.ndim:
        raise CheckError(f"fc: num_flatten_dims is {leading}, but must be below the rank of {x!r}")
    kept, joined = x.shape[:leading], [dim for dim in x.shape[leading:] if dim is not None]
    if leading + len(joined) != x.ndim:
        raise CheckError(f"fc: the weight needs the sizes of all but {leading} dims of {x!r}")
    if len(joined) == 1:
        return x
    if kept.count(None) > 1:
        raise CheckError(f"fc: {x!r} can be flattened only if at most one dim is unknown")
    return ops.layers.reshape(x, [*(-1 if dim is None else dim for dim in kept), math.prod(joined)])


def _activation(act: str | _Activation | None) -> _Activation:
    if not isinstance(act, str):
        return act or (lambda x: x)
    try:
        layer: _Activation = getattr(ops.layers, act)
    except AttributeError as error:
        raise CheckError(f"fc: act must name an op, but {error}") from None
    return layer


def fc(
    input: Variable | Sequence[Variable],  # noqa: A002
    size: int,
    num_flatten_dims: int = 1,
    act: str | _Activation | None = None,
    *,
    name: str | None = None,
    bias: bool = True,
    weight_init: FirstValue | None = None,
    bias_init: FirstValue = 0,
) -> Variable:
    """`act(input @ weight + bias)`, with `size` outputs. A list has a weight each, and is summed.

    The first `num_flatten_dims` dims of an input are kept, and the rest are flattened into one.
    The parameters are "<name>.weight" ("<name>.weight0", ... for a list) and "<name>.bias", so
    layers of one `name` share them. Weights are Xavier-uniform unless `weight_init` is given.
    """
    inputs = list(input) if isinstance(input, Sequence) else [input]
    if not inputs or not all(isinstance(x, Variable) for x in inputs):
        raise SignatureError("fc: input must be a Variable, or a list of at least one")
    program = current_program(inputs)
    stem = program._unique_name("fc") if name is None else name
    weights = initializers.xavier_uniform() if weight_init is None else weight_init

    def parameter(role: str, shape: list[int | None], x: Variable, init: FirstValue) -> Variable:
        shared = name is not None
        return persistent(
            f"{stem}.{role}", shape, x.dtype, init, is_parameter=True, shared=shared, trainable=True
        )

    def project(x: Variable, suffix: int | str) -> Variable:
        x = _flatten(x, num_flatten_dims)
        return x @ parameter(f"weight{suffix}", [x.shape[-1], size], x, weights)

    def build() -> Variable:
        terms = [project(x, i if len(inputs) > 1 else "") for i, x in enumerate(inputs)]
        out = ops.layers.sums(terms) if len(terms) > 1 else terms[0]
        return _activation(act)(out + parameter("bias", [size], out, bias_init) if bias else out)

    with program:
        result: Variable = program._atomically(build)
    return result
