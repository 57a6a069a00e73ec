"""What a call takes, gives and refuses."""

import re

import numpy as np
import pytest
import torch

import opsmith
from helpers import run_python, small_spec, write_library


def test_the_framework_is_imported_only_on_use_and_its_absence_names_the_extra():
    code = """
        import sys, opsmith.ops
        opsmith.ops.add(1, 2)
        assert "torch" not in sys.modules
        sys.modules["torch"] = None
        try:
            opsmith.ops.torch
        except ImportError as error:
            print(error)
    """
    assert "opsmith.torch needs torch: pip install 'opsmith[torch]'" in run_python(code)


def test_a_function_has_its_signature_and_its_doc(ops):
    assert "root mean square" in ops.rms_norm.__doc__
    with pytest.raises(TypeError, match="unexpected keyword argument 'epsilon'"):
        ops.rms_norm(torch.ones(2), epsilon=1)


LAYOUTS = {
    "transposed": lambda x: x.T.contiguous().T,
    "sliced": lambda x: x.repeat_interleave(2, 1)[:, ::2],
    "offset": lambda x: torch.cat([x, x])[2:],
    "negative bit": lambda x: torch._neg_view(-x),
    "imaginary part": lambda x: torch.complex(x, -x).conj().imag,
    "unaligned": lambda x: torch.frombuffer(
        bytearray(1) + x.numpy().tobytes(), dtype=x.dtype, offset=1
    ).view(2, 2),
    "parameter": torch.nn.Parameter,
    "subclass": lambda x: x.as_subclass(type("Own", (torch.Tensor,), {})),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_gives_what_a_dense_copy_would(route, layout):
    x = layout(torch.tensor([[1.0, 2], [3, 4]]))
    ops = route(opsmith.ops)
    assert ops.add(x, x).tolist() == [[2, 4], [6, 8]]
    assert ops.concat([x, x], 1).tolist() == [[1, 2, 1, 2], [3, 4, 3, 4]]


def test_a_tensor_that_is_known_to_be_zero_has_no_memory_but_works(route):
    assert route(opsmith.ops).exp(torch._efficientzerotensor(2)).tolist() == [1, 1]


def test_dense_tensors_are_not_copied(route):
    x = torch.ones(64, 4096)
    before = opsmith.memory_stats()["allocations"]
    with torch.profiler.profile(profile_memory=True) as profile:
        y = route(opsmith.ops).sums([x, x])
    assert opsmith.memory_stats()["allocations"] == before
    assert "opsmith::sums" in [event.name for event in profile.events()]
    assert sum(max(event.self_cpu_memory_usage, 0) for event in profile.events()) == y.nbytes


def test_ops_run_on_the_threads_of_pytorch():
    code = """
        import os, torch, opsmith.ops.torch as ops
        torch.set_num_threads(3)
        x = torch.linspace(-1, 1, 1 << 20)
        expected = x.exp()
        threads = len(os.listdir("/proc/self/task"))
        torch.testing.assert_close(ops.exp(x), expected)
        assert len(os.listdir("/proc/self/task")) == threads
        torch.set_num_threads(7)
        ops.exp(x)
        assert len(os.listdir("/proc/self/task")) > threads
    """
    run_python(code)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.ones(2).to_sparse(), "x is sparse"),
        (lambda: torch.ones(2, dtype=torch.int16), "x has a dtype that opsmith does not have"),
        (lambda: torch.ones(2, dtype=torch.complex64), "x has a dtype that opsmith does not have"),
        (lambda: torch.ones(2, dtype=torch.int32), "x has dtype int32, but T must be one of"),
        (lambda: torch.ones([1] * 17), "x has rank 17, but the limit is 16"),
        (lambda: None, "the input x is missing"),
        (lambda: np.ones(2), "x is a ndarray, not a torch.Tensor"),
    ],
)
def test_what_cannot_be_used_is_refused_by_name(ops, make, message):
    with pytest.raises(opsmith.CheckError, match=f"exp: {message}"):
        ops.exp(make())


def test_a_tensor_whose_memory_was_freed_is_refused(ops):
    x = torch.ones(4)
    x.untyped_storage().resize_(0)
    with pytest.raises((opsmith.CheckError, RuntimeError)):
        ops.exp(x)


