"""What an op should give: its formula in float64 NumPy, or the function beside its spec."""

from __future__ import annotations

import ast
import functools
import math
import runpy
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (It teaches NumPy the name "bfloat16".)
import numpy as np

from opsmith import _sizes
from opsmith.testing.interpreter import Interpreter, is_array
from opsmith.testing.sizes import BrokenRuleError, InvalidCaseError, Sizes, bind, evaluate, shape_of
from opsmith_codegen.dtypes import FLOATING, INTEGER_RANGE
from opsmith_codegen.library import Library
from opsmith_codegen.model import Binding, Spec, Tensor

MOST_ELEMENTS = 2**21
_FLOATS = frozenset(map(np.dtype, FLOATING))


def widened(value: Any) -> Any:
    if isinstance(value, list):
        return [widened(item) for item in value]
    return value.astype(np.float64) if value is not None and value.dtype in _FLOATS else value


def tensors_in(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def typical_size(values: Any) -> float:
    finite = np.abs(values[np.isfinite(values)].astype(np.float64))
    return float(np.median(finite)) if finite.size else 0.0


def cast(x: Any, to: str) -> Any:
    x = np.asarray(x)
    if x.dtype.kind == "f" and to in INTEGER_RANGE:
        low, high = INTEGER_RANGE[to][0], INTEGER_RANGE[to][-1]
        inside = np.where((x > low) & (x < high), x, 0).astype(to)
        return np.where(x >= high, high, np.where(x <= low, low, inside)).astype(to)
    return widened(x.astype(to))


def _smooth_cast(x: Any, to: str) -> Any:
    return cast(x, "float64" if to in FLOATING else to)


def _reshape(x: Any, shape: Any) -> Any:
    if {0, -1} <= set(np.ravel(shape)):
        raise InvalidCaseError("NumPy cannot tell what -1 stands for beside a 0")
    return np.reshape(x, shape)


def _take(x: Any, indices: Any, axis: int = -1) -> Any:
    if ((indices < 0) | (indices >= x.shape[axis])).any():
        raise InvalidCaseError("an index is out of range")
    rank = max(x.ndim, indices.ndim)
    return np.take_along_axis(np.array(x, ndmin=rank), np.array(indices, ndmin=rank), -1)


_STRUCTURAL: dict[str, Callable[..., Any]] = {
    "cast": cast,
    "reshape": _reshape,
    "broadcast_to": lambda x, shape: np.broadcast_to(x, shape),  # noqa: PLW0108
    "concat": lambda xs, axis=0: np.concatenate(xs, axis),
    "stack": lambda xs, axis=0: np.stack(xs, axis),
    "take_along_axis": _take,
    "arange": np.arange,
}


_ROUNDING = ("round", "floor", "ceil")


def has_steps(spec: Spec) -> bool:
    """Whether a tiny error inside the formula can make a large one in its result."""
    nodes = (n for s in (spec.formula.statements if spec.formula else ()) for n in ast.walk(s))
    return any(isinstance(n, ast.Call) and ast.unparse(n.func) in _ROUNDING for n in nodes)


@functools.cache
def _definitions(path: Path) -> Mapping[str, Any]:
    return runpy.run_path(str(path)) if path.is_file() else {}


def beside(spec: Spec, name: str) -> Callable[..., Any] | None:
    """A function of the Python file beside the spec."""
    return _definitions(spec.position.source.path.with_name(f"{spec.name}.py")).get(name)


def _reference(spec: Spec) -> Callable[..., Any] | None:
    return beside(spec, spec.name) or (getattr(np, spec.name, None) if spec.primitive else None)


def has_oracle(spec: Spec) -> bool:
    return bool(spec.formula or _reference(spec))


def complete_attrs(spec: Spec, given: Mapping[str, Any]) -> dict[str, Any]:
    attrs = {attr.name: given.get(attr.name, attr.default) for attr in spec.attrs}
    lists = (attr for attr in spec.attrs if attr.is_list)
    return attrs | {attr.name: _sizes.listed(attrs[attr.name], attr.length or 1) for attr in lists}


class Oracle:
    """After `hold`, each `stop_gradient` gives what it gave before, for finite differences."""

    def __init__(self, library: Library, nudge: float = 0, is_smooth: bool = False) -> None:
        """`nudge` scales what a formula rounds, to show which results lie at the edge of a step.

        With `is_smooth`, a cast to a float does not round, so that it has a slope.
        """
        self._library = library
        self._nudge = nudge
        self._structural = _STRUCTURAL | ({"cast": _smooth_cast} if is_smooth else {})
        self.kernel_scale = 0.0
        """The typical element of the largest result that a formula got from another op's kernel."""
        self._stopped: list[Any] = []
        self._held: Iterator[Any] | None = None
        # Finite differences run the same shapes many times.
        self._bound: dict[tuple[Spec, str], Sizes] = {}

    def hold(self) -> None:
        self._held = iter(self._stopped)

    def results(
        self, spec: Spec, inputs: Mapping[str, Any], attrs: Mapping[str, Any], types: Binding
    ) -> dict[str, Any]:
        """Each visible output and mutable input that the call has. Floats are float64."""
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return self._run(spec, {name: widened(x) for name, x in inputs.items()}, attrs, types)

    def violations(
        self, spec: Spec, tensor: Tensor, values: Any, lookup: Callable[[str], Any]
    ) -> Any:
        """Which elements break the input's `values` condition."""
        if (
            not tensor.values
            or values is None
            or np.asarray(values).dtype.name not in tensor.values.dtypes
        ):
            return np.False_
        interpreter = self._interpreter(
            spec, {tensor.name: widened(np.asarray(values))}, lookup, {}
        )
        return ~np.asarray(interpreter.value(tensor.values.condition.expression))

    def _interpreter(
        self, spec: Spec, names: dict[str, Any], lookup: Callable[[str], Any], types: Binding
    ) -> Interpreter:
        floats = [dtype for dtype in types.values() if dtype in FLOATING] or ["float64"]

        def dtype_of(value: Any) -> str:
            return floats[0] if value.dtype.kind == "f" else str(value.dtype.name)

        return Interpreter(
            {**types, **names}, lookup, functools.partial(self._call, spec, dtype_of), dtype_of
        )

    def require_valid(
        self, spec: Spec, inputs: Mapping[str, Any], attrs: Mapping[str, Any]
    ) -> Sizes:
        """Raises InvalidCaseError unless the arguments keep every rule, those on values too."""
        key = spec, repr((*map(shape_of, inputs.values()), attrs))
        if key not in self._bound:
            self._bound[key] = bind(self._library.compiled(spec, spec.position), inputs, attrs)
        sizes = self._bound[key]
        for tensor in spec.inputs:
            given = inputs[tensor.name]
            if tensor.values and self.violations(spec, tensor, given, _lookup(spec, sizes)).any():
                condition = tensor.values.condition
                raise BrokenRuleError(ast.unparse(condition.expression), condition.position)
            if tensor.offsets_of and given is not None:
                ends = [*given[:1], *given[-1:]]
                if ends != [0, len(inputs[tensor.offsets_of])] or (np.diff(given) < 0).any():
                    rule = f"{tensor.name} rises from 0 to the row count"
                    raise BrokenRuleError(rule, tensor.position)
        return sizes

    def _run(
        self, spec: Spec, inputs: Mapping[str, Any], attrs: Mapping[str, Any], types: Binding
    ) -> dict[str, Any]:
        op = self._library.compiled(spec, spec.position)
        sizes = self.require_valid(spec, inputs, attrs)
        lookup = _lookup(spec, sizes)
        wanted = [tensor for tensor in spec.results if not tensor.intermediate]
        try:
            shapes: dict[str, Any] = {
                t.name: evaluate(op.shapes[t.name], sizes)
                for t in spec.outputs
                if not t.when or evaluate(t.when, sizes)
            }
        except (ArithmeticError, LookupError, ValueError) as error:
            raise InvalidCaseError(str(error)) from error
        for name, shape in shapes.items():
            sizes[op.shapes[name]] = shape
            for dims in shape if spec.tensors[name].is_list else [shape]:
                if min(dims, default=0) < 0 or math.prod(dims) > MOST_ELEMENTS:
                    raise InvalidCaseError(f"{name} would have shape {list(dims)}")
        shapes |= {
            t.name: np.shape(inputs[t.name])
            for t in spec.inputs
            if t.mutable and inputs[t.name] is not None
        }

        values: dict[str, Any]
        if reference := _reference(spec):
            given = reference(*inputs.values(), **attrs)
            values = dict(
                zip((t.name for t in wanted), given if len(wanted) > 1 else [given], strict=True)
            )
        elif spec.formula:
            interpreter = self._interpreter(spec, dict(inputs), lookup, types)
            for statement in spec.formula.statements:
                if isinstance(statement, ast.Expr):
                    interpreter.names[wanted[0].name] = interpreter.value(statement.value)
                interpreter.run(statement)
            values = interpreter.names
        else:
            raise AssertionError(f"'{spec.name}' has no formula, and no function in {spec.name}.py")
        return {
            t.name: _as_result(values[t.name], t, types, shapes[t.name])
            for t in wanted
            if t.name in shapes
        }

    def _call(
        self,
        caller: Spec,
        dtype_of: Callable[[Any], str],
        name: str,
        args: Sequence[Any],
        keywords: dict[str, Any],
        is_operator: bool,
    ) -> Any:
        if name == "stop_gradient":
            self._stopped += [] if self._held else [*args, *keywords.values()]
            return next(self._held) if self._held else self._stopped[-1]
        if self._nudge and name in _ROUNDING and args and np.result_type(args[0]).kind == "f":
            args = [args[0] * (1 + self._nudge), *args[1:]]
        if is_operator and name == "divide" and not any(map(is_array, args)) and args[1] == 0:
            raise InvalidCaseError("a size expression may not divide by zero")
        if name in self._structural:
            return self._structural[name](*args, **keywords)
        spec = self._library.builtin(name) if is_operator else self._library.find(name, caller)
        assert spec
        names = [tensor.name for tensor in spec.inputs] + [attr.name for attr in spec.attrs]
        given = dict(zip(names, args, strict=False)) | keywords
        inputs = _promoted(spec, {tensor.name: given.get(tensor.name) for tensor in spec.inputs})
        attrs = complete_attrs(spec, given)
        types = {t.name: attrs.get(t.name, t.dtypes[-1]) for t in spec.types}
        types |= {
            t.dtype: dtype_of(x)
            for t in spec.inputs
            if t.dtype in types
            and isinstance(x := inputs[t.name], np.ndarray)
            and not t.accumulator
        }
        results = self._run(spec, inputs, attrs, types)
        outputs = [results.get(tensor.name) for tensor in spec.visible_outputs]
        if spec.kernels and not spec.primitive:
            arrays = (x for output in outputs for x in tensors_in(output))
            self.kernel_scale = max([self.kernel_scale, *map(typical_size, arrays)])
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _lookup(spec: Spec, sizes: Sizes) -> Callable[[str], Any]:
    symbols = spec.symbols
    return lambda name: evaluate(symbols[name], sizes) if name in symbols else NotImplemented


def _as_result(value: Any, tensor: Tensor, types: Binding, shape: Any) -> Any:
    if tensor.is_list:
        return [np.asarray(item) for item in value]
    dtype = tensor.dtype_in(types)
    result = np.asarray(value).astype("float64" if dtype in FLOATING else dtype)
    return np.broadcast_to(result, shape) if result.ndim == 0 else result


def _promoted(spec: Spec, inputs: dict[str, Any]) -> dict[str, Any]:
    """Inputs that share a type variable, as arrays of one dtype that it allows."""
    arrays = dict(inputs)
    for tensor in spec.inputs:
        value = inputs[tensor.name]
        allowed = next((t.dtypes for t in spec.types if t.name == tensor.dtype), (tensor.dtype,))
        peers = [inputs[t.name] for t in spec.inputs if t.dtype == tensor.dtype]
        flat = [
            x
            for peer in peers
            if peer is not None
            for x in (peer if isinstance(peer, list | tuple) else [peer])
        ]
        if value is None or not flat:
            arrays[tensor.name] = value and list(value)
            continue
        dtype = np.result_type(*flat)
        if dtype.kind == "f" or dtype.name not in allowed:
            dtype = np.dtype("int64" if dtype.kind != "f" and "int64" in allowed else "float64")
        elif any(type(x) is int and x not in INTEGER_RANGE.get(dtype.name, [x]) for x in flat):
            dtype = np.dtype("int64")
        arrays[tensor.name] = (
            [np.asarray(x, dtype) for x in value] if tensor.is_list else np.asarray(value, dtype)
        )
    return arrays
