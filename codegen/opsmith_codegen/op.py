"""An op with everything decided: what the emitters print."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from opsmith_codegen.formula.plan import Call, Plan
from opsmith_codegen.model import Check, Spec, Tensor, shape_value
from opsmith_codegen.shape_rule import ShapeRule
from opsmith_codegen.sizes.build import NOTHING
from opsmith_codegen.sizes.expr import Expr


@dataclass(frozen=True)
class Variant:
    """What runs for one outcome of a formula's choices on attrs and optional inputs."""

    condition: Expr
    checks: tuple[Check, ...]
    plan: Plan
    text: str
    """The formula after inlining and simplification."""


@dataclass(frozen=True)
class Wire:
    """Says what a slot of a grad op stands for."""

    role: Literal["pass_input", "pass_output", "output_grad", "input_grad"]
    forward: str
    slot: str


@dataclass(frozen=True, eq=False)
class Op:
    spec: Spec
    """With every output's shape spelt out, and with the outputs that only the gradient uses."""
    rule: ShapeRule
    shapes: Mapping[str, Expr]
    """Of each output. For a list, the list of its tensors' shapes."""
    variants: tuple[Variant, ...] = ()
    """The generated code: checks on values, then the formula where no kernel takes its place."""
    has_fallback: bool = False
    """Whether the variants compute the results for the dtypes that no kernel covers."""
    unread_by: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """For each input, the outputs that can be computed without its data."""
    in_place: bool = False
    grad: Op | None = None
    wires: tuple[Wire, ...] = ()
    batching: Expr = NOTHING
    """Which dims a host may map over or shard: see `formula.batching`."""

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def family(self) -> Iterator[Op]:
        """The op, its grad op, and that one's."""
        yield self
        if self.grad:
            yield from self.grad.family

    def runs_on(self, device: str) -> bool:
        return self.falls_back_on(device) or device in self.spec.kernels

    def falls_back_on(self, device: str) -> bool:
        """Whether the formula can run there, as it cannot if it calls an op that does not."""
        stages = (stage for variant in self.variants for stage in variant.plan.stages)
        callees = (stage.node.data.op for stage in stages if isinstance(stage, Call))
        return self.has_fallback and all(callee.runs_on(device) for callee in callees)

    def is_shape_only(self, tensor: Tensor) -> bool:
        unread = self.unread_by.get(tensor.name, frozenset())
        return not tensor.mutable and all(result.name in unread for result in self.spec.results)


def output_shapes(spec: Spec) -> dict[str, Expr]:
    """The shapes that the outputs' types give."""
    return {
        output.name: output.each or shape_value(output.shape or ())
        for output in spec.outputs
        if output.each or output.shape is not None
    }
