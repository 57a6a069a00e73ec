"""Fuzzes the generator, from a spec's bytes to the emitted files. It needs `pip install atheris`.

    python tests/fuzz/fuzz_specs.py build/fuzz/specs -max_total_time=600

The folder keeps the corpus, and under faults/ the input that failed. With --keep-going, it keeps
one for each place that raised, and exits with 0. Other arguments go to libFuzzer.
"""

import random
import sys
import traceback
from pathlib import Path

import atheris

sys.path.append(str(Path(__file__).parents[1] / "python"))
with atheris.instrument_imports(include=["opsmith_codegen"]):
    from specs import mutation

FOLDER = Path(sys.argv[1])


def run(data):
    try:
        mutation.exercise(data, FOLDER / "scratch")
    except Exception as error:
        if "--keep-going" not in sys.argv:
            raise
        frame = traceback.extract_tb(error.__traceback__)[-1]
        name = f"{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}.yaml"
        if not (path := FOLDER / "faults" / name).exists():
            path.write_bytes(data)
            print(f"fault: {path}", file=sys.stderr)
            traceback.print_exc(limit=-5)


def mutate(data, longest, seed):
    rng = random.Random(seed)
    if rng.random() < 0.05:
        return atheris.Mutate(data, longest)
    # Most of a corpus is refused early on, so sound specs are mixed back in.
    text = rng.choice(mutation.SEEDS) if rng.random() < 0.4 else data.decode(errors="ignore")
    return mutation.mutate(text, rng).encode()[:longest]


for part in ("corpus", "faults", "scratch"):
    (FOLDER / part).mkdir(parents=True, exist_ok=True)
for number, seed_text in enumerate(mutation.SEEDS):
    (FOLDER / f"corpus/seed-{number}").write_text(seed_text, encoding="utf-8")
options = ["-max_len=8192", "-timeout=120", f"-artifact_prefix={FOLDER}/faults/", *sys.argv[2:]]
atheris.Setup([sys.argv[0], str(FOLDER / "corpus"), *options], run, custom_mutator=mutate)
atheris.Fuzz()
