"""What a spec may hold. The reader takes its keys from here, and the JSON Schema is this."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from opsmith_codegen.dtypes import DTYPES, GROUPS
from opsmith_codegen.model import DEVICES, MAX_SLOTS

NAME = "[A-Za-z][A-Za-z0-9_]{0,99}"
NONES = ("none", "None", "null", "~")
BOOLEANS = {"true": True, "false": False, "yes": True, "no": False, "on": True, "off": False}
ATTR_KINDS = ("int", "float", "scalar", "bool", "str", "dtype", "block")
ATTR_FORMS = ("enum[a, b]", "axis(x)", "list[int]", "int[2]")


@dataclass(frozen=True)
class Text:
    pattern: str | None = None
    examples: tuple[str, ...] = ()


@dataclass(frozen=True)
class Choice:
    options: tuple[str, ...]


@dataclass(frozen=True)
class Number:
    whole: range | None = None


@dataclass(frozen=True)
class Flag:
    pass


@dataclass(frozen=True)
class Array:
    """A value, or lists of values to any depth."""


@dataclass(frozen=True)
class Many:
    """A list, for which a lone item may stand."""

    item: Form


@dataclass(frozen=True)
class Named:
    """A mapping whose keys the spec chooses."""

    value: Form
    key: Text | Choice = field(default=Text(NAME))
    most: int | None = None


@dataclass(frozen=True)
class Record:
    """A mapping with fixed keys, each with its form and what an editor says of it."""

    keys: Mapping[str, tuple[Form, str]]
    required: tuple[str, ...] = ()


@dataclass(frozen=True)
class Either:
    short: Form
    long: Form


Form: TypeAlias = Text | Choice | Number | Flag | Array | Many | Named | Record | Either

DTYPE = Choice((*GROUPS, *DTYPES))
DEVICE = Choice(DEVICES)
PRIMITIVE = Choice(("elementwise", "reduce", "view", "control"))
VERSIONS = range(1, 2**31)
GRAD_ORDERS = range(1, 3)
COSTS = range(1, 1001)

_NAME = Text(NAME)
_DOC = (Text(), "Markdown, for the reference and the docstring.")
_MESSAGE = (Text(), "What the error says if the condition is not met.")
_TENSOR_TYPE = Text(examples=("T", "T[N, D]", "T[*batch, D]", "T[D] | None", "int64[]", "list[T]"))
_TYPE = (_TENSOR_TYPE, "A dtype or a type variable, and perhaps a shape.")
_ATTR_TYPE = Text(examples=(*ATTR_KINDS, *ATTR_FORMS, "int | None", "float = 1e-5"))

CHECK = Record({"check": (Text(), "A size expression."), "message": _MESSAGE}, ("check",))
VALUES = Record(
    {
        "check": (Text(), "A condition on each element, such as `0 <= ids < V`."),
        "message": _MESSAGE,
        "dtypes": (Many(DTYPE), "The dtypes that it applies to. By default, all."),
    },
    ("check",),
)
INPUT = Record(
    {
        "type": _TYPE,
        "doc": _DOC,
        "values": (Either(Text(), VALUES), "A condition on each element, such as `0 <= ids < V`."),
        "sample": (Many(Number()), "The range of its values in tests, as [low, high]."),
        "offsets_of": (_NAME, "The input whose sequence offsets these are."),
        "mutable": (Flag(), "It is updated in place, and has no gradient."),
        "strided": (Flag(), "A handwritten kernel takes it as it lies, and not made dense."),
        "random": (Flag(), "An int64[2] (seed, counter), which the Python functions fill in."),
    },
    ("type",),
)
OUTPUT = Record(
    {
        "type": _TYPE,
        "doc": _DOC,
        "when": (Text(), "A size expression. Where it is false, the output is None."),
        "offsets_of": (_NAME, "The output whose sequence offsets these are."),
        "lod": (_NAME, "The input whose sequences it shares in a program."),
        "view_of": (
            _NAME,
            "The input whose elements it has, in order, and whose memory it shares.",
        ),
        "intermediate": (Flag(), "Only the gradient sees it."),
        "differentiable": (Flag(), "Whether it carries a gradient. By default it does."),
    },
    ("type",),
)
ATTR = Record(
    {
        "type": (_ATTR_TYPE, "The type of its value."),
        "default": (Many(Text()), "Its value where a call gives none."),
        "check": (Either(Text(), CHECK), "A size expression that must hold, such as `eps > 0`."),
        "doc": _DOC,
    },
    ("type",),
)
GRAD_KERNEL = Record(
    {
        "devices": (Many(DEVICE), "The devices that have a handwritten gradient."),
        "saves": (Many(_NAME), "The inputs and outputs whose elements it reads."),
    },
    ("devices",),
)
EXAMPLE = Record(
    {
        "inputs": (Named(Array()), "The value of each input."),
        "attrs": (Named(Many(Text())), "The value of each attr that is not at its default."),
        "outputs": (Named(Array()), "What is expected of outputs and mutable inputs."),
    }
)
TOLERANCE = Record(
    {
        "rtol": (Number(), "The relative error that is allowed."),
        "atol": (Number(), "The absolute error that is allowed."),
        "reason": (Text(), "Why the dtype's default does not fit."),
    },
    ("reason",),
)


def _slots(short: Form, long: Form) -> Named:
    return Named(Either(short, long), most=MAX_SLOTS)


SPEC = Record(
    {
        "op": (_NAME, "The op's name."),
        "doc": _DOC,
        "version": (Number(VERSIONS), "1 by default. A breaking change must raise it."),
        "types": (Named(Many(DTYPE)), "Type variables, each with the dtypes that it may be."),
        "inputs": (_slots(_TENSOR_TYPE, INPUT), "The tensors that it takes, in order."),
        "attrs": (_slots(_ATTR_TYPE, ATTR), "Its other arguments, as `TYPE` or `TYPE = DEFAULT`."),
        "outputs": (_slots(_TENSOR_TYPE, OUTPUT), "The tensors that it gives, in order."),
        "let": (Named(Text()), "Named size expressions."),
        "checks": (Many(Either(Text(), CHECK)), "Size expressions that each call must meet."),
        "dynamic": (Named(Text()), "Output dims that the kernel decides, each with its bound."),
        "formula": (Text(), "What it computes: an expression, or assignments after a `|`."),
        "kernel": (
            Either(Many(DEVICE), Named(Many(DTYPE), DEVICE)),
            "The devices that have a handwritten kernel, or for each the dtypes that it covers.",
        ),
        "primitive": (PRIMITIVE, "Only for built-in ops: a function that the SDK implements."),
        "cost": (Number(COSTS), "Of an elementwise primitive: its time, counting `add` as 1."),
        "grad": (
            Either(Choice(NONES), Named(Text())),
            "`none`; or for some inputs a formula, which may use `out.grad`, or `none`.",
        ),
        "grad_kernel": (GRAD_KERNEL, "Promises a handwritten gradient."),
        "grad_order": (Number(GRAD_ORDERS), "With 2, the grad op has a gradient too."),
        "examples": (Many(EXAMPLE), "Calls with their results, which are tested and shown."),
        "tolerance": (Named(TOLERANCE), "For an output or an input's gradient: the error allowed."),
    },
    ("op",),
)
