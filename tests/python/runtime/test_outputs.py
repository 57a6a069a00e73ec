"""Dynamic dims, views, offsets, and outputs that are hidden, optional or lists."""

import gc

import numpy as np
import pytest

import opsmith
from helpers import ROOT
from opsmith import CheckError, ops

X = np.array([[1.0, -2, 3], [4, 5, 6]])


@pytest.fixture(scope="module")
def nms(_private_cache):
    return opsmith.build(ROOT / "examples" / "detection").nms


def test_nms_keeps_the_best_of_each_cluster(nms):
    boxes = np.array([[0, 0, 10, 10], [1, 1, 11, 11], [20, 20, 30, 30], [0, 0, 10, 10]], "float32")
    scores = np.array([0.8, 0.9, 0.7, np.nan], "float32")
    assert nms(boxes, scores).tolist() == [1, 2]
    assert nms(boxes, scores, iou=0.9).tolist() == [1, 0, 2]
    assert nms(boxes[:0], scores[:0]).shape == (0,)


def test_a_small_dynamic_result_frees_the_memory_of_its_bound(nms):
    boxes, scores = np.tile([0.0, 0, 1, 1], (200_000, 1)), np.zeros(200_000)
    before = opsmith.memory_stats()["in_use"]
    keep = nms(boxes, scores)
    assert keep.tolist() == [0]
    assert opsmith.memory_stats()["in_use"] - before < 4096


def test_a_dynamic_output_is_dense_in_its_real_shape(features):
    assert features.positive_columns(X).tolist() == [[1, 3], [4, 6]]
    assert features.positive_columns(-np.abs(X)).shape == (2, 0)
    result = features.positive_columns(opsmith.Tensor(X))
    assert isinstance(result, opsmith.Tensor)
    assert result.shape == (2, 2)


def test_the_gradient_of_a_dynamic_output_has_its_real_shape(features):
    (gradient,) = opsmith.vjp(features.positive_columns, (X,), ([[1, 2], [3, 4]],))
    assert gradient.tolist() == [[1, 0, 2], [3, 0, 4]]
    assert not opsmith.vjp(features.positive_columns, (X,), (None,))[0].any()
    with pytest.raises(CheckError, match="needs K = 2"):
        opsmith.vjp(features.positive_columns, (X,), (X,))


def test_mistakes_with_a_dynamic_dim(features):
    with pytest.raises(CheckError, match=r"did not give the dynamic dim K its size"):
        features.positive_columns(X, "forget")
    with pytest.raises(CheckError, match="set K to 4, but it must lie between 0 and 3"):
        features.positive_columns(X, "exceed")
    with pytest.raises(CheckError, match="depends on the data"):
        features.positive_columns(X, out=np.empty((2, 3)))


def test_reshape_shares_dense_memory():
    x = np.arange(6.0)
    view = ops.reshape(x, [2, -1])
    view[1, 0] = 9
    assert x[3] == 9
    del x
    gc.collect()
    assert view.tolist() == [[0, 1, 2], [9, 4, 5]]
    assert np.shares_memory(np.from_dlpack(ops.reshape(opsmith.Tensor(view), [6])), view)
    view.flags.writeable = False
    assert not ops.reshape(view, [6]).flags.writeable


def test_reshape_copies_what_it_cannot_share():
    for x in (X.T, X.astype(">f8"), X.tolist()):
        result = ops.reshape(x, [-1])
        assert result.tolist() == np.ravel(x).tolist()
        assert not np.shares_memory(result, x)
    out = np.empty(6)
    assert ops.reshape(X, [6], out=out) is out
    assert out.tolist() == X.ravel().tolist()


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize(
    ("offsets", "message"),
    [
        ([1, 2, 5], r"offsets\[:1\] == 0"),
        ([0, 3, 2, 5], r"offsets\[:-1\] <= offsets\[1:\].*offsets = 2"),
        ([0, -1, 5], "offsets = -1"),
        ([0, 2, 4], r"== x.shape\[0\].*offsets = 4, N = 5"),
        ([0, 2, 6], "rise from 0 to the row count of x"),
        ([0], "rise from 0 to the row count of x"),
        ([], "a dim of the form S \\+ 1"),
    ],
)
def test_offsets_must_rise_from_zero_to_the_row_count(features, dtype, offsets, message):
    with pytest.raises(CheckError, match=message):
        features.lengths(np.zeros((5, 2), "float32"), np.array(offsets, dtype))


def test_an_output_is_none_unless_its_condition_holds(features):
    x = np.zeros(5, "float32")
    lengths, starts = features.lengths(x, [0, 2, 2, 5])
    assert (lengths.tolist(), starts) == ([2, 0, 3], None)
    assert features.lengths(x, [0, 2, 2, 5], with_starts=True)[1].tolist() == [0, 2, 2]
    assert features.lengths(x[:0], [0])[0].shape == (0,)
