import hashlib
import math
import runpy
from pathlib import Path

import numpy as np
import pytest

import opsmith
from opsmith import ops

SPECS = Path(__file__).parents[3] / "opdefs" / "random"
NAMES = ["uniform_random", "gaussian_random"]
FLOATING = ["float16", "bfloat16", "float32", "float64"]
COUNT = 200_001


def draw(name, count=COUNT, seed=(1, 0), **attrs):
    return getattr(ops, name)(shape=[count], seed=np.array(seed), **attrs)


# From kat_vectors in Random123, by Philox's authors. Each number's first word is its low half.
@pytest.mark.parametrize(
    ("key", "counter", "index", "words"),
    [
        (0, 0, 0, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        (-1, -1, 2**64 - 1, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            0x299F31D0_A4093822,
            0x03707344_13198A2E,
            0x85A308D3_243F6A88,
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_the_oracle_gives_philoxs_known_answers(key, counter, index, words):
    blocks = runpy.run_path(str(SPECS / "philox.py"))["blocks"]
    assert blocks(key, counter, np.array([index], np.uint64)).tolist() == [words]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("seed", [(0, 0), (-1, -1), (0x299F31D0_A4093822, 0x03707344_13198A2E)])
def test_kernels_follow_their_oracles(dtype, seed):
    def oracle(name):
        function = runpy.run_path(str(SPECS / f"{name}.py"))[name]
        return function(np.array(seed), (COUNT,), 0, 1, dtype)

    assert np.array_equal(draw("uniform_random", seed=seed, dtype=dtype), oracle("uniform_random"))
    error = draw("gaussian_random", seed=seed, dtype=dtype) - oracle("gaussian_random")
    assert np.abs(error).max() <= 16 * np.finfo(dtype).eps


@pytest.mark.parametrize(
    ("name", "digest"),
    [("uniform_random", "5a37cbb2de6fcebc"), ("gaussian_random", "7e5ab63061512f76")],
)
def test_the_bits_are_the_same_on_every_cpu(name, digest):
    values = b"".join(draw(name, 5000, dtype=dtype).tobytes() for dtype in FLOATING)
    assert hashlib.sha256(values).hexdigest()[:16] == digest


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", FLOATING)
def test_a_value_depends_only_on_the_seed_and_its_index(name, dtype, on_threads):
    values = on_threads(lambda: draw(name, dtype=dtype))
    for shape in ([], [0], [3, 0], [1], [7, 9], [129], [2, 5, 101]):
        start = getattr(ops, name)(shape=shape, dtype=dtype, seed=np.array([1, 0]))
        assert np.array_equal(start, values[: math.prod(shape)].reshape(shape))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("name", "attrs", "cdf"),
    [
        ("uniform_random", {"low": -3, "high": 5}, lambda x: (x + 3) / 8),
        ("gaussian_random", {"mean": 2, "std": 3}, lambda x: math.erfc((2 - x) / 18**0.5) / 2),
    ],
)
def test_distribution(dtype, name, attrs, cdf):
    shares = np.array([cdf(x) for x in np.sort(draw(name, dtype=dtype, **attrs)).tolist()])
    # Kolmogorov and Smirnov's bound at a significance of 0.001.
    assert np.abs(shares - np.arange(COUNT) / COUNT).max() < 1.95 / COUNT**0.5


@pytest.mark.parametrize("name", NAMES)
def test_streams_and_neighbours_are_uncorrelated(name):
    seeds = [(1, 0), (1, 1), (0, 1), (2, 0), (1 + 2**32, 0), (1, 2**32)]
    streams = [draw(name, seed=seed) for seed in seeds]
    streams += [np.roll(streams[0], lag) for lag in (1, 2, 4, 128)]
    for series in (streams, np.square(streams)):
        assert np.abs(np.corrcoef(series) - np.eye(len(streams))).max() < 4.5 / COUNT**0.5


@pytest.mark.parametrize("dtype", FLOATING)
@pytest.mark.parametrize(
    ("low", "high"), [(0, 1), (-1, 0), (0.1, 0.3), (-0.3, -0.1), (100, 101), (-6e4, 6e4)]
)
def test_uniform_values_stay_in_range_after_rounding(dtype, low, high):
    values = draw("uniform_random", low=low, high=high, dtype=dtype).astype(np.float64)
    assert low <= values.min() < values.max() < high


def test_uniform_range_may_be_wider_than_the_largest_float():
    values = draw("uniform_random", low=-3e38, high=3e38)
    assert -3e38 <= values.min() < -2.9e38
    assert 2.9e38 < values.max() < 3e38


@pytest.mark.parametrize(
    ("name", "attrs", "message"),
    [
        ("uniform_random", {"low": 1, "high": 1}, "low < high"),
        ("uniform_random", {"low": 1.001, "high": 1.002, "dtype": "bfloat16"}, "no value"),
        ("uniform_random", {"high": 1e6, "dtype": "float16"}, "too wide"),
        ("uniform_random", {"high": math.inf}, "too wide"),
        ("gaussian_random", {"std": -1}, "std >= 0"),
    ],
)
def test_refuses_impossible_distributions(name, attrs, message):
    with pytest.raises(opsmith.CheckError, match=message):
        draw(name, **attrs)
