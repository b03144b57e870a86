"""Elementary functions that are faster, or safer to differentiate, than the obvious ones."""

import math

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

# Enough Taylor terms for a quarter turn to within the dtype's rounding.
_SINE_TERMS = {4: 6, 8: 11}


@jax.custom_jvp
def cos_turns(turns: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """cos(2π · turns), as a polynomial. XLA's CPU cosine is a scalar call, many times slower."""
    quarter = 0.25 - jnp.abs(turns - jnp.round(turns))
    square, total = quarter * quarter, jnp.zeros_like(quarter)
    for term in reversed(range(_SINE_TERMS.get(turns.dtype.itemsize, 6))):
        power = 2 * term + 1
        coefficient = (-1) ** term * math.tau**power / math.factorial(power)
        total = total * square + coefficient
    return total * quarter


def sin_turns(turns: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """sin(2π · turns)."""
    return cos_turns(turns - 0.25)


cos_turns.defjvps(lambda tangent, _, turns: -math.tau * sin_turns(turns) * tangent)


def matmul(a: Array, b: Array) -> Array:
    """Contract the last axis of `a` with the first of `b`, in full precision on a GPU too."""
    return jnp.tensordot(a, b, 1, precision=lax.Precision.HIGHEST)


def safe_sqrt(square: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """A square root whose derivative at 0 is 0, not infinite."""
    zero = square <= 0
    return jnp.where(zero, 0, jnp.sqrt(jnp.where(zero, 1, square)))