def test_an_error_has_the_text_of_the_array_function(ops):
    with pytest.raises(opsmith.CheckError) as expected:
        opsmith.ops.rms_norm(np.ones((8, 1024)), np.ones(512))
    text = re.escape(str(expected.value))
    x, weight = torch.ones(8, 1024), torch.ones(512)
    with pytest.raises(opsmith.CheckError, match=text):
        ops.rms_norm(x, weight)
    with pytest.raises(opsmith.CheckError, match=text), torch.autocast("cpu"):
        ops.rms_norm(x, weight)
    with pytest.raises(opsmith.CheckError, match=text):
        ops.rms_norm(x.to("meta"), weight.to("meta"))
    with pytest.raises(RuntimeError, match=text):
        torch.ops.opsmith.rms_norm(x, weight)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ops, x: ops.gelu(x, "tan"), "did you mean 'tanh'"),
        (lambda ops, x: ops.rms_norm(x, eps="small"), "eps is 'small', but needs the type float"),
        (lambda ops, x: ops.cast(x, "float"), "to is 'float', but needs the type dtype"),
        (lambda ops, x: ops.cast(x, torch.int16), "but needs the type dtype"),
        (lambda ops, x: ops.scale(x, x[0, 0].requires_grad_()), "scale is an attr, so it has no"),
        (lambda ops, x: ops.sums(x), "xs must be a list of tensors"),
        (lambda ops, x: ops.add(x.long(), 1.5), "y holds 1.5, but needs int64"),
        (lambda ops, x: ops.embedding([3], x), "ids"),
        (lambda ops, x: ops.add(x, x.to("meta")), "x is on cpu, but y is on meta"),
        (lambda ops, x: ops.sgd(1.0, x, 0.1), "param is a float, not a torch.Tensor"),
    ],
)
def test_bad_arguments(ops, call, message):
    with pytest.raises(opsmith.CheckError, match=message):
        call(ops, torch.ones(3, 2))


def test_numbers_take_the_dtype_that_the_op_needs(ops):
    x = torch.tensor([0.0, 1], dtype=torch.float64)
    assert ops.add(x, 0.1).tolist() == [0.1, 1.1]
    assert ops.clip(x.half(), high=0.5).tolist() == [0, 0.5]
    assert ops.add(1, 2.5).item() == 3.5
    assert ops.add(1, [2, 3]).tolist() == [3, 4]
    assert ops.exp(0).item() == 1


def test_attrs_in_each_of_their_forms(ops):
    x = torch.ones(2, 3)
    assert ops.cast(x, "int8").dtype == ops.cast(x, torch.int8).dtype == torch.int8
    assert ops.sum(x, 0).tolist() == ops.sum(x, [0]).tolist() == [2, 2, 2]
    assert ops.sum(x, np.array([0])).tolist() == ops.sum(x, range(1)).tolist() == [2, 2, 2]
    assert ops.cast(x, np.int8).dtype == ops.cast(x, np.dtype("int8")).dtype == torch.int8
    assert ops.scale(x, torch.tensor(2.0), np.float32(1))[0, 0] == 3
    assert ops.reshape(x, x.T.shape).shape == (3, 2)
    assert ops.fill_constant(1, 2**62 + 1, "int64").item() == 2**62 + 1
    assert ops.fill_constant([], 0.1, torch.float64).item() == 0.1
    assert ops.fill_constant([], -float("inf")).item() == -float("inf")
    assert torch.ops.opsmith.fill_batch(x, [1], 7).tolist() == [[7], [7]]


def test_the_meta_device(ops):
    y = ops.pool2d(torch.empty(1, 2, 7, 9, device="meta"), 2, ceil_mode=True)
    assert (y.device.type, y.shape) == ("meta", (1, 2, 4, 5))
    assert ops.arange(3, device="meta").device.type == "meta"
    with torch.device("meta"):
        assert ops.arange(3).device.type == ops.uniform_random(3).device.type == "meta"


def test_a_mutable_input_is_written_through_a_view(route):
    whole = torch.ones(2, 2)
    assert route(opsmith.ops).sgd(whole[:, 0], torch.tensor([1.0, 2]), torch.tensor(0.5)) is None
    assert whole.tolist() == [[0.5, 1], [0, 1]]
    with pytest.raises((opsmith.CheckError, RuntimeError), match="param is updated in place, but"):
        route(opsmith.ops).sgd(whole, whole, torch.tensor(0.5))
    assert whole.tolist() == [[0.5, 1], [0, 1]]


def test_a_write_through_the_negative_bit_is_not_lost(route):
    x = torch.ones(2)
    route(opsmith.ops).sgd(torch._neg_view(x), torch.ones(2), torch.tensor(1.0))
    assert x.tolist() == [2, 2]


