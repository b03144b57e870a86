"""What every swarm shares: the init / ask / tell protocol, and its life as a system."""

import abc
import dataclasses
import functools
from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import ArrayLike, as_real, cast
from jaxneuro.core.checks import LARGEST_COUNT, require_count, require_key
from jaxneuro.core.columns import at_each_column
from jaxneuro.core.draws import fast_key, fold_in, normal, uniform
from jaxneuro.core.module import Module
from jaxneuro.core.numerics import argmin, at_most
from jaxneuro.problems import Box, Method, Search
from jaxneuro.problems.box import Home
from jaxneuro.problems.kinds import by_kind, is_of_kind
from jaxneuro.problems.unfolding import unfolded

Points = Float[Array, "particles dim"]
Columns = Float[Array, "dim particles"]  # the CPU vectorises best along the swarm
Values = Float[Array, " particles"]


class SwarmState(Module):
    """A swarm between two rounds.

    Attributes:
        x: The best point so far.
        value: Its value; infinite until a point with a finite value has been told.
        round: The rounds told so far.
        rounds: The rounds over which schedules run.
        memory: Whatever else the method keeps.
    """

    x: Float[Array, " dim"]
    value: Float[Array, ""]
    lower: Float[Array, " dim"]
    upper: Float[Array, " dim"]
    round: Int[Array, ""]
    rounds: Int[Array, ""]
    key: PRNGKeyArray
    memory: PyTree

    @property
    def fraction(self) -> Float[Array, ""]:
        """How far the schedules have run, from 0 to 1."""
        return jnp.minimum(jnp.float32(self.round) / jnp.float32(self.rounds), 1).astype(
            self.x.dtype
        )


class Swarm(Method[Box]):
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
    def begin(self, state: SwarmState, start: Points, key: PRNGKeyArray) -> PyTree:
        """The first memory, given points spread over the box."""

    def begin_at(self, state: SwarmState, start: Points, home: Home, key: PRNGKeyArray) -> PyTree:
        """The same, where more is known. The points are then spread round any start."""
        return self.begin(state, start, key)

    def converged(self, state: SwarmState) -> Bool[Array, ""]:
        """Whether more rounds are unlikely to find anything."""
        return jnp.asarray(False)

    def centre(self, state: SwarmState) -> Float[Array, " dim"]:
        """Where the swarm stands. Under noise, its best point is only its luckiest."""
        return _inside(self, state).mean(axis=1)

    def comparison(self, state: SwarmState) -> Int[Array, ""]:
        """A number that is the same for all rounds whose values are ranked together."""
        return state.round

    @abc.abstractmethod
    def propose(self, state: SwarmState) -> Columns:
        """The next points, read from the memory."""

    @abc.abstractmethod
    def advance(
        self, state: SwarmState, points: Columns, values: Values, key: PRNGKeyArray
    ) -> PyTree:
        """The next memory. The state's best already takes `values` into account."""

    def init(
        self,
        box: Box | Sequence[ArrayLike],
        *,
        key: PRNGKeyArray,
        steps: int = 1000,
        start: ArrayLike | None = None,
        scale: ArrayLike | None = None,
    ) -> SwarmState:
        """Start a swarm.

        Args:
            box: A `Box`, or its `(lower, upper)`.
            key: The source of all randomness.
            steps: The rounds over which schedules run; more may be told.
            start: The first positions, one to a row, or one point to spread round; by default,
                random. A cloud takes their mean and their spread.
            scale: That spread round one point; by default, a tenth of the box's width.

        Returns:
            The state before the first round.
        """
        require_key(key)
        box = box if is_of_kind(box, Box) else Box(jnp.sum, *box)  # type: ignore[misc]
        if start is not None and np.ndim(start) < 2:  # type: ignore[arg-type]
            box, start = unfolded(box, start, scale)[0], None
        box.require_digits()
        box.require_plain()
        box = box.for_float32()
        lower, upper = cast((box.lower, box.upper), box.dtype)
        shape = self.batch_size(len(lower)), len(lower)
        start_key, begin_key, stream_key = jax.random.split(key, 3)
        home, is_given = cast(box.home, lower.dtype), start is not None
        if start is None and home and home.start is not None:
            start = home.start[None] + home.scale[None] * normal(start_key, shape, lower.dtype).at[
                0
            ].set(0)
        elif start is None:
            start = lower[None] + (upper - lower)[None] * uniform(start_key, shape, lower.dtype)
        start = jnp.asarray(as_real(start), lower.dtype)
        if start.shape != shape:
            raise ValueError(
                f"start must have shape {shape}, one row a particle, not {start.shape}."
            )
        clock = jnp.int32(0), jnp.int32(max(require_count("steps", steps), 1))
        worst = jnp.asarray(jnp.inf, lower.dtype)
        start = jnp.clip(start, lower[None], upper[None])
        state = SwarmState(start[0], worst, lower, upper, *clock, fast_key(stream_key), None)
        if is_given:
            spread, none = start.std(axis=0), jnp.zeros_like(lower)
            spread = jnp.where(jnp.ptp(start, axis=0) > 0, spread, (upper - lower) / 10)
            home = Home(start.mean(axis=0), spread, none > 0, none, False, True)
        own = cast(self, lower.dtype)
        memory = (
            own.begin_at(state, start, home, begin_key)
            if home
            else own.begin(state, start, begin_key)
        )
        return dataclasses.replace(state, memory=memory)

    def ask(self, state: SwarmState) -> Points:
        """Return the points to evaluate, one to a row, all inside the box."""
        return _ask(self, state)

    def tell(self, state: SwarmState, values: ArrayLike) -> SwarmState:
        """Take in the points' values. NaN counts as worse than any number.

        Args:
            state: The state that was asked.
            values: One for each point.

        Returns:
            The next state, with the best point so far as `x` and `value`.
        """
        values, count = as_real(values), self.batch_size(len(state.x))
        if values.shape != (count,):
            raise ValueError(
                f"values must hold one number for each of the {count} points asked, "
                f"not have shape {values.shape}."
            )
        return _tell(self, state, values)

    def system(self, problem: Box, steps: int | None = None) -> SwarmSearch:
        by_kind(problem, {Box: None}, self, "use a method from jaxneuro.hopfield")
        return SwarmSearch(problem, self, self.default_steps(problem) if steps is None else steps)

    def default_restarts(self, problem: Box) -> int:
        return 1

    def evaluations(self, problem: Box) -> tuple[int, int]:
        return self.batch_size(problem.neurons[0]), 0


