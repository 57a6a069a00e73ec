"""How names, text, numbers and types from a spec are spelt in C++."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from opsmith_codegen.emit.target import Target
from opsmith_codegen.memo import memo
from opsmith_codegen.model import Attr, Constant, Spec, Tensor
from opsmith_codegen.sizes.expr import Type

WIDTH = 100

_KEYWORDS = """
    alignas alignof and_eq asm auto bitand bitor bool case catch char char8_t char16_t char32_t
    co_await co_return co_yield compl concept const const_cast consteval constexpr constinit
    decltype default delete do double dynamic_cast enum explicit export extern false float
    friend goto inline int long mutable namespace new noexcept not_eq nullptr operator or_eq
    private protected public register reinterpret_cast requires short signed sizeof static
    static_assert static_cast struct switch template this thread_local throw true typedef typeid
    typename typeof union unsigned using virtual void volatile wchar_t xor xor_eq
"""
# Macros that other code still needs. Any other macro of a spec's name is undefined in its header.
_MACROS = """
    NULL EOF NAN INFINITY errno offsetof stdin stdout stderr linux unix defined alloca va_start
    va_arg va_end va_copy setjmp math_errhandling sched_priority issubnormal strdupa strndupa
    assert_perror L_tmpnam L_ctermid L_cuserid P_tmpdir
"""
# What generated code itself uses, wherever it also uses a spec's names.
_OURS = """
    args ctx raw s at row kN std simd sizes ops opsmith entries Api Eager Tensor Acc Index Int
    Ints Dim Dims Input Lazy Span Text Scalar Optional DType Half BFloat16 In Out InList OutList
    RawArgs CpuContext Shapes Temporary Uniform ValueCheck Reduction OpsmithTensor kAnyDim
    kAnyDims kIsOneOf kDTypeNames kDType sdk cuda CudaContext Context threadIdx blockIdx blockDim
    gridDim warpSize DynamicDim
"""
RESERVED = frozenset((_KEYWORDS + _MACROS + _OURS).split())
_TAKEN_FORMS = re.compile(
    r"(OPSMITH|EIGEN|eigen_|ei_declare_|INT64_|pthread_cleanup_|vec\d[fdi]_)\w*"
    r"|hto[bl]e\d+|[bl]e\d+toh|[A-Z]\w*(Args|Choice)"
)
"""Families of macros, and the names of our structs and enums."""

_ELEMENTS = {
    "bool": "bool",
    "uint8": "std::uint8_t",
    "int8": "std::int8_t",
    "int32": "std::int32_t",
    "int64": "std::int64_t",
    "float16": "Half",
    "bfloat16": "BFloat16",
    "float32": "float",
    "float64": "double",
}
_ESCAPES = {b: chr(b) if 32 <= b < 127 else f"\\{b:03o}" for b in range(256)}
_ESCAPES |= str.maketrans({"\n": "\\n", "\t": "\\t", '"': '\\"', "\\": "\\\\"})
_ATTRS = {"float": "double", "scalar": "Scalar", "bool": "bool", "str": "Text", "dtype": "DType"}
_SIZES = {"float": "double", "scalar": "Scalar", "bool": "bool", "text": "Text", "tensor": "Input"}


@memo
def identifier(name: str) -> str:
    """The name itself, or where C++ would refuse that, with one more underscore."""
    stem = name.rstrip("_")
    is_taken = stem in RESERVED or _TAKEN_FORMS.fullmatch(stem)
    return f"{name}_" if is_taken else name


def possible_macros(names: Iterable[str]) -> list[str]:
    return sorted(
        {n for n in names if identifier(n) == n and re.fullmatch(r"[A-Z][A-Z0-9_]{2,}\w*", n)}
    )


@memo
def camel(name: str) -> str:
    return "".join(word[:1].upper() + word[1:] for word in name.split("_"))


def string(text: str) -> str:
    """A literal with exactly these UTF-8 bytes, in ASCII and free of trigraphs."""
    escaped = text.encode(errors="surrogateescape").decode("latin-1").translate(_ESCAPES)
    return '"' + (re.sub(r"(?<=\?)\?", r"\\?", escaped) if "??" in text else escaped) + '"'


@memo
def comment(text: str) -> str:
    """Text that cannot end a `//` comment early, or carry it on."""
    return re.sub(r"[^ -\[\]-~]|\?(?=\?)", "_", text)


def number(value: float) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and not math.isfinite(value):
        sign = "-" if math.copysign(1, value) < 0 else ""
        return sign + ('__builtin_nan("")' if math.isnan(value) else "__builtin_inf()")
    return repr(value)


def text_value(text: str) -> str:
    if "\0" in text:
        return f"Text({string(text)}, {len(text.encode())})"
    return f"Text({string(text)})"


def element(dtype: str) -> str:
    return _ELEMENTS[dtype]


def type_parameter(spec: Spec, name: str) -> str:
    """A dtype attr's own name is taken, by its value."""
    if all(attr.name != name for attr in spec.attrs):
        # A template's parameter cannot have the name of that template, or of one that it calls.
        is_function = re.fullmatch(rf"(run|run_kernel|formula[_\d]*|{spec.name})_*", name)
        return identifier(name) + "_" * bool(is_function)
    parameter = f"{camel(name)}Type"
    while any(parameter in names for names in (spec.symbols, spec.tensors, spec.bindings[0])):
        parameter += "_"
    return parameter


