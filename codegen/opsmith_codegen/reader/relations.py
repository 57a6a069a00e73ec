"""Checks what ties one part of a spec to another: dynamic dims, sequences and views."""

from __future__ import annotations

from collections.abc import Iterator

from opsmith_codegen.diagnostics import Mistake, Position
from opsmith_codegen.model import Spec, Tensor
from opsmith_codegen.sizes.expr import Expr


def _size_expressions(spec: Spec) -> Iterator[tuple[Position, Expr | None]]:
    """All but the dynamic dims that stand alone in an output's shape."""
    yield from ((check.position, check.condition) for check in spec.checks)
    yield from ((spec.position, s) for s in spec.symbols.values() if s.op == "let")
    yield from ((spec.position, bound) for bound in spec.dynamic.values())
    for tensor in spec.tensors.values():
        sizes = [item.value for item in tensor.shape or ()]
        if tensor in spec.outputs:
            sizes = [size for size in sizes if size not in spec.dynamic]
        yield from ((tensor.position, size) for size in (*sizes, tensor.each, tensor.when))


def _dynamic_mistakes(spec: Spec, position: Position) -> Iterator[Mistake]:
    used = {dim for output in spec.outputs for _, dim in spec.dynamic_axes(output)}
    for dim in spec.dynamic:
        misused = [at for at, size in _size_expressions(spec) if size and dim in size.symbols]
        if misused:
            message = f"'{dim.name}' is not known until the kernel has run"
            note = "a dynamic dim can only stand alone, in the shape of an output that is no list"
            yield Mistake(misused[0], message, note)
        elif dim not in used:
            yield Mistake(position, f"no output has the dynamic dim '{dim.name}'")


def _has_rows(tensor: Tensor) -> bool:
    return not tensor.is_list and tensor.shape != ()


def _tensor_mistakes(spec: Spec, tensor: Tensor) -> Iterator[Mistake]:
    at = tensor.position
    if tensor.offsets_of:
        dtypes = {tensor.dtype_in(binding) for binding in spec.bindings}
        is_vector = [item.starred for item in tensor.shape or ()] == [False]
        if tensor.is_list or not is_vector or not dtypes <= {"int32", "int64"}:
            yield Mistake(at, "offsets must be one vector of int32 or int64, like int64[S + 1]")
        rows = spec.tensors[tensor.offsets_of]
        if not _has_rows(rows) or rows.optional:
            yield Mistake(
                at, f"'{rows.name}' has no offsets, since it is a list, a scalar or optional"
            )
    if tensor.lod and not (_has_rows(tensor) and _has_rows(spec.tensors[tensor.lod])):
        yield Mistake(at, "a list or a scalar has no sequences to share through `lod`")
    if tensor.view_of:
        source = spec.tensors[tensor.view_of]
        if len(spec.results) > 1 or tensor.intermediate or spec.dynamic:
            yield Mistake(at, "a view must be the op's only result, and have no dynamic dim")
        if any(t.is_list or t.optional for t in (tensor, source)):
            yield Mistake(at, "a view, and the input that it views, cannot be a list or optional")
        if any(tensor.dtype_in(binding) != source.dtype_in(binding) for binding in spec.bindings):
            yield Mistake(at, f"a view of '{source.name}' must have its dtype")
        if any(t.values or t.offsets_of for t in spec.inputs):
            yield Mistake(
                at, "an op that gives a view may not run at all, so it cannot check values"
            )


def mistakes(spec: Spec, dynamic_position: Position) -> Iterator[Mistake]:
    yield from _dynamic_mistakes(spec, dynamic_position)
    for tensor in spec.tensors.values():
        yield from _tensor_mistakes(spec, tensor)
