"""A short, seeded run of what tests/fuzz/fuzz_specs.py does at length."""

import random

import pytest

from opsmith.cli import main
from specs import mutation


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
def test_a_damaged_spec_is_generated_or_gets_a_diagnostic(seed, tmp_path):
    rng = random.Random(seed)
    outcomes = set()
    for _ in range(150):
        text = mutation.mutate(rng.choice(mutation.SEEDS), rng)
        try:
            outcomes.add(mutation.exercise(text.encode(), tmp_path))
        except Exception as error:
            error.add_note(text)
            raise
    assert outcomes == {True, False}


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
def test_any_two_sound_revisions_can_be_compared(seed, tmp_path):
    rng = random.Random(seed)
    statuses = set()
    old, new = tmp_path / "old.yaml", tmp_path / "new.yaml"
    for _ in range(60):
        text = rng.choice(mutation.SEEDS)
        old.write_text(text, encoding="utf-8")
        new.write_text(mutation.mutate(text, rng), encoding="utf-8")
        statuses.add(main(["diff", *map(str, rng.sample([old, new], 2))]))
    assert statuses == {0, 1, 2}
