"""Python source that is run a step at a time as it is written, so that every shape is known."""

from __future__ import annotations

import collections
import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

_TEMPORARY = re.compile(r"\bt\d+\b")
_LONGEST_EXPRESSION = 400


class Source:
    def __init__(self, names: Mapping[str, Any]) -> None:
        self._globals = {**names, "inf": math.inf, "nan": math.nan}
        self._globals["accumulate"] = itertools.accumulate
        self._locals: dict[str, Any] = {}
        self._steps: dict[str, str] = {}

    def value(self, name: str) -> Any:
        return self._locals[name]

    def parameter(self, name: str, example: Any) -> None:
        self._locals[name] = example

    def constant(self, value: Any) -> str:
        name = f"c{len(self._globals)}"
        self._globals[name] = self._locals[name] = value
        return name

    def step(self, expression: str) -> str:
        """Gives the name of its value."""
        name = f"t{len(self._steps)}"
        self._locals[name] = eval(expression, self._globals, self._locals)
        self._steps[name] = expression
        return name

    def text(self, parameters: Sequence[str], ending: Sequence[str]) -> str:
        """As a person would write it, so that a temporary is freed, or reused, as soon as theirs.

        What is used once is part of a longer expression, and what the `ending` does not need is
        left out.
        """
        uses = collections.Counter(_TEMPORARY.findall("\n".join(ending)))
        for name, expression in reversed(self._steps.items()):
            uses.update(_TEMPORARY.findall(expression) if uses[name] else ())
        nested: dict[str, str] = {}

        def expand(text: str) -> str:
            return _TEMPORARY.sub(lambda name: nested.get(name[0], name[0]), text)

        lines = []
        for name, expression in self._steps.items():
            if uses[name] == 1 and len(expand(expression)) < _LONGEST_EXPRESSION:
                nested[name] = f"({expand(expression)})"
            elif uses[name]:
                lines.append(f"{name} = {expand(expression)}")
        return "\n    ".join([f"def peer({', '.join(parameters)}):", *lines, *map(expand, ending)])

    def function(self, text: str) -> Callable[..., Any]:
        names = {"__name__": "peer", **self._globals}
        exec(text, names)
        function: Callable[..., Any] = names["peer"]
        return function
