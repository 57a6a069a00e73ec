"""What a library's shared files and its build need to know of one op."""

from __future__ import annotations

from dataclasses import dataclass

from opsmith_codegen.diagnostics import Position
from opsmith_codegen.emit import cpp, hosts, registration
from opsmith_codegen.emit.target import TARGETS, Target
from opsmith_codegen.library import Library
from opsmith_codegen.op import Op


@dataclass(frozen=True)
class Outline:
    name: str
    position: Position
    summary: str
    family: tuple[str, ...]
    """The names of the op and its grad ops."""
    kernels: dict[Target, dict[str, str]]
    """For each device that it has a source for, the signature of each kernel that it promises."""
    imports: dict[str, int]
    """The version of each built-in op that it calls."""
    is_control: bool
    host_functions: dict[str, str]
    """Its Python function in each framework."""


def outline(op: Op, library: Library) -> Outline:
    callees = registration.callees(op)
    return Outline(
        name=op.name,
        position=op.spec.position,
        summary=" ".join(op.spec.doc.split("\n\n")[0].split()),
        family=tuple(member.name for member in op.family),
        kernels={
            target: {
                m.name: cpp.kernel_signature(m.spec, target)
                for m in op.family
                if target.device in m.spec.kernels
            }
            for target in TARGETS
            if target.is_host or any(m.runs_on(target.device) for m in op.family)
        },
        imports={c.name: c.spec.version for c in callees if not library.owns(c.spec)},
        is_control=op.spec.is_control,
        host_functions={host.name: hosts.function(op.spec, host) for host in hosts.HOSTS},
    )


def outlines(library: Library) -> list[Outline]:
    return [outline(op, library) for op in library.ops]
