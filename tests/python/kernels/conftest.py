import ml_dtypes  # noqa: F401  (It teaches NumPy the name "bfloat16".)
import numpy as np
import pytest

import opsmith


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def on_threads():
    """Calls a function on several thread counts, and gives the result if all have the same bits."""
    before = opsmith.get_num_threads()

    def run(function):
        results = []
        for count in (1, 2, 3, 8):
            opsmith.set_num_threads(count)
            results.append(function())
        assert all(result.tobytes() == results[0].tobytes() for result in results)
        return results[0]

    yield run
    opsmith.set_num_threads(before)


def _unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


def _read_only(x):
    return np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape)


_LAYOUTS = {
    "transposed": np.asfortranarray,
    "sliced": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    "padded": lambda x: np.concatenate([x, x], axis=-1)[..., : x.shape[-1]],
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "zero_stride": lambda x: np.broadcast_to(x[:1], x.shape),
    "byte_swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "unaligned": _unaligned,
    "read_only": _read_only,
}


@pytest.fixture(params=_LAYOUTS.values(), ids=_LAYOUTS.keys())
def layout(request):
    """Gives an array of the same shape that is not plain dense memory."""
    return request.param
