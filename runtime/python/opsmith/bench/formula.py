"""Rewrites an op's formula as the function that a user of NumPy, PyTorch or JAX would write.

The formula is interpreted once, on stand-ins for the tensors. Its choices and sizes are then
settled, and what is left is straight code. Only numbers and the built-in ops' own words go into it.
"""

from __future__ import annotations

import ast
import collections
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opsmith.bench.call import UnsupportedError, dtype_name, each, flatten
from opsmith.bench.dialects import Dialect
from opsmith.bench.source import Source
from opsmith.testing.interpreter import Interpreter
from opsmith.testing.oracle import Oracle, complete_attrs, has_steps
from opsmith.testing.sizes import bind, evaluate
from opsmith_codegen.dtypes import FLOATING, accumulator
from opsmith_codegen.library import Library
from opsmith_codegen.model import Binding, Spec, Tensor


class _Traced(np.ndarray[Any, Any]):
    """It has the shape and dtype of a value in the source, and no elements of its own."""

    name: str
    peer: Peer

    def __getitem__(self, key: Any) -> Any:
        return self.peer.index(self, key if isinstance(key, tuple) else (key,))

    def __invert__(self) -> Any:
        return self.peer.builtin("invert", self)

    def __and__(self, other: Any) -> Any:
        return self.peer.builtin("bitwise_and", self, other)

    def __or__(self, other: Any) -> Any:
        return self.peer.builtin("bitwise_or", self, other)


def _text(value: Any) -> str:
    if isinstance(value, _Traced):
        return value.name
    if isinstance(value, tuple | list):
        return f"({''.join(f'{_text(item)}, ' for item in value)})"
    if isinstance(value, slice):
        parts = (value.start, value.stop, value.step)
        return ":".join("" if part is None else _text(part) for part in parts)
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return f"({text})" if text.startswith("-") else text


