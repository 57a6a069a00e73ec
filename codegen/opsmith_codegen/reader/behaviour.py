"""Reads the keys that say what an op computes: its implementation, gradient and examples."""

from __future__ import annotations

from dataclasses import replace

from opsmith_codegen.diagnostics import Mistake
from opsmith_codegen.dtypes import DTYPES
from opsmith_codegen.model import DEVICES, MAX_RANK, Constant, Example, Gradient, Spec, Tolerance
from opsmith_codegen.reader import attrs, forms, scalars, tree
from opsmith_codegen.reader.scope import Scope
from opsmith_codegen.reader.tree import Items, Node, Table
from opsmith_codegen.snippet import Snippet


def _implementation(spec: Spec, root: Table, scope: Scope) -> Spec:
    formula, kernel, primitive = map(root.get, ("formula", "kernel", "primitive"))
    if isinstance(kernel, Table):
        kernels = {
            scalars.choice(key, DEVICES, "device"): scalars.dtypes(tree.items(node), node)
            for key, node in kernel.entries.values()
        }
    else:
        kernels = {scalars.choice(node, DEVICES, "device"): DTYPES for node in tree.items(kernel)}
    if not (formula or kernels or primitive):
        note = "give it a `formula`, or promise a kernel with `kernel: [cpu]`"
        raise Mistake(spec.position, "nothing says what this op computes", note)
    if formula and spec.dynamic:
        raise Mistake(
            root.key("formula"), "only a kernel can decide a `dynamic` dim, not a formula"
        )
    if formula and primitive:
        raise Mistake(root.key("primitive"), "a primitive cannot also have a formula")
    cost = scalars.integer(written) if (written := root.get("cost")) else 1
    if cost not in forms.COSTS:
        raise Mistake(root.key("cost"), f"`cost` is a whole number from 1 to {forms.COSTS[-1]}")
    return replace(
        spec,
        formula=scalars.code(formula) if formula else None,
        kernels=kernels,
        primitive=scalars.choice(primitive, forms.PRIMITIVE.options, "primitive")
        if primitive
        else None,
        cost=cost,
    )


def _gradient(spec: Spec, root: Table, scope: Scope) -> Spec:
    grad, kernel, order = map(root.get, ("grad", "grad_kernel", "grad_order"))
    if grad and scalars.is_none(grad):
        if kernel or order:
            raise Mistake(root.key("grad"), "`grad: none` rules out `grad_kernel` and `grad_order`")
        return replace(spec, grad=Gradient(exists=False))
    if isinstance(grad, Snippet) and grad.text:
        note = "write `grad: none`, or an indented `input: formula` for each input"
        raise Mistake(grad.position, "`grad` must say which input each formula is for", note)

    rules: dict[str, Snippet | None] = {}
    for key, node in tree.table(grad, root.position).entries.values():
        with scope.report.attempt():
            name = scalars.choice(key, scope.names("input"), "input")
            rules[name] = None if scalars.is_none(node) else scalars.code(node)
            tensor = spec.tensors.get(name)
            if rules[name] and tensor and tensor not in spec.differentiable_inputs:
                raise Mistake(
                    key.position, f"'{name}' is mutable or not floating: it has no gradient"
                )
    gradient = Gradient(rules=rules, order=scalars.integer(order) if order else 1)
    if gradient.order not in forms.GRAD_ORDERS:
        raise Mistake(root.key("grad_order"), "`grad_order` is 1 or 2")
    if kernel:
        options = tree.table(kernel, root.key("grad_kernel"))
        options.allow(forms.GRAD_KERNEL, scope.report)
        tensors = scope.names("input", "output")
        devices = tree.items(options.need("devices"))
        gradient = replace(
            gradient,
            devices=tuple(scalars.choice(node, DEVICES, "device") for node in devices),
            saves=tuple(
                scalars.choice(n, tensors, "tensor") for n in tree.items(options.get("saves"))
            ),
        )
    return replace(spec, grad=gradient)


def _array(node: Node) -> Constant:
    if isinstance(node, Items):
        return tuple(map(_array, node.items))
    if scalars.is_none(node):
        return None
    is_bool = tree.text(node).text.lower() in ("true", "false")
    return scalars.boolean(node) if is_bool else scalars.number(node)


def _shape(node: Node) -> tuple[int, ...]:
    if not isinstance(node, Items):
        return ()
    shapes = set(map(_shape, node.items))
    if len(shapes) > 1:
        raise Mistake(node.position, "the rows of an array must all have the same length")
    shape = (len(node.items), *next(iter(shapes), ()))
    if len(shape) > MAX_RANK:
        raise Mistake(node.position, f"a tensor may have at most {MAX_RANK} dims")
    return shape


def _tensor_value(spec: Spec, name: str, node: Node) -> Constant:
    is_list = name not in spec.tensors or spec.tensors[name].is_list
    for array in tree.items(node) if is_list else [node]:
        _shape(array)
    return _array(node)


def _example(spec: Spec, node: Node, scope: Scope) -> Example:
    example = tree.table(node, node.position)
    example.allow(forms.EXAMPLE, scope.report)

    def entries(key: str, *kinds: str) -> list[tuple[str, Node]]:
        section = tree.table(example.get(key), example.position).entries.values()
        return [(scalars.choice(name, scope.names(*kinds), kinds[0]), v) for name, v in section]

    by_name = {attr.name: attr for attr in spec.attrs}
    given = entries("attrs", "attr", "dtype attr")
    result = Example(
        example.position,
        inputs={
            name: _tensor_value(spec, name, value) for name, value in entries("inputs", "input")
        },
        attrs={name: attrs.read_value(by_name[name], v) for name, v in given if name in by_name},
        outputs={
            name: _tensor_value(spec, name, value)
            for name, value in entries("outputs", "output", "input")
        },
    )
    required = [t.name for t in spec.inputs if not t.optional]
    required += [attr.name for attr in spec.attrs if not attr.has_default]
    for name in required:
        if name not in result.inputs and name not in result.attrs:
            raise Mistake(example.position, f"this example gives no value for '{name}'")
    if not result.outputs:
        raise Mistake(example.position, "this example expects no outputs, so it would test nothing")
    return result


def _examples(spec: Spec, root: Table, scope: Scope) -> Spec:
    examples = []
    for node in tree.items(root.get("examples")):
        with scope.report.attempt():
            examples.append(_example(spec, node, scope))
    return replace(spec, examples=tuple(examples))


def _tolerances(spec: Spec, root: Table, scope: Scope) -> Spec:
    tolerances = {}
    for key, node in tree.table(root.get("tolerance"), root.position).entries.values():
        options = tree.table(node, key.position)
        options.allow(forms.TOLERANCE, scope.report)
        rtol, atol = (scalars.real(n) if n else 0.0 for n in map(options.get, ("rtol", "atol")))
        if not (rtol >= 0 and atol >= 0):
            raise Mistake(options.position, "a tolerance cannot be negative or NaN")
        name = scalars.choice(key, scope.names("output", "input"), "output")
        tolerances[name] = Tolerance(rtol, atol, scalars.prose(options.need("reason")))
    return replace(spec, tolerances=tolerances)


def read(spec: Spec, root: Table, scope: Scope) -> Spec:
    for reader in (_implementation, _gradient, _examples, _tolerances):
        with scope.report.attempt():
            spec = reader(spec, root, scope)
    return spec
