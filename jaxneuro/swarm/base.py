"""What every swarm shares: the init / ask / tell protocol, and its life as a system."""

import abc
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import as_real, cast
from jaxneuro.core.checks import require_count
from jaxneuro.core.numerics import argmin
from jaxneuro.problems import Box, Method, Search

Points = Float[Array, "particles dim"]
Values = Float[Array, " particles"]


class SwarmState(eqx.Module):
    """A swarm between two rounds.

    Attributes:
        x: The best point so far.
        value: Its value; infinite until a point with a finite value has been told.
        points: The points to evaluate next.
        round: The rounds told so far.
        rounds: The rounds over which schedules run.
        memory: Whatever else the method keeps.
    """

    x: Float[Array, " dim"]
    value: Float[Array, ""]
    points: Points
    lower: Float[Array, " dim"]
    upper: Float[Array, " dim"]
    round: Int[Array, ""]
    rounds: Int[Array, ""]
    key: PRNGKeyArray
    memory: PyTree

    @property
    def fraction(self) -> Float[Array, ""]:
        """How far the schedules have run, from 0 to 1."""
        return jnp.minimum(self.round / self.rounds, 1).astype(self.x.dtype)


class Swarm(Method):
    """A method that evaluates one batch of points a step, and needs no gradient.

    Example:
        >>> from jaxneuro.swarm import PSO
        >>> swarm = PSO(particles=10)
        >>> state = swarm.init(([-1, -1], [1, 1]), key=jax.random.key(0), steps=60)
        >>> for _ in range(60):
        ...     points = swarm.ask(state)
        ...     state = swarm.tell(state, (points**2).sum(axis=1))
        >>> bool(state.value < 1e-4)
        True
    """

    @abc.abstractmethod
    def batch_size(self, dim: int) -> int:
        """Points to a round."""

    @abc.abstractmethod
    def begin(self, state: SwarmState, key: PRNGKeyArray) -> tuple[Points, PyTree]:
        """The first points and memory, given a state whose points are spread over the box."""

    @abc.abstractmethod
    def advance(self, state: SwarmState, values: Values, key: PRNGKeyArray) -> tuple[Points, PyTree]:
        """The next points and memory. The state's best already takes `values` into account."""

    def init(self, box: Any, *, key: PRNGKeyArray, steps: int = 1000, start: Any = None) -> SwarmState:
        """Start a swarm.

        Args:
            box: A `Box`, or its `(lower, upper)`.
            key: The source of all randomness.
            steps: The rounds over which schedules run; more may be told.
            start: A particle swarm's first positions, one to a row; by default, random.
        """
        box = box if isinstance(box, Box) else Box(jnp.sum, *box)
        lower, upper = cast((box.lower, box.upper), box.dtype)
        shape = self.batch_size(len(lower)), len(lower)
        start_key, begin_key, stream_key = jax.random.split(key, 3)
        if start is None:
            start = lower + (upper - lower) * jax.random.uniform(start_key, shape, lower.dtype)
        start = jnp.asarray(as_real(start), lower.dtype)
        if start.shape != shape:
            raise ValueError(f"start must have shape {shape}, one row a particle, not {start.shape}.")
        # The default generator would take most of a swarm's time on the CPU.
        stream = jax.random.wrap_key_data(jax.random.bits(stream_key, (1,), jnp.uint32), impl="philox2x32")
        clock = jnp.int32(0), jnp.int32(max(require_count("steps", steps), 1))
        worst = jnp.asarray(jnp.inf, lower.dtype)
        state = SwarmState(start[0], worst, start, lower, upper, *clock, stream, None)
        return _onward(state, *cast(self, lower.dtype).begin(state, begin_key))

    def ask(self, state: SwarmState) -> Points:
        """The points to evaluate, all inside the box."""
        return state.points

    def tell(self, state: SwarmState, values: Any) -> SwarmState:
        """Take in the points' values. NaN counts as worse than any number."""
        values = as_real(values)
        if values.shape != state.points.shape[:1]:
            raise ValueError(
                f"values must hold one number for each of the {len(state.points)} points asked, "
                f"not have shape {values.shape}."
            )
        return _tell(self, state, values)

    def system(self, problem: Any, steps: int | None = None) -> "SwarmSearch":
        if not isinstance(problem, Box):
            raise ValueError(
                f"{type(self).__name__} minimises functions in a box, not a "
                f"{type(problem).__name__}: use a method from jaxneuro.hopfield."
            )
        return SwarmSearch(problem, self, self.default_steps(problem) if steps is None else steps)

    def default_restarts(self, problem: Any) -> int:
        return 1

    def evaluations(self, problem: Any) -> tuple[int, int]:
        return self.batch_size(problem.neurons[0]), 0


class SwarmSearch(Search):
    """A swarm on a problem. One step is one round of ask and tell."""

    problem: Box
    method: Swarm
    steps: int = eqx.field(static=True)

    def init(self, key: PRNGKeyArray) -> SwarmState:
        return self.method.init(self.problem, key=key, steps=self.steps)

    def step(self, state: SwarmState) -> SwarmState:
        return self.method.tell(state, self.problem.values(self.method.ask(state)))

    def answer(self, state: SwarmState) -> tuple[Array, Array, Bool[Array, ""]]:
        return state.x, state.value, jnp.asarray(True)

    def level(self, state: SwarmState) -> Float[Array, ""]:
        return state.value

    observe = level

    def diverged(self, state: SwarmState) -> Bool[Array, ""]:
        return jnp.asarray(False)  # the box holds every particle


@jax.jit
def _tell(method: Swarm, state: SwarmState, values: Values) -> SwarmState:
    values = jnp.where(jnp.isnan(values), jnp.inf, values).astype(state.x.dtype)
    best = argmin(values)
    better = values[best] < state.value
    x, value = jnp.where(better, state.points[best], state.x), jnp.minimum(values[best], state.value)
    state = eqx.tree_at(lambda s: (s.x, s.value, s.round), state, (x, value, state.round + 1))
    key = jax.random.fold_in(state.key, state.round)
    return _onward(state, *cast(method, x.dtype).advance(state, values, key))


def _onward(state: SwarmState, points: Points, memory: PyTree) -> SwarmState:
    inside = jnp.fmin(jnp.fmax(points, state.lower), state.upper)  # these also catch a NaN
    return SwarmState(**vars(state) | {"points": inside, "memory": memory})
