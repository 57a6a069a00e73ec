"""What a kernel is really given: attrs, memory and threads."""

import math
from pathlib import Path

import numpy as np
import pytest

import opsmith
from helpers import ROOT

jax = pytest.importorskip("jax")
jnp = jax.numpy


@pytest.fixture(scope="module")
def probes():
    library = opsmith.build(ROOT / "tests/python/libraries/probes")
    with jax.enable_x64(True):
        yield library


@pytest.mark.parametrize(
    "attrs",
    [
        {"whole": -(2**63) + 1, "real": 5e-324, "either": 2**63 - 1, "flag": False},
        {"real": -0.0, "either": 1.0, "reals": [math.nan, -math.inf, 0.1], "eithers": [2, 2.0]},
        {"text": 'é"\\\n\0{}', "texts": ["", "a b"], "maybe_text": "", "choices": ["one", "two"]},
        {"maybe_real": None, "maybe_text": None, "maybe_wholes": None, "maybe_choice": "two"},
        {"maybe_wholes": [], "texts": [], "pair": 5, "flags": [False, True], "kind": "bfloat16"},
    ],
)
def test_every_type_of_attr_arrives_exactly(probes, attrs):
    exported = jax.export.export(jax.jit(lambda: probes.jax.echo(**attrs)))()
    found = jax.export.deserialize(exported.serialize()).call()
    assert found.tolist() == probes.echo(**attrs).tolist() != probes.echo().tolist()


def test_it_gets_xlas_buffers_and_threads(probes):
    a, b, x, last = (jnp.full(8, i, jnp.float32) for i in range(4))
    addresses, threads = probes.jax.whereabouts([a, b], x, None, [], last)
    buffers = [
        0 if y is None else y.unsafe_buffer_pointer() for y in (a, b, x, None, last, threads)
    ]
    assert addresses.tolist() == buffers
    names = [Path(f"/proc/self/task/{t}/comm").read_text() for t in np.unique(threads)]
    assert len(names) > 1
    assert sum("XLA" not in name for name in names) <= 1, "only the caller may be another's"
