"""The frozen model of an op. It knows nothing of C++ or of YAML."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

from opsmith_codegen.diagnostics import Position
from opsmith_codegen.dtypes import DTYPES, FLOATING, accumulator
from opsmith_codegen.sizes import build
from opsmith_codegen.sizes.expr import Expr
from opsmith_codegen.snippet import Snippet

DEVICES = ("cpu", "cuda")
MAX_RANK = 16
MAX_TYPES = 8
MAX_SLOTS = 64

Constant: TypeAlias = "bool | int | float | str | tuple[Constant, ...] | None"
Binding: TypeAlias = Mapping[str, str]
"""A dtype for each type variable: what selects one kernel."""


@dataclass(frozen=True)
class TypeVariable:
    """An entry of `types`, or a dtype attr."""

    name: str
    dtypes: tuple[str, ...]
    position: Position


@dataclass(frozen=True)
class ShapeItem:
    text: str
    starred: bool
    value: Expr | None
    """None for `...`."""
    binds: bool = False
    """Whether `value` is a dim's bare name, which an input's shape gives its value."""


def shape_value(shape: tuple[ShapeItem, ...]) -> Expr:
    """A signature with no `...`, as a list."""
    values = ((item.starred, item.value) for item in shape if item.value)
    return build.join(value if starred else build.list_of([value]) for starred, value in values)


@dataclass(frozen=True)
class Check:
    condition: Expr
    text: str
    position: Position
    message: str | None = None


@dataclass(frozen=True)
class Values:
    """A condition on every element of an input, where it has one of `dtypes`."""

    condition: Snippet
    message: str | None = None
    dtypes: tuple[str, ...] = DTYPES


@dataclass(frozen=True)
class Tensor:
    name: str
    position: Position
    dtype: str
    """A dtype, or the name of a type variable."""
    shape: tuple[ShapeItem, ...] | None = None
    each: Expr | None = None
    """For a list output: the list of its tensors' shapes."""
    accumulator: bool = False
    optional: bool = False
    is_list: bool = False
    doc: str = ""
    mutable: bool = False
    strided: bool = False
    random: bool = False
    intermediate: bool = False
    differentiable: bool = True
    on_request: bool = False
    when: Expr | None = None
    values: Values | None = None
    sample: tuple[float, float] | None = None
    offsets_of: str | None = None
    """The input, or for an output the output, whose sequence offsets these are."""
    lod: str | None = None
    view_of: str | None = None

    def dtype_in(self, binding: Binding) -> str:
        dtype = binding.get(self.dtype, self.dtype)
        return accumulator(dtype) if self.accumulator else dtype

    @property
    def shape_text(self) -> str | None:
        if self.shape is None:
            return None
        return f"[{', '.join(item.text for item in self.shape)}]"

    @property
    def type_text(self) -> str:
        text = (f"acc({self.dtype})" if self.accumulator else self.dtype) + (self.shape_text or "")
        text = f"list[{text}]" if self.is_list else text
        return f"{text} | None" if self.optional else text


AttrKind: TypeAlias = Literal[
    "int", "float", "scalar", "bool", "str", "dtype", "block", "enum", "axis"
]


@dataclass(frozen=True)
class Attr:
    name: str
    position: Position
    type_text: str
    kind: AttrKind
    is_list: bool = False
    length: int = 0
    optional: bool = False
    choices: tuple[str, ...] = ()
    """The names that an enum or a dtype may take."""
    axis_of: Expr | None = None
    has_default: bool = False
    default: Constant = None
    doc: str = ""


@dataclass(frozen=True)
class Gradient:
    exists: bool = True
    rules: Mapping[str, Snippet | None] = field(default_factory=dict)
    """The formula for an input's gradient; None where it has none."""
    devices: tuple[str, ...] = ()
    """Those with a handwritten kernel."""
    saves: tuple[str, ...] = ()
    order: int = 1


@dataclass(frozen=True)
class Example:
    position: Position
    inputs: Mapping[str, Constant]
    attrs: Mapping[str, Constant]
    outputs: Mapping[str, Constant]


@dataclass(frozen=True)
class Tolerance:
    rtol: float
    atol: float
    reason: str


@dataclass(frozen=True, eq=False)
class Spec:
    name: str
    position: Position
    doc: str
    version: int
    types: tuple[TypeVariable, ...]
    inputs: tuple[Tensor, ...]
    attrs: tuple[Attr, ...]
    outputs: tuple[Tensor, ...]
    symbols: Mapping[str, Expr]
    """What each input, attr, dim and `let` means in a size expression."""
    checks: tuple[Check, ...] = ()
    dynamic: Mapping[Expr, Expr] = field(default_factory=dict)
    """The bound of each dim that the kernel decides."""
    formula: Snippet | None = None
    kernels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The dtypes that the handwritten kernel of each device covers."""
    primitive: str | None = None
    cost: int = 1
    """Of an elementwise primitive: its time per element, counting `add` as 1."""
    grad: Gradient = Gradient()
    examples: tuple[Example, ...] = ()
    tolerances: Mapping[str, Tolerance] = field(default_factory=dict)

    @cached_property
    def bindings(self) -> tuple[Binding, ...]:
        names = [variable.name for variable in self.types]
        choices = itertools.product(*(variable.dtypes for variable in self.types))
        return tuple(dict(zip(names, dtypes, strict=True)) for dtypes in choices)

    @cached_property
    def tensors(self) -> Mapping[str, Tensor]:
        return {tensor.name: tensor for tensor in self.inputs + self.outputs}

    @property
    def visible_outputs(self) -> tuple[Tensor, ...]:
        return tuple(output for output in self.outputs if not output.intermediate)

    @property
    def results(self) -> tuple[Tensor, ...]:
        """All that the op writes."""
        return self.outputs + tuple(tensor for tensor in self.inputs if tensor.mutable)

    def dynamic_axes(self, output: Tensor) -> list[tuple[Expr, Expr]]:
        """Each dynamic dim in an output's shape, after its axis."""
        shape = output.shape or ()
        return [
            (build.length(shape_value(shape[:i])), item.value)
            for i, item in enumerate(shape)
            if item.value and item.value in self.dynamic
        ]

    def may_be_floating(self, tensor: Tensor) -> bool:
        return any(tensor.dtype_in(binding) in FLOATING for binding in self.bindings)

    @property
    def differentiable_inputs(self) -> tuple[Tensor, ...]:
        return tuple(
            tensor
            for tensor in self.inputs
            if self.may_be_floating(tensor)
            and not tensor.mutable
            and self.grad.rules.get(tensor.name, True) is not None
        )

    @property
    def differentiable_outputs(self) -> tuple[Tensor, ...]:
        return tuple(
            output
            for output in self.visible_outputs
            if output.differentiable and self.may_be_floating(output)
        )

    @property
    def is_control(self) -> bool:
        """Whether it is only a schema, of an operator that programs implement."""
        return self.primitive == "control"

    @property
    def has_gradient(self) -> bool:
        return bool(self.grad.exists and self.differentiable_inputs and self.differentiable_outputs)

    def coverage(self, device: str) -> list[bool]:
        return [self.kernel_covers(device, binding) for binding in self.bindings]

    def kernel_covers(self, device: str, binding: Binding) -> bool:
        """Whether the handwritten kernel serves `binding`, going by its first type variable."""
        dtypes = self.kernels.get(device, ())
        return bool(dtypes) and (not self.types or binding[self.types[0].name] in dtypes)
