"""The cases in opsmith."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from case import LEARNING_RATE, Case, Work
from cases import CHAIN

import opsmith
from opsmith import _core, layers

LLM = Path(__file__).parents[1] / "examples" / "llm"
_library = functools.cache(opsmith.build)


def function(case: Case) -> Any:
    """The op of a kernel or formula case. It takes `case.attrs` as they are."""
    return getattr(_library(LLM) if case.group == "formulas" else opsmith.ops, case.op)


def _schema(case: Case) -> _core.Op:
    return _core.get_op(f"{LLM.name if case.group == 'formulas' else 'opsmith'}.{case.op}")


def _gradient_reads_an_output(op: _core.Op) -> bool:
    assert op.grad is not None
    outputs = {output["name"] for output in _core.op_proto(op)["outputs"]}
    return any(given["name"] in outputs for given in _core.op_proto(op.grad)["inputs"])


def call(case: Case, convert: Callable[[Any], Any] = np.asarray) -> Work:
    """A kernel or formula case, on the arrays that `convert` makes of NumPy's."""
    op, inputs = function(case), list(map(convert, case.arrays()))
    schema = _core.op_proto(_schema(case))
    if inputs and schema["inputs"][0]["duplicable"]:
        inputs = [inputs]
    forward = functools.partial(op, *inputs, **case.attrs)
    if not schema["outputs"]:
        return lambda: forward() or inputs[0]
    if not case.with_backward:
        return forward

    def upstream(out: Any) -> Any:
        if isinstance(out, list):
            return list(map(upstream, out))
        if out is None or out.dtype.kind in "biu":
            return None
        return convert(case.upstream(out.shape).astype(out.dtype))

    first = forward()
    gradients = list(map(upstream, first if isinstance(first, tuple) else [first]))
    backward = functools.partial(opsmith.vjp, op, inputs, gradients, **case.attrs)
    if _gradient_reads_an_output(_schema(case)):
        return backward  # vjp then runs the forward op itself.
    return lambda: (forward(), backward())[1]


def _chain(x: Any, y: Any) -> Work:
    with opsmith.Program() as program:
        total, step = layers.data("x", [4], "float32"), layers.data("y", [4], "float32")
        for _ in range(CHAIN):
            total = total + step
    executor = opsmith.Executor("cpu")
    return lambda: executor.run(program, feed={"x": x, "y": y}, fetch=[total])


def _loop(case: Case) -> Work:
    arrays = case.arrays()
    with opsmith.Program() as program:
        x, first, weight = inputs = [layers.data(f"x{i}", a.shape) for i, a in enumerate(arrays)]
        if case.op == "static_rnn":
            with layers.StaticRNN().step() as rnn:
                state = rnn.memory(first)
                rnn.update_memory(state, layers.tanh(rnn.step_input(x) + state @ weight))
            last = rnn.final(state)
        else:
            _, last = layers.while_loop(
                lambda count, _: count < case.attrs["steps"],
                lambda count, state: (count + 1, layers.tanh(x + state @ weight)),
                [0, first],
            )
        fetch: Any = [last]
        if case.with_backward:
            inputs.append(layers.data("upstream", first.shape))
            arrays.append(case.upstream(case.shapes[1]))
            fetch += opsmith.gradients(last, inputs[:-1], loss_grad=inputs[-1])
    run, feed = opsmith.Executor("cpu").run, dict(zip(inputs, arrays, strict=True))
    return lambda: run(program, feed, fetch)[case.with_backward :]


def training_step(
    case: Case, device: str = "cpu", convert: Callable[[Any], Any] = np.asarray
) -> Work:
    images, labels, *weights = case.arrays()
    with opsmith.Program() as program:
        hidden = layers.data("x", [None, *images.shape[1:]], "float32")
        for weight, bias in zip(weights[::2], weights[1::2], strict=True):
            if weight.ndim == 4:
                filters, _, size, _ = weight.shape
                hidden = layers.conv2d(hidden, filters, size, weight_init=weight, bias_init=bias)
                hidden = layers.relu(layers.pool2d(hidden, 2))
            else:
                act = None if bias is weights[-1] else "relu"
                hidden = layers.fc(hidden, len(bias), act=act, weight_init=weight, bias_init=bias)
        loss = layers.mean(layers.softmax_cross_entropy(hidden, layers.data("y", [None], "int64")))
        opsmith.optim.Adam(LEARNING_RATE).minimize(loss)
    feed = {"x": convert(images), "y": convert(labels)}
    return functools.partial(opsmith.Executor(device).run, program, feed, [loss])


def prepare(case: Case, engine: str) -> Work | None:
    if engine == "opsmith.Tensor":
        return call(case, opsmith.Tensor) if case.op == "add" else None
    if case.op == "chain":
        return _chain(*case.arrays())
    if case.group == "loops":
        return _loop(case)
    return training_step(case) if case.group == "training" else call(case)
