"""Flipping bits until no single flip lowers the energy."""

from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxneuro.core.draws import fast_key, fold_in, portable, uniform
from jaxneuro.core.driver import run_steps
from jaxneuro.core.numerics import argmin
from jaxneuro.core.system import StepNumber, System
from jaxneuro.problems.problem import Polished

if TYPE_CHECKING:
    from jaxneuro.problems.quadratic import Quadratic


class _State(NamedTuple):
    x: Float[Array, "n runs"]
    field: Float[Array, "n runs"]
    share: Float[Array, " runs"]  # of the helpful flips to try together
    steps: Int[Array, " runs"]  # those on which some flip could help


def flip_bits(
    problem: "Quadratic", bits: Int[Array, "runs n"], steps: int, keys: PRNGKeyArray
) -> Polished:
    """Each step flips the best bit and a random share of the other helpful ones, if that helps."""
    frozen = lax.stop_gradient(problem)
    flipping = _Flipping(frozen, frozen.self_weights(), portable(jax.vmap(fast_key)(keys)))
    x, counts = bits.T.astype(problem.dtype), jnp.zeros(len(bits), jnp.int32)
    start = _State(x, flipping.field(x), jnp.full(len(bits), 0.5, x.dtype), counts)
    end = run_steps(flipping, start, steps).state
    found = end.x.T.astype(bits.dtype)
    return Polished(found, problem.value(found), end.steps)


class _Flipping(System):
    problem: "Quadratic"
    diagonal: Float[Array, " n"]
    keys: PRNGKeyArray

    def field(self, x: Array) -> Array:
        """The fall in energy from turning each bit on rather than off."""
        return self.problem.drive(x) - self.diagonal[:, None] * (x - 0.5)

    def step(self, state: _State, step_number: StepNumber) -> _State:
        x, field, share, steps = state
        gains = _gains(x, field)

        def draw(key: PRNGKeyArray) -> Array:
            return uniform(fold_in(key, step_number), (len(x),), x.dtype)

        best = jnp.arange(len(x), dtype=jnp.int32)[:, None] == argmin(-gains)[None]
        flips = (gains > 0) & (best | (jax.vmap(draw, out_axes=1)(self.keys) < share[None]))
        tried = jnp.where(flips, 1 - x, x)
        its_field = self.field(tried)
        # The energy is quadratic, so the mean of the two fields gives its fall exactly.
        helps = jnp.sum((tried - x) * (field + its_field), axis=0, keepdims=True) > 0
        x, field = jnp.where(helps, tried, x), jnp.where(helps, its_field, field)
        steps += flips.any(axis=0).astype(jnp.int32)
        return _State(x, field, jnp.where(helps[0], share, share / 2), steps)

    def done(self, state: _State) -> Bool[Array, ""]:
        return ~jnp.any(_gains(state.x, state.field) > 0)


def _gains(x: Array, field: Array) -> Array:
    """What each flip would gain, less a margin for rounding."""
    rounding = 4 * jnp.finfo(x.dtype).eps * jnp.abs(field).mean(axis=0, keepdims=True)
    return (1 - 2 * x) * field - rounding
