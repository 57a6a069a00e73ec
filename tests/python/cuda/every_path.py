"""One small call of each kind of kernel, for compute-sanitizer to watch."""

import sys
from pathlib import Path

import numpy as np

from opsmith import ops

sys.path.insert(0, str(Path(__file__).parents[1]))
from on_cuda import check_against_cpu


def main():
    rng = np.random.default_rng(0)

    def normal(*shape, dtype="float32"):
        return np.array(rng.standard_normal(shape), dtype)

    def check(op, *inputs, **attrs):
        check_against_cpu(op, *inputs, slack=8, **attrs)

    for shape in ((33, 3), (9, 64), (5, 1001), (3, 2048), (1, 70_000)):
        x, weight = normal(*shape, dtype="bfloat16"), normal(shape[1], dtype="bfloat16")
        check(ops.multiply, x, weight)
        check(ops.rms_norm, x, weight)
        check(ops.softmax_cross_entropy, x.astype("float32"), rng.integers(0, shape[1], shape[0]))
        for axis in (None, 0, 1):
            check(ops.sum, x, axis=axis)
    x, offsets = normal(70, 66), np.array([0, 3, 3, 70])
    check(ops.transpose, x)
    check(ops.concat, [x, x], axis=1)
    check(ops.sums, [x, x, x])
    check(ops.take_along_axis, x, rng.integers(0, 66, (70, 9)))
    check(ops.embedding, rng.integers(0, 70, 300), x)
    check(ops.top_k, normal(3, 5000), k=7, backward=False)
    check(ops.dropout, x, seed=[1, 2])
    check(ops.sequence_pool, x, offsets, pool_type="max")
    check(ops.pool2d, normal(2, 3, 9, 9), size=3, stride=2)
    check(ops.batch_norm, normal(6, 3, 9, 9), None, None, normal(3), normal(3), training=True)
    print("every path ran")


if __name__ == "__main__":
    main()
