"""The kinds of case that there are, and how many of each an op gets."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from opsmith_codegen.model import Binding
from opsmith_codegen.op import Op

Bounds = tuple[int, int]

THREADED_ELEMENTS = 33_000
"""A little over the work at which the pool shares out the cheapest of loops."""
LONG_DIM = (600, 2500)
_MANY_BINDINGS = 10


@dataclass(frozen=True)
class Kind:
    """What ranks and dims are drawn from, and what the values are like."""

    name: str
    rank: Bounds
    """Of starred dims, and of an input of any shape without its last dim."""
    last: Bounds
    other: Bounds
    has_nan: bool = False
    """Whether some floats are NaN or infinite."""
    has_ties: bool = False
    """Whether floats are whole numbers, so that many are equal or zero."""


SMALL = Kind("small", (0, 2), (1, 6), (1, 4))
SCALAR = Kind("scalar", (0, 0), (1, 1), (1, 1))
EMPTY = Kind("empty", (1, 2), (0, 3), (0, 2))
ODD = Kind("odd", (1, 2), (7, 140), (1, 6))
TIES = replace(SMALL, name="ties", last=(2, 20), has_ties=True)
NAN = replace(SMALL, name="nan", has_nan=True)
ODD_NAN = replace(ODD, name="odd nan", has_nan=True)
# In these two, the dims of one input are stretched beyond these bounds.
LONG = Kind("long", (1, 1), (1, 5), (1, 3))
LARGE = Kind("large", (1, 2), (3, 20), (1, 4))

KINDS = {k.name: k for k in (SMALL, SCALAR, EMPTY, ODD, TIES, NAN, ODD_NAN, LONG, LARGE)}

FOR_VALUES = (SMALL, EMPTY, ODD, NAN, SCALAR, TIES, LONG, ODD_NAN, SMALL, LARGE, ODD, SMALL)
FOR_GRADIENTS = (SMALL, EMPTY, ODD, SCALAR, SMALL, LARGE, SMALL, LONG)
FOR_SHAPES = (SMALL, EMPTY, SMALL, SCALAR, ODD, SMALL)


class Slot(NamedTuple):
    """Where a case is wanted."""

    types: Binding
    kind: Kind


def bindings_on(op: Op, device: str) -> list[Binding]:
    covered = op.falls_back_on(device)
    return [b for b in op.spec.bindings if covered or op.spec.kernel_covers(device, b)]


def usual(bindings: Sequence[Binding]) -> Binding:
    """The one that people will use most."""
    return max(bindings[::-1], key=lambda types: list(types.values()).count("float32"))


def for_each(bindings: Sequence[Binding], kinds: Sequence[Kind], count: int) -> Iterator[Slot]:
    """`count` slots for each binding, and for the usual one at least one of every kind.

    Where there are very many bindings, each of the others gets a share of the kinds. The early
    kinds come first for all bindings, so that a failure tends to be found in a small case.
    """
    first = usual(bindings)
    others = [types for types in bindings if types != first]
    share = min(count, max(count * _MANY_BINDINGS // len(bindings), 2))
    cycle = list(itertools.islice(itertools.cycle(kinds), max(count, len(kinds))))
    for turn, kind in enumerate(cycle):
        yield Slot(first, kind)
        for index, types in enumerate(others if turn < share else ()):
            yield Slot(types, cycle[(turn + index * share) % count] if share < count else kind)


def in_turn(bindings: Sequence[Binding], kinds: Sequence[Kind], count: int) -> Iterator[Slot]:
    """`count` slots in all, for a check in which dtypes matter little."""
    pairs = map(Slot, itertools.cycle([usual(bindings), *bindings]), itertools.cycle(kinds))
    return itertools.islice(pairs, count)
