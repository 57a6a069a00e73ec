import importlib.util
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import beside_hosts
import opsmith
from environments import run
from helpers import run_python
from opsmith import ops


def test_a_threaded_op_runs_in_the_child_of_a_fork():
    code = """
        import os, threading, numpy as np, opsmith
        opsmith.set_num_threads(4)
        x = np.ones(1_000_000, np.float32)
        opsmith.ops.add(x, x)
        stop = threading.Event()
        def keep_busy():
            while not stop.is_set():
                opsmith.ops.add(x, x)
        busy = threading.Thread(target=keep_busy)
        busy.start()
        for _ in range(20):
            if (child := os.fork()) == 0:
                is_right = (opsmith.ops.add(x, x) == 2).all()
                os._exit(0 if is_right and len(os.listdir("/proc/self/task")) == 4 else 1)
            assert os.waitpid(child, 0)[1] == 0
        stop.set()
        busy.join()
        print("done")
    """
    assert run_python(code) == "done\n"


def test_calls_from_eight_threads(threads):
    threads(3)

    def work(seed):
        x = np.random.default_rng(seed).integers(0, 99, (300, 400))
        return all(
            (ops.add(x, x[0]) == x + x[0]).all() and ops.sum(x) == x.sum() for _ in range(50)
        )

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


needs_hosts = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, beside_hosts.MODULES)), reason="it needs every framework"
)


@needs_hosts
@pytest.mark.parametrize("step", [1, -1], ids=["opsmith first", "opsmith last"])
def test_it_runs_beside_the_frameworks_with_each_pair_in_either_order(step):
    assert "right on" in run(sys.executable, beside_hosts.__file__, *beside_hosts.MODULES[::step])


@needs_hosts
@pytest.mark.slow
def test_it_runs_beside_the_frameworks_in_every_order():
    lines = map(str.split, run(sys.executable, beside_hosts.__file__, "every").splitlines())
    assert len({tuple(line) for line in lines if set(line) == set(beside_hosts.MODULES)}) == 120


def test_running_an_op_imports_neither_the_generator_nor_the_other_ops():
    code = """
        import sys, numpy as np, opsmith
        opsmith.ops.exp(np.ones(2))
        heavy = ("opsmith_codegen", "yaml", "jinja2", "hypothesis", "opsmith.ops._")
        heavy += ("torch", "jax", "onnx")
        print(sorted(name for name in sys.modules if name.startswith(heavy)))
    """
    assert run_python(code) == "['opsmith.ops._exp']\n"


def test_the_thread_count_comes_from_the_environment():
    code = """
        import opsmith
        try:
            print(opsmith.get_num_threads())
        except opsmith.CheckError as error:
            print(error)
    """
    assert run_python(code, env=os.environ | {"OPSMITH_NUM_THREADS": "5"}) == "5\n"
    assert "is 'many', but must be" in run_python(
        code, env=os.environ | {"OPSMITH_NUM_THREADS": "many"}
    )
    with pytest.raises(opsmith.CheckError, match="the thread count is 0"):
        opsmith.set_num_threads(0)
