import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from helpers import ROOT, run_python
from opsmith import CheckError, ops

jax = pytest.importorskip("jax")
jnp = jax.numpy


def test_our_declarations_match_jaxlibs_header():
    folders = [ROOT / "runtime", ROOT / "runtime/include", jax.ffi.include_dir()]
    source = ROOT / "tests/python/hosts/jax/layout.h"
    # Its header names each field of the API after the field's type, which g++ takes amiss.
    command = ["g++", "-std=c++20", "-fsyntax-only", "-fpermissive", "-w", "-xc++", source]
    subprocess.run([*command, *(f"-I{folder}" for folder in folders)], check=True)


def test_a_call_is_one_custom_call_with_no_copy(normal):
    x, weight = normal(4, 8), normal(8)
    compiled = jax.jit(ops.jax.rms_norm).lower(x, weight).compile()
    assert_array_equal(compiled(x, weight), ops.rms_norm(x, weight))
    assert compiled.as_text().count("custom-call(") == 1
    assert " copy(" not in compiled.as_text()
    assert compiled.memory_analysis().temp_size_in_bytes == 0


def test_it_runs_with_jit_disabled(normal):
    x = normal(3)
    with jax.disable_jit():
        assert_array_equal(ops.jax.exp(x), ops.exp(x))


def test_large_calls_run_on_xlas_threads_with_no_compiler():
    run_python(
        """
        import os
        import jax, numpy as np
        from opsmith import ops

        x = np.linspace(-4, 4, 2**20, dtype=np.float32).reshape(1024, -1)
        ops.jax.softmax(x[:1]).block_until_ready()
        softmax = jax.jit(ops.jax.softmax).lower(x).compile()

        def threads():
            return set(os.listdir("/proc/self/task"))

        before = threads()
        found = [np.asarray(softmax(x)) for _ in range(20)]
        assert threads() <= before
        right = ops.softmax(x)
        assert threads() - before, "the array function should have started threads"
        assert all(np.array_equal(each, right) for each in found)
        """,
        env={"PATH": "", "OPSMITH_NUM_THREADS": "4", "JAX_PLATFORMS": "cpu"},
    )


def test_subnormals_are_not_flushed_as_xla_would_flush_them():
    x = np.full(2**18, 1e-40, np.float32)
    assert_array_equal(np.asarray(ops.jax.add(x, x)), x + x)
    assert_array_equal(np.asarray(ops.jax.log(x)), ops.log(x))


def test_optional_and_list_arguments(normal):
    x, bias = normal(4, 8), normal(8)
    assert_array_equal(ops.jax.layer_norm(x, bias=bias), ops.layer_norm(x, bias=bias))
    # More than ten, so that their order is not that of their numbers as text.
    parts = ops.jax.split(jnp.arange(12.0), sizes=[1] * 12)
    assert ops.jax.concat(parts[::-1]).tolist() == list(range(12))[::-1]
    with pytest.raises(CheckError, match="xs must be a list"):
        ops.jax.concat(x)


def test_attrs_keep_their_exact_values():
    def filled(value, dtype=jnp.float32):
        return np.asarray(ops.jax.fill_constant([], value, dtype))

    assert [np.signbit(filled(zero)) for zero in (0.0, -0.0)] == [False, True]
    assert np.isnan(filled(float("nan")))
    assert filled(float("-inf"), jnp.bfloat16) == -np.inf
    assert ops.jax.sum(jnp.ones((2, 3)), axis=()).shape == (2, 3)
    assert ops.jax.sum(jnp.ones((2, 3)), axis=None).shape == ()
    with jax.enable_x64(True):
        assert filled(2**62 + 1, "int64") == 2**62 + 1
        assert filled(0.1 + 2**-50, np.float64) == 0.1 + 2**-50


def test_a_traced_attr_is_refused():
    with pytest.raises(CheckError, match=r"eps is traced, .* static_argnames"):
        jax.jit(ops.jax.rms_norm)(jnp.ones(2), eps=0.1)


def test_numbers_take_the_dtype_that_the_op_needs():
    half = jnp.ones(2, jnp.bfloat16)
    assert ops.jax.add(half, 2).dtype == jnp.bfloat16
    assert jax.jit(ops.jax.add)(half, 0.5).tolist() == [1.5, 1.5]
    assert ops.jax.exp([0, 0]).tolist() == [1, 1]
    assert ops.jax.add(1, 2).dtype == jnp.int32
    assert ops.jax.add(1, 2.5) == 3.5
    with pytest.raises(CheckError, match="y holds floats, but needs int32"):
        ops.jax.add(jnp.arange(2), 0.5)
    with pytest.raises(CheckError, match="y holds 300, which does not fit in int8"):
        ops.jax.add(jnp.ones(2, jnp.int8), 300)
    with pytest.raises(CheckError, match="y has dtype float32, but T is bfloat16"):
        ops.jax.add(half, jnp.ones(2, jnp.float32))
    for wrong in (jnp.ones(2, jnp.complex64), np.ones(2, np.int16), "text"):
        with pytest.raises(CheckError, match=r"x has dtype \S+, which opsmith does not have"):
            ops.jax.abs(wrong)