def type_parameters(spec: Spec) -> list[str]:
    return [type_parameter(spec, variable.name) for variable in spec.types]


def template_head(spec: Spec) -> str:
    parameters = ", ".join(f"typename {name}" for name in type_parameters(spec))
    return f"template <{parameters}>\n" if parameters else ""


def templated(name: str, arguments: Sequence[str]) -> str:
    return f"{name}<{', '.join(arguments)}>" if arguments else name


def args_name(spec: Spec) -> str:
    name = f"{camel(spec.name)}Args"
    return f"{name}Of" if name in RESERVED else name


def args_type(spec: Spec) -> str:
    return templated(args_name(spec), type_parameters(spec))


def kernel_signature(spec: Spec, target: Target) -> str:
    parameters = f"const {target.context}& ctx, const {args_type(spec)}& args"
    return f"{template_head(spec)}void {identifier(spec.name)}({parameters})"


def tensor_element(spec: Spec, tensor: Tensor) -> str:
    name = _ELEMENTS.get(tensor.dtype) or type_parameter(spec, tensor.dtype)
    return f"Acc<{name}>" if tensor.accumulator else name


def enum_name(forward: Spec, attr: Attr) -> str:
    return f"{camel(forward.name)}{camel(attr.name)}Choice"


def attr_type(forward: Spec, attr: Attr) -> str:
    """As a kernel and a C++ caller see it. A list of bools is a list of 0 and 1."""
    name = enum_name(forward, attr) if attr.kind == "enum" else _ATTRS.get(attr.kind, "Index")
    name = f"Span<{'Index' if attr.kind == 'bool' else name}>" if attr.is_list else name
    return f"Optional<{name}>" if attr.optional else name


def attr_value(forward: Spec, attr: Attr, value: Constant) -> str:
    """A value of `attr_type`."""
    if value is None:
        return "{}"
    if isinstance(value, tuple):
        items = ", ".join(attr_value(forward, attr, item) for item in value)
        return f"{attr_type(forward, replace(attr, optional=False))}{{{items}}}"
    if not isinstance(value, str):
        return number(value)
    if attr.kind == "enum":
        return f"{enum_name(forward, attr)}::k{camel(value)}"
    return f"kDType<{element(value)}>" if attr.kind == "dtype" else text_value(value)


def size_type(kind: Type, integer: str = "Int") -> str:
    """In a shape function. A kernel, where no dim is unknown, has "Index" for `integer`."""
    name = (
        f"Span<{size_type(kind.item, integer)}>"
        if kind.kind == "list"
        else _SIZES.get(kind.kind, integer)
    )
    name = "Ints" if name == "Span<Int>" else name
    return f"Optional<{name}>" if kind.optional else name


def indented(lines: Iterable[str], by: int = 2) -> list[str]:
    margin, given = " " * by, list(lines)
    parts = "\n".join(given).split("\n") if given else []
    return [part and margin + part for part in parts]


def block(head: str, lines: Iterable[str], tail: str = "") -> list[str]:
    return [f"{head} {{".lstrip(), *indented(lines), f"}}{tail}"]


def thunk(value: str) -> str:
    """A lambda that gives `value`."""
    statement = f"return {value};"
    return f"[&] {{ {statement} }}" if len(value) < 64 else "\n".join(block("[&]", [statement]))


def listing(start: str, items: Sequence[str], end: str, margin: int = 2) -> str:
    """On one line if that fits after `margin` spaces; otherwise filled, under a hanging indent."""
    line = f"{start}{', '.join(items)}{end}"
    if len(line) + margin <= WIDTH or not items:
        return line
    lines = [start]
    for item in (*(f"{item}," for item in items[:-1]), items[-1] + end):
        if len(lines) > 1 and len(lines[-1]) + len(item) + margin < WIDTH and "\n" not in item:
            lines[-1] += f" {item}"
        else:
            lines += indented([item], 4)
    return "\n".join(lines)
