"""A short, seeded run of what `./dev harden fuzz-models` does at length."""

import subprocess

from helpers import ROOT
from save_corpus import write_corpus

REFUSED, LOADED, RAN = range(3)


def test_an_edited_save_works_or_is_refused(tmp_path):
    write_corpus(tmp_path)
    files = sorted(tmp_path.iterdir())
    command = [ROOT / "build/tests/fuzz/models/fuzz_models_seeded", "60", *files]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert result.returncode == 0, result.stderr
    for file, line in zip(files, result.stdout.splitlines(), strict=True):
        unchanged, *counts = map(int, line.split())
        furthest = RAN if file.suffix == ".pb" else LOADED
        assert unchanged == furthest, file.name
        # Or else the changes would be too mild, or too wild, to test anything.
        assert counts[REFUSED] > 0, file.name
        assert counts[furthest] > 0, file.name
