"""Specs that are past a limit, or that a careless pass would take for ever over.

As a script, it checks those that are named, each in a process with little memory and CPU time.
"""

import contextlib
import io
import json
import os
import resource
import sys
import tempfile
from pathlib import Path

from opsmith.cli import main

MIB = 2**20
HEAD = "op: f\ntypes:\n  T: [float32]\ninputs:\n  x: T[*batch, D]\n"
HEAD += "attrs:\n  e: float = 1\n  k: int = 1\n"
OPEN = HEAD + "outputs:\n  out: T\n"
WHOLE = OPEN + "formula: x\n"


def formula(text):
    return f"{OPEN}formula: {text}\n"


def check(text):
    return f'{WHOLE}checks:\n  - "{text}"\n'


def nested(form, core, depth):
    for level in range(depth):
        core = form.replace("#", str(level)).replace("@", core)
    return core


def chain(first, step, count):
    """Lines whose `step` uses @, the one before."""
    steps = (f"  a{i + 1}: {step.replace('@', f'a{i}')}\n" for i in range(count))
    return f"  a0: {first}\n" + "".join(steps)


def lets(first, step, count, use):
    return formula(use.replace("@", f"a{count}")) + "let:\n" + chain(first, step, count)


def aliases(step, count):
    steps = (f"a{i + 1}: &a{i + 1} {step.replace('@', f'*a{i}')}\n" for i in range(count))
    return WHOLE + "a0: &a0 {k: v}\n" + "".join(steps)


def callers(step, count):
    return {
        f"f{i}": formula(step.replace("@", f"f{i - 1}") if i else "x + 1").replace(
            "op: f", f"op: f{i}"
        )
        for i in range(count)
    }


