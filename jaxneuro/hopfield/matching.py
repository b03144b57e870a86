"""Mean-field annealing on an assignment: softassign."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxneuro.core.draws import normal
from jaxneuro.hopfield.annealing import Annealing, softassign
from jaxneuro.problems import Assignment

_RATE, _JITTER, _SELF_AMPLIFICATION = 0.4, 0.01, 0.4


class Shares(NamedTuple):
    """The inputs, each item's share of each place, each place's price, and the time."""

    u: Float[Array, "n n"]
    v: Float[Array, "n n"]
    prices: Float[Array, " n"]
    time: Float[Array, ""]


class MatchingField(Annealing):
    """`MeanField` on an assignment. Forces are in `unit`s of their size at a random permutation."""

    unit: Float[Array, ""]

    @classmethod
    def on(cls, problem: Assignment, method: Any, steps: int) -> MatchingField:
        def centred(x: Array) -> Array:
            return x - x.mean(axis=0, keepdims=True) - x.mean(axis=1, keepdims=True) + x.mean()

        A, B = (jnp.asarray(x, problem.dtype) for x in (problem.A, problem.B))
        even = centred(problem.drive(jnp.full_like(A, 1 / len(A))))
        square = 4 * len(A) * jnp.mean(centred(A) ** 2) * jnp.mean(centred(B) ** 2) + jnp.mean(
            even**2
        )
        return cls(problem, method, steps, jnp.sqrt(jnp.where(square > 0, square, 1)))

    def init(self, key: PRNGKeyArray) -> Shares:
        u = 10 * _JITTER * normal(key, self.problem.neurons, self.problem.dtype)
        return Shares(u, softassign(u)[0], jnp.zeros_like(u[0]), jnp.zeros((), u.dtype))

    def step(self, state: Shares) -> Shares:
        u, v, prices, time = state
        temperature = self.temperature(time)
        force = self.problem.drive(v) / self.unit + _SELF_AMPLIFICATION * jnp.minimum(time, 1) * v
        force -= force.mean(axis=0, keepdims=True)  # which the prices would have to take up
        u += _RATE * (force - u)
        v, scales = softassign((u + prices[None]) / temperature)
        prices += temperature * scales
        return Shares(u, v, prices - prices.mean(), time + 1 / self.steps)

    def output(self, state: Shares) -> Array:
        return state.v
