"""The cases in opsmith."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from case import LEARNING_RATE, Case
from cases import CHAIN

import opsmith
from opsmith import layers
from opsmith.bench import interfaces
from opsmith.bench.call import Call, upstream
from opsmith.bench.timing import Work

LLM = Path(__file__).parents[1] / "examples" / "llm"
_library = functools.cache(opsmith.build)


def op_and_call(case: Case) -> tuple[interfaces.Target, Call]:
    """Of a case that is one op."""
    target = interfaces.Target(_library(LLM) if case.group == "formulas" else opsmith.ops, case.op)
    call = case.call()
    if call.inputs and target.schema.inputs[0].duplicable:
        call = Call([call.inputs], call.attrs, call.wanted[:1])
    return target, call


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
            arrays += upstream(arrays[1])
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


def prepare(case: Case, engine: str) -> Work:
    if case.op == "chain":
        return _chain(*case.arrays())
    if case.group == "loops":
        return _loop(case)
    if case.group == "training":
        return training_step(case)
    target, call = op_and_call(case)
    if engine == "opsmith.torch.ops":
        import torch  # noqa: PLC0415

        from opsmith.bench import in_torch  # noqa: PLC0415

        getattr(target.library.torch, case.op)  # That registers it.
        return in_torch.work(getattr(torch.ops.opsmith, case.op).default, call)
    return interfaces.prepare(engine, target, call)
