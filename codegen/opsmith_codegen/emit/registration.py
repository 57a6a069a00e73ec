"""An op's registration files, which hold its grad op's too.

The .cc has the proto maker, checks, shape function and CPU kernels; the .cu has the CUDA kernels.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass

from opsmith_codegen.emit import cpp, cpp_shapes, proto
from opsmith_codegen.emit.cpp_formula import FormulaWriter, uses
from opsmith_codegen.emit.cpp_shapes import Exports
from opsmith_codegen.emit.cpp_values import predicate
from opsmith_codegen.emit.render import render
from opsmith_codegen.emit.target import CPU, CUDA, Target
from opsmith_codegen.formula.plan import Call, Fused, Stage
from opsmith_codegen.library import Library
from opsmith_codegen.op import Op
from opsmith_codegen.sizes.expr import Expr


@dataclass(frozen=True)
class _Function:
    name: str
    comment: str
    head: str
    body: list[str]


def callees(op: Op) -> Iterator[Op]:
    stages = (stage for member in op.family for v in member.variants for stage in v.plan.stages)
    return iter(dict.fromkeys(stage.node.data.op for stage in stages if isinstance(stage, Call)))


class _Kernels:
    """What one op runs on one device. `sizes` gains what each variant needs of `infer`."""

    def __init__(self, op: Op, target: Target, sizes: list[list[Expr]], library: Library) -> None:
        spec = op.spec
        self.op = op
        self._target = target
        self._library = library
        self._by_kernel = spec.coverage(target.device)
        self._first_size = len(cpp_shapes.kernel_sizes(spec))
        self.formulas = list(self._formulas(sizes)) if op.runs_on(target.device) else []
        self.has_kernel = any(self._by_kernel)
        signature = cpp.kernel_signature(spec, target).replace("\n", " ")
        self.missing = cpp.string(
            f"the {target.title} kernel of {op.name} is missing or has the wrong signature; "
            f"write: {signature}"
        )
        self.table = [
            cpp.templated(f"{target.device}_kernel", [cpp.templated("run", types), *types])
            for binding, by_kernel in zip(spec.bindings, self._by_kernel, strict=True)
            if by_kernel or op.falls_back_on(target.device)
            for types in [list(map(cpp.element, binding.values()))]
        ]

    def _entry(self, callee: Op) -> str:
        library = "OPSMITH_NAMESPACE" if self._library.owns(callee.spec) else "lib_opsmith"
        return f"entries::{library}::op_{callee.name}"

    def _export(self, sizes: list[Expr], size: Expr) -> int:
        sizes += [] if size in sizes else [size]
        return self._first_size + (len(self.op.variants) > 1) + sizes.index(size)

    def _formulas(self, sizes: list[list[Expr]]) -> Iterator[_Function]:
        spec, variants = self.op.spec, self.op.variants
        for index, variant in enumerate(variants):
            exported = functools.partial(self._export, sizes[index])
            body = FormulaWriter(spec, variant, self._target, exported, self._entry).body()
            parameters = (
                f"const {self._target.context}& ctx, const ops::{cpp.args_type(spec)}& args"
            )
            for name in ("ctx", "args"):
                parameters = (
                    parameters
                    if uses(name, body)
                    else parameters.replace(f"& {name}", f"& /*{name}*/")
                )
            name = f"formula_{index}" if len(variants) > 1 else "formula"
            lines = [] if all(self._by_kernel) else variant.text.splitlines()
            comment = "\n".join(f"// {cpp.comment(line)}" for line in lines)
            yield _Function(
                name, comment, f"{cpp.template_head(spec)}void {name}({parameters})", body
            )

    @property
    def run(self) -> list[str]:
        spec = self.op.spec
        calls = [f"{function.name}(ctx, args);" for function in self.formulas]
        if len(calls) > 1:
            cases = [f"case {i}:\n  {call}\n  break;" for i, call in enumerate(calls)]
            calls = cpp.block(f"switch (raw.size<Index>({self._first_size}))", cases)
        if all(self._by_kernel) or (self.has_kernel and not self.op.has_fallback):
            calls.append("run_kernel(ctx, args);")
        elif self.has_kernel:
            test = predicate(spec, self._by_kernel)
            calls += cpp.block(f"if constexpr ({test})", ["run_kernel(ctx, args);"])
        return [f"const ops::{cpp.args_type(spec)} args{{raw}};", *calls]


class _Member:
    """One op of the files, in a namespace of its own."""

    def __init__(self, op: Op, depth: int, library: Library) -> None:
        self.op = op
        self.namespace = ("forward", "backward", "second")[depth]
        sizes: list[list[Expr]] = [[] for _ in op.variants]
        self.on = {t: _Kernels(op, t, sizes, library) for t in (CPU, CUDA)}
        self.proto = proto.proto_maker(op)
        self.attr_checker = cpp_shapes.attr_checker(op)
        self.shape_function = cpp_shapes.shape_function(op, list(map(Exports, op.variants, sizes)))

    @property
    def entry(self) -> list[str]:
        op, space, table = self.op, f"generated::{self.namespace}", self.on[CPU].table
        fields = {
            "version": str(op.spec.version),
            "where": cpp.string(op.spec.position.where),
            "make_proto": f"proto_entry<{space}::make_proto>",
            "check_attrs": self.attr_checker and f"shape_entry<{space}::check_attrs>",
            "infer": f"shape_entry<{space}::infer>",
            "kernels": table and f"{space}::kKernels",
            "kernel_count": table and str(len(table)),
            "cuda_kernels": self.on[CUDA].table and f"OPSMITH_CUDA_KERNELS({op.name})",
            "in_place": op.in_place and "true",
            "grad": op.grad and f"&op_{op.grad.name}",
        }
        return [f".{name} = {value}" for name, value in fields.items() if value]


def _includes(op: Op, target: Target) -> list[str]:
    stages: list[Stage] = []
    composes = False
    for member in (member for member in op.family if member.runs_on(target.device)):
        for plan in (variant.plan for variant in member.variants):
            is_covered = all(member.spec.coverage(target.device))
            own = plan.stages[: plan.checking if is_covered else None]
            stages += own
            composes |= len(own) > 1 or any(
                isinstance(s, Call) or any(p.views for p in plan.reads[s] + s.targets) for s in own
            )
    folder = "" if target.is_host else "cuda/"
    needs = {
        "compose": composes,
        f"{folder}elementwise": any(isinstance(stage, Fused) for stage in stages),
        f"{folder}registration": True,
        f"{folder}rows": any(isinstance(stage, Fused) and stage.by_rows for stage in stages),
    }
    return [name for name, is_needed in needs.items() if is_needed]


def registration(op: Op, library: Library) -> dict[str, str]:
    """The text of each file, by its suffix."""
    members = [_Member(member, depth, library) for depth, member in enumerate(op.family)]
    return {
        target.suffix: render(
            "registration.cc",
            op.spec,
            op=op,
            target=target,
            members=[m for m in members if target.is_host or m.on[target].table],
            includes=_includes(op, target),
            callees=[(callee.name, library.owns(callee.spec)) for callee in callees(op)],
            has_kernel=any(member.on[target].has_kernel for member in members),
        )
        for target in (CPU, CUDA)
        if target.is_host or any(member.on[target].table for member in members)
    }
