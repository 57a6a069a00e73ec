"""What is timed. Each engine's module says how it does each op."""

from __future__ import annotations

import functools
import itertools
import random
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from case import Case

from opsmith.bench.call import Shape

Resize: TypeAlias = Callable[[int], int]

CHAIN = 1000

# Each is a small, an odd and a large size.
LENGTHS = (2**14, 300_007, 2**22)
MATRICES = ((64, 256), (301, 1003), (4096, 1024))
PRODUCTS = ((64, 64, 64), (97, 333, 211), (1024, 1024, 1024))
LOOPS = ((16, 4, 16), (101, 13, 77), (64, 64, 512))  # Steps, batch, width.
IMAGES = ((4, 8, 16, 16), (3, 19, 37, 29), (8, 64, 56, 56))
SEQUENCES = ((256, 32, 16), (3001, 77, 131), (32_768, 128, 1024))  # Rows, width, sequences.

ELEMENTWISE = {
    "x": "abs cos erf erfc exp expm1 gelu negative relu sigmoid silu sin tanh dropout "
    "ceil floor round sign isinf isnan stop_gradient fill_zeros_like",
    "p": "log log1p rsqrt sqrt",
    "xx": "add subtract multiply maximum minimum "
    "equal not_equal greater greater_equal less less_equal",
    "xp": "divide floor_divide remainder",
    "px": "power",
    "xu": "sigmoid_cross_entropy_with_logits",
    "i": "invert",
    "ii": "bitwise_and bitwise_or bitwise_xor",
    "bxx": "where",
    "xxxx": "sums",
}
"""By the kinds of their inputs, which all have one shape."""

FORWARD_ONLY = """
    ceil floor round sign floor_divide isinf isnan stop_gradient accuracy fill_batch
    equal not_equal greater greater_equal less less_equal invert bitwise_and bitwise_or bitwise_xor
    arange fill_constant fill_zeros_like uniform_random gaussian_random sgd momentum adam
""".split()  # noqa: SIM905
"""They have no gradient, or one that is zero."""


def _cases(
    op: str,
    *shapes: Shape,
    kinds: str = "",
    of: str = "float32",
    backward: bool = True,
    **attrs: Any,
) -> list[Case]:
    passes = (False, True) if backward and op not in FORWARD_ONLY else (False,)
    return [Case("kernels", op, shapes, of, both, attrs, kinds) for both in passes]


def _elementwise(n: int) -> Iterator[list[Case]]:
    x = (n,)
    for kinds, ops in ELEMENTWISE.items():
        yield from (_cases(op, *[x] * len(kinds), kinds=kinds) for op in ops.split())
    yield _cases("clip", x, low=-1.0, high=0.5)
    yield _cases("scale", x, scale=2.0, bias=0.5)
    yield _cases("cast", x, to="float16")
    yield _cases("arange", stop=n)
    yield _cases("fill_constant", shape=[n], value=1.5)
    yield from (_cases(op, shape=[n]) for op in ("uniform_random", "gaussian_random"))
    yield _cases("sgd", x, x, (), kinds="xxl")
    yield _cases("momentum", x, x, x, (), kinds="xxsl")
    yield _cases("adam", x, x, x, x, (), (), kinds="xxss0l")


def _matrices(rows: int, width: int) -> Iterator[list[Case]]:
    x, row, labels = (rows, width), (width,), (rows,)
    yield from (_cases(op, x, axis=-1) for op in ("sum", "mean", "max", "min"))
    yield from (_cases(op, x) for op in ("softmax", "log_softmax"))
    yield _cases("layer_norm", x, row, row)
    yield _cases("rms_norm", x, row)
    yield _cases("cos_sim", x, x)
    yield _cases("softmax_cross_entropy", x, labels, kinds="xc")
    yield _cases("cross_entropy", x, labels, kinds="uc")
    yield _cases("accuracy", x, labels, kinds="xc", k=5)
    yield _cases("top_k", x, k=5)
    yield _cases("take_along_axis", x, (rows, 50), kinds="xc")
    yield _cases("embedding", labels, (4 * rows, width), kinds="r")
    yield _cases("broadcast_to", row, shape=[rows, width])
    yield _cases("fill_batch", labels, shape=[width], value=1.5)
    yield _cases("reshape", x, shape=[width, -1])
    yield _cases("transpose", x, axes=[1, 0])
    yield from (_cases(op, x, x, axis=1) for op in ("concat", "stack"))
    yield _cases("split", x, sizes=[100, width - 100], axis=1)
    yield _cases("slice", x, axes=[1], starts=[3], ends=[-50])


