"""What `opsmith test` checks in each host must be able to fail."""

import importlib
import unittest

import pytest

import opsmith
from helpers import run_python, write_files
from opsmith import paths
from opsmith.builder import read_library
from opsmith.testing import hosts
from opsmith.testing.conformance import library_of

EVERY_HOST = ["torch", "jax", "onnxruntime"]


def check(host, name):
    if host not in hosts.installed():
        pytest.skip(f"{host} is not installed")
    hosts.check(host, library_of(paths.BUILTIN_SPECS), opsmith.ops, name)


def test_finding_the_hosts_imports_none():
    run_python("""
        import sys
        from opsmith.testing import hosts

        assert set(hosts.installed()).isdisjoint(sys.modules)
    """)


@pytest.mark.parametrize("host", ["torch", "onnxruntime"])
@pytest.mark.parametrize("name", ["batch_norm", "dropout", "layer_norm", "split_lod_tensor"])
def test_a_sound_op_passes(host, name):
    check(host, name)


@pytest.mark.slow
@pytest.mark.parametrize("host", ["torch", "onnxruntime"])
@pytest.mark.parametrize("name", opsmith.ops.__all__)
def test_every_built_in_op_passes(host, name):
    if not library_of(paths.BUILTIN_SPECS).spec_of(name).is_control:
        check(host, name)


def test_jax_skips_a_dynamic_dim():
    pytest.importorskip("jax")
    with pytest.raises(unittest.SkipTest, match="dynamic"):
        check("jax", "split_lod_tensor")


@pytest.mark.parametrize("host", EVERY_HOST)
def test_another_value_is_caught(host, monkeypatch):
    exp = opsmith.ops.exp
    monkeypatch.setattr(opsmith.ops, "exp", lambda x: exp(x) * 1.0001)
    with pytest.raises(AssertionError, match=r"values for \(x=float32.*but on arrays"):
        check(host, "exp")


@pytest.mark.parametrize("host", ["torch", "jax"])
def test_another_gradient_is_caught(host, monkeypatch):
    vjp = opsmith.vjp
    monkeypatch.setattr(opsmith, "vjp", lambda *given: [-x for x in vjp(*given)])
    with pytest.raises(AssertionError, match=r"gradients for \(x=float32.*but on arrays"):
        check(host, "exp")


@pytest.mark.parametrize(("host", "stage"), [("torch", "traced shapes"), ("jax", "values")])
def test_a_wrong_shape_rule_is_caught(host, stage, monkeypatch):
    module = importlib.import_module("opsmith.ops._erfc")
    monkeypatch.setattr(module, "shapes", lambda x: [(*x, 1)])
    with pytest.raises(AssertionError, match=f"{stage} for .*out is float32"):
        check(host, "erfc")
    if host == "jax":
        importlib.import_module("jax").clear_caches()


FALSE_BATCH = {
    "opdefs/running.yaml": """
        op: running
        types:
          T: [float32]
        inputs:
          x: T[*batch]
        outputs:
          out: T[*batch]
        kernel: [cpu]
        grad: none
    """,
    "opdefs/running.py": """
        def running(x):
            return x.cumsum().reshape(x.shape)
    """,
    "kernels/running.cc": """
        #include "ops/running.h"

        namespace opsmith::ops {

        template <typename T>
        void running(const CpuContext&, const RunningArgs<T>& args) {
          T total = 0;
          for (Index i = 0; i < args.x.size(); ++i) args.out[i] = total += args.x[i];
        }

        }  // namespace opsmith::ops
    """,
}


@pytest.fixture(scope="module")
def false_batch(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("false_batch"), FALSE_BATCH)


@pytest.mark.parametrize("host", ["torch", "jax"])
def test_a_kernel_that_mixes_its_batch_is_caught(host, false_batch):
    pytest.importorskip(host)
    with pytest.raises(AssertionError, match=r"vmap for .*\*batch"):
        hosts.check(host, read_library(false_batch), opsmith.build(false_batch), "running")
