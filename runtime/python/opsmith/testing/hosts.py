"""Checks an op in PyTorch, JAX and ONNX Runtime against its array function.

The array function has been checked against the oracle, and a host runs the same kernels. So what
is tested here is the way there and back: arguments, results, gradients, traced shapes and vmap.
"""

from __future__ import annotations

import importlib
import importlib.util
import unittest
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

import opsmith
from opsmith.hosts import Meta, Schema, Slot, schema_of
from opsmith.hosts._batching import layout
from opsmith.hosts._schema import FLOATING
from opsmith.hosts.onnxruntime import ADAPTER
from opsmith.testing import sample_arguments

if TYPE_CHECKING:
    from opsmith_codegen.library import Library

_Flat = dict[str, Any]
"""Tensors by name. Those of a list are "xs[0]", "xs[1]" and so on."""

_CASES: tuple[tuple[Literal["small", "empty", "odd", "large"], str], ...] = (
    ("small", "float32"),
    ("empty", "float32"),
    ("large", "float32"),
    ("odd", "bfloat16"),
)


def _flat(slots: Sequence[Slot], values: Sequence[Any]) -> _Flat:
    return {
        f"{slot.name}[{i}]" if slot.duplicable else slot.name: item
        for slot, value in zip(slots, values, strict=True)
        for i, item in enumerate(slot.items(value))
        if item is not None
    }


class _Call:
    """One call of an op, as a function of its tensors."""

    def __init__(self, schema: Schema, inputs: Mapping[str, Any], attrs: Mapping[str, Any]) -> None:
        self.schema, self.attrs = schema, attrs
        self.inputs = _flat(schema.inputs, [inputs[slot.name] for slot in schema.inputs])
        self.visible = [slot for slot in schema.outputs if not slot.intermediate]
        self.mutable = [slot for slot in schema.inputs if slot.mutated]
        self.metas = [
            slot.map(lambda x: Meta(x.dtype.name, x.shape), inputs[slot.name])
            for slot in schema.inputs
        ]
        self._counts = [len(slot.items(inputs[slot.name])) for slot in schema.inputs]

    def arguments(self, tensors: _Flat) -> dict[str, Any]:
        rest = iter(tensors[name] for name in self.inputs)
        pairs = zip(self.schema.inputs, self._counts, strict=True)
        return {slot.name: slot.value([next(rest) for _ in range(count)]) for slot, count in pairs}

    def in_place(self, function: Callable[..., Any], tensors: _Flat) -> _Flat:
        """The outputs and the mutable inputs, from a function that updates those."""
        arguments = self.arguments(tensors)
        returned = function(**arguments, **self.attrs)
        outputs = returned if len(self.visible) > 1 else [returned] * len(self.visible)
        updated = (arguments[slot.name] for slot in self.mutable)
        return _flat(self.visible + self.mutable, [*outputs, *updated])

    def functional(self, function: Callable[..., Any], tensors: _Flat) -> _Flat:
        """The same, from a function that returns their new values."""
        slots = self.visible + self.mutable
        returned = function(**self.arguments(tensors), **self.attrs)
        return _flat(slots, returned if len(slots) > 1 else [returned])

    def vjp(self, function: Callable[..., Any], upstream: _Flat) -> _Flat:
        """On arrays: each gradient that there is."""
        arguments = self.arguments(self.inputs)
        seeds = {slot.name: arguments.pop(slot.name) for slot in self.schema.inputs if slot.random}
        given = [
            slot.value([x for name, x in upstream.items() if name.partition("[")[0] == slot.name])
            for slot in self.visible
        ]
        found = opsmith.vjp(function, list(arguments.values()), given, **self.attrs, **seeds)
        return _flat([slot for slot in self.schema.inputs if not slot.random], found)


class _Host:
    """Each method takes and gives NumPy arrays. Those that give None are not for this host."""

    needs: ClassVar[tuple[str, ...]]

    def __init__(self, module: ModuleType, schema: Schema) -> None:
        self.module, self.schema = module, schema

    def values(self, call: _Call) -> _Flat:
        raise NotImplementedError

    def traced(self, call: _Call) -> dict[str, Meta] | None:
        """Without running it. A dim that only the kernel knows is None."""
        return None

    def gradients(self, call: _Call, wanted: Sequence[str], upstream: _Flat) -> _Flat | None:
        return None

    def mapped(self, call: _Call, stacked: _Flat) -> _Flat | None:
        """Under vmap over the first dim of `stacked`, which stands for some of the inputs."""
        return None


