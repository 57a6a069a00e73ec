"""Functions in formulas: the structural ones, primitives, inlined ops, and calls of kernels."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from dataclasses import replace

from opsmith_codegen.diagnostics import Mistake, did_you_mean
from opsmith_codegen.dtypes import describe
from opsmith_codegen.formula import inline, structure
from opsmith_codegen.formula.builder import Builder
from opsmith_codegen.formula.frame import KEPT, Frame, Value, as_size, callee_frame
from opsmith_codegen.formula.graph import Column, Node
from opsmith_codegen.formula.invoke import invoke
from opsmith_codegen.formula.lower import Reader
from opsmith_codegen.model import Attr, Spec
from opsmith_codegen.sizes import build
from opsmith_codegen.sizes.expr import INT, INTS, Expr
from opsmith_codegen.sizes.parse import coerce

STRUCTURAL: Mapping[str, tuple[str, ...]] = {
    "cast": ("x", "to"),
    "stop_gradient": ("x",),
    "reshape": ("x", "shape"),
    "broadcast_to": ("x", "shape"),
    "concat": ("xs", "axis?"),
    "stack": ("xs", "axis?"),
    "take_along_axis": ("x", "indices", "axis?"),
    "arange": ("start", "stop?", "step?"),
}
"""The functions that are nodes of the graph, and their parameters. "?" marks an optional one."""


def _bind(r: Reader, node: ast.Call, name: str, params: Sequence[str]) -> dict[str, ast.expr]:
    names = [param.rstrip("?") for param in params]
    if len(node.args) > len(names):
        message = f"'{name}' takes {', '.join(names) or 'no arguments'}, but here are more"
        raise r.snippet.mistake(node.args[len(names)], message)
    given = dict(zip(names, node.args, strict=False))
    for keyword in node.keywords:
        if keyword.arg not in names or keyword.arg in given:
            problem = "already has a value for" if keyword.arg in given else "has no parameter"
            note = None if keyword.arg in given else did_you_mean(keyword.arg or "", names)
            raise r.snippet.mistake(keyword, f"'{name}' {problem} '{keyword.arg}'", note)
        given[keyword.arg or ""] = keyword.value
    for param in params:
        if not param.endswith("?") and param not in given:
            raise r.snippet.mistake(node, f"'{name}' needs a value for '{param}'")
    return given


def _constant_axis(r: Reader, node: ast.expr | None, default: int) -> int:
    axis = default if node is None else r.size(node, INT).integer
    if axis is None:
        raise r.b.mistake("in a formula, this function needs a constant axis")
    return axis


def _dims(r: Reader, node: ast.expr) -> Expr:
    value = r.size(node)
    return build.list_of([value]) if value.type == INT else r.size(node, INTS)


def _structural(r: Reader, name: str, args: Mapping[str, ast.expr]) -> Node:
    b = r.b
    if name == "arange":
        bounds = [r.size(args[key], INT) for key in ("start", "stop") if key in args]
        start, stop = [build.ZERO, *bounds][-2:]
        return structure.arange(
            b, start, stop, r.size(args["step"], INT) if "step" in args else build.ONE
        )
    if name in ("concat", "stack"):
        given = r.several(args["xs"])
        if not isinstance(given, tuple) or not given:
            raise r.snippet.mistake(args["xs"], f"'{name}' takes tensors in brackets, like [a, b]")
        pieces = [r.as_tensor(piece) for piece in given]
        axis = _constant_axis(r, args.get("axis"), 0)
        axis = structure.from_end(b, pieces[0].shape, axis, extra=name == "stack")
        if name == "stack":
            pieces = [structure.unsqueeze(b, piece, axis) for piece in pieces]
        return structure.concat(b, pieces, axis)

    x = r.tensor(args["x"])
    match name:
        case "cast":
            return b.cast(x, r.dtype(args["to"]))
        case "reshape":
            dims = _dims(r, args["shape"])
            return x if dims is KEPT else structure.reshape(b, x, dims)
        case "broadcast_to":
            return structure.broadcast_to(b, x, _dims(r, args["shape"]))
        case "take_along_axis":
            if structure.from_end(b, x.shape, _constant_axis(r, args.get("axis"), -1)) != -1:
                raise b.mistake("in a formula, 'take_along_axis' works on the last axis")
            return structure.take(b, x, r.tensor(args["indices"]))
    return b.graph.node("stop", [x], x.dtype, x.shape)


def _is_among(spec: Spec, value: Expr, choices: Sequence[str]) -> bool:
    """False if it may be another name, which an inlined op would take for one of these."""
    match value.op:
        case "const":
            return value.value in (*choices, None)
        case "attr":
            own = [attr.choices for attr in spec.attrs if attr.name == value.name]
            return all(names and set(names) <= set(choices) for names in own)
        case "if":
            parts = value.args[1:]
        case "for" | "index" | "slice":
            parts = value.args[:1]
        case _:
            parts = value.args
    return all(_is_among(spec, part, choices) for part in parts)


def _attr_value(r: Reader, callee: Spec, attr: Attr, node: ast.expr | None) -> Expr | Column:
    kind = callee.symbols[attr.name].type
    if any(variable.name == attr.name for variable in callee.types):
        column = r.b.types.fixed(str(attr.default)) if node is None else r.dtype(node)
        if wrong := set(column) - set(attr.choices):
            message = f"'{attr.name}' must be {describe(attr.choices)}, but may be {min(wrong)}"
            raise r.b.mistake(message)
        return column
    if node is None:
        value = build.literal(attr.default)
    elif isinstance(node, ast.Name) and node.id in attr.choices:
        value = build.const(node.id)
    else:
        value = r.size(node)
    if attr.is_list and value.type.kind not in ("list", "none"):
        value = build.list_of([build.present(value)] * max(attr.length, 1))
    converted = coerce(value, kind)
    if converted is None or (attr.choices and not _is_among(r.b.spec, value, attr.choices)):
        message = f"the attr '{attr.name}' of '{callee.name}' must be {attr.type_text}"
        raise r.snippet.mistake(node, message) if node else r.b.mistake(message)
    return converted


def _input_nodes(r: Reader, callee: Spec, name: str, node: ast.expr | None) -> list[Node]:
    tensor = callee.tensors[name]
    if node is None:
        return []
    with r.at(node):
        value = r.value(node)
        if tensor.optional and r.is_absent(value):
            return []
        if not tensor.is_list:
            return [r.as_tensor(value)]
        if isinstance(value, tuple):
            return [r.as_tensor(item) for item in value]
        if isinstance(value, Node) and value.each:
            return [value]
        raise r.b.mistake(f"the input '{name}' of '{callee.name}' is a list, like [a, b]")


def _is_last_axis(axes: Expr, x: Node) -> bool:
    axes = build.present(axes)
    if axes.op != "list" or len(axes.args) != 1:
        return False
    return axes.args[0].integer == -1 or (
        not x.shape.head and axes.args[0].integer == len(x.shape.dims) - 1
    )


class Functions:
    def operator(self, reader: Reader, name: str, args: Sequence[Node]) -> Node:
        callee = reader.b.catalog.builtin(name)
        inputs = {tensor.name: [arg] for tensor, arg in zip(callee.inputs, args, strict=True)}
        return reader.as_tensor(self.use(reader, callee, inputs, {}, (name, reader.b.position)))

    def function(self, reader: Reader, node: ast.Call, name: str) -> Value:
        b = reader.b
        callee = b.catalog.find(name, reader.frame.spec)
        joins = name in ("concat", "stack")
        whole_list = joins and callee and node.args and self._is_list(reader, node.args[0])
        if name in STRUCTURAL and not whole_list:
            return _structural(reader, name, _bind(reader, node, name, STRUCTURAL[name]))
        if callee is None:
            note = did_you_mean(name, [*b.catalog.names(), *STRUCTURAL])
            raise reader.snippet.mistake(node.func, f"unknown function '{name}'", note)

        params = [t.name + "?" * t.optional for t in callee.inputs]
        params += [attr.name + "?" * attr.has_default for attr in callee.attrs]
        given = _bind(reader, node, name, params)
        inputs = {
            t.name: _input_nodes(reader, callee, t.name, given.get(t.name)) for t in callee.inputs
        }
        attrs = {a.name: _attr_value(reader, callee, a, given.get(a.name)) for a in callee.attrs}
        return self.use(reader, callee, inputs, attrs, node)

    @staticmethod
    def _is_list(reader: Reader, node: ast.expr) -> bool:
        value = reader.value(node)
        return isinstance(value, Node) and value.each is not None

    def use(
        self,
        reader: Reader,
        callee: Spec,
        inputs: dict[str, list[Node]],
        attrs: Mapping[str, Expr | Column],
        site: object,
    ) -> Value:
        b = reader.b
        if any(tensor.mutable for tensor in callee.inputs):
            raise b.mistake(
                f"a formula cannot call '{callee.name}', which updates an input in place"
            )
        if callee.dynamic:
            raise b.mistake(
                f"a formula cannot call '{callee.name}', whose result has a dynamic dim"
            )
        if callee.primitive == "elementwise":
            result = b.primitive(callee, [inputs[tensor.name][0] for tensor in callee.inputs])
            if any(tensor.values for tensor in callee.inputs):
                inline.guard_values(b, _primitive_frame(callee, result), self)
            return result

        sizes = {name: value for name, value in attrs.items() if isinstance(value, Expr)}
        if callee.primitive == "reduce" and _is_last_axis(sizes["axis"], inputs["x"][0]):
            result = b.reduce(callee, inputs["x"][0])
            for check in callee.checks:
                condition = _primitive_frame(callee, result).translate(b, check.condition)
                b.require(condition, check.message or f"in the call of '{callee.name}'")
            return result if b.decide(sizes["keepdims"]) else structure.squeeze(b, result, -1)

        types = b.bind_types(callee, inputs)
        types |= {name: value for name, value in attrs.items() if not isinstance(value, Expr)}
        for variable in callee.types:
            fallback = "float32" if "float32" in variable.dtypes else variable.dtypes[0]
            types.setdefault(variable.name, b.types.fixed(fallback))
        typed = {
            t.name: [b.argument(x, t, types, callee) for x in inputs[t.name]] for t in callee.inputs
        }
        path = (*reader.frame.site, site)
        op = b.catalog.compiled(callee, b.position)
        if callee.kernels or not callee.formula:
            results = invoke(b, op, typed, attrs, types)
            for name, result in results.items():
                b.sites[*path, name] = result
            outputs: list[Value] = [
                results.get(t.name, build.NOTHING) for t in op.spec.visible_outputs
            ]
        else:
            frame = callee_frame(b, op.rule, typed, attrs, types)
            outputs = inline.inline(b, replace(frame, spec=callee, site=path), self)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _primitive_frame(callee: Spec, node: Node) -> Frame:
    """The frame in which a primitive's own rules speak of one use of it."""
    values: dict[str, Value] = {t.name: x for t, x in zip(callee.inputs, node.args, strict=True)}
    sizes = {callee.symbols[name]: as_size(value) for name, value in values.items()}
    if callee.primitive == "reduce":
        axis = callee.symbols["axis"]
        sizes[axis] = coerce(build.list_of([build.const(-1)]), axis.type) or axis
        sizes |= {callee.symbols["keepdims"]: build.TRUE, callee.symbols["kept"]: KEPT}
    types = {t.dtype: x.dtype for t, x in zip(callee.inputs, node.args, strict=True)}
    return Frame(callee, values | {callee.outputs[0].name: node}, types, sizes)


def derivative(b: Builder, node: Node, index: int, gradient: Node) -> Node:
    callee: Spec = node.data
    frame = replace(_primitive_frame(callee, node), gradients={callee.outputs[0].name: gradient})
    name = callee.inputs[index].name
    if callee.grad.exists and name not in callee.grad.rules:
        raise Mistake(callee.position, f"a primitive needs a `grad` formula for '{name}'")
    return inline.apply_rule(b, frame, name, Functions())
