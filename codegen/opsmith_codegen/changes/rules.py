"""The kinds of change. Their ids are public, and never change."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, Flag, auto

from opsmith_codegen.diagnostics import Position


class Party(Flag):
    SAVED_PROGRAMS = auto()
    CALLERS = auto()
    KERNELS = auto()


NOBODY = Party(0)
SAVED, CALLERS, KERNELS = Party.SAVED_PROGRAMS, Party.CALLERS, Party.KERNELS
USERS = SAVED | CALLERS
EVERYONE = USERS | KERNELS


class Rule(Enum):
    """An id, and all whom such a change may break."""

    OP_REMOVED = "op-removed", USERS
    VERSION_LOWERED = "version-lowered", SAVED
    ARGUMENT_REMOVED = "argument-removed", EVERYONE
    ARGUMENT_RENAMED = "argument-renamed", EVERYONE
    ARGUMENT_REORDERED = "argument-reordered", CALLERS
    ARGUMENT_REQUIRED = "argument-required", USERS
    DEFAULT_CHANGED = "default-changed", CALLERS
    TYPE_CHANGED = "type-changed", EVERYONE
    CHOICE_REMOVED = "choice-removed", EVERYONE
    OPTION_CHANGED = "option-changed", EVERYONE
    OUTPUT_ADDED = "output-added", EVERYONE
    OUTPUT_REMOVED = "output-removed", EVERYONE
    OUTPUT_RENAMED = "output-renamed", SAVED | KERNELS
    OUTPUT_REORDERED = "output-reordered", CALLERS
    DTYPE_REMOVED = "dtype-removed", USERS
    DTYPE_CHANGED = "dtype-changed", EVERYONE
    DEVICE_REMOVED = "device-removed", USERS
    SHAPE_NARROWED = "shape-narrowed", USERS
    SHAPE_CHANGED = "shape-changed", EVERYONE
    CHECK_ADDED = "check-added", USERS
    FORMULA_CHANGED = "formula-changed", EVERYONE
    CALLEE_CHANGED = "callee-changed", USERS
    GRADIENT_REMOVED = "gradient-removed", USERS
    GRADIENT_CHANGED = "gradient-changed", EVERYONE
    SAVES_CHANGED = "saves-changed", SAVED | KERNELS
    KERNEL_ARGUMENTS_CHANGED = "kernel-arguments-changed", KERNELS
    OP_ADDED = "op-added", NOBODY
    VERSION_RAISED = "version-raised", NOBODY
    ARGUMENT_ADDED = "argument-added", NOBODY
    ARGUMENT_WIDENED = "argument-widened", NOBODY
    CHECK_REMOVED = "check-removed", NOBODY
    GRADIENT_ADDED = "gradient-added", NOBODY
    IMPLEMENTATION_CHANGED = "implementation-changed", NOBODY

    def __init__(self, written: str, breaks: Party) -> None:
        self.id = written
        self.breaks = breaks


@dataclass(frozen=True)
class Change:
    op: str
    rule: Rule
    position: Position
    message: str
    breaks: Party
    allowed_by: str | None = None
    """Why a breaking change does not fail the comparison."""

    @property
    def fails(self) -> bool:
        return bool(self.breaks) and self.allowed_by is None

    @property
    def parties(self) -> list[str]:
        return [str(party.name).lower().replace("_", " ") for party in self.breaks]