class _Torch(_Host):
    needs = ("torch",)

    def __init__(self, module: ModuleType, schema: Schema) -> None:
        super().__init__(module, schema)
        self._torch = importlib.import_module("torch")
        self._function = getattr(module.torch, schema.name)

    def _tensors(self, arrays: _Flat) -> _Flat:
        # By way of their bits, since PyTorch takes no bfloat16 from NumPy.
        torch = self._torch
        return {
            name: torch.from_numpy(np.array(x).view(f"i{x.itemsize}")).view(
                getattr(torch, x.dtype.name)
            )
            for name, x in arrays.items()
        }

    def _arrays(self, tensors: _Flat) -> _Flat:
        return {
            name: x.detach()
            .view(getattr(self._torch, f"int{8 * x.element_size()}"))
            .numpy()
            .view(str(x.dtype).removeprefix("torch."))
            for name, x in tensors.items()
        }

    def values(self, call: _Call) -> _Flat:
        return self._arrays(call.in_place(self._function, self._tensors(call.inputs)))

    def traced(self, call: _Call) -> dict[str, Meta]:
        shapes = importlib.import_module("torch.fx.experimental.symbolic_shapes")
        mode = self._torch._subclasses.FakeTensorMode(shape_env=shapes.ShapeEnv())
        fakes = {name: mode.from_tensor(x) for name, x in self._tensors(call.inputs).items()}
        with mode:
            results = call.in_place(self._function, fakes)
        return {
            name: Meta(
                str(x.dtype).removeprefix("torch."),
                tuple(dim if isinstance(dim, int) else dim.node.hint for dim in x.shape),
            )
            for name, x in results.items()
        }

    def gradients(self, call: _Call, wanted: Sequence[str], upstream: _Flat) -> _Flat:
        tensors = self._tensors(call.inputs)
        leaves = [tensors[name].requires_grad_() for name in wanted]
        results = call.in_place(self._function, tensors)
        outputs, given = [results[name] for name in upstream], self._tensors(upstream).values()
        found = self._torch.autograd.grad(outputs, leaves, list(given))
        return self._arrays(dict(zip(wanted, found, strict=True)))

    def mapped(self, call: _Call, stacked: _Flat) -> _Flat:
        rest = self._tensors(call.inputs)
        each = self._torch.vmap(lambda some: call.in_place(self._function, rest | some))
        return self._arrays(each(self._tensors(stacked)))


class _Jax(_Host):
    needs = ("jax",)

    def __init__(self, module: ModuleType, schema: Schema) -> None:
        super().__init__(module, schema)
        if any(slot.dynamic for slot in schema.outputs):
            raise unittest.SkipTest("JAX takes no dynamic dim")
        self._jax = importlib.import_module("jax")
        self._function = getattr(module.jax, schema.name)

    def _mode(self, call: _Call) -> Any:
        """JAX's default, without 64-bit types, wherever the call allows it."""
        outputs = self.schema.infer(call.metas, self.schema.complete_attrs(call.attrs))
        pairs = zip(self.schema.outputs, outputs, strict=True)
        dtypes = [
            x.dtype for slot, value in pairs if slot in call.visible for x in slot.items(value)
        ]
        dtypes += [x.dtype.name for x in call.inputs.values()]
        return self._jax.enable_x64(any("64" in dtype for dtype in dtypes))

    def _run(self, call: _Call, function: Callable[..., _Flat], *more: _Flat) -> _Flat:
        with self._mode(call), self._jax.default_device("cpu"):
            results = self._jax.jit(function)(call.inputs, *more)
            return {name: np.asarray(x) for name, x in results.items()}

    def values(self, call: _Call) -> _Flat:
        return self._run(call, lambda tensors: call.functional(self._function, tensors))

    def traced(self, call: _Call) -> dict[str, Meta]:
        with self._mode(call):
            found = self._jax.eval_shape(lambda x: call.functional(self._function, x), call.inputs)
        return {name: Meta(x.dtype.name, x.shape) for name, x in found.items()}

    def gradients(self, call: _Call, wanted: Sequence[str], upstream: _Flat) -> _Flat:
        def pull_back(tensors: _Flat, given: _Flat) -> Any:
            def forward(some: _Flat) -> _Flat:
                results = call.functional(self._function, tensors | some)
                return {name: results[name] for name in given}

            return self._jax.vjp(forward, {name: tensors[name] for name in wanted})[1](given)[0]

        return self._run(call, pull_back, upstream)

    def mapped(self, call: _Call, stacked: _Flat) -> _Flat:
        each = self._jax.vmap(lambda a, b: call.functional(self._function, a | b), (None, 0))
        return self._run(call, each, stacked)


class _OnnxRuntime(_Host):
    """It has no gradients, and `run` holds the inferred shapes to the real ones."""

    needs = ("onnxruntime", "onnx")

    def __init__(self, module: ModuleType, schema: Schema) -> None:
        super().__init__(module, schema)
        if not ADAPTER.exists():
            raise unittest.SkipTest("opsmith was built without its ONNX Runtime adapter")

    def values(self, call: _Call) -> _Flat:
        run = importlib.import_module("opsmith.hosts.onnx_run").run
        inputs = list(call.arguments(call.inputs).values())
        return _flat(call.visible + call.mutable, run(self.schema, inputs, call.attrs))


_HOSTS: dict[str, type[_Host]] = {"torch": _Torch, "jax": _Jax, "onnxruntime": _OnnxRuntime}


def installed() -> list[str]:
    """The hosts that can be tested. None of them is imported."""
    return [name for name, host in _HOSTS.items() if all(map(importlib.util.find_spec, host.needs))]


