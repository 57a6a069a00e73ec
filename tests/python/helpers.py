import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FLOATING = ("float16", "bfloat16", "float32", "float64")


def unary_spec(name, formula, more=""):
    return (
        f"op: {name}\ntypes:\n  T: [float32]\ninputs:\n  x: T\noutputs:\n  out: T\n"
        f"formula: {formula}\n{more}"
    )


def small_spec(formula, out="T", more="", **inputs):
    """All of a spec but its name. T is float64."""
    types = "types:\n  T: [float64]\n" * (out == "T")
    entries = "".join(f"  {name}: {text}\n" for name, text in inputs.items())
    return f"{types}inputs:\n{entries}outputs:\n  out: {out}\nformula: |\n  {formula}\n{more}\n"


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text), encoding="utf-8")
    return folder


def write_library(folder, **specs):
    return write_files(folder, {f"opdefs/{name}.yaml": text for name, text in specs.items()})


def run_python(code, *args, **options):
    """In a process of its own. Gives what it printed."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, args)]
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=120, check=False, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
