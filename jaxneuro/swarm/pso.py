"""Particle swarm optimisation."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import Scalar, optional_parameter, parameter
from jaxneuro.core.checks import require_choice, require_count, require_positive, require_scalars
from jaxneuro.core.numerics import at_least, at_most, clip
from jaxneuro.swarm.base import Columns, Points, Swarm, SwarmState, Values

_TO_WALL = 0.5  # particles that could land on a wall would pile up there


class Particles(NamedTuple):
    """Each particle's position, its next step, and the best point that it has seen."""

    x: Columns
    velocity: Columns
    best: Columns
    best_value: Values

    @classmethod
    def at_rest(cls, points: Points) -> Particles:
        unknown = jnp.full(len(points), jnp.inf, points.dtype)
        return cls(points.T, jnp.zeros_like(points.T), points.T, unknown)

    def arrive(self, points: Columns, values: Values) -> Particles:
        """Move to these points. A particle that has seen no finite value has no best to keep."""
        better = (values < self.best_value) | (self.best_value == jnp.inf)
        best = jnp.where(better[None], points, self.best)
        return Particles(points, self.velocity, best, jnp.minimum(values, self.best_value))


class PSO(Swarm):
    """`v <- w v + c1 r1 (own best - x) + c2 r2 (leader - x)`, then `x <- x + v`.

    `r1` and `r2` are uniform, drawn for each coordinate. A step goes at most halfway to a wall.
    The defaults are Clerc and Kennedy's constriction values.

    From Kennedy and Eberhart (1995), and Clerc and Kennedy (2002).

    Args:
        particles: The size of the swarm.
        w: The inertia.
        c1: The pull to the particle's own best.
        c2: The pull to its leader.
        w_end: If given, `w` moves linearly to this over the run. So with `c1_end`, `c2_end`.
        max_velocity: The longest step in each coordinate, as a share of the box's width.
        topology: `"global"` follows the best of the swarm; `"ring"`, the best of the particle
            and its two neighbours, which is slower but harder to trap.

    Example:
        >>> best = jn.minimize(jn.problems.sphere(2), jn.swarm.PSO(), key=key, steps=100)
        >>> bool(best.value < 1e-3)
        True
    """

    particles: int = eqx.field(default=40, static=True)
    w: Scalar = parameter(0.7298)
    c1: Scalar = parameter(1.49618)
    c2: Scalar = parameter(1.49618)
    w_end: Scalar | None = optional_parameter()
    c1_end: Scalar | None = optional_parameter()
    c2_end: Scalar | None = optional_parameter()
    max_velocity: Scalar = parameter(0.5)
    topology: str = eqx.field(default="global", static=True)

    def __check_init__(self) -> None:
        require_count("particles", self.particles, 2)
        require_scalars(
            **{name: value for name, value in vars(self).items() if eqx.is_array(value)}
        )
        require_positive("max_velocity", self.max_velocity)
        require_choice("topology", self.topology, ("global", "ring"))

    def batch_size(self, dim: int) -> int:
        return int(self.particles)

    def begin(self, state: SwarmState, start: Points, key: PRNGKeyArray) -> PyTree:
        return Particles.at_rest(start)

    def propose(self, state: SwarmState) -> Columns:
        return state.memory.x + state.memory.velocity

    def advance(
        self, state: SwarmState, points: Columns, values: Values, key: PRNGKeyArray
    ) -> PyTree:
        particles = state.memory.arrive(points, values)
        return particles._replace(velocity=self.velocity(state, particles, key))

    def converged(self, state: SwarmState) -> Bool[Array, ""]:
        particles = getattr(state.memory, "particles", state.memory)
        rounding = 4 * jnp.finfo(state.x.dtype).eps * jnp.abs(state.value)
        return particles.best_value.max() - state.value <= rounding

    def velocity(self, state: SwarmState, particles: Particles, key: PRNGKeyArray) -> Columns:
        """The particles' next steps."""
        w, c1, c2 = (
            first if last is None else first + (last - first) * state.fraction
            for first, last in [
                (self.w, self.w_end),
                (self.c1, self.c1_end),
                (self.c2, self.c2_end),
            ]
        )
        x, lower, upper = particles.x, state.lower[:, None], state.upper[:, None]
        r1, r2 = _uniform_pair(key, x)
        leader = state.x[:, None] if self.topology == "global" else _ring_leaders(particles)
        step = w * particles.velocity + c1 * r1 * (particles.best - x) + c2 * r2 * (leader - x)
        limit = self.max_velocity * (upper - lower)
        down = at_least(_TO_WALL * (lower - x), -limit)
        return clip(step, down, at_most(_TO_WALL * (upper - x), limit))


def _ring_leaders(particles: Particles) -> Columns:
    leader, value = particles.best, particles.best_value
    for side in (-1, 1):
        beside = jnp.roll(particles.best_value, side)
        leader = jnp.where((beside < value)[None], jnp.roll(particles.best, side, axis=1), leader)
        value = jnp.minimum(beside, value)
    return leader


def _uniform_pair(key: PRNGKeyArray, like: Array) -> tuple[Array, Array]:
    """Two numbers from each 32 random bits: 16 bits are ample for a coefficient.

    A full generator for each coordinate would take as long as all the rest of a step, so one
    draw from the key offsets a counter, and an integer hash scrambles that.
    """
    counter = jnp.arange(like.size, dtype=jnp.uint32).reshape(like.shape)
    bits = counter * np.uint32(0x9E3779B9) + jax.random.key_data(key)[0]
    for shift, multiplier in (16, 0x85EBCA6B), (13, 0xC2B2AE35):  # MurmurHash3's finaliser
        bits = (bits ^ (bits >> shift)) * np.uint32(multiplier)
    bits ^= bits >> 16
    low, high = (half.astype(jnp.int32).astype(like.dtype) for half in (bits & 0xFFFF, bits >> 16))
    return (low + 0.5) * 2.0**-16, (high + 0.5) * 2.0**-16
