"""Every built-in and example op against PyTorch's own checks, and against its array function."""

import functools

import numpy as np
import pytest
import torch

import opsmith
from helpers import ROOT
from opsmith.builder import read_library
from opsmith.hosts import schema_of
from opsmith.hosts import torch as adapter
from opsmith.testing import sample_arguments

FOLDERS = {
    "opsmith": ROOT,
    **{path.parent.name: path.parent for path in sorted(ROOT.glob("examples/*/opdefs"))},
    "features": ROOT / "tests/python/libraries/features",
}
# Between them, these have every kind of argument and of result.
IN_CI = {"batch_norm", "split", "sums", "split_lod_tensor", "fill_batch", "dropout", "rms_norm"}

library_of = functools.cache(lambda name: read_library(FOLDERS[name]))
package_of = functools.cache(lambda name: opsmith.build(FOLDERS[name]))


def every_op(is_quick):
    return [
        pytest.param(
            library,
            path.stem,
            marks=() if library == "opsmith" and is_quick(path.stem) else pytest.mark.slow,
            id=f"{library}.{path.stem}",
        )
        for library, folder in FOLDERS.items()
        for path in sorted(folder.glob("opdefs/**/*.yaml"))
        if library != "opsmith" or path.stem in opsmith.ops.__all__
    ]


def to_tensor(array):
    if array.dtype.name == "bfloat16":
        return torch.tensor(array.astype("float32")).bfloat16()
    return torch.tensor(array)


def leaves(value):
    return [x for x in torch.utils._pytree.tree_leaves(value) if x is not None]


class Sample:
    def __init__(self, library, name, **options):
        package = package_of(library)
        self.schema = schema_of(package.__name__, name)
        self.array_function = getattr(package, name)
        self.function = getattr(package.torch, name)
        cases = (sample_arguments(library_of(library), name, seed, **options) for seed in range(20))
        is_empty = options.get("size") == "empty"
        self.case = next(c for c in cases if is_empty or all(x.size for x in leaves(c.inputs)))
        slots = zip(self.schema.inputs, self.case.inputs.values(), strict=True)
        self.inputs = {slot.name: slot.map(to_tensor, value) for slot, value in slots}

    def require_gradients(self):
        slots = [self.schema.inputs[i] for i in self.schema.grad_outputs]
        found = leaves([self.inputs[slot.name] for slot in slots])
        return [x.requires_grad_() for x in found if x.is_floating_point()]

    def __call__(self, **inputs):
        return self.function(**(self.inputs | inputs), **self.case.attrs)

    def operator_arguments(self):
        attrs = self.schema.complete_attrs(self.case.attrs)
        device = [None] * all(slot.random for slot in self.schema.inputs)
        return adapter._arguments.prepared(self.schema, [*self.inputs.values(), *attrs, *device])


@pytest.mark.parametrize(("library", "name"), every_op(IN_CI.__contains__))
def test_opcheck(library, name):
    sample = Sample(library, name)
    overload, arguments = adapter.overload(sample.schema), tuple(sample.operator_arguments())
    floating = [y.is_floating_point() for y in leaves(sample())]
    if all(floating[:1]) or not any(floating):
        sample.require_gradients()
        torch.library.opcheck(overload, arguments)
        return
    # One check of gradients adds the outputs into the first, which fails if that holds integers.
    torch.library.opcheck(overload, arguments)
    wanted = sample.require_gradients()
    checks = ("test_schema", "test_autograd_registration", "test_faketensor")
    torch.library.opcheck(overload, arguments, test_utils=checks)
    compiled = torch.compile(overload, backend="aot_eager", fullgraph=True, dynamic=True)
    totals = [sum(y.float().sum() for y in leaves(f(*arguments))) for f in (compiled, overload)]
    torch.testing.assert_close(*(torch.autograd.grad(total, wanted) for total in totals))


