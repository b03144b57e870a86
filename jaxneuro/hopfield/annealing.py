"""What the mean-field networks share: a falling temperature, and softassign."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxneuro.core.arrays import cast
from jaxneuro.core.control_flow import times
from jaxneuro.core.numerics import matmul
from jaxneuro.hopfield.network import Network

_NORMALISATIONS = 8  # of rows and columns, to a step


class Annealing(Network):
    """`MeanField` at work."""

    method: Any
    steps: int = eqx.field(static=True)

    def temperature(self, time: Array) -> Array:
        hot, cold = cast((self.method.hot, self.method.cold), time.dtype)
        return hot * (cold / hot) ** jnp.minimum(time, 1)


def softassign(logits: Float[Array, "n n"]) -> tuple[Float[Array, "n n"], Float[Array, " n"]]:
    """`exp(logits)` scaled towards sums of 1 both ways; and the logs of the columns' scales."""
    weights = jnp.exp(logits - lax.stop_gradient(logits.max(axis=1, keepdims=True)))

    def normalise(columns: Array) -> Array:
        return 1 / (matmul(1 / matmul(weights, columns), weights) + 1e-4)

    columns = times(_NORMALISATIONS, normalise, jnp.ones_like(logits[0]))
    return weights * columns[None] / matmul(weights, columns)[:, None], jnp.log(columns)