DEEP, LONG, LARGE = "nest", "at most 65,536 characters", "over 1 MiB"
TERMS = "over 20,000 terms"
GROWS = (
    HEAD.replace("op: f", "op: g")
    + "outputs:\n  out: T[*batch, D // k + D % k]\nkernel: [cpu]\ngrad: none\n"
)
GROWS = GROWS.replace("k: int = 1", "k: int = 3")
REFUSED = {
    "long": (lambda: WHOLE + "doc: " + "x" * 40 * MIB, "at most 1 MiB"),
    "deep lists": (lambda: WHOLE + "doc: " + "[" * (MIB - 999), DEEP),
    "deep blocks": (lambda: WHOLE + "doc:\n" + "- " * (MIB // 3), DEEP),
    "deep at the end": (lambda: WHOLE + "doc: [" + "a," * (MIB // 2 - 999) + "[" * 200, DEEP),
    "alias bomb": (lambda: aliases("[" + "@, " * 9 + "]", 12), LARGE),
    "merge bomb": (lambda: aliases("{<<: [" + "@, " * 9 + "]}", 12), LARGE),
    "long aliases": (lambda: WHOLE + f"a: &a {'x' * 9999}\nb: [{'*a, ' * 200_000}]", LARGE),
    "deep aliases": (lambda: aliases("[@]", 1000), DEEP),
    "alias of itself": (lambda: WHOLE + "doc: &a [*a]", "as an alias"),
    "many merges": (
        lambda: WHOLE + f"<<: [{','.join(f'{{k{i}}}' for i in range(30_000))}]",
        "more than 100 mistakes",
    ),
    "many keys": (
        lambda: WHOLE + "".join(f"key{i}: 1\n" for i in range(50_000)),
        "more than 100 mistakes",
    ),
    "many repeats": (lambda: WHOLE + "a: 1\n" * 50_000, "more than 100 mistakes"),
    "many inputs": (
        lambda: WHOLE.replace("attrs:", "".join(f"  x{i}: T\n" for i in range(50_000)) + "attrs:"),
        "at most 64 inputs",
    ),
    "many types": (
        lambda: WHOLE.replace(
            "inputs:", "".join(f"  U{i}: any\n" for i in range(60)) + "grad: {x: x}\ninputs:"
        ),
        "at most 8 type",
    ),
    "many braces": (lambda: WHOLE + "doc: a: " + "{" * (MIB - 999), "invalid YAML"),
    "high rank": (lambda: WHOLE.replace("*batch", "1, " * 20_000 + "1"), "at most 16 dims"),
    "huge dim": (lambda: WHOLE.replace("*batch", "9" * 4000), "does not fit in 64 bits"),
    "huge version": (lambda: WHOLE + "version: " + "9" * (MIB - 999), "expected an integer"),
    "long sum": (lambda: formula("x" + "+x" * (MIB // 2 - 999)), LONG),
    "deep sum": (lambda: formula("x" + "+x" * 32_000), DEEP),
    "deep brackets": (lambda: formula("(" * 30_000 + "x" + ")" * 30_000), DEEP),
    "deep signs": (lambda: formula("-" * 60_000 + "x"), DEEP),
    "deep attributes": (lambda: formula("x" + ".a" * 32_000), DEEP),
    "deep type": (lambda: WHOLE.replace("k: int", "k: " + nested("list[@]", "int", 150)), DEEP),
    "many deep sums": (lambda: WHOLE + "checks:\n" + f"  - {'k+' * 30_000}k\n" * 16, DEEP),
    "many long ands": (
        lambda: WHOLE + "checks:\n" + f"  - {'k > 0 and ' * 6000}k > 0\n" * 16,
        DEEP,
    ),
    "many values and a high rank": (
        lambda: (
            WHOLE.replace("*batch", "1, " * 16 + "1")
            + "examples: {inputs: {x: ["
            + "1," * (MIB // 2 - 999)
            + "]}}"
        ),
        "at most 16 dims",
    ),
    "long and": (lambda: check("k > 0" + " and k > 0" * 6000), DEEP),
    "long comparison": (lambda: check("0" + " < k < D" * 8000), DEEP),
    "long list": (lambda: check("sum([" + "k, D, " * 10_000 + "]) > 0"), "at most 1,024 items"),
    "nested comparisons": (lambda: check(nested("0 < (@) < k", "D", 40)), "too"),
    "doubling sizes": (lambda: formula("n = D; " + "n = n * n + D; " * 40 + "out = x * n"), "too"),
    "doubling lists": (
        lambda: formula("l = [x, x]; " + "l = [l, l]; " * 60 + "out = x * len(l)"),
        TERMS,
    ),
    "deep sizes": (lambda: formula("n = D; " + "n = n + D; " * 490 + "out = x * n"), "too"),
    "deep lets": (lambda: lets("D", "D + @", 1500, "x * @"), "too"),
    "many choices": (
        lambda: formula("; ".join(f"x = x if k > {i} else -x" for i in range(40)) + "; out = x"),
        "more than 64 outcomes",
    ),
    "long formula": (lambda: formula("x=x*x+x*x;" * 6500 + "out = x"), TERMS),
    "doubling calls": (lambda: callers("@(" * 90 + "x" + ")" * 90, 9), TERMS),
    "doubling shapes": (
        lambda: {"f": formula("x = g(x); " * 60 + "out = x"), "g": GROWS},
        "grow too long",
    ),
}
ACCEPTED = {
    "nested loops": lambda: formula("x * " + nested("sum([@ + i# for i# in range(16)])", "D", 20)),
    "unrolled loops": lambda: formula(
        "x * " + nested("sum([@ * i# + 1 for i# in x.shape[-1:] + [k, k + 1, k + 2]])", "D", 20)
    ),
    "float arithmetic": lambda: formula("x * (e" + " * 3" * 80 + ")"),
    "nested concat": lambda: formula(nested("concat([@], -1)", "x", 40)),
    "nested shapes": lambda: formula(nested("reshape(x, (@).shape)", "x", 30)),
    "doubling lets": lambda: lets("D", "(@ + @) // 2", 50, "reshape(x, [-1, @])"),
    "doubling list lets": lambda: lets("x.shape", "(@ + @)[:3]", 50, "x * len(@)"),
    "products of sums": lambda: formula(
        "reshape(x, [-1, " + " * ".join(["(D + k + 1)"] * 60) + "])"
    ),
    "long default": lambda: WHOLE.replace("k: int = 1", "k: list[int] = [" + "1, " * 20_000 + "]"),
    "long doc": lambda: WHOLE + "doc: " + "é \\ ?? `" * 100_000,
    "many checks": lambda: WHOLE + "checks:\n" + "".join(f"  - D != {i}\n" for i in range(3000)),
    "many lets": lambda: WHOLE + "let:\n" + "".join(f"  a{i}: D + {i}\n" for i in range(3000)),
    "large example": lambda: (
        WHOLE + f"examples: {{inputs: {{x: &a [{'0.125, ' * 50_000}]}}, outputs: {{out: *a}}}}"
    ),
    "deepest example": lambda: (
        WHOLE + f"examples: {{inputs: {{x: &a {nested('[@]', '1', 16)}}}, outputs: {{out: *a}}}}"
    ),
    "many kernels": lambda: formula("x * cast(a, T) * cast(b, T) * cast(c, T)").replace(
        "inputs:", "  A: any\n  B: any\n  C: any\ninputs:\n  a: A\n  b: B\n  c: C"
    ),
}


def _check_under_limits(folder):
    """The CPU limit leaves room for a machine that is slower than the 2 s were measured on."""
    resource.setrlimit(resource.RLIMIT_AS, (200 * 10**6,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (6, 6))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with (
        (folder / "printed").open("w", encoding="utf-8") as file,
        contextlib.redirect_stdout(file),
        contextlib.redirect_stderr(file),
    ):
        return main(["check", str(folder)])


def _measured(name, folder):
    specs = REFUSED[name][0]() if name in REFUSED else ACCEPTED[name]()
    (folder / "opdefs").mkdir()
    for op, text in (specs if isinstance(specs, dict) else {"f": specs}).items():
        (folder / f"opdefs/{op}.yaml").write_text(text, encoding="utf-8")
    del specs, text
    if not (child := os.fork()):
        status = 3
        try:
            status = _check_under_limits(folder)
        finally:
            os._exit(status)
    _, status, usage = os.wait4(child, 0)
    return {
        "status": os.waitstatus_to_exitcode(status),
        "seconds": round(usage.ru_utime + usage.ru_stime, 2),
        "megabytes": usage.ru_maxrss // 1000,
        "printed": (folder / "printed").read_text(encoding="utf-8"),
    }


if __name__ == "__main__":
    with contextlib.redirect_stdout(io.StringIO()):
        main(["schema"])  # Imports every command once, for all the children.
    results = {}
    for case in sys.argv[1:] or [*REFUSED, *ACCEPTED]:
        with tempfile.TemporaryDirectory() as scratch:
            results[case] = _measured(case, Path(scratch))
    print(json.dumps(results, indent=1))
