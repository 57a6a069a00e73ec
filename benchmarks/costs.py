"""The least that each case must move and compute, from which the machine's limit follows."""

from __future__ import annotations

import math
from typing import Any

import with_opsmith
from case import Case

from opsmith.bench.call import size_in_bytes
from opsmith.bench.limits import Cost

_PICKERS = "embedding slice take_along_axis cross_entropy fill_batch fill_zeros_like"
"""Built-in ops that read little of their inputs. Counting those would flatter them."""


def _products(case: Case, result: Any) -> int:
    """How many multiplications the forward op's matrix products take."""
    match case.op:
        case "matmul" | "mul" | "linear_gelu" | "sequence_conv":
            weight = case.shapes[2 if case.op == "sequence_conv" else 1]
            return math.prod(result.shape) * weight[-2]
        case "conv2d":
            return math.prod(result.shape) * math.prod(case.shapes[1][1:])
    return 0


def cost_of(case: Case) -> Cost | None:
    if case.group == "loops":
        steps = case.attrs.get("steps", case.shapes[0][0])
        return Cost(
            0,
            2
            * steps
            * math.prod(case.shapes[1])
            * case.shapes[2][0]
            * (1 + 2 * case.with_backward),
        )
    if case.group in ("calls", "training") or case.op == "reshape":
        return None
    target, call = with_opsmith.op_and_call(case)
    outputs = target.outputs(call)
    pairs = zip(target.schema.inputs, call.inputs, strict=False)
    written = size_in_bytes([*outputs, *(x for slot, x in pairs if slot.mutated)])
    picks = case.group == "kernels" and case.op in _PICKERS.split()
    read = 0 if picks else size_in_bytes(call.inputs)
    flops = 2 * _products(case, outputs and outputs[0]) * (1 + (case.dtype == "float64"))
    cost = Cost(read + written, flops)
    return cost.with_backward(written, size_in_bytes(call.chosen(call.inputs)))
