"""What the local searches for bits and for assignments share: rounds that keep the best."""

import abc
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import Scalar
from jaxneuro.core.control_flow import each, times
from jaxneuro.core.draws import fast_key, uniform
from jaxneuro.core.driver import run_steps
from jaxneuro.core.system import StepNumber, System


class Standing(NamedTuple):
    """The best solution so far, and whatever a search carries from round to round."""

    best: Array
    value: Float[Array, ""]
    walk: PyTree
    idle: Int[Array, ""]  # rounds since the value fell


class Rounds(System):
    """It stops at the target; or without one, after `patience` idle rounds in a row."""

    problem: Any
    target: Scalar | None
    rounds: int
    length: int  # steps to a round
    patience: int
    costly_step = True

    @abc.abstractmethod
    def first_walk(self, x: Array) -> PyTree:
        """What to carry into the first round."""

    @abc.abstractmethod
    def round(self, state: Standing, number: StepNumber, key: PRNGKeyArray) -> tuple[Array, PyTree]:
        """A solution, and what to carry on."""

    def judged(self, x: Array) -> Float[Array, ""]:
        return self.problem.rough_value(x)

    def step(self, state: Standing, step_number: StepNumber, key: PRNGKeyArray) -> Standing:
        x, walk = self.round(state, step_number, key)
        value = self.judged(x)
        best = jnp.where(value <= state.value, x, state.best)
        idle = jnp.where(value < state.value, 0, state.idle + 1)
        return Standing(best, jnp.fmin(value, state.value), walk, idle)

    def done(self, state: Standing) -> Bool[Array, ""]:
        if self.target is None:
            return (state.idle >= self.patience) & (state.value < jnp.inf)
        return state.value <= jnp.asarray(self.target, state.value.dtype)

    def diverged(self, state: Standing) -> Bool[Array, ""]:
        return jnp.asarray(False)

    def improved(self, xs: Array, keys: PRNGKeyArray) -> tuple[Array, Int[Array, " runs"]]:
        """The best solution from each of these, and the steps that it took."""

        def improve(x: Array, key: PRNGKeyArray) -> tuple[Array, Array]:
            start = Standing(x, self.judged(x), self.first_walk(x), jnp.int32(0))
            run = run_steps(self, start, self.rounds, key=fast_key(key))
            return run.state.best, self.length * run.steps

        found, steps = each(improve, jax.lax.stop_gradient(xs).astype(jnp.int32), keys)
        return found.astype(xs.dtype), steps


def temperature_for(costs: Array, share: float) -> Float[Array, ""]:
    """That at which Metropolis's rule takes this share of the moves that cost something."""
    uphill = costs > 1e-5 * jnp.abs(costs).mean()
    count = jnp.maximum(uphill.sum(dtype=costs.dtype), 1)

    def refine(temperature: Array) -> Array:
        taken = jnp.where(uphill, jnp.exp(-jnp.abs(costs) / temperature), 0).sum() / count
        return temperature * (share / (taken + share / 20)) ** 0.3 * 1.015

    return times(24, refine, jnp.abs(costs).mean() / 2 + 1e-30)


def exponentials(key: PRNGKeyArray, count: int, dtype: jnp.dtype) -> Array:
    """How far uphill each proposal may go, in temperatures."""
    return -jnp.log1p(-uniform(key, (count,), jnp.float32)).astype(dtype)
