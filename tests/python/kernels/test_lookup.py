import numpy as np
import pytest

import opsmith
from helpers import FLOATING
from opsmith import CheckError, ops


def table_gradient(ids, rows, upstream):
    table = np.empty((rows, upstream.shape[-1]), upstream.dtype)
    return opsmith.vjp(ops.embedding, (ids, table), (upstream,))[1]


def test_repeated_ids_add_up():
    gradient = table_gradient([2, 2, 0], 3, np.array([[1.0], [10], [100]]))
    assert gradient.tolist() == [[100], [0], [11]]


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("bad", [3, -4, -1])
def test_an_id_outside_the_table_is_an_error(dtype, bad):
    ids, table = np.array([0] * 40 + [bad], dtype), np.ones((3, 2))
    with pytest.raises(CheckError, match=f"0 <= ids < V.*ids = {bad}, V = 3"):
        ops.embedding(ids, table)
    with pytest.raises(CheckError, match="0 <= ids < V"):
        table_gradient(ids, 3, np.ones((41, 2)))


@pytest.mark.parametrize("width", [1, 15, 16, 49, 64, 65, 300])
def test_skewed_ids_give_the_same_bits_on_any_thread_count(width, rng, on_threads):
    ids = rng.zipf(1.3, (50, 100)) % 700
    table = rng.normal(size=(700, width)).astype("float32")
    out = on_threads(lambda: ops.embedding(ids, table))
    np.testing.assert_array_equal(out, table[ids])
    wanted = np.zeros(table.shape)
    np.add.at(wanted, ids, out)
    np.testing.assert_allclose(on_threads(lambda: table_gradient(ids, 700, out)), wanted, 1e-6)


def test_an_id_used_a_million_times_keeps_its_accuracy():
    ids = np.zeros(10**6, "int32")
    assert table_gradient(ids[:1000], 1, np.ones((1000, 1), "bfloat16")) == 1000
    total = table_gradient(ids, 1, np.full((10**6, 1), 0.1, "float32"))
    np.testing.assert_allclose(total, 10**6 * float(np.float32(0.1)), 1e-6)


def best_first(row):
    return sorted(range(len(row)), key=lambda i: (0, 0) if row[i] != row[i] else (1, -row[i]))


@pytest.mark.parametrize("dtype", [*FLOATING, "int32", "int64"])
@pytest.mark.parametrize("count", [1, 4, 7, 16, 35, 65, 600, 5003])
def test_top_k_with_ties_and_special_values(dtype, count, rng):
    rising = np.arange(count)
    rows = [rng.normal(size=count) * 1e3, rng.integers(-2, 2, count), rising, -rising, 0 * rising]
    x = np.array([*rows, rows[0], rows[0]]).astype(dtype)
    if dtype in FLOATING:
        x[-1, rng.integers(count, size=6)] = [np.nan, -np.nan, np.inf, -np.inf, np.nan, np.inf]
        x[-2] = rng.choice([0.0, -0.0, -np.inf], count)
    else:
        x[-1] = rng.choice(
            [np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).max - 1], count
        )
    order = np.array(
        [best_first(row) for row in x.astype(float if dtype in FLOATING else int).tolist()]
    )
    for k in {0, count, *(min(k, count) for k in (1, 3, 10, 100, 300))}:
        values, indices = ops.top_k(x, k)
        np.testing.assert_array_equal(indices, order[:, :k])
        assert values.tobytes() == np.take_along_axis(x, indices, -1).tobytes()


def test_top_k_needs_k_elements():
    for k in (-1, 4):
        with pytest.raises(CheckError, match="0 <= k <= N"):
            ops.top_k(np.ones(3), k)


@pytest.mark.parametrize("k", [1, 3, 40])
def test_accuracy_counts_the_labels_that_top_k_finds(k, rng):
    x = rng.choice([0, 1, 2, 3, np.nan], (500, 21), p=[0.5, 0.3, 0.1, 0.07, 0.03]).astype("float32")
    label = rng.integers(21, size=500)
    hits = sum(wanted in best_first(row)[:k] for row, wanted in zip(x.tolist(), label, strict=True))
    assert ops.accuracy(x, label, k) == (np.float32(hits / 500), hits, 500)


def test_accuracy_of_no_rows_and_of_a_bad_label():
    share, correct, total = ops.accuracy(np.ones((0, 3)), np.zeros(0, int))
    assert (np.isnan(share), correct, total) == (True, 0, 0)
    with pytest.raises(CheckError, match="0 <= label < C"):
        ops.accuracy(np.ones((1, 3)), [3])
