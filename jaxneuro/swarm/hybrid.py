"""The default in a box: quasi-Newton descents and searches along the axes, beside CMA."""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import select
from jaxneuro.core.control_flow import switch
from jaxneuro.core.draws import fold_in, uniform
from jaxneuro.problems import Box, Search
from jaxneuro.problems.box import Home
from jaxneuro.swarm.base import Columns, Points, Swarm, SwarmState, Values
from jaxneuro.swarm.cma import CMA, Generation
from jaxneuro.swarm.quasi_newton import Descent, advanced, descent_from

_LARGEST = 100  # dimensions, beyond which differences cost too much
_FIRST_DESCENT, _AXES, _SECOND_DESCENT, _CLOUDS = range(4)
_ENDS = 0.45, 0.6, 0.7, 2.0  # the share of the budget by which each stage must be over
_IDLE_SWEEPS = 4
_EVERY = 5  # rounds, of which one goes to further descents


class Turns(NamedTuple):
    """Each member's memory, and whose turn it is."""

    descent: Descent
    generation: Generation
    stage: Int[Array, ""]
    idle: Int[Array, ""]  # rounds along the axes since one gained much
    record: Float[Array, ""]


class Hybrid(Swarm):
    """`CMA`, after cheap tries at a function that is smooth, or whose coordinates act apart.

    It descends by BFGS on differences, tries far moves along one axis at a time while they gain,
    and descends again. CMA then has four rounds in five, and descents from fresh points the rest.
    One of those starts near the middle of the box, and most do if the best point lies there.
    Beyond 100 dimensions, or with noise, constraints or whole numbers, it is `CMA` alone.

    After Loshchilov, Schoenauer and Sebag (2013).

    Example:
        >>> best = jn.minimize(jn.problems.rosenbrock(4), key=key, max_evaluations=2000)
        >>> bool(best.value < 1e-3)
        True
    """

    branches = True

    def system(self, problem: Box, steps: int | None = None) -> Search:  # type: ignore[override]
        search, home = super().system(problem, steps), problem.home
        suits = problem.neurons[0] <= _LARGEST and (home is None or home.is_smooth)
        return search if suits else CMA().system(problem, steps)

    def batch_size(self, dim: int) -> int:
        return CMA().batch_size(dim)

    def default_steps(self, problem: Box) -> int:
        return CMA().default_steps(problem)

    def begin(self, state: SwarmState, start: Points, key: PRNGKeyArray) -> PyTree:
        descent = descent_from(start.T, (state.upper - state.lower) / 10)
        return Turns(
            descent, CMA().begin(state, start, key), jnp.int32(0), jnp.int32(0), state.value
        )

    def begin_at(self, state: SwarmState, start: Points, home: Home, key: PRNGKeyArray) -> PyTree:
        generation = CMA().begin_at(state, start, home, key)
        return self.begin(state, start, key)._replace(
            descent=descent_from(start.T, home.scale), generation=generation
        )

    def propose(self, state: SwarmState) -> Columns:
        options = [
            lambda: state.memory.descent.points,
            lambda: _along_an_axis(state),
            lambda: CMA().propose(_of_cma(state)),
        ]
        return lax.stop_gradient(switch(_member(state.memory.stage, state.round), options))

    def advance(
        self, state: SwarmState, points: Columns, values: Values, key: PRNGKeyArray
    ) -> PyTree:
        state, points, values = lax.stop_gradient((state, points, values))
        turns = state.memory
        members = [
            lambda: turns._replace(descent=advanced(turns.descent, state, points, values, key)),
            lambda: turns,
            lambda: turns._replace(generation=CMA().advance(_of_cma(state), points, values, key)),
        ]
        later = switch(_member(turns.stage, state.round - 1), members)
        gains = turns.record - state.value > 1e-4 * (jnp.median(values) - state.value)
        idle = jnp.where(gains | (turns.stage != _AXES), 0, turns.idle + 1)
        is_over = jnp.where(
            turns.stage == _AXES,
            idle > _IDLE_SWEEPS * max(len(points), 4),
            later.descent.ended > turns.descent.ended,
        )
        is_over |= state.fraction > jnp.asarray(_ENDS, values.dtype)[turns.stage]
        stage = jnp.minimum(turns.stage + jnp.int32(is_over), _CLOUDS)
        again = descent_from(jnp.broadcast_to(state.x[:, None], points.shape), turns.descent.units)
        descent = select((turns.stage == _AXES) & is_over, again, later.descent)
        return Turns(descent, later.generation, stage, idle, state.value)

    def converged(self, state: SwarmState) -> Bool[Array, ""]:
        return CMA().converged(_of_cma(state))


def _member(stage: Array, number: Array) -> Int[Array, ""]:
    """0 for a descent, 1 for the axes, and 2 for CMA."""
    return jnp.int32(stage == _AXES) + 2 * jnp.int32((stage == _CLOUDS) & (number % _EVERY > 0))


def _of_cma(state: SwarmState) -> SwarmState:
    return dataclasses.replace(state, memory=state.memory.generation)


def _along_an_axis(state: SwarmState) -> Columns:
    """The best point, with one coordinate moved by draws from Cauchy's distribution."""
    (dim, count), units = state.memory.descent.points.shape, state.memory.descent.units
    key = fold_in(fold_in(state.key, state.round), 1)
    shares = (jnp.arange(count, dtype=units.dtype) + uniform(key, (count,), units.dtype)) / count
    axis = state.round % dim
    x, unit = state.x[axis], units[axis]
    low, high = (jnp.arctan((bound[axis] - x) / unit) for bound in (state.lower, state.upper))
    moved = x + unit * jnp.tan(low + shares * (high - low))
    return jnp.where(
        jnp.arange(dim, dtype=jnp.int32)[:, None] == axis, moved[None], state.x[:, None]
    )
