"""Damages specs in ways that get past the YAML parser, and says what the generator must then do."""

import random
import re
from pathlib import Path

from opsmith import paths
from opsmith_codegen.diagnostics import GenerationError
from opsmith_codegen.emit.files import library_files
from opsmith_codegen.emit.reference import describe_op
from opsmith_codegen.library import Layout, Library

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = ("opdefs", "examples", "tests/python/libraries")
SEEDS = [
    # As a user's op, a primitive would be refused before anything else is tried.
    re.sub(r"(?m)^primitive: .*\n", "", text) if "kernel:" in text else text
    for folder in FOLDERS
    for path in sorted((ROOT / folder).rglob("*.yaml"))
    for text in [path.read_text(encoding="utf-8")]
    if "kernel:" in text or "primitive:" not in text
]
_LINES = sorted({line for text in SEEDS for line in text.splitlines()})
_WORD = re.compile(r"[A-Za-z_]\w*|\d[\d.e]*")
_WORDS = sorted({word for text in SEEDS for word in _WORD.findall(re.sub("doc:.*", "", text))})
_VALUES = [
    *("0", "1", "-1", "2", "17", "0.0", "-0.0", "1e308", "1e999", "5e-324", "2**62", "inf", "1j"),
    *("9223372036854775807", "-9223372036854775807", "True", "None", "...", "()", "[]", "[[]]"),
    *("''", "b'a'", r"'\ud800'", r"'\0'", "f'{x}'", "'中'", "[1, 2.5]", "(inf - inf)", "range(3)"),
]
_FORMS = [
    *(f"(@ {op} #)" for op in ("+", "-", "*", "/", "//", "%", "**", "&", "|", "^")),
    *(f"(@ {op} #)" for op in ("<", "==", "!=", "in", "and", "or", "is")),
    *("(-@)", "(~@)", "(not @)", "(@ if # else #)", "(@ if @ is None else #)", "*@", "[@]"),
    *("[@, #]", "[*@, #]", "@[#]", "@[#:#]", "@[..., #]", "@[..., #:#]", "@[..., ::#]", "@[None]"),
    *("@[..., None]", "@.shape", "@.shape[#]", "@.rank", "@.size", "@.grad", "@.dtype", "#(@)"),
    *("#(@, #)", "#(@, #, #)", "#(@, #=#)", "[# for i in @]", "[i for i in @ if #]", "list[@]"),
    *("@ | None", "acc(@)", "len(@)", "range(@)", "prod(@)", "broadcast(@, #)", "min(@, #)"),
    *("sum(@, -1, keepdims=True)", "max(@, #)", "mean(@)", "cast(@, #)", "where(@ > 0, @, #)"),
    *("concat([@, #], -1)", "stack([@, #], #)", "reshape(@, [#, -1])", "broadcast_to(@, #)"),
    *("take_along_axis(@, #)", "arange(@)", "stop_gradient(@)", "split(@, [#, #], -1)"),
    *("matmul(@, #)", "transpose(@)", "softmax(@)", "top_k(@, #)", "embedding(#, @)"),
]
_OPTIONS = [
    *(f"{key}: true" for key in ("mutable", "strided", "random", "intermediate")),
    *(f"{key}: #" for key in ("when", "lod", "view_of", "offsets_of", "default", "doc")),
    *("differentiable: false", "values: # < #", "check: # > #", "sample: [#, #]"),
]
_SECTIONS = [
    *("grad_order: 2", "grad: none", "grad:\n  #: #", "kernel: [cpu]", "kernel:\n  cuda: #"),
    *("let:\n  #: #", "checks:\n  - # == #", "dynamic:\n  K: #", "formula: #", "version: #"),
    *("grad_kernel:\n  devices: [cpu]\n  saves: [#]", "tolerance:\n  #: {rtol: #, reason: #}"),
]
_MARKS = [*"\t\r\n\"'\\#&*!|>%@`{}[](),:-?= \x00\x85\xa0\u2028\ufeff", "<<: ", "&a ", "*a", "---\n"]


def _edit(text: str, rng: random.Random) -> str:
    words = [word for word in _WORD.finditer(text) if text[word.end() : word.end() + 1] != ":"]
    own = _WORD.findall(re.sub(r"doc:.*|(?m:^\w+:)", "", text)) or _WORDS
    lines = text.split("\n")
    line, at = rng.randrange(len(lines)), rng.randrange(len(text) + 1)

    def filled(form: str) -> str:
        return re.sub("#", lambda _: rng.choice(rng.choice([own, own, _VALUES, _WORDS])), form)

    match rng.randrange(12):
        case 0 | 1 | 2 | 3 | 4 | 5 if words:
            # Formulas and shapes come last, and lead furthest into the generator.
            word = words[max(rng.randrange(len(words)), rng.randrange(len(words)))]
            new = filled(rng.choice(["#", rng.choice(_FORMS), rng.choice(_FORMS)]))
            return text[: word.start()] + new.replace("@", word[0]) + text[word.end() :]
        case 6:
            return re.sub(rf"\b{re.escape(rng.choice(own))}\b", rng.choice(_WORDS), text)
        case 7 | 8:
            option = filled(rng.choice(_OPTIONS))
            lines[line] = re.sub(
                r"^  (\w+): (.*)",
                lambda m: f"  {m[1]}:\n    type: {m[2]}\n    {option}",
                lines[line],
            )
        case 9:
            lines.append(filled(rng.choice(_SECTIONS)))
        case 10:
            lines[line : line + rng.randrange(2)] = rng.choices(_LINES, k=rng.randrange(2))
        case _:
            return text[:at] + rng.choice(_MARKS) + text[at + rng.randrange(2) :]
    return "\n".join(lines)


def mutate(text: str, rng: random.Random) -> str:
    for _ in range(rng.choice((1, 1, 2, 3))):
        text = _edit(text, rng)
    return text


def generate(data: bytes, folder: Path) -> bool:
    """Whether it is a sound spec. Any exception is a fault of the generator."""
    path = folder / "fuzzed.yaml"
    path.write_bytes(data)
    try:
        library = Library(Layout.at(path), paths.BUILTIN_SPECS)
        files = library_files(library)
    except GenerationError as error:
        if not re.match(r".*:\d+:\d+: error: ", str(error)):
            raise
        return False
    for name, text in files.items():
        if name.endswith((".py", ".pyi")):
            compile(text, name, "exec")
        assert text.encode()
    assert all(map(describe_op, library.ops))
    return True
