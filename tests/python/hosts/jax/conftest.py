import importlib.util

import numpy as np
import pytest

if importlib.util.find_spec("jax"):
    import jax

    jax.config.update("jax_num_cpu_devices", 4)


@pytest.fixture(autouse=True)
def _on_the_cpu():
    with pytest.importorskip("jax").default_device("cpu"):
        yield


@pytest.fixture
def normal():
    """Draws a float32 NumPy array of the given dims."""
    rng = np.random.default_rng(0)
    return lambda *shape: rng.normal(size=shape).astype(np.float32)
