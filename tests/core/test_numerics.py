import jax
import jax.numpy as jnp
import numpy as np

from jaxneuro.core.draws import normal
from jaxneuro.core.numerics import clip, cos_turns, matrix_by_vector, safe_sqrt, sin_turns


def test_the_polynomial_sine_is_right_to_rounding(either_precision):
    turns = jnp.arange(-3000, 3000) / 1024
    angle, tolerance = 2 * np.pi * np.asarray(turns, float), 1e-14 if either_precision else 3e-7
    np.testing.assert_allclose(cos_turns(turns), np.cos(angle), atol=tolerance, rtol=0)
    np.testing.assert_allclose(sin_turns(turns), np.sin(angle), atol=tolerance, rtol=0)
    slope = jax.vmap(jax.grad(cos_turns))(turns)
    np.testing.assert_allclose(slope, -2 * np.pi * np.sin(angle), atol=10 * tolerance, rtol=0)


def test_the_safe_root_has_a_gradient_at_zero_and_keeps_nan():
    assert jax.vmap(jax.grad(safe_sqrt))(jnp.array([0.0, 4.0])).tolist() == [0, 0.25]
    assert jnp.isnan(safe_sqrt(jnp.nan))


def test_clipping_is_numpys_and_keeps_nan():
    x = np.array([-np.inf, -2, -1, 0.5, 1, 3, np.inf, np.nan], np.float32)
    np.testing.assert_array_equal(clip(x, -1, 1), np.clip(x, -1, 1))
    assert jax.vmap(jax.grad(clip), (0, None, None))(x[1:6:2], -1, 1).tolist() == [0, 1, 0]


def test_a_table_of_normal_draws_is_jaxs_own(key):
    expected = jax.random.normal(key, (7, 5), jnp.float32)
    np.testing.assert_allclose(normal(key, (7, 5), jnp.float32), expected, rtol=1e-6)


def test_a_matrix_by_a_vector_is_numpys_under_every_transformation():
    rng = np.random.default_rng(0)
    matrix, vectors = (rng.normal(size=shape).astype(np.float32) for shape in [(5, 7), (3, 7)])

    def total(matrix, vector):
        return jnp.sum(matrix_by_vector(matrix, vector) ** 2) / 2

    product = jax.jit(matrix_by_vector)
    found = [
        product(matrix, vectors[0]),
        jax.vmap(product, (None, 0))(matrix, vectors),
        jax.vmap(jax.grad(total, 1), (None, 0))(matrix, vectors),
        jax.grad(total)(matrix, vectors[0]),
        jax.hessian(total, 1)(matrix, vectors[0]),
    ]
    images = vectors @ matrix.T
    slopes = images @ matrix, np.outer(images[0], vectors[0])
    for ours, truth in zip(found, [images[0], images, *slopes, matrix.T @ matrix], strict=True):
        np.testing.assert_allclose(ours, truth, atol=1e-4)