class SwarmSearch(Search):
    """A swarm on a problem. One step is one round of ask and tell."""

    problem: Box
    method: Swarm
    steps: int = eqx.field(static=True)

    def init(self, key: PRNGKeyArray) -> SwarmState:
        return self.method.init(self.problem, key=key, steps=self.steps)

    def step(self, state: SwarmState) -> SwarmState:
        problem, method = self.problem, self.method
        # Points that are compared meet the same luck.
        evaluate = problem.value
        if problem.takes_key:
            key = _plain_key(fold_in(state.key, LARGEST_COUNT - method.comparison(state)))
            evaluate = functools.partial(problem.value, key=key)
        values = at_each_column(evaluate, _inside(method, state))
        state = method.tell(state, values)
        if not (problem.home and problem.home.is_noisy):
            return state
        return dataclasses.replace(state, x=method.centre(state), value=jnp.nanmedian(values))

    def converged(self, state: SwarmState) -> Bool[Array, ""]:
        return self.method.converged(state)

    def answer(self, state: SwarmState) -> tuple[Array, Array, Bool[Array, ""]]:
        return state.x, state.value, jnp.asarray(True)

    def level(self, state: SwarmState) -> Float[Array, ""]:
        return state.value

    observe = level

    def diverged(self, state: SwarmState) -> Bool[Array, ""]:
        return jnp.asarray(False)  # the box holds every particle


def _plain_key(key: PRNGKeyArray) -> PRNGKeyArray:
    """A key of JAX's usual kind, as a user's function expects."""
    return jax.random.wrap_key_data(jax.random.bits(key, (2,), jnp.uint32), impl="threefry2x32")


def _inside(method: Swarm, state: SwarmState) -> Columns:
    points = method.propose(state)
    lower = jnp.minimum(state.lower, state.upper)[:, None]  # NaN if either is, to fail the run
    # Written so that a NaN, too, ends on a wall.
    return at_most(jnp.where(points > lower, points, lower), state.upper[:, None])


@jax.jit
def _ask(method: Swarm, state: SwarmState) -> Points:
    return _inside(method, state).T


@jax.jit
def _tell(method: Swarm, state: SwarmState, values: Values) -> SwarmState:
    values = jnp.where(jnp.isnan(values), jnp.inf, values).astype(state.x.dtype)
    points, best = _inside(method, state), argmin(values)
    x = jnp.where(values[best] < state.value, points[:, best], state.x)
    value = jnp.minimum(values[best], state.value)
    state = dataclasses.replace(state, x=x, value=value, round=state.round + 1)
    key = fold_in(state.key, state.round)
    return dataclasses.replace(
        state, memory=cast(method, x.dtype).advance(state, points, values, key)
    )
