"""An op's registration file: proto maker, checks, shape function and kernels, and its grad op's."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from opsmith_codegen.emit import cpp, cpp_shapes, proto
from opsmith_codegen.emit.cpp_formula import FormulaWriter, uses
from opsmith_codegen.emit.cpp_shapes import Exports
from opsmith_codegen.emit.cpp_values import predicate
from opsmith_codegen.emit.render import render
from opsmith_codegen.formula.plan import Call, Fused
from opsmith_codegen.library import Library
from opsmith_codegen.op import Op


@dataclass(frozen=True)
class _Function:
    name: str
    comment: str
    head: str
    body: list[str]


def callees(op: Op) -> Iterator[Op]:
    stages = (stage for member in op.family for v in member.variants for stage in v.plan.stages)
    return iter(dict.fromkeys(stage.node.data.op for stage in stages if isinstance(stage, Call)))


class _Member:
    """One op of the file, in a namespace of its own."""

    def __init__(self, op: Op, depth: int, library: Library) -> None:
        self.op = op
        self.namespace = ("forward", "backward", "second")[depth]
        self._library = library
        spec = op.spec
        self._parameters = f"const CpuContext& ctx, const ops::{cpp.args_type(spec)}& args"
        self._by_kernel = [spec.kernel_covers("cpu", binding) for binding in spec.bindings]
        self._first_size = len(cpp_shapes.kernel_sizes(spec))
        self._exports: list[Exports] = []
        self.formulas = list(self._formulas())
        self.proto = proto.proto_maker(op)
        self.attr_checker = cpp_shapes.attr_checker(op)
        self.shape_function = cpp_shapes.shape_function(op, self._exports)
        self.has_kernel = any(self._by_kernel)
        signature = cpp.kernel_signature(spec).replace("\n", " ")
        self.missing = cpp.string(
            f"the CPU kernel of {op.name} is missing or has the wrong signature; write: {signature}"
        )
        self.kernels = [
            cpp.templated("cpu_kernel", [cpp.templated("run", types), *types])
            for binding, by_kernel in zip(spec.bindings, self._by_kernel, strict=True)
            if by_kernel or op.has_fallback
            for types in [list(map(cpp.element, binding.values()))]
        ]

    def _entry(self, callee: Op) -> str:
        library = "OPSMITH_NAMESPACE" if self._library.owns(callee.spec) else "lib_opsmith"
        return f"entries::{library}::op_{callee.name}"

    def _formulas(self) -> Iterator[_Function]:
        spec, variants = self.op.spec, self.op.variants
        for index, variant in enumerate(variants):
            writer = FormulaWriter(
                spec, variant, self._first_size + (len(variants) > 1), self._entry
            )
            body = writer.body()
            self._exports.append(Exports(variant, list(writer.sizes)))
            parameters = self._parameters
            for name in ("ctx", "args"):
                parameters = (
                    parameters
                    if uses(name, body)
                    else parameters.replace(f"& {name}", f"& /*{name}*/")
                )
            name = f"formula_{index}" if len(variants) > 1 else "formula"
            comment = "\n".join(f"// {cpp.comment(line)}" for line in variant.text.splitlines())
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

    @property
    def entry(self) -> list[str]:
        op, space = self.op, f"generated::{self.namespace}"
        fields = {
            "version": str(op.spec.version),
            "where": cpp.string(op.spec.position.where),
            "make_proto": f"proto_entry<{space}::make_proto>",
            "check_attrs": self.attr_checker and f"shape_entry<{space}::check_attrs>",
            "infer": f"shape_entry<{space}::infer>",
            "kernels": self.kernels and f"{space}::kKernels",
            "kernel_count": self.kernels and str(len(self.kernels)),
            "in_place": op.in_place and "true",
            "grad": op.grad and f"&op_{op.grad.name}",
        }
        return [f".{name} = {value}" for name, value in fields.items() if value]


def registration(op: Op, library: Library) -> str:
    members = [_Member(member, depth, library) for depth, member in enumerate(op.family)]
    plans = [variant.plan for member in op.family for variant in member.variants]
    stages = [stage for plan in plans for stage in plan.stages]
    needs = {
        "compose": any(
            len(plan.stages) > 1
            or any(
                isinstance(s, Call) or any(p.views for p in plan.reads[s] + s.targets)
                for s in plan.stages
            )
            for plan in plans
        ),
        "elementwise": any(isinstance(stage, Fused) for stage in stages),
        "registration": True,
        "rows": any(isinstance(stage, Fused) and stage.by_rows for stage in stages),
    }
    return render(
        "registration.cc",
        op.spec,
        op=op,
        members=members,
        includes=[name for name, is_needed in needs.items() if is_needed],
        callees=[(callee.name, library.owns(callee.spec)) for callee in callees(op)],
        has_kernel=any(member.has_kernel for member in members),
    )
