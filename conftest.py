import os
import sys

import pytest

# Test workers share the cores, and BLAS threads that spin for one make every worker crawl.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"
os.environ["JAX_NUMPY_DTYPE_PROMOTION"] = "strict"
os.environ["MPLBACKEND"] = "agg"


@pytest.fixture(autouse=True, scope="session")
def names_for_the_examples(doctest_namespace):
    import jax
    import numpy

    import jaxneuro

    names = {"jax": jax, "jnp": jax.numpy, "np": numpy, "jn": jaxneuro, "key": jax.random.key(0)}
    doctest_namespace.update(names)


@pytest.fixture(autouse=True)
def no_figure_left_open():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


def pytest_collection_modifyitems(config, items):
    """Compiling takes most of a test's time, so the usual run leaves the longest to CI."""
    if (
        not os.environ.get("JAXNEURO_THOROUGH")
        and config.args_source == config.ArgsSource.TESTPATHS
    ):
        long = [
            x for x in items if x.get_closest_marker("long") or isinstance(x, pytest.DoctestItem)
        ]
        config.hook.pytest_deselected(items=long)
        items[:] = [x for x in items if x not in long]