def _images(x: Shape) -> Iterator[list[Case]]:
    channels = x[1]
    yield _cases("conv2d", x, (channels, channels, 3, 3), kinds="xw", padding=1)
    yield _cases("pool2d", x, size=2)
    yield _cases("pool2d", x, size=3, pool_type="average", stride=2, padding=1)
    yield _cases("batch_norm", x, *[(channels,)] * 4, kinds="xss", training=True)
    yield _cases("batch_norm", x, *[(channels,)] * 4, kinds="xss", backward=False)


def _sequences(rows: int, width: int, count: int) -> Iterator[list[Case]]:
    x, offsets = (rows, width), (count + 1,)
    for pool_type in ("average", "max"):
        yield _cases("sequence_pool", x, offsets, kinds="xo", pool_type=pool_type)
    yield _cases("sequence_unfold", x, offsets, kinds="xo")
    yield _cases("sequence_conv", x, offsets, (3 * width, width), kinds="xow")
    yield _cases("split_lod_tensor", x, (rows,), kinds="xb")
    halves = (rows - rows // 2, width), (rows // 2, width)
    yield _cases("merge_lod_tensor", *halves, (rows,), kinds="xxb")


def _other_forms() -> Iterator[list[Case]]:
    """Broadcasts, other dtypes, other axes, and the layers of well-known networks."""
    for x in ((2**20,), (2**24,)):
        yield _cases("add", x, x, backward=False)
        yield from (_cases(op, x, backward=False) for op in ("sigmoid", "gelu"))
    x = (2**20,)
    yield _cases("sigmoid_cross_entropy_with_logits", x, x, kinds="xu", backward=False)
    for dtype in ("float16", "bfloat16", "float64"):
        yield _cases("add", x, x, of=dtype, backward=False)
        yield _cases("gelu", x, of=dtype, backward=False)
        yield _cases("softmax", (1024, 1024), of=dtype, backward=False)
    for shapes in (((1000, 1003), (1003,)), ((1000, 1003), (1000, 1)), ((100_001, 3), (3,))):
        yield _cases("add", *shapes)
    yield from (_cases("sum", (1000, 1003), axis=axis, backward=False) for axis in (None, 0))
    yield from (_cases("softmax", x) for x in ((100_000, 10), (3, 131_072)))
    yield _cases("softmax", (301, 1003), axis=0)
    yield _cases("transpose", (8, 512, 16, 64), axes=[0, 2, 1, 3])
    for m, k, n in ((256, 256, 256), (1, 1024, 1024), (64, 784, 128)):
        yield _cases("matmul", (m, k), (k, n))
    yield _cases("matmul", (32, 128, 64), (32, 64, 128))
    yield _cases("conv2d", (64, 1, 28, 28), (20, 1, 5, 5), kinds="xw")
    yield _cases("conv2d", (4, 3, 224, 224), (64, 3, 7, 7), kinds="xw", stride=2, padding=3)
    yield _cases("conv2d", (8, 256, 14, 14), (512, 256, 1, 1), kinds="xw")
    yield _cases("conv2d", (8, 96, 28, 28), (96, 1, 3, 3), kinds="xw", padding=1, groups=96)


def _kernels(n: Resize) -> Iterator[list[Case]]:
    for size in range(3):
        yield from _elementwise(n(LENGTHS[size]))
        yield from _matrices(*map(n, MATRICES[size]))
        yield from _images(tuple(map(n, IMAGES[size])))
        yield from _sequences(*map(n, SEQUENCES[size]))
        rows, depth, columns = map(n, PRODUCTS[size])
        yield from (_cases(op, (rows, depth), (depth, columns)) for op in ("matmul", "mul"))
    yield from ([case.resized(n) for case in cases] for cases in _other_forms())


def _loops(n: Resize) -> Iterator[Case]:
    """Each step is `state = tanh(x + state @ weight)`, with that step's x or always the same."""
    for size, both in itertools.product(LOOPS, (False, True)):
        steps, batch, width = map(n, size)
        state, weight = (batch, width), (width, width)
        yield Case(
            "loops", "static_rnn", ((steps, *state), state, weight), "float32", both, {}, "xxw"
        )
        yield Case(
            "loops", "while_loop", (state, state, weight), "float32", both, {"steps": steps}, "xxw"
        )


def _training(name: str, images: Shape, *weights: Shape) -> Case:
    """The inputs are the images, the labels, and each layer's weight and bias."""
    layers = [(weight, (weight[0] if len(weight) == 4 else weight[1],)) for weight in weights]
    shapes = (images, images[:1], *itertools.chain(*layers))
    return Case("training", name, shapes, kinds="xr" + "ww" * len(weights))


def _formulas(n: Resize) -> Iterator[list[Case]]:
    def cases(
        op: str, *shapes: Shape, kinds: str = "", of: str = "float32", **attrs: Any
    ) -> list[Case]:
        passes = (False,) if op == "quantize_per_token" else (False, True)
        return [Case("formulas", op, shapes, of, both, attrs, kinds).resized(n) for both in passes]

    for rows, width in ((4096, 1024), (61, 771), (100_000, 3), (30_000, 11), (3, 131_072)):
        yield cases("rms_norm", (rows, width), (width,))
    yield cases("rms_norm", (1024, 4096), (4096,), of="bfloat16")
    yield cases("add_rms_norm", (1024, 2048), (1024, 2048), (2048,))
    yield cases("layer_norm", (4096, 1024), (1024,), (1024,))
    yield cases("layer_norm", (3001, 96), (96,), (96,), of="float64")
    yield cases("swiglu", (4096, 1024), (4096, 1024))
    yield cases("swiglu", (128, 2816), (128, 2816), of="float16")
    yield cases("geglu", (512, 4096))
    yield cases("rotary", (2, 512, 16, 128), (512, 64), (512, 64))
    yield cases("rotary", (2, 512, 16, 128), (512, 64), (512, 64), layout="interleaved")
    yield cases("soft_cap", (64, 32_000))
    yield cases("cross_entropy", (128, 32_000), (128,), kinds="xc", label_smoothing=0.1)
    yield cases("quantize_per_token", (1024, 4096))
    yield cases("linear_gelu", (256, 512), (512, 1024), (1024,))


def _drawn(seed: int) -> Resize:
    """Moves each size by up to 30%. It keeps what the cases need: 128 is twice 64, 4096 is even."""

    @functools.cache
    def resize(size: int) -> int:
        if size in (128, 4096):
            return 2 * resize(size // 2)
        factor = random.Random(f"{seed} {size}").uniform(0.7, 1.3)
        return size if size < 10 else round(size * factor)

    return resize


def all_cases(seed: int | None = None) -> list[Case]:
    """With a seed, the sizes are others than those that the kernels were tuned on."""
    n = int if seed is None else _drawn(seed)
    cases = [
        *itertools.chain(*_kernels(n)),
        *_loops(n),
        _training("mlp", (64, 784), (784, 128), (128, 64), (64, 10)),
        _training("lenet", (64, 1, 28, 28), (20, 1, 5, 5), (50, 20, 5, 5), (800, 500), (500, 10)),
        *itertools.chain(*_formulas(n)),
    ]
    return list({(case.group, case.name): case for case in cases}.values())
