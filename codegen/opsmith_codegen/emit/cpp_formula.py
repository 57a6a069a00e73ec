"""The body of a formula's kernel: its temporaries, views, calls and fused stages."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection

from opsmith_codegen.emit import cpp
from opsmith_codegen.emit.cpp_rows import by_rows
from opsmith_codegen.emit.cpp_stage import StageWriter, elementwise
from opsmith_codegen.emit.cpp_values import Values, element_type, predicate
from opsmith_codegen.emit.target import Target
from opsmith_codegen.formula.expressions import Names
from opsmith_codegen.formula.plan import Buffer, Call, Fused, Place, Stage
from opsmith_codegen.model import Spec
from opsmith_codegen.op import Op, Variant
from opsmith_codegen.sizes import build
from opsmith_codegen.sizes.expr import BOOL, FLOAT, INT, INTS, Expr, Type
from opsmith_codegen.sizes.parse import coerce
from opsmith_codegen.sizes.text import show


class FormulaWriter:
    """`exported` says where each size is among those of the call. All devices add to one."""

    def __init__(
        self,
        spec: Spec,
        variant: Variant,
        target: Target,
        exported: Callable[[Expr], int],
        entry: Callable[[Op], str],
    ) -> None:
        self._spec = spec
        self._plan = variant.plan
        self._target = target
        self._exported = exported
        self._entry = entry
        self._names = Names([*cpp.RESERVED, *cpp.type_parameters(spec)])
        self._temporaries: dict[Buffer, str] = {}
        self._views: dict[Place, str] = {}
        self._setup: list[str] = []
        self._declarations: list[str] = []
        self._sizes: dict[Expr, str] = {}

    def size(self, value: Expr) -> str:
        if isinstance(value.value, bool | int | float):
            return cpp.number(value.value)
        is_field = value.op == "attr" and value.type in (INT, FLOAT, BOOL)
        # A GPU's kernel cannot capture `args`.
        if is_field and self._target.is_host:
            return f"args.{cpp.identifier(value.name)}"
        if value is build.EMPTY:
            return "Span<Index>()"
        if value not in self._sizes:
            is_named = value.op in ("dim", "let", "attr")
            hint = (
                cpp.identifier(value.name)
                if is_named
                else "shape"
                if value.type == INTS
                else "size"
            )
            name = self._sizes[value] = self._names.fresh(hint, outlives_scope=True)
            note = "" if is_named else f"  // {cpp.comment(show(value))[:48]}"
            kind = cpp.size_type(value.type, "Index")
            source = hint if is_field else f"raw.template size<{kind}>({self._exported(value)})"
            self._declarations.append(f"const auto {name} = args.{source};{note}")
        return self._sizes[value]

    def _wanted(self, results: Collection[str]) -> str | None:
        """The test for whether any of these results is wanted. None if one surely is."""
        tensors = [tensor for tensor in self._spec.results if tensor.name in results]
        if len(tensors) == len(self._spec.results) or not all(t.on_request for t in tensors):
            return None
        return " || ".join(f"args.{cpp.identifier(t.name)}.wanted()" for t in tensors) or "false"

    def place(self, place: Place) -> str:
        if not place.views:
            name = place.buffer.name
            return f"args.{cpp.identifier(name)}" if name else self._temporaries[place.buffer]
        if place not in self._views:
            source, view = self.place(Place(place.buffer, place.views[:-1])), place.views[-1]
            if view.cut:
                bounds = f"{self.size(view.cut.start)}, {self.size(view.shape.dim(view.cut.axis))}"
                call = f"slice({source}, {view.cut.axis}, {bounds}, {view.cut.step})"
            else:
                context = "ctx, " * (view.op == "reshape")
                call = f"{view.op}({context}{source}, {self.size(view.shape.expr)})"
            self._views[place] = self._names.fresh(f"{place.buffer.name or 'temporary'}_view")
            self._setup.append(f"const auto {self._views[place]} = sdk::{call};")
        return self._views[place]

    def _temporary(self, buffer: Buffer) -> str:
        name = self._temporaries[buffer] = self._names.fresh("temporary", outlives_scope=True)
        arguments = [
            "ctx",
            self.size(buffer.shape.expr),
            *filter(None, [self._wanted(buffer.wanted_by)]),
        ]
        return (
            f"Temporary<{element_type(self._spec, buffer.dtype)}> {name}({', '.join(arguments)});"
        )

    def _slot(self, places: list[Place]) -> str:
        names = list(map(self.place, places))
        if len(names) < 2:
            return names[0] if names else "{}"
        name = self._names.fresh("list")
        self._setup.append(
            f"const OpsmithTensor {name}[] = {{{', '.join(f'{x}.tensor()' for x in names)}}};"
        )
        return f"{{{name}, {len(names)}}}"

    def _attr(self, value: Expr | tuple[str, ...]) -> str:
        if not isinstance(value, Expr):
            return f"sdk::dtype_name<{element_type(self._spec, value)}>()"
        if build.is_none(value) is build.TRUE:
            return "{}"
        is_flags = value.type.required == Type("list", BOOL)
        return self.size(coerce(value, INTS) or value if is_flags else value)

    def _call(self, call: Call) -> list[str]:
        invocation = call.node.data
        groups = (
            map(self._slot, call.inputs),
            map(self._attr, invocation.attrs),
            map(self._slot, call.outputs),
        )
        arguments = [
            "ctx",
            self._entry(invocation.op),
            *(f"{{{', '.join(group)}}}" for group in groups),
        ]
        return [cpp.listing("sdk::call(", arguments, ");", 4)]

    def _fused(self, stage: Fused) -> list[str]:
        values = Values(
            self._spec,
            self._target,
            self._plan.graph,
            self._names,
            self.size,
            self._plan.places.__getitem__,
            lambda leaf: self.place(self._plan.places[leaf]),
        )
        may_be_unwanted = any(tensor.on_request for tensor in self._spec.outputs)
        writer = StageWriter(stage, values, self.place, may_be_unwanted)
        return by_rows(writer) if stage.by_rows else elementwise(writer)

    def _condition(self, stage: Stage) -> str:
        guards = [store.guard for store in stage.stores] if isinstance(stage, Fused) else [None]
        if all(guards):
            applies = [
                any(each)
                for each in zip(*(guard.applies for guard in guards if guard), strict=True)
            ]
            return "" if all(applies) else f"if constexpr ({predicate(self._spec, applies)})"
        wanted = self._wanted({name for place in stage.targets for name in place.buffer.wanted_by})
        return f"if ({wanted})" if wanted and not any(guards) else ""

    def body(self) -> list[str]:
        plan, lines = self._plan, list[str]()
        last_use = {
            p.buffer: stage for stage in plan.stages for p in plan.reads[stage] + stage.targets
        }
        by_kernel = self._spec.coverage(self._target.device)
        for index, stage in enumerate(plan.stages):
            if index == plan.checking and all(by_kernel):
                break
            if index == plan.checking and any(by_kernel):
                lines.append(f"if constexpr ({predicate(self._spec, by_kernel)}) return;")
            buffers = list(
                dict.fromkeys(
                    p.buffer for p in plan.reads[stage] + stage.targets if not p.buffer.name
                )
            )
            lines += [
                self._temporary(buffer) for buffer in buffers if buffer not in self._temporaries
            ]
            self._views, self._setup = {}, []
            code = self._call(stage) if isinstance(stage, Call) else self._fused(stage)
            code, condition = self._setup + code, self._condition(stage)
            needs_scope = len(plan.stages) > 1 and len(code) > 1
            self._names.end_scope()
            lines += cpp.block(condition, code) if condition or needs_scope else code
            if stage is not plan.stages[-1]:
                lines += [
                    f"{self._temporaries[b]}.release();" for b in buffers if last_use[b] is stage
                ]
        return self._declarations + lines


def uses(name: str, lines: list[str]) -> bool:
    return any(re.search(rf"\b{name}\b", line) for line in lines if name in line)
