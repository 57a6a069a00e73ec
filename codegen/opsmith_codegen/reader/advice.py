"""Says how to write what YAML has tripped over."""

from __future__ import annotations

import re

from opsmith_codegen.diagnostics import Source

_LONGEST_LINE = 1000
_VALUE = r"^\s*(?:- +|\w+: +)+"
_KEY_TRAPS = (
    (r"^ *\t", "YAML does not allow tabs in indentation; use spaces"),
    (r"[\xa0\u3000]", "this line has a no-break or wide space; retype it with plain spaces"),
    (r"^\s*\w+\uff1a", "this line has a full-width colon; retype it as ': '"),
    (r"^(<{7}|={7}|>{7})", "this is the mark of a merge conflict; resolve it"),
    (r"^```", "remove the fence of the Markdown that this was copied from"),
    (r"^\s*\w+:\S", "put a space after the colon"),
    (r"^\s*\w+ *=", "a key takes ': ', not '='; the lines of a formula go indented under a '|'"),
)
TRAPS: tuple[tuple[str, str], ...] = (
    *_KEY_TRAPS,
    (
        r"\{[^}]*\w\[",
        "inside {...}, quote a type that has brackets, or put each key on its own line",
    ),
    (_VALUE + r'"[^"]*\\[^"]*"\s*$', "in \"...\" a backslash starts an escape; use '...' instead"),
    (r"^\s*\w+: +\[[^]]*\w\[", "inside [...], quote text that has brackets, or use a '- ' list"),
    (_VALUE + r"([\[*&!%@`{'\"])", r"text that starts with '\1' needs quotes around all of it"),
    (r"^\s*\w+: +(-) ", r"text that starts with '\1 ' needs quotes around all of it"),
    (_VALUE + r"([|>]) *[^\s#+-]", r"after '\1', the text starts on the next line, indented"),
    (r"^\s*(- +)?\w+: .*:( |$)", "text that holds ': ' needs quotes around it in YAML"),
)
_MISALIGNED = ("did not find expected key", "did not find expected '-'", "mapping values are not")


def advice(source: Source, lines: list[int], problem: str = "") -> str | None:
    suspects = [(number, TRAPS) for number in lines]
    if problem.startswith(_MISALIGNED):
        # A key that is not one runs on into the next line, where YAML first notices.
        suspects.append((max(lines[0] - 1, 0), _KEY_TRAPS))
    for number, traps in suspects:
        line = source.lines[min(number, len(source.lines) - 1)][:_LONGEST_LINE]
        for pattern, note in traps:
            if match := re.search(pattern, line):
                return match.expand(note)
    if problem.startswith(_MISALIGNED):
        return "the entries of a mapping or a list must all be indented alike"
    return None