def test_mutable_inputs_come_back_after_the_outputs(normal):
    x, mean, var = normal(5, 3), np.zeros(3, np.float32), np.ones(3, np.float32)
    given = jnp.asarray(mean), jnp.asarray(var)
    found = ops.jax.batch_norm(x, *given, training=True)
    assert [each.tolist() for each in given] == [[0] * 3, [1] * 3]
    out = ops.batch_norm(x, mean, var, training=True)
    for each, right in zip(found, (out, mean, var), strict=True):
        assert_array_equal(each, right)
    assert ops.jax.batch_norm(x, training=True)[1:] == (None, None)


def test_a_donated_mutable_input_is_updated_where_it_lies():
    param = jnp.ones(1024)
    address = param.unsafe_buffer_pointer()
    new = jax.jit(ops.jax.sgd, donate_argnums=0)(param, jnp.ones(1024), 0.25)
    assert (new.unsafe_buffer_pointer(), new[0]) == (address, 0.75)


def test_one_array_may_be_given_for_several_mutable_inputs(normal):
    param, zeros = normal(8), jnp.zeros(8)
    found = jax.jit(lambda p: ops.jax.adam(p + 1, p + 1, zeros, zeros, 0, 0.1))(param)
    right = [param + 1, np.zeros(8, np.float32), np.zeros(8, np.float32), np.array(0)]
    ops.adam(right[0], param + 1, *right[1:], 0.1)
    for each, expected in zip(found, right, strict=True):
        assert_array_equal(each, expected)


@pytest.mark.parametrize("x64", [False, True])
def test_a_seed_is_a_key_an_integer_or_a_pair(x64):
    key = jax.random.fold_in(jax.random.key(1), 7)
    words = np.asarray(jax.random.key_data(key)).astype(np.int64)
    assert words.max() >= 2**31
    seeds = [(key, words), (jax.random.key_data(key), words), (5, 5), ((5, 6), (5, 6))]
    with jax.enable_x64(x64):
        for seed, same in seeds:
            right = ops.uniform_random([8], seed=same)
            assert_array_equal(ops.jax.uniform_random([8], seed=seed), right)
            assert_array_equal(jax.jit(lambda s: ops.jax.uniform_random([8], seed=s))(seed), right)
    with pytest.raises(CheckError, match="seed is missing"):
        ops.jax.dropout(jnp.ones(2), seed=None)


def test_without_x64_int64_is_int32_or_an_error():
    _, indices = ops.jax.top_k(jnp.array([1.0, 3, 2]), 2)
    assert (indices.dtype, indices.tolist()) == (jnp.int32, [1, 2])
    with pytest.raises(Exception, match=r"out holds 4294967296, which .* set jax_enable_x64"):
        ops.jax.cast(jnp.float32(2**32), "int64").block_until_ready()
    with pytest.raises(CheckError, match=r"x holds 4294967296, which .*jax_enable_x64"):
        ops.jax.abs(np.array([2**32]))
    with pytest.raises(CheckError, match=r"seed holds 1099511627776, which .*jax_enable_x64"):
        ops.jax.uniform_random([2], seed=2**40)
    with pytest.raises(CheckError, match=r"out would be float64, but .*jax_enable_x64"):
        ops.jax.cast(jnp.ones(2), "float64")
    assert_allclose(ops.jax.exp(np.zeros(2)), np.ones(2, np.float32), strict=True)


def test_a_dynamic_dim_is_refused_by_name():
    with pytest.raises(CheckError, match=r"out_true has the dynamic dim true_rows, .*\.yaml:\d+"):
        ops.jax.split_lod_tensor(jnp.ones(2), jnp.ones(2, bool))


def message_of(function, *arguments, **attrs):
    with pytest.raises(opsmith.Error) as caught:
        function(*arguments, **attrs)
    return str(caught.value)


def test_errors_are_those_of_the_array_function(normal):
    x, table = normal(2, 8), normal(3, 2)
    for arguments, attrs in (((x, normal(4)), {}), ((x,), {"eps": -1}), ((x,), {"eps": "a"})):
        right = message_of(ops.rms_norm, *arguments, **attrs)
        assert message_of(ops.jax.rms_norm, *arguments, **attrs) == right

    ids = np.array([0, 3], np.int32)
    for function in (ops.jax.embedding, jax.vmap(ops.jax.embedding)):
        given = table if function is ops.jax.embedding else np.stack([table] * 2)
        with pytest.raises((jax.errors.JaxRuntimeError, ValueError)) as caught:
            function(ids, given).block_until_ready()
        assert message_of(ops.embedding, ids, table) in str(caught.value)
    assert_array_equal(ops.jax.embedding(ids[:1], table), table[:1])
