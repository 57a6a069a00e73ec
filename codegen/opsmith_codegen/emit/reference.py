"""What people read about an op: its reference entry, and `opsmith show`."""

from __future__ import annotations

import re
from collections.abc import Iterator

from opsmith_codegen.dtypes import describe
from opsmith_codegen.emit.python import literal
from opsmith_codegen.emit.render import render
from opsmith_codegen.formula.graph import POINTWISE, is_leaf, operands, walk
from opsmith_codegen.formula.plan import Call, Plan, Stage
from opsmith_codegen.formula.rows import Loop, schedule
from opsmith_codegen.library import deep_recursion
from opsmith_codegen.model import Attr, Constant, Example, Spec, Tensor
from opsmith_codegen.op import Op
from opsmith_codegen.sizes import build
from opsmith_codegen.sizes.text import show


def value_text(value: Constant) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(value_text, value))}]"
    return literal(value).replace("_sizes.", "")


def _attr(attr: Attr) -> str:
    return f"{attr.name}: {attr.type_text}" + (
        f" = {value_text(attr.default)}" if attr.has_default else ""
    )


def _tensor(tensor: Tensor) -> str:
    return f"{tensor.name}: {'mutable ' * tensor.mutable}{tensor.type_text}"


def signature(spec: Spec) -> str:
    parameters = [*map(_tensor, spec.inputs), *map(_attr, spec.attrs)]
    outputs = list(map(_tensor, spec.visible_outputs))
    result = f"({', '.join(outputs)})" if len(outputs) > 1 else outputs[0] if outputs else "None"
    lines = [f"{spec.name}({', '.join(parameters)}) -> {result}"]
    if len(lines[0]) > 100:
        lines = [
            f"{spec.name}(",
            *(f"    {parameter}," for parameter in parameters),
            f") -> {result}",
        ]
    attrs = {attr.name for attr in spec.attrs}
    lines += [f"{dim.name}: dynamic, at most {show(bound)}" for dim, bound in spec.dynamic.items()]
    return "\n".join(
        lines + [f"{t.name}: {describe(t.dtypes)}" for t in spec.types if t.name not in attrs]
    )


def _checks(spec: Spec) -> str:
    lines = [
        check.text + (f"  # {' '.join(check.message.split())}" if check.message else "")
        for check in spec.checks
    ]
    lines += [f"every element: {t.values.condition.text}" for t in spec.inputs if t.values]
    lines += [
        f"{t.name} rises from 0 to the row count of {t.offsets_of}"
        for t in spec.inputs
        if t.offsets_of
    ]
    return "\n".join(lines)


def _by_variant(op: Op, texts: list[str]) -> str:
    if len(set(texts)) == 1:
        return texts[0]
    parts = zip(op.variants, texts, strict=True)
    return "\n".join(
        f"if {show(v.condition)}:\n" + re.sub(r"(?m)^", "    ", text)
        for v, text in parts
        if v.condition is not build.FALSE
    )


def _gradient(op: Op) -> str:
    if op.spec.is_control:
        return "None." if op.name.endswith("_grad") else "Backward derives it from the body."
    if op.grad is None:
        return "None."
    if not op.grad.has_fallback:
        return "A handwritten kernel."
    return _by_variant(op.grad, [variant.text for variant in op.grad.variants])


def _saved(op: Op) -> str:
    if op.grad is None:
        return ""
    passed = [op.grad.spec.tensors[wire.slot] for wire in op.wires if wire.role.startswith("pass")]
    return (
        ", ".join(tensor.name for tensor in passed if not op.grad.is_shape_only(tensor))
        or "Nothing."
    )


def _stage(plan: Plan, stage: Stage) -> str:
    written = ", ".join(
        dict.fromkeys(place.buffer.name or "a temporary" for place in stage.targets)
    )
    if isinstance(stage, Call):
        return f"call {stage.node.data.op.name} -> {written}"
    nodes = [
        node
        for node in walk(stage.roots, operands)
        if not is_leaf(node) and not node.shape.is_scalar
    ]
    work = f"{sum(node.op in POINTWISE for node in nodes)} elementwise"
    if not stage.by_rows:
        return f"one elementwise pass ({work}) -> {written or 'checks values'}"
    loops = [
        s for s in schedule(plan.graph, stage) if isinstance(s, Loop) and s.extent is not build.ONE
    ]
    reductions = sum(node.op == "reduce" for node in nodes)
    work += f", {reductions} reducing, in {len(loops)} loop{'s' * (len(loops) != 1)} over each row"
    return f"one row-wise pass ({work}) -> {written or 'checks values'}"


def _fusion(op: Op) -> str:
    if not op.has_fallback:
        return "A handwritten kernel."
    return _by_variant(
        op, ["\n".join(_stage(v.plan, stage) for stage in v.plan.stages) for v in op.variants]
    )


def _example(spec: Spec, example: Example) -> Iterator[str]:
    given = {**example.inputs, **example.attrs}
    arguments = (f"{name}={value_text(value)}" for name, value in given.items())
    yield f"{spec.name}({', '.join(arguments)})"
    yield from (f"# {name}: {value_text(value)}" for name, value in example.outputs.items())


def _sections(op: Op) -> dict[str, str]:
    spec = op.spec
    sections = {
        "Signature": signature(spec),
        "Checks": _checks(spec),
        "Formula": spec.formula.text if spec.formula and not spec.primitive else "",
        "Gradient": _gradient(op),
        "Saved for the gradient": _saved(op),
        "Examples": "\n".join(
            line for example in spec.examples for line in _example(spec, example)
        ),
    }
    return {title: text for title, text in sections.items() if text}


@deep_recursion()
def entry(op: Op) -> str:
    sections = _sections(op)
    fence = "`" * max(
        3, *(len(run) + 1 for text in sections.values() for run in re.findall("`*", text))
    )
    items: list[Tensor | Attr] = [*op.spec.inputs, *op.spec.attrs, *op.spec.visible_outputs]
    notes = [(item.name, item.doc.replace("\n", "\n  ")) for item in items if item.doc]
    return render("entry.md", op.spec, sections=sections, fence=fence, notes=notes)


@deep_recursion()
def describe_op(op: Op) -> str:
    sections = _sections(op) | {"Fused as": _fusion(op)}
    if op.grad and op.grad.has_fallback:
        sections["Gradient fused as"] = _fusion(op.grad)
    parts = [f"{title}\n{re.sub(r'(?m)^', '    ', text)}" for title, text in sections.items()]
    return "\n\n".join([f"{op.name}  [{op.spec.position.where}]\n{op.spec.doc}".rstrip(), *parts])
