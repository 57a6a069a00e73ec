"""The changes that declarations show: to arguments, outputs, dtypes, devices and gradients.

A saved program records every attr, and gives every argument by name. So order and defaults matter
only to callers.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from opsmith_codegen.changes.pair import Pair
from opsmith_codegen.changes.rules import CALLERS, EVERYONE, KERNELS, SAVED, USERS, Change, Rule
from opsmith_codegen.emit.reference import value_text
from opsmith_codegen.model import DEVICES, Attr, Binding, Constant, Spec, Tensor
from opsmith_codegen.op import Op

_WIDER_KINDS = {("int", "float"), ("int", "scalar"), ("float", "scalar"), ("enum", "str")}
_OPTIONS = {
    "mutable": EVERYONE,
    "random": USERS,
    "intermediate": CALLERS,
    "offsets_of": USERS,
    "lod": USERS,
    "view_of": CALLERS,
}


def _title(spec: Spec, item: Tensor | Attr) -> str:
    kind = "attr" if isinstance(item, Attr) else "input" if item in spec.inputs else "output"
    return f"the {kind} '{item.name}'"


def _is_required(item: Tensor | Attr) -> bool:
    return not (item.has_default if isinstance(item, Attr) else item.optional)


def _order(
    pair: Pair, rule: Rule, old: Sequence[Tensor | Attr], new: Sequence[Tensor | Attr]
) -> Iterator[Change]:
    now = [pair.old_name.get(item.name) for item in new]
    kept = [item.name for item in old if item.name in now]
    for name, name_now, item in zip(kept, now, new, strict=False):
        if name != name_now:
            yield pair.change(rule, item.position, f"'{item.name}' stands where '{name}' stood")
            return


def _arguments(pair: Pair) -> Iterator[Change]:
    old: list[Tensor | Attr] = [*pair.old.inputs, *pair.old.attrs]
    new: list[Tensor | Attr] = [*pair.new.inputs, *pair.new.attrs]
    for item in old:
        if item.name not in pair.old_name.values():
            message = f"{_title(pair.old, item)} was removed"
            yield pair.change(Rule.ARGUMENT_REMOVED, pair.new.position, message)
    for item in new:
        title, was = _title(pair.new, item), pair.old_name.get(item.name)
        if was is None and _is_required(item):
            # The Python functions fill in a seed, but C++ and other hosts do not.
            yield pair.change(Rule.ARGUMENT_REQUIRED, item.position, f"{title} is new and required")
        elif was is None:
            yield pair.change(Rule.ARGUMENT_ADDED, item.position, f"{title} is new and optional")
        elif was != item.name:
            yield pair.change(Rule.ARGUMENT_RENAMED, item.position, f"{title} was named '{was}'")
    yield from _order(pair, Rule.ARGUMENT_REORDERED, old, new)


def _outputs(pair: Pair) -> Iterator[Change]:
    for output in pair.old.outputs:
        if output.name not in pair.old_name.values():
            only = KERNELS if output.intermediate else EVERYONE
            message = f"the output '{output.name}' was removed"
            yield pair.change(Rule.OUTPUT_REMOVED, pair.new.position, message, only)
    for output in pair.new.outputs:
        title, was = f"the output '{output.name}'", pair.old_name.get(output.name)
        only = KERNELS if output.intermediate else EVERYONE
        if was is None:
            # A saved op may leave out an output that need not have a tensor.
            only &= ~SAVED if output.optional or output.is_list else EVERYONE
            yield pair.change(Rule.OUTPUT_ADDED, output.position, f"{title} is new", only)
        elif was != output.name:
            message = f"{title} was named '{was}'"
            yield pair.change(Rule.OUTPUT_RENAMED, output.position, message, only)
    old, new = (
        [t for t in spec.visible_outputs if t.name in pair.old_name or spec is pair.old]
        for spec in (pair.old, pair.new)
    )
    yield from _order(pair, Rule.OUTPUT_REORDERED, old, new)


def _tensor(pair: Pair, old: Tensor, new: Tensor) -> Iterator[Change]:
    title, at = _title(pair.new, new), new.position
    if old.is_list != new.is_list:
        message = f"{title} was {old.type_text}, and is {new.type_text}"
        yield pair.change(Rule.TYPE_CHANGED, at, message)
    elif old.optional != new.optional and new in pair.new.inputs:
        if old.optional:
            yield pair.change(Rule.ARGUMENT_REQUIRED, at, f"{title} can no longer be None")
        else:
            rule = Rule.KERNEL_ARGUMENTS_CHANGED if pair.has_kernels else Rule.ARGUMENT_WIDENED
            yield pair.change(rule, at, f"{title} may now be None")
    if new.strided and not old.strided and pair.has_kernels:
        yield pair.change(Rule.KERNEL_ARGUMENTS_CHANGED, at, f"{title} is no longer made dense")
    for option, only in _OPTIONS.items():
        before, after = getattr(old, option), getattr(new, option)
        if before != pair.old_name.get(after, after):
            was, now = (str(v).lower() if v is bool(v) else v or "unset" for v in (before, after))
            message = f"`{option}` of {title} was {was}, and is {now}"
            yield pair.change(Rule.OPTION_CHANGED, at, message, only)


def _same_value(a: Constant, b: Constant) -> bool:
    """A lone value is its list, 1 is 1.0, and NaN is NaN; but 0.0 is not -0.0."""
    if isinstance(a, tuple) or isinstance(b, tuple):
        a, b = (value if isinstance(value, tuple) else (value,) for value in (a, b))
        return len(a) == len(b) and all(map(_same_value, a, b))
    return repr(a) == repr(b) or (a == b and type(a) is not type(b))


def takes_all_values(old: Attr, new: Attr) -> bool:
    """Whether each old value, but for None and the choices, means the same in the new type."""
    is_wider = old.kind == new.kind or (old.kind, new.kind) in _WIDER_KINDS
    is_as_long = (old.is_list, old.length) == (new.is_list, new.length)
    return is_wider and (is_as_long or not (old.is_list or new.length))


def _attr(pair: Pair, old: Attr, new: Attr) -> Iterator[Change]:
    title, at = f"the attr '{new.name}'", new.position
    retyped = f"{title} was {old.type_text}, and is {new.type_text}"
    if not takes_all_values(old, new) or (old.optional and not new.optional):
        yield pair.change(Rule.TYPE_CHANGED, at, retyped)
    elif (old.kind, old.is_list, old.optional) != (new.kind, new.is_list, new.optional):
        rule = Rule.KERNEL_ARGUMENTS_CHANGED if pair.has_kernels else Rule.ARGUMENT_WIDENED
        yield pair.change(rule, at, retyped)
    elif old.name not in pair.old.bindings[0]:
        if lost := [choice for choice in old.choices if choice not in new.choices]:
            message = f"{title} can no longer be {', '.join(lost)}"
            yield pair.change(Rule.CHOICE_REMOVED, at, message)
        if gained := [choice for choice in new.choices if choice not in old.choices]:
            yield pair.change(Rule.ARGUMENT_WIDENED, at, f"{title} may now be {', '.join(gained)}")
    if old.has_default and not new.has_default:
        yield pair.change(Rule.ARGUMENT_REQUIRED, at, f"{title} has lost its default", CALLERS)
    elif old.has_default and not _same_value(old.default, new.default):
        was, now = value_text(old.default), value_text(new.default)
        yield pair.change(
            Rule.DEFAULT_CHANGED, at, f"the default of {title} was {was}, and is {now}"
        )
    elif new.has_default and not old.has_default:
        yield pair.change(Rule.ARGUMENT_WIDENED, at, f"{title} now has a default")


def _calls(spec: Spec, bindings: Sequence[Binding]) -> str:
    """Names some choices of dtypes, as briefly as it can."""
    for variable in spec.types:
        dtypes = dict.fromkeys(binding[variable.name] for binding in bindings)
        if sum(binding[variable.name] in dtypes for binding in spec.bindings) == len(bindings):
            name = next((t.name for t in spec.inputs if t.dtype == variable.name), variable.name)
            return f"'{name}' of {', '.join(dtypes)}"
    example = [f"'{tensor.name}' of {tensor.dtype_in(bindings[0])}" for tensor in spec.inputs]
    example += [f"{a.name}={bindings[0][a.name]}" for a in spec.attrs if a.name in bindings[0]]
    more = len(bindings) - 1
    return " with ".join(example) + f", and {more} more such combination{'s' * (more > 1)}" * (
        more > 0
    )


def lost_dtypes(pair: Pair) -> str | None:
    lost = [old for old, new in pair.bindings if new is None]
    return _calls(pair.old, lost) if lost else None


def _runs(op: Op, device: str, binding: Binding) -> bool:
    return op.falls_back_on(device) or op.spec.kernel_covers(device, binding)


def _dtypes(pair: Pair) -> Iterator[Change]:
    at = pair.new.types[0].position if pair.new.types else pair.new.position
    if lost := lost_dtypes(pair):
        yield pair.change(Rule.DTYPE_REMOVED, at, f"it no longer takes {lost}")
    shared = pair.shared_bindings
    for old, new in pair.outputs:
        dtypes = [(old.dtype_in(a), new.dtype_in(b)) for a, b in shared]
        if changed := [(was, now) for was, now in dtypes if was != now]:
            message = f"the output '{new.name}' is {changed[0][1]} where it was {changed[0][0]}"
            only = KERNELS if new.intermediate else EVERYONE
            yield pair.change(Rule.DTYPE_CHANGED, new.position, message, only)
    members = zip(pair.old_op.family, pair.new_op.family, ("it", "its gradient"), strict=False)
    for before, after, subject in members:
        for device in DEVICES:
            ran = [
                (a, b) for a, b in shared if a in before.spec.bindings and _runs(before, device, a)
            ]
            if gone := [a for a, b in ran if not _runs(after, device, b)]:
                some = f" for {_calls(pair.old, gone)}" if len(gone) < len(ran) else ""
                message = f"{subject} no longer runs on {device}{some}"
                yield pair.change(Rule.DEVICE_REMOVED, pair.new.position, message)
    # A kernel's template parameters are the type variables, in order.
    columns = [[[*binding[side].values()] for binding in shared] for side in (0, 1)]
    if pair.has_kernels and columns[0] != columns[1]:
        was, now = (", ".join(spec.bindings[0]) for spec in (pair.old, pair.new))
        message = f"the template parameters of its kernels were <{was}>, and are <{now}>"
        yield pair.change(Rule.KERNEL_ARGUMENTS_CHANGED, at, message)


def _with_gradients(spec: Spec) -> set[str]:
    tensors = (*spec.differentiable_inputs, *spec.differentiable_outputs)
    return {tensor.name for tensor in tensors if spec.has_gradient}


def _gradients(pair: Pair) -> Iterator[Change]:
    old, new = pair.old_op, pair.new_op
    if not (old.grad and new.grad):
        if old.grad:
            yield pair.change(Rule.GRADIENT_REMOVED, pair.new.position, "it has lost its gradient")
        elif new.grad:
            yield pair.change(Rule.GRADIENT_ADDED, pair.new.position, "it now has a gradient")
        return
    had, has = _with_gradients(pair.old), _with_gradients(pair.new)
    for before, after in (*pair.inputs, *pair.outputs):
        title, at = _title(pair.new, after), after.position
        if before.name in had and after.name not in has:
            yield pair.change(Rule.GRADIENT_REMOVED, at, f"{title} has lost its gradient")
        elif after.name in has and before.name not in had:
            # The grad op then takes one more tensor, or its kernel has one more to write.
            rule = Rule.KERNEL_ARGUMENTS_CHANGED if pair.has_grad_kernels else Rule.GRADIENT_ADDED
            rule = Rule.SAVES_CHANGED if after in pair.new.outputs else rule
            yield pair.change(rule, at, f"{title} now has a gradient")
    if pair.old.grad.order != pair.new.grad.order:
        is_lost = pair.old.grad.order > pair.new.grad.order
        rule = Rule.GRADIENT_REMOVED if is_lost else Rule.GRADIENT_ADDED
        verb = "has lost its" if is_lost else "now has a"
        yield pair.change(rule, pair.new.position, f"it {verb} second derivative")

    was, now = ([w.forward for w in op.wires if w.role == "pass_output"] for op in (old, new))
    if set(was) != {pair.old_name.get(name, name) for name in now}:
        took, takes = (", ".join(f"'{name}'" for name in names) or "none" for names in (was, now))
        message = f"of its outputs, the grad op took {took}, and takes {takes}"
        yield pair.change(Rule.SAVES_CHANGED, pair.new.position, message, SAVED)
    kept = {pair.old_name.get(name) for name in pair.new.grad.saves}
    for name in pair.old.grad.saves if pair.has_grad_kernels else ():
        if name not in kept:
            message = f"'{name}' is no longer saved for the gradient's kernel"
            yield pair.change(Rule.SAVES_CHANGED, pair.new.position, message, KERNELS)


def _implementation(spec: Spec) -> list[str]:
    parts = ["a formula"] * bool(spec.formula) + ["the SDK's primitive"] * bool(spec.primitive)
    parts += [f"a {device} kernel" for device in DEVICES if device in spec.kernels]
    return parts + [f"a {device} grad kernel" for device in DEVICES if device in spec.grad.devices]


def changes(pair: Pair) -> Iterator[Change]:
    yield from _arguments(pair)
    yield from _outputs(pair)
    for tensors in (*pair.inputs, *pair.outputs):
        yield from _tensor(pair, *tensors)
    for attrs in pair.attrs:
        yield from _attr(pair, *attrs)
    yield from _dtypes(pair)
    yield from _gradients(pair)
    was, now = _implementation(pair.old), _implementation(pair.new)
    moves = [f"gained {part}" for part in now if part not in was]
    moves += [f"lost {part}" for part in was if part not in now]
    if moves:
        message = f"it has {', and '.join(moves)}; handwritten code is not compared"
        yield pair.change(Rule.IMPLEMENTATION_CHANGED, pair.new.position, message)
