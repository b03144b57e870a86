import contextlib
import gc
import os
from pathlib import Path

import jax
import numpy as np
import pytest

from jaxneuro.execution.compiling import compiled


@pytest.fixture(autouse=True)
def room_for_more_programs():
    """Each compiled program maps memory, and Linux allows a process about 65,000 maps."""
    yield
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 35_000:
        compiled.cache_clear()
        jax.clear_caches()
        gc.collect()


@pytest.fixture
def tmp_path(tmp_path_factory):
    """pytest's own is named after the test, so a message that holds it would match its case."""
    return tmp_path_factory.mktemp("files")


@pytest.fixture
def key():
    return jax.random.key(0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(params=[False, True], ids=["float32", "float64"])
def either_precision(request):
    with jax.enable_x64(request.param):
        yield request.param


@pytest.fixture
def data():
    if not os.environ.get("JAXNEURO_DATA"):
        pytest.skip("set JAXNEURO_DATA to a folder that holds tsplib/ and gset/")
    return Path(os.environ["JAXNEURO_DATA"])


@pytest.fixture
def thorough():
    """Whether to take the long form of a slow test, as CI does."""
    return bool(os.environ.get("JAXNEURO_THOROUGH"))


@pytest.fixture
def compilations():
    """`with compilations() as seen:` lists what XLA compiles meanwhile."""

    @contextlib.contextmanager
    def watch():
        seen = []

        def listener(event, duration, **details):
            if event.endswith("backend_compile_duration"):
                seen.append(details.get("fun_name"))

        jax.monitoring.register_event_duration_secs_listener(listener)
        try:
            yield seen
        finally:
            jax.monitoring.unregister_event_duration_listener(listener)

    return watch


@pytest.fixture
def assert_gradient():
    """Hold `jax.grad` to central differences, at the precision in force."""

    def check(fn, point, rtol=None):
        step, default = (1e-6, 1e-5) if jax.config.jax_enable_x64 else (2e-3, 3e-2)
        point, fn = np.asarray(point, float), jax.jit(fn)
        shifts = step * np.eye(point.size).reshape(-1, *point.shape)
        expected = [(float(fn(point + s)) - float(fn(point - s))) / (2 * step) for s in shifts]
        assert np.any(expected)
        tolerance = (rtol or default) * np.abs(expected).max()
        np.testing.assert_allclose(np.ravel(jax.grad(fn)(point)), expected, atol=tolerance)

    return check
