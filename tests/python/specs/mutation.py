"""Damages specs in ways that get past the YAML parser, and says what the generator must then do."""

import random
import re
from pathlib import Path

import yaml

from opsmith import paths
from opsmith_codegen.changes.compare import compare
from opsmith_codegen.changes.revisions import Revision
from opsmith_codegen.diagnostics import GenerationError
from opsmith_codegen.emit.files import library_files
from opsmith_codegen.emit.reference import describe_op
from opsmith_codegen.library import Layout, Library
from opsmith_codegen.model import Spec

ROOT = Path(__file__).resolve().parents[3]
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
# These mostly keep a formula sound. $ is a tensor, and ~ a small size.
_TENSOR_FORMS = [
    *("(@ * $)", "(@ + ~)", "(@ / ~)", "(@ ** ~)", "(@ // $)", "(@ % ~)", "(@ > $)", "(-@)"),
    *("@[..., ~:~]", "@[..., ~:]", "@[..., ::-2]", "@[..., ~]", "@[..., None]", "@[..., None, :]"),
    *("@[~]", "@[..., ~:, :]", "sum(@, ~)", "max(@, -1, keepdims=True)", "mean(@, ~, True)"),
    *("sum(@)", "cast(@, int64)", "cast(@, bfloat16)", "cast(@, bool)", "where($ > 0, @, ~)"),
    *("concat([@, $], ~)", "concat([@, $], -1)", "stack([@, $], ~)", "stack([@, ~], -1)"),
    *("reshape(@, [~, -1])", "reshape(@, $.shape)", "reshape(@, [*@.shape[:-1], ~, ~])"),
    *("broadcast_to(@, [~, *$.shape])", "broadcast_to(~, @.shape)", "(@ * arange(~))"),
    *("take_along_axis(@, cast($, int32))", "take_along_axis(@, arange(~))", "arange(~, ~, ~)"),
    *("(@ if ~ > ~ else $)", "(~ if $ is None else @)", "stop_gradient(@)", "clip(@, ~, $)"),
    *("matmul(@, $)", "transpose(@)", "softmax(@, ~)", "gelu(@)", "layer_norm(@)", "sums([@, $])"),
    *("concat(split(@, [~, ~], -1), ~)", "embedding(cast($, int64), @)", "slice(@, ~, ~, ~)"),
]
_SIZES = ("0", "1", "2", "-1", "-1", "-2", "17", "$.shape[-1]", "$.shape[0]", "$.rank", "$.size")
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


def _edit_formula(text: str, rng: random.Random) -> str:
    head, key, rest = text.partition(rng.choice(("\nformula:", "\nformula:", "\ngrad:")))
    tensors = re.findall(r"(?m)^  (\w+):", re.split(r"(?m)^(?:attrs|outputs):", head)[0])[1:]
    body = re.split(r"\n\w", rest)[0]
    uses = [m for m in re.finditer(r"(?<!\.)\b\w+\b(?![.:(]| =| is)", body) if m[0] in tensors]
    if not uses:
        return _edit(text, rng)
    use = rng.choice(uses)
    sizes = [*_SIZES, *re.findall(r"\b[A-Z]\b(?=[],])", head)]
    new = re.sub("~", lambda _: rng.choice(sizes), rng.choice(_TENSOR_FORMS))
    new = re.sub(r"\$", lambda _: rng.choice(tensors), new).replace("@", use[0])
    if rng.random() < 0.7:
        # With an inferred shape, whatever the formula gives will do.
        head = re.sub(r"(?m)^(  out: \w+)\[.*", r"\1", head)
    return head + key + rest[: use.start()] + new + rest[use.end() :]


def mutate(text: str, rng: random.Random) -> str:
    edit = rng.choice((_edit, _edit_formula))
    for _ in range(rng.choice((1, 1, 2, 3))):
        text = edit(text, rng)
    return text


def _generate(path: Path) -> Library | None:
    try:
        library = Library(Layout.at(path), paths.BUILTIN_SPECS)
        files = library_files(library)
    except GenerationError as error:
        if not re.match(r".*:\d+:\d+: error: ", str(error)):
            raise
        return None
    for name, text in files.items():
        if name.endswith((".py", ".pyi")):
            compile(text, name, "exec")
        assert text.encode()
    assert all(map(describe_op, library.ops))
    return library


def _caller(data: bytes, spec: Spec) -> str:
    """An op with the same arguments, whose formula is a call."""
    keys = yaml.load(data, yaml.CBaseLoader)
    kept = {key: keys[key] for key in ("types", "inputs", "attrs", "let", "outputs") if key in keys}
    arguments = ", ".join(item.name for item in (*spec.inputs, *spec.attrs))
    results = ", ".join(output.name for output in spec.visible_outputs)
    kept |= {"op": "caller", "formula": f"{results} = {spec.name}({arguments})"}
    return yaml.dump(kept, Dumper=yaml.CSafeDumper, sort_keys=False)


def exercise(data: bytes, folder: Path) -> bool:
    """Whether it is a sound spec. Any exception is a fault of the generator."""
    (folder / "opdefs").mkdir(exist_ok=True)
    (folder / "opdefs/b.yaml").unlink(missing_ok=True)
    (folder / "fuzzed.yaml").write_bytes(data)
    library = _generate(folder / "fuzzed.yaml")
    if library is None:
        return False
    (folder / "opdefs/a.yaml").write_bytes(data + b"\n# A comment is no change.\n")
    (folder / "opdefs/b.yaml").write_text(_caller(data, library.ops[0].spec), encoding="utf-8")
    _generate(folder)
    (folder / "opdefs/b.yaml").unlink()
    old, new = (Revision(Layout.at(p), paths.BUILTIN_SPECS) for p in (library.layout.specs, folder))
    changes = compare(old, new)
    assert not changes, [change.message for change in changes]
    return True