@pytest.mark.parametrize(("library", "name"), every_op(lambda name: True))
@pytest.mark.parametrize(("dtype", "size"), [("float32", "small"), ("bfloat16", "empty")])
def test_both_routes_give_the_bits_of_the_array_function(library, name, dtype, size):
    direct, dispatched = (Sample(library, name, dtype=dtype, size=size) for _ in range(2))
    with torch.overrides.BaseTorchFunctionMode():
        through_dispatcher = [dispatched(), list(dispatched.inputs.values())]
    case = direct.case
    expected = [direct.array_function(**case.inputs, **case.attrs), list(case.inputs.values())]
    for actual in (through_dispatcher, [direct(), list(direct.inputs.values())]):
        wanted = [to_tensor(np.asarray(x)) for x in leaves(expected)]
        torch.testing.assert_close(leaves(actual), wanted, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(("library", "name"), every_op(IN_CI.__contains__))
def test_gradcheck(library, name):
    sample = Sample(library, name, dtype="float64")
    wanted = sample.require_gradients()
    if not wanted or any(x.dtype != torch.float64 for x in wanted):
        pytest.skip("it has no gradient in float64")
    slots = sample.schema.inputs

    def call(*given):
        swaps = dict(zip(map(id, wanted), given, strict=True))
        inputs = {
            s.name: s.map(torch.clone if s.mutated else lambda x: swaps.get(id(x), x), value)
            for s, value in zip(slots, sample.inputs.values(), strict=True)
        }
        return tuple(y for y in leaves(sample(**inputs)) if y.is_floating_point())

    def can_move(x):
        """A float that stands for an index cannot."""
        try:
            call(*(other + 1e-6 if other is x else other for other in wanted))
        except opsmith.CheckError:
            return False
        return True

    wanted = [x for x in wanted if x.requires_grad_(can_move(x)).requires_grad]
    assert torch.autograd.gradcheck(call, wanted)
    if sample.schema.grad.grad:
        assert torch.autograd.gradgradcheck(call, wanted)

    # Each gradient alone, for which less is saved, is the same as among the others.
    def gradients(given):
        outputs = [y for y in call(*given) if y.requires_grad]
        generator = torch.Generator().manual_seed(0)
        seeds = [torch.randn(y.shape, dtype=y.dtype, generator=generator) for y in outputs]
        return torch.autograd.grad(outputs, [x for x in given if x.requires_grad], seeds)

    for x, expected in zip(wanted, gradients(wanted), strict=True):
        (alone,) = gradients([other if other is x else other.detach() for other in wanted])
        torch.testing.assert_close(alone, expected)


def three_of(x):
    """A smaller value is within most ranges. Whole numbers may be indices, so they stay whole."""
    shrunk = torch.stack([x, 0.9 * x, 0.8 * x], -1)
    return shrunk.floor() if torch.equal(x, x.floor()) else shrunk


@pytest.mark.parametrize(("library", "name"), every_op(IN_CI.__contains__))
def test_vmap_and_its_gradient_equal_a_loop(library, name):
    sample = Sample(library, name, dtype="float64")
    if any(s.mutated or s.dynamic for s in (*sample.schema.inputs, *sample.schema.outputs)):
        pytest.skip("it writes to its inputs, or has outputs that cannot be stacked")
    floats = [
        key for key, x in sample.inputs.items() if torch.is_tensor(x) and x.is_floating_point()
    ]
    slots = [sample.schema.inputs[i].name for i in sample.schema.grad_outputs]
    wanted = {key: sample.inputs[key] for key in floats if key in slots}

    def loss(variables, rest):
        results = leaves(sample(**(rest | variables)))
        return sum((y * y).sum() for y in results if y.is_floating_point()), results

    def run(mapped):
        variables = {key: mapped.get(key, x) for key, x in wanted.items()}
        if not variables or not any(y.is_floating_point() for y in leaves(sample())):
            return leaves(sample(**mapped))
        return leaves(torch.func.grad(loss, has_aux=True)(variables, mapped))

    for keys in [[key] for key in floats] + [floats] * (len(floats) > 1):
        batch = {key: three_of(sample.inputs[key]) for key in keys}
        examples = [run({key: x[..., i] for key, x in batch.items()}) for i in range(3)]
        expected = [torch.stack(column) for column in zip(*examples, strict=True)]
        torch.testing.assert_close(torch.vmap(run, -1)(batch), expected, equal_nan=True)
