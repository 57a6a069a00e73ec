"""`LoDTensor`, its passage through programs, and shapes that depend on data."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from opsmith import CheckError, LoDTensor, gradients, layers

ROWS = np.arange(10, dtype="float32").reshape(5, 2)


def listed(tensor):
    return [sequence.tolist() for sequence in tensor.sequences()]


def test_a_lod_tensor_shares_its_rows_and_gives_its_sequences():
    tensor = LoDTensor(ROWS, [[0, 0, 2], np.array([0, 2, 5])])
    assert (tensor.lod, tensor.shape, tensor.dtype) == ([[0, 0, 2], [0, 2, 5]], (5, 2), np.float32)
    assert np.shares_memory(np.asarray(tensor), ROWS)
    assert [[len(rows) for rows in group] for group in tensor.sequences()] == [[], [2, 3]]
    assert repr(pickle.loads(pickle.dumps(tensor))) == repr(tensor)
    joined = LoDTensor.from_sequences([ROWS[::-2], ROWS[:0], ROWS[:1]])
    assert listed(joined) == [[[8, 9], [4, 5], [0, 1]], [], [[0, 1]]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LoDTensor(ROWS, [[2, 3]]), "must start with 0"),
        (lambda: LoDTensor(ROWS, [[]]), "must start with 0"),
        (lambda: LoDTensor(ROWS, [[0, 3, 2, 5]]), "falls from 3 to 2"),
        (lambda: LoDTensor(ROWS, [[0, 4]]), "ends with 4, but the number of rows is 5"),
        (lambda: LoDTensor(ROWS, [[0, 5], [0, 2, 5]]), "sequences in the next level is 2"),
        (lambda: LoDTensor(ROWS, [0, 2, 5]), "a list of levels"),
        (lambda: LoDTensor(ROWS, [[0, 2.5, 5]]), "a list of levels"),
        (lambda: LoDTensor(np.float32(1), [[0]]), "a scalar has no rows"),
        (lambda: LoDTensor.from_sequences([]), "with no sequence"),
        (lambda: LoDTensor.from_sequences([ROWS, ROWS.T]), "only the first dim may differ"),
        (lambda: LoDTensor.from_sequences([ROWS, ROWS.astype(int)]), "sequence 1 is int64"),
        (lambda: layers.data("x", [5, 2], lod_level=1), "must be None"),
        (lambda: layers.data("x", [None], lod_level=-1), "lod_level of 'x' is -1"),
        (lambda: layers.sequence_pool(layers.data("x", [None, 2])), "'x' has no LoD"),
    ],
)
def test_bad_sequences_are_refused(program, make, message):
    with pytest.raises(CheckError, match=message):
        make()


def test_sequences_are_fed_as_lists_and_fetched_with_their_lod(program, executor):
    x = layers.data("x", [None, 2], lod_level=1)
    fetch = [x + 1, layers.sequence_pool(x, "sum")]
    for value in (LoDTensor(ROWS, [[0, 2, 2, 5]]), [ROWS[:2], [], ROWS[2:].tolist()]):
        more, sums = executor.run(program, {x: value}, fetch)
        assert more.lod == [[0, 2, 2, 5]]
        assert_array_equal(more, ROWS + 1)
        assert sums.tolist() == [[2, 4], [0, 0], [18, 21]]
    # The same shapes, and so the same plan, with other offsets.
    assert executor.run(program, {x: [[], ROWS, []]}, fetch)[1].tolist()[1] == [20, 25]
    more, sums = executor.run(program, {x: []}, fetch)
    assert (more.lod, more.shape, sums.shape) == ([[0]], (0, 2), (0, 2))


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({}, r"the feed for 'x', a float32\[\?, 2\], is missing"),
        ({"x": ROWS}, "lod_level=2, but its feed has 0 levels .* feed a LoDTensor"),
        ({"x": LoDTensor(ROWS, [[0, 5]])}, "but its feed has 1 levels"),
        ({"x": [ROWS]}, "lists that nest 2 deep"),
        ({"x": [[ROWS.T]]}, r"a sequence for 'x' is float32\[2, 5\]"),
        (
            {"x": [[ROWS]], "plain": LoDTensor(ROWS, [[0, 5]])},
            "'plain' is declared with lod_level=0",
        ),
    ],
)
def test_a_bad_feed_of_sequences_is_refused(program, executor, feed, message):
    x, _ = layers.data("x", [None, 2], lod_level=2), layers.data("plain", [None, 2])
    with pytest.raises(CheckError, match=message):
        executor.run(program, feed, [x * 2])


def test_pooling_takes_off_one_level(program, executor):
    x = layers.data("x", [None], lod_level=2)
    sentences = layers.sequence_pool(x, "sum")
    documents = layers.sequence_pool(sentences * 10, "max")
    assert (sentences.lod_level, documents.lod_level) == (1, 0)
    feed = {x: [[[1, 2], [4]], [], [[5]]]}
    first, second = executor.run(program, feed, [sentences, documents])
    assert (listed(first), second.tolist()) == ([[3, 4], [], [5]], [40, 0, 50])


@pytest.mark.parametrize(
    ("expression", "keeps"),
    [
        *((text, True) for text in ("L.relu(x)", "L.fc(x, 3)", "dense + x", "x * other", "x > 0")),
        *(
            (text, True)
            for text in ("L.softmax(x)", "L.sum(x, 1)", "L.dropout(x)", "L.cast(x, 'int64')")
        ),
        ("L.concat([dense, x], 1)", True),
        ("L.fc([dense, x], 3)", True),
        ("L.fc(L.reshape(x, [-1, 2, 1]), 3)", True),
        ("L.split(x, [1, 1], 1)[1]", True),
        ("L.batch_norm(x)", True),
        ("L.embedding(L.cast(L.sum(x, 1), 'int64'), (9, 3))", True),
        ("L.sequence_conv(x, 4)", True),
        ("gradients(L.sum(L.sequence_pool(x)), [x])[0]", True),
        ("L.while_loop(lambda y: L.sum(y) < 9, L.exp, [x])[0]", True),
        *((text, False) for text in ("L.sum(x, 0)", "L.transpose(x)", "L.reshape(x, [-1])")),
        *(
            (text, False)
            for text in ("L.concat([x, x])", "dense @ L.transpose(x)", "dense + L.sum(x)")
        ),
        ("dense @ L.transpose(x) @ x", False),
    ],
)
def test_the_lod_passes_through_ops_that_keep_the_rows(program, expression, keeps):
    x, other = (layers.data(name, [None, 2], lod_level=1) for name in ("x", "other"))
    names = {"x": x, "other": other, "dense": layers.data("dense", [None, 2])}
    out = eval(expression, {"L": layers, "gradients": gradients, **names})
    copy = opsmith.Program.from_bytes(program.to_bytes()).variable(out.name)
    assert [v.name for v in out.lod] == [v.name for v in copy.lod] == ["x@LOD0"] * keeps


def test_offsets_can_be_given(program, executor):
    x, y = layers.data("x", [None, 2], lod_level=1), layers.data("y", [None, 2])
    fetch = [layers.sequence_pool(y, "last", offsets=given) for given in (x.lod[0], [0, 1, 5])]
    results = executor.run(program, {x: [ROWS[:3], ROWS[3:]], y: ROWS}, fetch)
    assert [result[0].tolist() for result in results] == [[4, 5], [0, 1]]


@pytest.mark.parametrize("mask", [[True, False, True], [False] * 3, [True] * 3])
def test_sequences_are_split_worked_on_and_merged(program, executor, mask):
    x, chosen = layers.data("x", [None, 2], lod_level=1), layers.data("mask", [None], bool)
    yes, no = layers.split_lod_tensor(x, chosen)
    merged = layers.merge_lod_tensor(yes * yes, -no, chosen)
    pooled = layers.sequence_pool(yes, "sum")
    (dx,) = gradients(layers.sum(merged) + layers.sum(pooled), [x])
    assert (yes.shape, yes.lod_level, merged.lod_level) == ((None, 2), 1, 1)

    sequences = [ROWS[:2], ROWS[2:3], ROWS[3:]]
    pairs = list(zip(sequences, mask, strict=True))
    results = executor.run(program, {x: sequences, chosen: mask}, [yes, no, merged, dx, pooled])
    assert listed(results[0]) == [s.tolist() for s, m in pairs if m]
    assert listed(results[1]) == [s.tolist() for s, m in pairs if not m]
    assert listed(results[2]) == [(s * s if m else -s).tolist() for s, m in pairs]
    assert listed(results[3]) == [(2 * s + 1 if m else 0 * s - 1).tolist() for s, m in pairs]
    assert results[4].tolist() == [s.sum(0).tolist() for s, m in pairs if m]


def test_only_the_shape_of_a_dynamic_result_may_be_needed(program, executor):
    x = layers.data("x", [None])
    positive, _ = layers.split_lod_tensor(x, x > 0)
    zeros = layers.fill_zeros_like(layers.reshape(layers.exp(positive), [-1, 1]))
    for value, count in (([1, -1, 2], 2), ([-1, -1, 2], 1)):
        assert executor.run(program, {x: value}, [zeros])[0].tolist() == [[0]] * count
    with pytest.raises(CheckError, match=r"(?s)add: .*\[2\].*\[3\].* in add_"):
        executor.run(program, {x: [1, -1, 2]}, [positive + x])


def test_rows_take_their_own_branch_in_each_step_of_a_loop(program, executor):
    x, w = layers.data("x", [None], "float64"), layers.data("w", [], "float64")

    def step(y):
        large, small = layers.split_lod_tensor(y, y > 1)
        return layers.merge_lod_tensor(large * w, small, y > 1)

    (y,) = layers.while_loop(lambda y: layers.max(y) > 1, step, [x])
    fetch = [y, *gradients(layers.sum(y), [x, w])]
    value, dx, dw = executor.run(program, {x: [0.5, 1.5, 6], w: 0.5}, fetch)
    assert (value.tolist(), dx.tolist(), dw) == ([0.5, 0.75, 0.75], [1, 0.5, 0.125], 1.5 + 4.5)


def test_a_loop_over_as_many_steps_as_the_data_decides(program, executor):
    x = layers.data("x", [None, 2])
    kept, _ = layers.split_lod_tensor(x, layers.sum(x, 1) > 5)
    with layers.StaticRNN().step() as rnn:
        row, product = rnn.step_input(kept), rnn.memory([1.0, 1.0])
        rnn.update_memory(product, product * row)
    fetch = [rnn.final(product), *gradients(layers.sum(rnn.final(product)), [x])]
    last, dx = executor.run(program, {x: ROWS[:4]}, fetch)
    assert (last.tolist(), dx.tolist()) == ([24, 35], [[0, 0], [0, 0], [6, 7], [4, 5]])
    assert_array_equal(executor.run(program, {x: ROWS[:2]}, fetch)[1], np.zeros((2, 2)))


def test_step_outputs_must_keep_their_shape(program, executor):
    xs = layers.data("xs", [None, 2])
    with layers.StaticRNN().step() as rnn:
        x = rnn.step_input(xs)
        rnn.step_output(layers.split_lod_tensor(x, x > 0)[0])
    assert executor.run(program, {xs: [[1, 0], [0, 2]]}, rnn.outputs)[0].tolist() == [[1], [2]]
    with pytest.raises(CheckError, match=r"has the shape \[1\] in one step, but \[2\] in another"):
        executor.run(program, {xs: ROWS}, rnn.outputs)


def test_memory_stays_flat_when_every_batch_has_another_shape(program, executor, tmp_path):
    words = layers.data("words", [None], "int64", lod_level=1)
    hidden = layers.sequence_conv(layers.embedding(words, (50, 8)), 8, act="tanh")
    scores = layers.fc(layers.sequence_pool(hidden, "max"), 2)
    opsmith.optim.SGD(0.01).minimize(layers.mean(scores * scores))
    held = []
    for size in range(400, 0, -1):
        executor.run(program, {words: [np.arange(size) % 50, [1, 2]]})
        held.append(opsmith.memory_stats()["in_use"])
    assert max(held[100:]) <= held[99]

    feed = {"words": [[1, 2, 3], [4]]}
    (expected,) = executor.run(program.clone(for_inference=True), feed, [scores])
    opsmith.save_model(tmp_path / "model", program, executor, fetch=[scores])
    model = opsmith.load_model(tmp_path / "model", executor)
    assert model.feeds == ["words"]
    assert_allclose(executor.run(model.program, feed, model.fetch)[0], expected)
