import jax
import jax.numpy as jnp
import numpy as np

from jaxneuro.core.numerics import cos_turns, safe_sqrt, sin_turns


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