def _compare_shapes(found: Mapping[str, Meta], expected: _Flat) -> None:
    if found.keys() != expected.keys():
        raise AssertionError(f"it gives {sorted(found)}, but on arrays {sorted(expected)}")
    for name, right in expected.items():
        dtype, shape = found[name]
        fits = len(shape) == right.ndim and all(
            dim in (None, real) for dim, real in zip(shape, right.shape, strict=True)
        )
        if dtype != right.dtype.name or not fits:
            message = f"{name} is {dtype}{list(shape)}, but on arrays {right.dtype}{[*right.shape]}"
            raise AssertionError(message)


def _compare(found: _Flat, expected: _Flat) -> None:
    """A host may have other threads, and so add in another order. Nothing else may differ."""
    _compare_shapes({name: Meta(x.dtype.name, x.shape) for name, x in found.items()}, expected)
    for name, right in expected.items():
        wrong = found[name] != right
        if right.dtype.name in FLOATING:
            epsilon, wide = float(np.spacing(np.ones((), right.dtype))), right.astype(np.float64)
            largest = np.abs(wide[np.isfinite(wide)]).max(initial=0)
            atol = 16 * min(epsilon, 2**-23) * largest
            wrong = ~np.isclose(found[name].astype(np.float64), wide, epsilon, atol, equal_nan=True)
        if wrong.any():
            at = tuple(map(int, np.argwhere(wrong)[0]))
            raise AssertionError(
                f"{name}{list(at) or ''} is {found[name][at]}, but on arrays {right[at]} "
                f"({wrong.sum()} of {wrong.size} elements differ)"
            )


@contextmanager
def _checking(what: str, case: object) -> Iterator[None]:
    try:
        yield
    except unittest.SkipTest:
        raise
    except AssertionError as error:
        raise AssertionError(f"{what} for ({case}): {error}") from None
    except Exception as error:
        raise AssertionError(f"{what} for ({case}): {type(error).__name__}: {error}") from error


def _on_arrays(function: Callable[..., Any], call: _Call, inputs: _Flat) -> _Flat:
    return call.in_place(function, {name: np.array(x) for name, x in inputs.items()})


def _check_gradients(host: _Host, function: Any, call: _Call, results: _Flat, seed: int) -> None:
    rng = np.random.default_rng(seed)
    carrying = {slot.name for slot in call.visible if not slot.no_gradient}
    upstream = {
        name: np.asarray(rng.uniform(-1, 1, x.shape)).astype(x.dtype)
        for name, x in results.items()
        if name.partition("[")[0] in carrying and x.dtype.name in FLOATING
    }
    expected = call.vjp(function, upstream) if call.schema.grad and upstream else {}
    # All of them, and then one alone, for which less is saved.
    alone = [[str(rng.choice(list(expected)))]] if len(expected) > 1 else []
    for wanted in [list(expected), *alone] if expected else []:
        if (found := host.gradients(call, wanted, upstream)) is not None:
            _compare(found, {name: expected[name] for name in wanted})


def _rearranged(x: Any) -> Any:
    """Some of its elements, in other places, so that a condition on each of them still holds."""
    return x.ravel()[np.arange(x.size)[::-1] // 2].reshape(x.shape)


def _check_mapping(host: _Host, function: Any, call: _Call) -> None:
    """Where vmap is one call, it takes a `*batch` on trust, which this puts to the test."""
    schema = call.schema
    if (found := layout(schema, call.metas, schema.complete_attrs(call.attrs))) is None:
        return
    pairs = zip(schema.inputs, found.inputs, strict=True)
    names = [
        s.name for s, core in pairs if s.name in call.inputs and (core is not None or s.mutated)
    ]
    second = {name: _rearranged(call.inputs[name]) for name in names}
    examples = [_on_arrays(function, call, call.inputs | each) for each in ({}, second)]
    stacked = {name: np.stack([call.inputs[name], second[name]]) for name in names}
    if (results := host.mapped(call, stacked)) is not None:
        try:
            _compare(results, {name: np.stack([x[name] for x in examples]) for name in examples[0]})
        except AssertionError as error:
            hint = "a dim called *batch promises that the kernel keeps its indices apart"
            raise AssertionError(f"{error}; {hint}") from None


def check(host: str, library: Library, module: ModuleType, name: str, seed: int = 0) -> None:
    """Raises AssertionError, or unittest.SkipTest if the host cannot take the op."""
    schema, function = schema_of(module.__name__, name), getattr(module, name)
    driver = _HOSTS[host](module, schema)
    for size, dtype in _CASES:
        case = sample_arguments(library, name, seed, dtype=dtype, size=size)
        call = _Call(schema, case.inputs, case.attrs)
        expected = _on_arrays(function, call, call.inputs)
        with _checking("values", case):
            _compare(driver.values(call), expected)
        with _checking("traced shapes", case):
            if (traced := driver.traced(call)) is not None:
                _compare_shapes(traced, expected)
        with _checking("gradients", case):
            _check_gradients(driver, function, call, expected, seed)
        if size == "odd":
            with _checking("vmap", case):
                _check_mapping(driver, function, call)
