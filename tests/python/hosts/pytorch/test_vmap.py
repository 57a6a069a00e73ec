import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import opsmith


class Count(TorchDispatchMode):
    calls = 0

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        self.calls += function.namespace == "opsmith"
        return function(*arguments, **keywords)


@pytest.mark.parametrize(("dims", "calls"), [((1, None), 1), ((1, 0), 5), ((None, 0), 5)])
def test_a_batch_is_one_call_unless_a_weight_is_mapped(route, dims, calls):
    x = torch.randn(3, 4) if dims[0] is None else torch.randn(3, 5, 4)
    weight = torch.randn(4) if dims[1] is None else torch.randn(5, 4)
    with Count() as count:
        actual = torch.vmap(route(opsmith.ops).rms_norm, dims)(x, weight)
    expected = torch.vmap(lambda x, w: torch.rms_norm(x, (4,), w, 1e-6), dims)(x, weight)
    torch.testing.assert_close(actual, expected)
    assert count.calls == calls


def test_operands_that_broadcast_line_up_within_each_example(route):
    x, y = torch.randn(3), torch.randn(3, 3)
    actual = torch.vmap(torch.vmap(route(opsmith.ops).add, (0, None)), (None, 0))(x, y)
    assert torch.equal(actual, y[:, None, :] + x[None, :, None])


def test_per_example_gradients_of_a_weight(route):
    x, weight = torch.randn(5, 3, 4), torch.randn(4)

    def gradients(norm):
        return torch.vmap(torch.func.grad(lambda w, x: norm(x, w).sin().sum()), (None, 0))(
            weight, x
        )

    expected = gradients(lambda x, w: torch.rms_norm(x, (4,), w, 1e-6))
    torch.testing.assert_close(gradients(route(opsmith.ops).rms_norm), expected)


def test_lists_and_an_empty_batch(ops):
    x, y = torch.randn(2, 3), torch.randn(2)
    joined = torch.vmap(lambda x: ops.concat([x, y]))
    assert torch.equal(joined(x), torch.cat([x, y.expand(2, 2)], 1))
    assert joined(x[:0]).shape == (0, 5)


def test_updates_in_place(ops):
    params, gradient = torch.ones(2, 3), torch.tensor([1.0, 2])
    torch.vmap(lambda p: ops.sgd(p, gradient, 0.5) or p, 1)(params)
    assert params.tolist() == [[0.5] * 3, [0] * 3]
    with pytest.raises(opsmith.CheckError, match="param is updated in place, so vmap must map"):
        torch.vmap(lambda g: ops.sgd(gradient, g, 0.5) or g, 1)(params)


def test_randomness_follows_the_option_of_vmap(ops):
    x = torch.ones(2, 64)
    assert torch.equal(*torch.vmap(ops.dropout, randomness="same")(x))
    assert not torch.equal(*torch.vmap(ops.dropout, randomness="different")(x))
    with pytest.raises(RuntimeError, match="randomness"):
        torch.vmap(ops.dropout)(x)


def test_a_dynamic_output_is_refused(ops):
    with pytest.raises(opsmith.CheckError, match="vmap cannot stack out_true, whose shape depends"):
        torch.vmap(lambda mask: ops.split_lod_tensor(torch.ones(2), mask)[0])(torch.eye(2) > 0)
