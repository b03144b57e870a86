"""The self-adaptive chaotic particle swarm of Zhang, Tian and Han (2015)."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import Scalar, parameter, select
from jaxneuro.core.control_flow import cond, scan, switch
from jaxneuro.core.draws import normal, uniform
from jaxneuro.core.numerics import safe_sqrt
from jaxneuro.swarm.base import Columns, Points, SwarmState, Values
from jaxneuro.swarm.pso import PSO, Particles

_MOVE, _VARY, _CHAOS = range(3)


class Proposal(NamedTuple):
    """The points of one round."""

    points: Points
    velocities: Points
    owners: Int[Array, " particles"]  # the particle that each point may replace


class Population(NamedTuple):
    """The particles, and what the points now being evaluated are for."""

    particles: Particles
    values: Values
    spread: Float[Array, ""]
    stagnant: Bool[Array, ""]
    phase: Int[Array, ""]
    proposal: Proposal


class SACPSO(PSO):
    """PSO with falling coefficients, mutation, crossover, and a chaotic search on stagnation.

    Each step evaluates `particles` points: the moved swarm; then mutants and children of the
    particles that are worse than average, kept only if better; then, if the swarm has stagnated,
    a logistic sequence started at the best point, whose best replaces a random particle.

    From Zhang, Tian and Han (2015).

    Args:
        alpha: A mutation is `alpha · c · (upper - lower) · N(0, 1)`, where the concentration `c`
            is the share of particles that tie with the best.
        stagnation: The swarm has stagnated when the variance of its values, normalised as in the
            paper, changes by less than this in one move.
        tie: How near the best a value ties with it, as a share of the gap from best to average.
        schedules: Let `w`, `c1` and `c2` fall; else they stay midway between their two ends.
        chaos: Use the chaotic search.
        mutation: Use mutation.
        crossover: Use crossover.

    Example:
        >>> best = jn.minimize(jn.problems.sphere(2), jn.swarm.SACPSO(), key=key, steps=100)
        >>> bool(best.value < 0.01)
        True
    """

    branches = True
    w: Scalar = parameter(0.9)
    c1: Scalar = parameter(2.0)
    c2: Scalar = parameter(2.0)
    w_end: Scalar = parameter(0.1)
    c1_end: Scalar = parameter(1.5)
    c2_end: Scalar = parameter(1.5)
    alpha: Scalar = parameter(0.1)
    stagnation: Scalar = parameter(0.01)
    tie: Scalar = parameter(0.01)
    schedules: bool = eqx.field(default=True, static=True)
    chaos: bool = eqx.field(default=True, static=True)
    mutation: bool = eqx.field(default=True, static=True)
    crossover: bool = eqx.field(default=True, static=True)

    def begin(self, state: SwarmState, start: Points, key: PRNGKeyArray) -> PyTree:
        particles = Particles.at_rest(start)
        first = Proposal(start, jnp.zeros_like(start), jnp.arange(len(start), dtype=jnp.int32))
        unknown = particles.best_value
        return Population(
            particles, unknown, unknown[0], jnp.asarray(False), jnp.int32(_MOVE), first
        )

    def propose(self, state: SwarmState) -> Columns:
        return state.memory.proposal.points.T

    def advance(
        self, state: SwarmState, points: Columns, values: Values, key: PRNGKeyArray
    ) -> PyTree:
        swarm = self._take_in(state.memory, points.T, values)
        vary = (swarm.phase == _MOVE) & (self.mutation or self.crossover)
        chaos = (swarm.phase != _CHAOS) & swarm.stagnant & self.chaos
        phase = jnp.where(vary, _VARY, jnp.where(chaos, _CHAOS, _MOVE)).astype(jnp.int32)
        proposers = [self._move, self._vary, self._chaos]
        branches = [lambda propose=propose: propose(state, swarm, key) for propose in proposers]
        return swarm._replace(phase=phase, proposal=switch(phase, branches))

    def _take_in(self, swarm: Population, points: Points, values: Values) -> Population:
        """Move every particle or, in the other phases, those that were offered a point."""

        def moved() -> tuple[Points, Values, Points]:
            return points, values, swarm.proposal.velocities

        x, values, velocity = cond(
            swarm.phase == _MOVE, moved, lambda: _accepted(swarm, points, values)
        )
        particles = swarm.particles._replace(velocity=velocity.T).arrive(x.T, values)
        spread = _spread(values)
        tested = spread, jnp.abs(spread - swarm.spread) < self.stagnation
        spread, stagnant = select(swarm.phase == _MOVE, tested, (swarm.spread, swarm.stagnant))
        return swarm._replace(values=values, particles=particles, spread=spread, stagnant=stagnant)

    def _move(self, state: SwarmState, swarm: Population, key: PRNGKeyArray) -> Proposal:
        if not self.schedules:
            state = eqx.tree_at(lambda s: (s.round, s.rounds), state, (jnp.int32(1), jnp.int32(2)))
        step = self.velocity(state, swarm.particles, key).T
        return Proposal(swarm.particles.x.T + step, step, jnp.arange(len(step), dtype=jnp.int32))

    def _vary(self, state: SwarmState, swarm: Population, key: PRNGKeyArray) -> Proposal:
        noise_key, mate_key, blend_key = jax.random.split(key, 3)
        slots, both = jnp.arange(len(swarm.values)), self.mutation and self.crossover
        best, average = swarm.values.min(), _average(swarm.values)
        worst_first = jnp.argsort(-lax.stop_gradient(swarm.values)).astype(jnp.int32)
        laggards = jnp.maximum(jnp.sum(swarm.values > average), 1)
        owners = worst_first[slots // (1 + both) % laggards]
        positions, velocities = swarm.particles.x.T, swarm.particles.velocity.T
        x, velocity = positions[owners], velocities[owners]

        concentration = (swarm.values <= best + self.tie * (average - best)).astype(x.dtype).mean()
        noise = normal(noise_key, x.shape, x.dtype)
        mutant = (
            x + self.alpha * concentration * (state.upper - state.lower)[None] * noise,
            velocity,
        )

        # A lone laggard would have only itself to mate with.
        mates = worst_first[
            jax.random.randint(mate_key, slots.shape, 0, jnp.maximum(laggards, 2), jnp.int32)
        ]
        delta = uniform(blend_key, (len(x), 1), x.dtype)
        heading = velocity + velocities[mates]
        speed, length = (
            safe_sqrt(jnp.sum(v * v, axis=1, keepdims=True)) for v in (velocity, heading)
        )
        child = (
            delta * x + (1 - delta) * positions[mates],
            heading * speed / jnp.where(length > 0, length, 1),
        )

        mutated = slots % 2 == 0 if both else jnp.asarray(self.mutation)
        return Proposal(*select(mutated, mutant, child), owners)

    def _chaos(self, state: SwarmState, swarm: Population, key: PRNGKeyArray) -> Proposal:
        sequence_key, owner_key = jax.random.split(key)
        count, width = len(swarm.values), state.upper - state.lower
        start = (state.x - state.lower) / jnp.where(width > 0, width, 1)
        points = state.lower[None] + width[None] * logistic_sequence(start, count, sequence_key)
        owner = jax.random.randint(owner_key, (), 0, count, jnp.int32)
        velocity = jnp.broadcast_to(swarm.particles.velocity[:, owner], points.shape)
        return Proposal(points, velocity, jnp.full(count, owner))


def _accepted(swarm: Population, points: Points, values: Values) -> tuple[Points, Values, Points]:
    """Each particle's best offer, if it has one; a mutant or a child must also be a gain."""
    count, owners, offers = len(values), swarm.proposal.owners, lax.stop_gradient(values)
    is_best = offers == jax.ops.segment_min(offers, owners, count)[owners]
    slots = jnp.where(is_best, jnp.arange(count, dtype=jnp.int32), count)
    pick = jax.ops.segment_min(slots, owners, count)
    offered, pick = pick < count, jnp.minimum(pick, count - 1)
    taken = offered & ((swarm.phase != _VARY) | (values[pick] < swarm.values))
    held = swarm.particles.x.T, swarm.values, swarm.particles.velocity.T
    return select(taken, (points[pick], values[pick], swarm.proposal.velocities[pick]), held)


def logistic_sequence(start: Array, count: int, key: PRNGKeyArray) -> Array:
    """Iterate `z <- 4 z (1 - z)`, nudged by 1e-4 so that it cannot fall onto a point or a cycle."""

    def iterate(z: Array, nudge: Array) -> tuple[Array, Array]:
        z = 4 * z * (1 - z) * (1 - 1e-4) + 1e-4 * nudge
        return z, z

    nudges = uniform(key, (count, *start.shape), start.dtype)
    return scan(iterate, lax.stop_gradient(start), nudges)[1]


def _average(values: Values) -> Float[Array, ""]:
    finite = jnp.isfinite(values)
    return jnp.where(finite, values, 0).sum() / jnp.maximum(finite.sum(dtype=values.dtype), 1)


def _spread(values: Values) -> Float[Array, ""]:
    """The paper's s² = Σ ((f - mean) / max(1, max |f - mean|))², over the finite values."""
    deviations = jnp.where(jnp.isfinite(values), values - _average(values), 0)
    return jnp.sum((deviations / jnp.maximum(jnp.abs(deviations).max(), 1)) ** 2)