def test_a_write_spares_a_lazy_copy(ops):
    x = torch.ones(2)
    copy = torch._lazy_clone(x)
    ops.sgd(x, torch.ones(2), 1.0)
    assert (x.tolist(), copy.tolist()) == ([0, 0], [1, 1])


def test_dynamic_outputs_keep_no_large_block_alive(ops):
    mask = torch.arange(1000) < 3
    few, many, offsets, _ = ops.split_lod_tensor(torch.arange(1000.0), mask)
    assert (few.tolist(), len(many), offsets) == ([0, 1, 2], 997, None)
    assert few.untyped_storage().nbytes() == 12


def test_random_ops_follow_the_generator_of_pytorch(ops):
    def draw():
        return torch.cat([ops.dropout(torch.ones(64)), ops.gaussian_random(64)])

    torch.manual_seed(1)
    first, second = draw(), draw()
    torch.manual_seed(1)
    assert torch.equal(draw(), first)
    assert not torch.equal(first[:64], second[:64])
    assert ops.uniform_random(5, seed=7).tolist() == opsmith.ops.uniform_random(5, seed=7).tolist()


def test_modes_see_every_call(ops):
    seen = []

    class Watch(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            seen.append(str(function))
            return function(*arguments, **keywords)

    x = torch.ones(2, requires_grad=True)
    with Watch():
        ops.exp(x).backward(x)
    assert [name for name in seen if "opsmith" in name] == [
        "opsmith.exp.default",
        "opsmith.exp_grad.default",
    ]


def test_inference_mode(route):
    with torch.inference_mode():
        y = route(opsmith.ops).exp(torch.zeros(2, requires_grad=True))
        route(opsmith.ops).sgd(y, torch.ones(2), torch.tensor(1.0))
    assert (y.tolist(), y.is_inference(), y.requires_grad) == ([0, 0], True, False)


def test_autocast_promotes_the_inputs_that_share_a_type(route):
    ops = route(opsmith.ops)
    x, weight = torch.randn(3, 8), torch.randn(8, requires_grad=True)
    mean, variance = torch.zeros(8), torch.ones(8)
    with torch.autocast("cpu", torch.bfloat16):
        half = x @ torch.eye(8)
        y = ops.rms_norm(half, weight)
        assert ops.silu(half).dtype == torch.bfloat16
        ops.batch_norm(half, mean, variance, weight, None, True)
    assert y.dtype == torch.float32
    (actual,) = torch.autograd.grad(y.sum(), weight)
    expected = torch.nn.functional.rms_norm(half.float(), (8,), eps=1e-6).sum(0)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(mean, 0.1 * half.float().mean(0))
    with pytest.raises((opsmith.CheckError, RuntimeError), match="weight has dtype float32, but"):
        ops.rms_norm(half, weight)


@pytest.mark.slow
def test_awkward_names_and_defaults_survive_the_schema(features):
    x = torch.ones(2, 2)
    expected = features.default(x.numpy(), x[0].numpy(), 1.0).tolist()
    assert features.torch.default(x, x[0], 1.0).tolist() == expected
    arguments = (x, x[0], x[0, 0], 0.1, False, -1, '"\\\n中', 5e-324, -float("inf"))
    assert torch.ops.features.default(*arguments).tolist() == expected


@pytest.mark.slow
def test_every_kind_of_attr_reaches_the_op_and_its_gradient(tmp_path):
    attrs = {
        "wanted": "list[int] | None = [1, -2]",
        "floats": "float[2] = -1e-7",
        "scalars": "list[scalar] = [1, 2.5]",
        "maybe": "scalar | None",
        "flags": "list[bool] = [true, false]",
        "words": "list[str] = [a, b]",
        "modes": "list[enum[up, down]] = [down]",
        "kind": "dtype[float16, float64] = float16",
        "limit": "float = inf",
    }
    checks = (
        "checks:\n  - wanted == [1, -2] and floats[1] == -1e-7 and scalars[1] == 2.5\n"
        "  - maybe is None and flags[0] and not flags[1] and words[1] == 'b' and limit > 1e308\n"
        "  - modes[0] == 'down' and kind == 'float16'\n"
    )
    more = "attrs:\n" + "".join(f"  {name}: {text}\n" for name, text in attrs.items()) + checks
    folder = write_library(tmp_path, every="op: every\n" + small_spec("x * x", more=more, x="T"))
    every, x = opsmith.build(folder).torch.every, torch.tensor(3.0).double().requires_grad_()
    for function in (every, torch.compile(every, backend="aot_eager", fullgraph=True)):
        assert torch.autograd.grad(function(x), x)[0].item() == 6
