"""The cases that the harness draws are of every kind that it promises."""

import numpy as np
import pytest

from helpers import FLOATING, ROOT
from opsmith import ops, paths
from opsmith.builder import read_library
from opsmith.testing import Conformance, InvalidCaseError, draw_inputs, plan, sample_arguments
from opsmith.testing.case import LAYOUTS
from opsmith.testing.conformance import library_of


@pytest.fixture(scope="module")
def library():
    return library_of(paths.BUILTIN_SPECS)


def drawn(library, name, seed=0, examples=12):
    """The cases of a run, which examines none of them."""
    cases = []

    def record(each, work):
        cases.extend([each.case] if each.slot else [])
        return set()

    Conformance(lambda: library, name).run("values", "cpu", seed, examples, record)
    return cases


def contents(cases):
    return [(str(case), [array.tobytes() for array in case.arrays]) for case in cases]


@pytest.mark.parametrize("dtype", FLOATING)
def test_each_dtype_gets_each_kind_of_input(library, dtype):
    cases = [case for case in drawn(library, "divide") if case.types["T"] == dtype]
    arrays = [array.astype(np.float64) for case in cases for array in case.arrays]
    assert any(x.size == 0 for x in arrays)
    assert any(x.ndim == 0 for x in arrays)
    assert any(x.size > 16 and x.size % 16 for x in arrays)
    assert any(x.size >= 32768 for x in arrays)
    assert any(np.isnan(x).any() for x in arrays)
    assert any(case.inputs["x"].shape != case.inputs["y"].shape for case in cases)


def test_there_are_infinities_and_every_layout(library):
    cases = drawn(library, "divide", examples=24)
    values = np.concatenate([x.astype(np.float64).ravel() for case in cases for x in case.arrays])
    assert np.inf in values
    assert -np.inf in values
    laid_out = [(case, name, how) for case in cases for name, how in case.layouts.items()]
    assert {how for *_, how in laid_out} == set(LAYOUTS) - {"dense"}
    views = [
        (case.laid_out(name, case.inputs[name]), case.inputs[name]) for case, name, _ in laid_out
    ]
    assert all(view.tobytes() == dense.tobytes() for view, dense in views)
    assert {-1, 0, 1} == {np.sign(stride) for view, _ in views for stride in view.strides}


def test_what_a_written_sample_gives_is_also_made_empty_and_large(library):
    sizes = [case.inputs["x"].size for case in drawn(library, "reshape", examples=24)]
    assert min(sizes) == 0
    assert max(sizes) >= 32768


def test_a_seed_fixes_the_cases(library):
    first = contents(drawn(library, "rms_norm", examples=4))
    assert first == contents(drawn(library, "rms_norm", examples=4))
    assert first != contents(drawn(library, "rms_norm", seed=1, examples=4))


def test_every_dtype_and_kind_has_a_slot_however_many_dtypes_there_are(library):
    bindings = library.spec_of("cast").bindings
    slots = list(plan.for_each(bindings, plan.FOR_VALUES, 8))
    assert {tuple(slot.types.values()) for slot in slots} == {tuple(b.values()) for b in bindings}
    assert {slot.kind for slot in slots} == set(plan.KINDS.values())
    assert len(slots) < 3 * len(bindings)


@pytest.mark.parametrize("size", ["small", "empty", "odd", "large"])
@pytest.mark.parametrize("name", ["conv2d", "softmax_cross_entropy", "sequence_pool", "dropout"])
def test_sample_arguments_are_valid_dense_and_finite(library, name, size):
    case = sample_arguments(library, name, 3, dtype="float64", size=size)
    assert getattr(ops, name)(**case.inputs, **case.attrs).dtype == np.float64
    assert all(x.flags.c_contiguous and np.isfinite(x).all() for x in case.arrays)
    again = sample_arguments(library, name, 3, dtype="float64", size=size)
    assert contents([case]) == contents([again])


def test_values_are_drawn_for_given_shapes():
    library = read_library(ROOT / "opdefs/lookup/embedding.yaml")
    spec, types = library.spec_of("embedding"), {"T": "float16", "I": "int32"}
    rng = np.random.default_rng(0)
    case = draw_inputs(library, spec, types, {"ids": (500,), "table": (7, 2)}, {}, rng)
    assert set(case.inputs["ids"].tolist()) == set(range(7))
    with pytest.raises(InvalidCaseError, match=r"table: T\[V, D\]"):
        draw_inputs(library, spec, types, {"ids": (5,), "table": (7,)}, {}, rng)
