"""Writes a case as a Python program that checks it again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from opsmith.testing.case import Case
from opsmith.testing.plan import Slot
from opsmith_codegen.library import Library

_MOST_LITERALS = 100


@dataclass(frozen=True)
class Drawn:
    """A case, and unless a person wrote it, how to draw it again."""

    case: Case
    slot: Slot | None = None
    choices: Sequence[int] = ()


def path_of(library: Library) -> str:
    """What `opsmith.build` takes to build it again."""
    layout = library.layout
    path = (layout.specs if layout.stands_alone else layout.only or layout.root).absolute()
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _shortest(number: Any) -> Any:
    """A Python number with the fewest digits that give `number` in its own dtype."""
    if number.dtype.kind in "biu":
        return number.item()
    candidates = (float(f"{float(number):.{digits}g}") for digits in range(1, 18))
    with np.errstate(over="ignore"):
        return next((x for x in candidates if number.dtype.type(x) == number), float(number))


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if not isinstance(value, np.ndarray):
        return repr(value)
    if not value.size:
        return f"np.zeros({value.shape}, {value.dtype.name!r})"
    numbers = np.array(list(map(_shortest, value.flat)), object).reshape(value.shape)
    return f"np.array({numbers.tolist()}, {value.dtype.name!r})"


def _mapping(items: Mapping[str, Any]) -> str:
    entries = [f"{name!r}: {_literal(value)}" for name, value in items.items()]
    if sum(map(len, entries)) < 80:
        return f"{{{', '.join(entries)}}}"
    return "".join(["{\n", *(f"        {entry},\n" for entry in entries), "    }"])


def _program(library: Library, name: str, imports: Sequence[str], call: str) -> str:
    return "\n".join(
        [
            *imports,
            "from opsmith.testing import Conformance",
            "",
            f"op = Conformance.at({path_of(library)!r}, {name!r})",
            f"op.{call}",
        ]
    )


def for_case(library: Library, name: str, check: str, device: str, drawn: Drawn) -> str:
    """A small case is written out, so that it can be edited. A large one is drawn again."""
    case, where = drawn.case, [f"device={device!r}"] * (device != "cpu")
    if drawn.slot and case.size > _MOST_LITERALS:
        method, imports = "redraw", []
        arguments = [f"kind={drawn.slot.kind.name!r}", f"types={dict(drawn.slot.types)}"]
        arguments += [f"seed={case.seed}", f"choices={list(drawn.choices)}"]
    else:
        method = "replay"
        given = {"inputs": case.inputs, "attrs": case.attrs}
        given |= {"types": case.types, "layouts": case.layouts}
        arguments = [f"{key}={_mapping(items)}" for key, items in given.items() if items]
        arguments += [f"seed={case.seed}"] * (check == "gradients")
        imports = ["import numpy as np", "from numpy import inf, nan"]
        imports = imports if any("inf" in a or "nan" in a for a in arguments) else imports[:1]
    lines = "".join(f"    {argument},\n" for argument in (repr(check), *arguments, *where))
    return _program(library, name, imports, f"{method}(\n{lines})")


def for_examples(library: Library, name: str, device: str) -> str:
    return _program(library, name, [], f"check_values({device!r})")


def for_host(library: Library, name: str, host: str, seed: int) -> str:
    return _program(library, name, [], f"check_host({host!r}, seed={seed})")
