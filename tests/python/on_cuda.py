"""For tests that compare CUDA with the CPU."""

import ctypes

import ml_dtypes  # noqa: F401  (It teaches NumPy the name "bfloat16".)
import numpy as np

import opsmith

TOLERANCES = {"float16": 2e-3, "bfloat16": 1.6e-2, "float32": 4e-6, "float64": 1e-14}


class _Header(ctypes.Structure):
    """The start of a DLTensor."""

    _fields_ = (("data", ctypes.c_void_p), ("device", ctypes.c_int32), ("index", ctypes.c_int32))


def _header(capsule):
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return _Header.from_address(
        pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    )


class Foreign:
    """Another library's array on the GPU, with the layout of a NumPy view."""

    def __init__(self, view):
        self.host = view if view.base is None else view.base
        self.memory = opsmith.Tensor(self.host.ravel("K"), "cuda")
        self.view = view
        self.streams = []

    def __dlpack_device__(self):
        return self.memory.__dlpack_device__()

    def __dlpack__(self, stream=None, max_version=None):
        self.streams.append(stream)
        capsule, own = opsmith.Tensor(self.view).__dlpack__(), self.memory.__dlpack__()
        header = _header(capsule)
        header.data += _header(own).data - self.host.ctypes.data
        header.device, header.index = self.__dlpack_device__()
        return capsule


def to_cuda(value):
    if isinstance(value, list):
        return list(map(to_cuda, value))
    if not isinstance(value, np.ndarray):
        return value
    is_view = isinstance(value.base, np.ndarray) and value.size
    return Foreign(value) if is_view else opsmith.Tensor(value, "cuda")


def flatten(results):
    if isinstance(results, tuple | list):
        return [array for item in results for array in flatten(item)]
    return [] if results is None else [results]


def assert_close(ours, theirs, slack=1):
    """The error allowed follows the typical element, as that of a sum does."""
    for got, wanted in zip(flatten(ours), flatten(theirs), strict=True):
        assert (got.device, got.dtype, got.shape) == ("cuda:0", wanted.dtype, wanted.shape)
        tolerance = TOLERANCES.get(wanted.dtype.name, 0) * slack
        if not tolerance:
            np.testing.assert_array_equal(got.numpy(), wanted)
            continue
        wide = wanted.astype(np.float64)
        typical = np.sqrt(np.mean(np.nan_to_num(wide, posinf=0, neginf=0) ** 2)) if wide.size else 0
        np.testing.assert_allclose(
            got.numpy().astype(np.float64), wide, tolerance, tolerance * max(typical, 1)
        )


def check_against_cpu(op, *inputs, slack=1, backward=True, **attrs):
    """Also that a second run gives the same bits."""
    on_device = list(map(to_cuda, inputs))
    expected = op(*inputs, **attrs)
    runs = [(lambda: op(*on_device, **attrs), expected)]
    if backward:
        rng = np.random.default_rng(1)
        upstream = [np.array(rng.normal(size=x.shape), x.dtype) for x in flatten(expected)]
        gradients = opsmith.vjp(op, inputs, upstream, **attrs)
        upstream = list(map(to_cuda, upstream))
        runs.append((lambda: opsmith.vjp(op, on_device, upstream, **attrs), gradients))
    for run, wanted in runs:
        first = flatten(run())
        assert_close(first, wanted, slack)
        for a, b in zip(first, flatten(run()), strict=True):
            assert a.numpy().tobytes() == b.numpy().tobytes()