class Peer:
    """Raises UnsupportedError if the formula calls an op that the dialect lacks."""

    def __init__(
        self,
        dialect: Dialect,
        library: Library,
        spec: Spec,
        types: Binding,
        inputs: Sequence[Any],
        attrs: Mapping[str, Any],
    ) -> None:
        self._dialect = dialect
        self._library = library
        self._source = Source(dialect.names)
        # Rounding to a step would magnify the error of a half type.
        self._widens = not dialect.has_half_arithmetic or has_steps(spec)
        self._float = next((d for d in types.values() if d in FLOATING), "float64")
        self._read: collections.Counter[str] = collections.Counter()
        self.flops = 0
        """Of its matrix products."""

        parameters = [f"x{slot}" for slot in range(len(inputs))]
        self._inputs = list(map(self._parameter, parameters, inputs))
        given = {
            tensor.name: each(lambda x: self._cast(x, self._working(x.dtype.name)), traced)
            for tensor, traced in zip(spec.inputs, self._inputs, strict=True)
        }
        with np.errstate(all="ignore"):
            ending = self._ending(spec, types, given, attrs)
        self.text = self._source.text(parameters, ending)
        self.function = self._source.function(self.text)
        """It takes the inputs, and gives the outputs, or if there are none the first it updates."""

    @property
    def bytes_read(self) -> int:
        inputs = flatten(self._inputs)
        return sum(min(self._read[x.name], x.size) * x.itemsize for x in inputs)

    def _working(self, dtype: str) -> str:
        return accumulator(dtype) if self._widens else dtype

    def _traced(self, name: str) -> Any:
        value = self._source.value(name)
        if isinstance(value, tuple | list):
            return [self._step(f"{name}[{index}]") for index in range(len(value))]
        zero = np.zeros((), dtype_name(value))
        traced = np.broadcast_to(zero, tuple(value.shape)).view(_Traced)
        traced.name, traced.peer = name, self
        return traced

    def _parameter(self, name: str, value: Any) -> Any:
        self._source.parameter(name, each(self._dialect.convert, value))
        return None if value is None else self._traced(name)

    def _constant(self, array: Any) -> Any:
        return self._traced(self._source.constant(self._dialect.convert(np.array(array))))

    def _step(self, expression: str) -> Any:
        return self._traced(self._source.step(expression))

    def _write(self, name: str, **arguments: Any) -> Any:
        form = self._dialect.forms[name]
        form = form if isinstance(form, str) else form(**arguments)
        result = self._step(form.format(**{k: _text(value) for k, value in arguments.items()}))
        for key, value in arguments.items():
            is_picked_from = (name, key) in (("take_along_axis", "x"), ("embedding", "table"))
            for x in (x for x in flatten(value) if isinstance(x, _Traced)):
                self._read[x.name] += result.size if is_picked_from else x.size
        if name == "matmul":
            self.flops += 2 * result.size * arguments["x"].shape[-1]
        return result

    def _cast(self, x: Any, dtype: str) -> Any:
        is_right = not isinstance(x, _Traced) or x.dtype.name == dtype
        return x if is_right else self._write("cast", x=x, to=dtype)

    def index(self, x: _Traced, key: tuple[Any, ...]) -> Any:
        if not any(item is ... for item in key):
            key = (*key, ...)
        at = next(i for i, item in enumerate(key) if item is ...)
        rest = x.ndim - sum(item is not None for item in key) + 1
        items, flips, dims = [*key[:at], *[slice(None)] * rest, *key[at + 1 :]], [], iter(x.shape)
        for i, item in enumerate(items):
            size = 1 if item is None else next(dims)
            if isinstance(item, slice) and (item.step or 1) < 0:
                places = range(size)[item][::-1]
                if not self._dialect.has_negative_steps:
                    items[i] = slice(places.start, places.stop, places.step)
                    flips.append(sum(isinstance(each, slice | None) for each in items[:i]))
        text = f"{x.name}[{', '.join(map(_text, items)) or '...'}]"
        result = self._step(f"{text}.flip({flips})" if flips else text)
        self._read[x.name] += result.size
        return result

    def builtin(self, name: str, *args: Any) -> Any:
        return self._call(None, name, args, {}, True)

    def _common_dtype(self, allowed: Sequence[str], values: Sequence[Any]) -> str:
        """Of inputs that share a type variable, by the rules of formulas."""
        dtypes = {x.dtype.name for x in values if isinstance(x, _Traced)}
        if floats := dtypes & set(FLOATING):
            return floats.pop() if len(floats) == 1 else max(map(accumulator, floats))
        scalars = [np.asarray(x).dtype.name for x in values if not isinstance(x, _Traced)]
        if set(scalars) & set(FLOATING) or set(allowed) <= set(FLOATING):
            return "float64" if dtypes & {"int32", "int64"} else self._working(self._float)
        dtype = np.result_type(*(dtypes or scalars or ["int64"])).name
        return dtype if dtype in allowed else "int64"

    def _call(
        self,
        caller: Spec | None,
        name: str,
        args: Sequence[Any],
        keywords: dict[str, Any],
        is_operator: bool,
    ) -> Any:
        library = self._library
        spec = library.find(name, caller) if caller and not is_operator else library.builtin(name)
        assert spec
        names = [tensor.name for tensor in spec.inputs] + [attr.name for attr in spec.attrs]
        given = dict(zip(names, args, strict=False)) | keywords
        attrs = complete_attrs(spec, given)
        inputs = {tensor.name: each(lambda x: x, given.get(tensor.name)) for tensor in spec.inputs}
        types = {
            variable.name: attrs.get(variable.name)
            or self._common_dtype(
                variable.dtypes,
                flatten([inputs[t.name] for t in spec.inputs if t.dtype == variable.name]),
            )
            for variable in spec.types
        }
        if spec.inputs and not any(isinstance(x, _Traced) for x in flatten([*inputs.values()])):
            results = self._fold(spec, types, inputs, attrs)
        else:
            for tensor in spec.inputs:
                convert = functools.partial(self._cast, dtype=tensor.dtype_in(types))
                is_mask = name == "multiply" and np.asarray(inputs[tensor.name]).dtype == bool
                inputs[tensor.name] = each(
                    (lambda x: x) if is_mask else convert, inputs[tensor.name]
                )
            results = self._apply(spec, types, inputs, attrs)
        outputs = [results.get(tensor.name) for tensor in spec.visible_outputs]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _fold(
        self, spec: Spec, types: Binding, inputs: Mapping[str, Any], attrs: Mapping[str, Any]
    ) -> dict[str, Any]:
        """An op on scalars, which stay scalars."""

        def array(tensor: Tensor) -> Any:
            dtype = tensor.dtype_in(types)
            wide = functools.partial(np.asarray, dtype="float64" if dtype in FLOATING else dtype)
            return each(wide, inputs[tensor.name])

        def held(x: Any) -> Any:
            if x.ndim == 0:
                return x[()]
            return self._constant(x.astype(self._working(self._float)) if x.dtype == float else x)

        arrays = {tensor.name: array(tensor) for tensor in spec.inputs}
        results = Oracle(self._library).results(spec, arrays, attrs, types)
        return {name: each(held, value) for name, value in results.items()}

    def _apply(
        self, spec: Spec, types: Binding, inputs: dict[str, Any], attrs: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Each of the op's results, by name."""
        is_builtin = self._library.is_builtin or not self._library.owns(spec)
        if is_builtin and spec.name in self._dialect.forms:
            return self._native(spec, types, inputs, attrs)
        if not spec.formula:
            needs = " without SciPy" * (is_builtin and spec.name in ("erf", "erfc"))
            raise UnsupportedError(f"it has no {spec.name}{needs}, and that op has no formula")
        sizes = bind(self._library.compiled(spec, spec.position), inputs, attrs)

        def lookup(name: str) -> Any:
            return evaluate(spec.symbols[name], sizes) if name in spec.symbols else NotImplemented

        def dtype_of(x: Any) -> str:
            return self._float if np.asarray(x).dtype.name in FLOATING else str(x.dtype.name)

        call = functools.partial(self._call, spec)
        interpreter = Interpreter({**types, **inputs}, lookup, call, dtype_of)
        results = [tensor for tensor in spec.results if not tensor.intermediate]
        for statement in spec.formula.statements:
            if isinstance(statement, ast.Expr):
                interpreter.names[results[0].name] = interpreter.value(statement.value)
            interpreter.run(statement)
        wanted = (t.name for t in results if not t.when or evaluate(t.when, sizes))
        return {name: interpreter.names[name] for name in wanted}

    def _native(
        self, spec: Spec, types: Binding, inputs: dict[str, Any], attrs: Mapping[str, Any]
    ) -> dict[str, Any]:
        if spec.name == "where" and not isinstance(inputs["condition"], _Traced):
            inputs["condition"] = self._constant(bool(inputs["condition"]))
        if spec.name == "take_along_axis":
            rank = max(x.ndim for x in inputs.values())
            for name, x in inputs.items():
                inputs[name] = x[(None,) * (rank - x.ndim)] if x.ndim < rank else x
        returned = self._write(spec.name, **inputs, **attrs)
        outputs = spec.visible_outputs
        results = {}
        for tensor, value in zip(
            outputs, returned if len(outputs) > 1 else [returned], strict=True
        ):
            dtype = self._working(tensor.dtype_in(types))
            results[tensor.name] = each(functools.partial(self._cast, dtype=dtype), value)
        return results

    def _stored(self, value: Any, shape: Any, tensor: Tensor, dtype: str) -> Any:
        """A result as opsmith gives it: a new dense array of the declared shape and dtype."""
        if isinstance(value, tuple | list):
            pairs = zip(value, shape, strict=True)
            return [self._stored(item, item_shape, tensor, dtype) for item, item_shape in pairs]
        if not isinstance(value, _Traced):
            value = self._constant(np.asarray(value).astype(dtype))
        value = self._cast(value, dtype)
        if value.size != math.prod(shape):
            value = self._write("broadcast_to", x=value, shape=shape)
        if not tensor.differentiable:
            value = self._write("stop_gradient", x=value)
        self._read[value.name] += value.size
        is_new = value.name.startswith("t") and self._dialect.is_dense(
            self._source.value(value.name)
        )
        return value if is_new else self._step(self._dialect.copy.format(x=value.name))

    def _ending(
        self, spec: Spec, types: Binding, inputs: dict[str, Any], attrs: Mapping[str, Any]
    ) -> list[str]:
        op = self._library.compiled(spec, spec.position)
        sizes, values = bind(op, inputs, attrs), self._apply(spec, types, dict(inputs), attrs)

        def stored(tensor: Tensor, shape: Any) -> str:
            return _text(self._stored(values[tensor.name], shape, tensor, tensor.dtype_in(types)))

        outputs = [
            stored(tensor, evaluate(op.shapes[tensor.name], sizes))
            for tensor in spec.visible_outputs
            if tensor.name in values
        ]
        updates = {
            x.name: stored(tensor, x.shape)
            for tensor, x in zip(spec.inputs, self._inputs, strict=True)
            if tensor.mutable and x is not None
        }
        if not (updates and self._dialect.updates_in_place):
            return [f"return {', '.join(outputs or [*updates.values()][:1])}"]
        return [
            f"results = {', '.join(outputs or [*updates][:1])}",
            f"{', '.join(f'{name}[...]' for name in updates)} = {', '.join(updates.values())}",
            "return results",
        ]
