import jax
import jax.numpy as jnp
import numpy as np

from jaxneuro.core.columns import at_each_column


def test_every_kind_of_sum_has_numpys_value_and_slope():
    points = np.random.default_rng(0).uniform(0.5, 1.5, (10, 64))

    def objective(xp, a, x):
        return xp.sum((a * x) ** 2) + xp.prod(a * x) + xp.max(a * x) - xp.linalg.norm(x)

    def found(a):
        return at_each_column(lambda x: objective(jnp, a, x), jnp.asarray(points, jnp.float32))

    def expected(a):
        return np.array([objective(np, a, x) for x in points.T])

    values, slopes = jax.jit(lambda a: (found(a), jax.jacrev(found)(a)))(0.9)
    np.testing.assert_allclose(values, expected(0.9), rtol=1e-5)
    np.testing.assert_allclose(slopes, (expected(0.900001) - expected(0.899999)) / 2e-6, rtol=1e-5)
