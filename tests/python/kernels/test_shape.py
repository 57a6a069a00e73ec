import itertools

import numpy as np
import pytest

import opsmith
from helpers import small_spec, write_library
from opsmith import CheckError, ops
from opsmith.builder import read_library
from opsmith.testing import run_library
from opsmith_codegen.formula.plan import Call

ITEMS = ["int8", "float16", "float32", "int64"]


def filled(rng, shape, dtype="float32"):
    return rng.integers(-128, 128, shape).astype(dtype)


def same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("dtype", ITEMS)
def test_transposes_around_every_tile_size(dtype, rng):
    sizes = (1, 2, 3, 4, 7, 8, 15, 16, 17, 63, 64, 65, 130, 300)
    for shape in itertools.product(sizes, sizes):
        x = filled(rng, shape, dtype)
        same(ops.transpose(x), x.T)


@pytest.mark.parametrize("dtype", ITEMS)
@pytest.mark.parametrize("shape", [(5, 33, 18, 70), (40, 3, 50, 2), (2, 0, 3, 1)], ids=str)
def test_every_permutation(dtype, shape, rng):
    x = filled(rng, shape, dtype)
    for axes in itertools.permutations(range(4)):
        out = ops.transpose(x, axes)
        same(out, x.transpose(axes))
        assert out.flags.c_contiguous
        if x.dtype.kind == "f":
            same(opsmith.vjp(ops.transpose, (x,), (out,), axes=axes)[0], x)


def test_the_most_axes_that_a_tensor_has(rng, on_threads):
    x, axes = filled(rng, (2,) * 16), rng.permutation(16).tolist()
    same(on_threads(lambda: ops.transpose(x, axes)), x.transpose(axes))


def test_layout(layout, rng):
    x = layout(filled(rng, (70, 45)))
    dense = np.array(x, np.float32)
    same(ops.transpose(x), dense.T)
    same(ops.slice(x, [0, 1], [60, 1], [2, 99], [-3, 1]), dense[60:2:-3, 1:])
    same(ops.concat([x, x], 1), np.hstack([dense, dense]))
    same(ops.split(x, [30, 40])[1], dense[30:])


def test_slices_are_pythons():
    x = np.arange(5.0)
    bounds = (-(2**63) + 1, -6, -5, -1, 0, 2, 4, 5, 2**63 - 1)
    for start, end, step in itertools.product(bounds, bounds, (-(2**62), -2, -1, 1, 3, 2**62)):
        out = ops.slice(x, 0, start, end, step)
        same(out, x[start:end:step])
        wanted = np.zeros(5)
        wanted[start:end:step] = out + 1
        attrs = {"axes": 0, "starts": start, "ends": end, "steps": step}
        same(opsmith.vjp(ops.slice, (x,), (out + 1,), **attrs)[0], wanted)


@pytest.mark.parametrize("dtype", ITEMS)
@pytest.mark.parametrize(
    ("rows", "sizes"),
    [(1, [100_001, 0, 3, 70_000]), (3, [40_000, 1, 50_000]), (9001, [1, 2, 3, 8, 21]), (0, [2])],
)
def test_concat_and_split_undo_each_other(dtype, rows, sizes, rng, on_threads):
    xs = [filled(rng, (rows, size), dtype) for size in sizes]
    whole = on_threads(lambda: ops.concat(xs, -1))
    same(whole, np.hstack(xs))
    for part, x in zip(ops.split(whole, sizes, 1), xs, strict=True):
        same(part, x)


def test_a_part_with_no_gradient_counts_as_zeros():
    (gradient,) = opsmith.vjp(ops.split, (np.ones(3),), ([None, [5, 6]],), sizes=[1, 2])
    assert gradient.tolist() == [0, 5, 6]


def test_a_program_may_want_the_gradient_of_only_some_of_a_list():
    program = opsmith.Program()
    with program:
        a, b = (opsmith.layers.data(name, [None, 1], "float64") for name in "ab")
        for join in (ops.layers.concat, ops.layers.stack):
            joined = join([a, b, b], 1)
            assert joined.shape[:2] == (None, 3)
        (gradient,) = opsmith.gradients(ops.layers.sum(ops.layers.concat([a, b, b], 1)), [b])
    feed = {"a": np.ones((2, 1)), "b": np.ones((2, 1))}
    assert opsmith.Executor("cpu").run(program, feed, [gradient])[0].tolist() == [[2], [2]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.concat([]), r"len\(xs\) >= 1"),
        (lambda x: ops.concat([x, x.T]), "may differ only along"),
        (lambda x: ops.concat([x], 2), "axis is 2, which is out of range"),
        (lambda x: ops.stack([x, x.T]), "one shape"),
        (lambda x: ops.stack([x], 3), "axis = 3"),
        (lambda x: ops.split(x, [1, 2]), "must add up"),
        (lambda x: ops.split(x, [3, -1]), "size >= 0"),
        (lambda x: ops.transpose(x, [0, -2]), "each axis of `x` once"),
        (lambda x: ops.transpose(x, [0]), "each axis of `x` once"),
        (lambda x: ops.slice(x, 0, 0, 1, 0), "0 not in stride"),
        (lambda x: ops.slice(x, [0, -2], [0, 0], [1, 1]), "an axis is repeated"),
        (lambda x: ops.slice(x, [0, 1], [0], [1, 1]), "one start, end and step for each"),
        (lambda x: ops.concat([np.broadcast_to(0.0, 2**58)] * 32), "overflows 64 bits"),
    ],
)
def test_a_bad_call(call, message):
    with pytest.raises(CheckError, match=message):
        call(np.ones((2, 3)))


def test_formulas_fuse_brackets_and_call_the_ops_for_lists(tmp_path):
    matrix, pair = "T[N, 4]", "a, b = split(x, [1, 3], 1)\n  out = a * transpose(transpose(b))"
    specs = {
        "fused": small_spec("concat([x[..., 2:], stack([x[:, 0], -x[:, 1]], -1)], -1)", x=matrix),
        "listed": small_spec("exp(stack(xs, 1))", xs="list[T[N]]", more="checks: [len(xs) > 0]"),
        "parted": small_spec(pair, x=matrix),
    }
    write_library(tmp_path, **{name: f"op: {name}\n{text}" for name, text in specs.items()})
    library = read_library(tmp_path)
    calling = {
        op.name
        for op in library.ops
        if any(isinstance(stage, Call) for stage in op.variants[0].plan.stages)
    }
    assert calling == {"listed", "parted"}
    assert run_library(library)


@pytest.mark.slow
def test_more_than_2_to_the_31_elements():
    x = np.zeros((2**16 + 1, 2**15), np.int8)
    x[-1] = last = np.arange(2**15).astype(np.int8)
    same(ops.transpose(x)[:, -1], last)
    same(ops.slice(x, 1, -1, -(2**20), -1)[-1], last[::-1])
    same(ops.concat([x, x[:, :1]], 1)[-1, :-1], last)
    same(ops.split(x, [2**16, 1])[1][0], last)
    same(ops.split_lod_tensor(x, np.arange(len(x)) > 0)[0][-1], last)
