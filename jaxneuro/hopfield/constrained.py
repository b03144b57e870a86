"""Mean-field annealing on bits under constraints."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxneuro.core.control_flow import times
from jaxneuro.core.draws import normal
from jaxneuro.core.numerics import matmul, safe_sqrt
from jaxneuro.hopfield.annealing import Annealing
from jaxneuro.problems import Constrained

_RATE, _CORRECTIONS = 0.3, 6


class Priced(NamedTuple):
    """The smoothed forces, the outputs, each constraint's multiplier, and the time."""

    u: Float[Array, " n"]
    v: Float[Array, " n"]
    shifts: Float[Array, "groups 1"]
    multipliers: Float[Array, " rows"]
    time: Float[Array, ""]


class ConstrainedField(Annealing):
    """`MeanField` under constraints: a softmax where one bit of a group is on, and else sigmoids
    whose inputs shift until the sums are right."""

    unit: Float[Array, ""]

    @classmethod
    def on(cls, problem: Constrained, method: Any, steps: int) -> ConstrainedField:
        force = _force(
            problem,
            problem.repair(
                jnp.cos(jnp.arange(problem.neurons[0], dtype=problem.dtype) ** 2) + 0.5
            ).astype(problem.dtype),
        )
        # What all the bits of a group share decides nothing.
        sizes = problem.groups.gathered(jnp.ones_like(force), 0).sum(axis=1, keepdims=True)
        means = problem.groups.gathered(force, 0).sum(axis=1, keepdims=True) / jnp.maximum(sizes, 1)
        unit = safe_sqrt(jnp.mean((force - problem.groups.scattered(means, 0 * force)) ** 2))
        return cls(problem, method, steps, jnp.where(unit > 0, unit, 1))

    def init(self, key: PRNGKeyArray) -> Priced:
        u = 0.3 * normal(key, self.problem.neurons, self.problem.dtype)
        shifts, rows = (
            jnp.zeros((len(self.problem.groups.counts), 1), u.dtype),
            len(self.problem.others.lower),
        )
        return Priced(
            u, jax.nn.sigmoid(u), shifts, jnp.zeros(rows, u.dtype), jnp.zeros((), u.dtype)
        )

    def step(self, state: Priced) -> Priced:
        u = state.u + _RATE * (_force(self.problem, state.v) / self.unit - state.u)
        state = times(_CORRECTIONS, self._corrected, state._replace(u=u))
        return state._replace(time=state.time + 1 / self.steps)

    def output(self, state: Priced) -> Array:
        return state.v

    def _corrected(self, state: Priced) -> Priced:
        """The outputs at these multipliers, and a damped Newton step on each of those."""
        groups, others, temperature = (
            self.problem.groups,
            self.problem.others,
            self.temperature(state.time),
        )
        matrix, lower, upper = (
            others.matrix / others.units[:, None],
            others.lower / others.units,
            others.upper / others.units,
        )
        priced = state.u - matmul(state.multipliers, matrix)
        inputs = (priced - groups.scattered(state.shifts, 0 * priced)) / temperature
        v, counts = self.method.activation(inputs).astype(priced.dtype), groups.counts[:, None]
        softmax = jax.nn.softmax(groups.gathered(inputs, -1e30), axis=1)
        v = groups.scattered(jnp.where(counts == 1, softmax, groups.gathered(v, 0)), v)
        give = jnp.maximum(v * (1 - v), 0)
        total, slope = (groups.gathered(x, 0).sum(axis=1, keepdims=True) for x in (v, give))
        shifts = state.shifts + temperature * jnp.clip((total - counts) / (slope + 0.05), -2, 2)
        # Rows that share bits would overshoot together, so each counts the others' pull as its own.
        stiffness = (
            matmul(jnp.abs(matrix), give * jnp.abs(matrix).sum(axis=0)) + 0.5
        ) / temperature
        loads = matmul(matrix, v) + stiffness * state.multipliers
        wanted = (loads - jnp.clip(loads, lower, upper)) / stiffness
        multipliers = state.multipliers + jnp.clip(
            wanted - state.multipliers, -temperature, temperature
        )
        return state._replace(v=v, shifts=shifts, multipliers=multipliers)


def _force(problem: Constrained, v: Array) -> Array:
    return problem.objective.drive(v) - problem.objective.self_weights() * (v - 0.5)
