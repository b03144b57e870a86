"""Particle swarm optimisation."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxneuro.core.arrays import Scalar, optional_parameter, parameter, select
from jaxneuro.core.checks import require_choice, require_count, require_positive, require_scalars
from jaxneuro.swarm.base import Points, Swarm, SwarmState, Values


class Particles(NamedTuple):
    """Each particle's velocity, and the best point that it has seen."""

    velocity: Points
    best: Points
    best_value: Values


class PSO(Swarm):
    """`v <- w v + c1 r1 (own best - x) + c2 r2 (leader - x)`, then `x <- x + v`.

    `r1` and `r2` are uniform, drawn for each coordinate. A particle that meets a wall stops on it
    and turns back at half speed. The defaults are Clerc and Kennedy's constriction values.

    Args:
        particles: The size of the swarm.
        w: The inertia.
        c1: The pull to the particle's own best.
        c2: The pull to its leader.
        w_end: If given, `w` moves linearly to this over the run. So with `c1_end`, `c2_end`.
        max_velocity: The longest step in each coordinate, as a share of the box's width.
        topology: `"global"` follows the best of the swarm; `"ring"`, the best of the particle
            and its two neighbours, which is slower but harder to trap.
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
        require_scalars(**{name: value for name, value in vars(self).items() if eqx.is_array(value)})
        require_positive("max_velocity", self.max_velocity)
        require_choice("topology", self.topology, ("global", "ring"))

    def batch_size(self, dim: int) -> int:
        return int(self.particles)

    def begin(self, state: SwarmState, key: PRNGKeyArray) -> tuple[Points, Any]:
        x = jnp.clip(state.points, state.lower, state.upper)
        return x, Particles(jnp.zeros_like(x), x, jnp.full(len(x), jnp.inf, x.dtype))

    def advance(self, state: SwarmState, values: Values, key: PRNGKeyArray) -> tuple[Points, Any]:
        return self.move(state, state.points, remember(state.memory, state.points, values), key)

    def move(
        self, state: SwarmState, x: Points, particles: Particles, key: PRNGKeyArray
    ) -> tuple[Points, Particles]:
        """The particles' next positions and velocities."""
        w, c1, c2 = (
            first if last is None else first + (last - first) * state.fraction
            for first, last in [(self.w, self.w_end), (self.c1, self.c1_end), (self.c2, self.c2_end)]
        )
        r1, r2 = _uniform_pair(key, x)
        leader = state.x if self.topology == "global" else _ring_leaders(particles)
        velocity = w * particles.velocity + c1 * r1 * (particles.best - x) + c2 * r2 * (leader - x)
        limit = self.max_velocity * (state.upper - state.lower)
        velocity = jnp.clip(velocity, -limit, limit)
        free = x + velocity
        inside = jnp.clip(free, state.lower, state.upper)
        return inside, particles._replace(velocity=jnp.where(inside == free, velocity, -velocity / 2))


def remember(particles: Particles, x: Points, values: Values) -> Particles:
    """Update each particle's own best. One that has seen no finite value has no place to miss."""
    better = (values < particles.best_value) | jnp.isposinf(particles.best_value)
    best, best_value = select(better, (x, values), (particles.best, particles.best_value))
    return Particles(particles.velocity, best, best_value)


def _ring_leaders(particles: Particles) -> Points:
    own = leader = particles.best, particles.best_value
    for side in (-1, 1):
        neighbour = tuple(jnp.roll(part, side, axis=0) for part in own)
        leader = select(neighbour[1] < leader[1], neighbour, leader)  # type: ignore[assignment]
    return leader[0]


def _uniform_pair(key: PRNGKeyArray, like: Array) -> tuple[Float[Array, "..."], Float[Array, "..."]]:
    """Two numbers from each 32 random bits: 16 bits are ample for a coefficient."""
    bits = jax.random.bits(key, like.shape, jnp.uint32)
    low, high = ((half.astype(jnp.int32).astype(like.dtype) + 0.5) * 2.0**-16 for half in (bits & 0xFFFF, bits >> 16))
    return low, high
