"""The layers that own parameters."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from opsmith import initializers, ops
from opsmith._declare import FirstValue, persistent
from opsmith._program import current_program
from opsmith._variable import Variable
from opsmith.errors import CheckError, SignatureError

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

_Activation = Callable[[Variable], Variable]


class _Layer:
    """One call of a layer, which names its variables and adds either all or nothing."""

    def __init__(self, kind: str, inputs: Sequence[Any], name: str | None) -> None:
        for x in inputs:
            if not isinstance(x, Variable):
                raise SignatureError(f"{kind}: input must be a Variable, not {type(x).__name__}")
        self._kind = kind
        self._program = current_program(inputs)
        self._stem = self._program._unique_name(kind) if name is None else name
        self._is_shared = name is not None

    def sizes(self, argument: str, value: Any, count: int = 1, repeats: bool = True) -> list[int]:
        """`count` sizes. If it `repeats`, one value may stand for all."""
        is_list = count > 1 and isinstance(value, Sequence)
        items = value if is_list else [value] * (count if repeats else 1)
        try:
            sizes = [operator.index(item) for item in items]
        except TypeError:
            sizes = []
        if len(sizes) != count:
            wanted = "an int" if count == 1 else f"{'an int or ' * repeats}{count} ints"
            hint = f"; for parameters of your own, use opsmith.ops.layers.{self._kind}"
            hint *= isinstance(value, Variable) and self._kind in ops.__all__
            raise SignatureError(f"{self._kind}: {argument} must be {wanted}, not {value!r}{hint}")
        return sizes

    def known_dim(self, x: Variable, axis: int, ranks: range) -> int:
        if x.ndim not in ranks:
            wanted = f"{ranks[0]} to {ranks[-1]}" if len(ranks) > 1 else ranks[0]
            raise CheckError(f"{self._kind}: input must have {wanted} dims, but is {x!r}")
        if (dim := x.shape[axis]) is None:
            raise CheckError(f"{self._kind}: the parameters need the size of axis {axis} of {x!r}")
        return dim

    def variable(
        self,
        role: str,
        shape: Sequence[int],
        dtype: DTypeLike,
        init: FirstValue | None,
        *,
        is_trained: bool = True,
    ) -> Variable:
        return persistent(
            f"{self._stem}.{role}",
            shape,
            dtype,
            initializers.xavier_uniform() if init is None else init,
            is_parameter=is_trained,
            shared=self._is_shared,
            trainable=is_trained,
        )

    def add(self, build: Callable[[], Variable], act: str | _Activation | None = None) -> Variable:
        try:
            activate = getattr(ops.layers, act) if isinstance(act, str) else act or (lambda x: x)
        except AttributeError as error:
            raise CheckError(f"{self._kind}: act must name an op, but {error}") from None
        with self._program:
            result: Variable = self._program._atomically(lambda: activate(build()))
        return result


def _flattened_size(x: Variable, leading: int) -> int:
    if not 0 <= leading < x.ndim:
        raise CheckError(f"fc: num_flatten_dims is {leading}, but must be below the rank of {x!r}")
    joined = [dim for dim in x.shape[leading:] if dim is not None]
    if leading + len(joined) != x.ndim:
        raise CheckError(f"fc: the weight needs the sizes of all but {leading} dims of {x!r}")
    return math.prod(joined)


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
    if not inputs:
        raise SignatureError("fc: input must be a Variable, or a list of at least one")
    layer = _Layer("fc", inputs, name)
    outputs = layer.sizes("size", size)

    def project(x: Variable, suffix: int | str) -> Variable:
        shape = [_flattened_size(x, num_flatten_dims), *outputs]
        weight = layer.variable(f"weight{suffix}", shape, x.dtype, weight_init)
        is_flat = x.ndim == num_flatten_dims + 1
        return x @ weight if is_flat else ops.layers.mul(x, weight, num_flatten_dims)

    def build() -> Variable:
        terms = [project(x, i if len(inputs) > 1 else "") for i, x in enumerate(inputs)]
        out = ops.layers.sums(terms) if len(terms) > 1 else terms[0]
        return out + layer.variable("bias", outputs, out.dtype, bias_init) if bias else out

    return layer.add(build, act)


def conv2d(
    input: Variable,  # noqa: A002
    num_filters: int,
    filter_size: int | Sequence[int],
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    act: str | _Activation | None = None,
    *,
    name: str | None = None,
    bias: bool = True,
    weight_init: FirstValue | None = None,
    bias_init: FirstValue = 0,
) -> Variable:
    """Convolves NCHW images with `num_filters` filters of its own, adds a bias, and applies `act`.

    The parameters are "<name>.weight", of shape `[num_filters, C // groups, *filter_size]`, and
    "<name>.bias". The weight is Xavier-uniform unless `weight_init` is given.
    """
    layer = _Layer("conv2d", [input], name)
    filters = layer.sizes("num_filters", num_filters)
    window = layer.sizes("filter_size", filter_size, 2)
    channels = layer.known_dim(input, 1, range(4, 5))
    if layer.sizes("groups", groups)[0] < 1:
        raise CheckError(f"conv2d: groups is {groups}, but must be at least 1")

    def build() -> Variable:
        shape = [*filters, channels // groups, *window]
        weight = layer.variable("weight", shape, input.dtype, weight_init)
        shift = layer.variable("bias", filters, input.dtype, bias_init) if bias else None
        return ops.layers.conv2d(input, weight, shift, stride, padding, dilation, groups)

    return layer.add(build, act)


def batch_norm(
    input: Variable,  # noqa: A002
    act: str | _Activation | None = None,
    *,
    training: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
    channels_last: bool = False,
    name: str | None = None,
    weight_init: FirstValue = 1,
    bias_init: FirstValue = 0,
) -> Variable:
    """Normalises each channel by the statistics of the batch, scales, shifts, and applies `act`.

    The parameters are "<name>.weight" and "<name>.bias". Each run moves "<name>.running_mean" and
    "<name>.running_var" by the share `momentum` towards the batch's. A clone for inference, like
    `training=False`, normalises by those instead and leaves them as they are.
    """
    layer = _Layer("batch_norm", [input], name)
    if isinstance(act, Variable):
        raise SignatureError("batch_norm: for variables of your own, use opsmith.ops.layers")
    shape = [layer.known_dim(input, -1 if channels_last else 1, range(2, 6))]
    wide = "float64" if input.dtype.name == "float64" else "float32"

    def build() -> Variable:
        return ops.layers.batch_norm(
            input,
            layer.variable("running_mean", shape, wide, 0, is_trained=False),
            layer.variable("running_var", shape, wide, 1, is_trained=False),
            layer.variable("weight", shape, input.dtype, weight_init),
            layer.variable("bias", shape, input.dtype, bias_init),
            training,
            momentum,
            eps,
            channels_last,
        )

    return layer.add(build, act)


def embedding(
    input: Variable,  # noqa: A002
    size: Sequence[int],
    dtype: DTypeLike = "float32",
    *,
    name: str | None = None,
    weight_init: FirstValue | None = None,
) -> Variable:
    """Looks up each id in a table of its own, whose shape is `size`: the ids, then the features.

    The table is "<name>.weight". It is standard normal unless `weight_init` is given.
    """
    layer = _Layer("embedding", [input], name)
    shape = layer.sizes("size", size, 2, repeats=False)
    init = initializers.normal() if weight_init is None else weight_init
    return layer.add(
        lambda: ops.layers.embedding(input, layer.variable("weight", shape, dtype, init))
    )


def sequence_conv(
    input: Variable,  # noqa: A002
    num_filters: int,
    length: int = 3,
    start: int | None = None,
    act: str | _Activation | None = None,
    *,
    trainable_padding: bool = False,
    name: str | None = None,
    bias: bool = True,
    weight_init: FirstValue | None = None,
    bias_init: FirstValue = 0,
) -> Variable:
    """Applies an `fc` to the rows `t + start` to `t + start + length - 1`, for each row `t`.

    `start` defaults to `-(length // 2)`. The parameters are "<name>.weight", of shape
    `[length * D, num_filters]`, and "<name>.bias". Rows outside `t`'s sequence are zeros, or
    with `trainable_padding` those of "<name>.padding", which starts as zeros.
    """
    layer = _Layer("sequence_conv", [input], name)
    filters = layer.sizes("num_filters", num_filters)
    features = layer.known_dim(input, 1, range(2, 3))
    if layer.sizes("length", length)[0] < 1:
        raise CheckError(f"sequence_conv: length is {length}, but must be at least 1")
    first = -(length // 2) if start is None else layer.sizes("start", start)[0]
    outside = [max(0, -first) + max(0, first + length - 1), features]

    def build() -> Variable:
        weight = layer.variable("weight", [length * features, *filters], input.dtype, weight_init)
        padding = layer.variable("padding", outside, input.dtype, 0) if trainable_padding else None
        out = ops.layers.sequence_conv(
            input, filter=weight, padding=padding, length=length, start=start
        )
        return out + layer.variable("bias", filters, input.dtype, bias_init) if bias else out

    return layer.add(build, act)
