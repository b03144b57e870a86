"""Flipping bits until no single flip lowers the energy."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxneuro.core.arrays import select
from jaxneuro.core.draws import fast_key
from jaxneuro.core.driver import drive
from jaxneuro.core.numerics import argmin
from jaxneuro.core.system import System
from jaxneuro.problems import Quadratic

_State = tuple[
    Float[Array, "n runs"], Float[Array, "n runs"], Float[Array, " runs"], Int[Array, ""]
]


def polish_bits(
    problem: Quadratic, bits: Int[Array, "runs n"], values: Array, steps: int, keys: PRNGKeyArray
) -> tuple[Array, Float[Array, " runs"]]:
    """Each step flips the best bit and a random share of the other helpful ones, if that helps."""
    frozen = lax.stop_gradient(problem)
    flipping = _Flipping(frozen, frozen.self_weights(), jax.vmap(fast_key)(keys))
    x = bits.T.astype(problem.dtype)
    start = x, flipping.field(x), jnp.full(len(bits), 0.5, x.dtype), jnp.int32(0)
    found = drive(flipping, start, steps).state[0].T.astype(bits.dtype)
    value = problem.value(found).astype(values.dtype)
    return select(value <= values, (found, value), (bits, values))


class _Flipping(System):
    problem: Quadratic
    diagonal: Float[Array, " n"]
    keys: PRNGKeyArray

    def field(self, x: Array) -> Array:
        """The fall in energy from turning each bit on rather than off."""
        return self.problem.drive(x) - self.diagonal[:, None] * (x - 0.5)

    def step(self, state: _State) -> _State:
        x, field, share, clock = state
        gains = _gains(x, field)

        def draw(key: PRNGKeyArray) -> Array:
            return jax.random.uniform(jax.random.fold_in(key, clock), (len(x),), jnp.float32)

        best = jnp.arange(len(x))[:, None] == argmin(-gains)
        flips = (gains > 0) & (best | (jax.vmap(draw, out_axes=1)(self.keys) < share))
        tried = jnp.where(flips, 1 - x, x)
        its_field = self.field(tried)
        # The energy is quadratic, so the mean of the two fields gives its fall exactly.
        helps = jnp.sum((tried - x) * (field + its_field), axis=0) > 0
        x, field = jnp.where(helps, tried, x), jnp.where(helps, its_field, field)
        return x, field, jnp.where(helps, share, share / 2), clock + 1

    def done(self, state: _State) -> Bool[Array, ""]:
        return ~jnp.any(_gains(*state[:2]) > 0)


def _gains(x: Array, field: Array) -> Array:
    """What each flip would gain, less a margin for rounding."""
    return (1 - 2 * x) * field - 4 * jnp.finfo(x.dtype).eps * jnp.abs(field).mean(axis=0)
