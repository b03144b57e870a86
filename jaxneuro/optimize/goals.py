"""Where a search starts, and when it may stop."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import Scalar
from jaxneuro.core.driver import run_steps
from jaxneuro.core.module import Module
from jaxneuro.core.system import StepNumber, System, take_step
from jaxneuro.optimize.watching import ask_to_stop
from jaxneuro.problems import Method, Problem, Search


class Goal(Module):
    """As given to `minimize`. In a box the runs themselves stop; elsewhere, their polish."""

    start: Array | None = None
    target: Scalar | None = None
    until_converged: bool = eqx.field(default=False, static=True)
    watcher: Int[Array, ""] | None = None
    stops_runs: bool = eqx.field(default=False, static=True)

    def run(
        self, search: Search, state: PyTree, steps: int, key: PRNGKeyArray, history: bool
    ) -> tuple[PyTree, Array, PyTree, Array]:
        """The last state, the status, any history, and the steps taken."""
        record = history and (lambda watched: search.level(watched.state))
        start = _Watched(state, jnp.asarray(False))
        run = run_steps(_Until(search, self), start, steps, key=key, record=record)
        return run.state.state, run.status, run.trace, run.steps


class _Watched(NamedTuple):
    state: PyTree
    is_stopped: Bool[Array, ""]


class _Until(System):
    search: Search
    goal: Goal
    costly_step = True

    def step(self, watched: _Watched, step_number: StepNumber, key: PRNGKeyArray) -> _Watched:
        search, goal = self.search, self.goal
        state = take_step(search, watched.state, step_number, key)
        stops = jnp.logical_or(search.done(state), goal.until_converged and search.converged(state))
        if goal.target is not None:
            level = search.level(state)
            stops |= level <= jnp.asarray(goal.target, level.dtype)
        if goal.watcher is not None:
            stops |= ask_to_stop(goal.watcher, search, state, step_number + 1)
        return _Watched(state, stops)

    def done(self, watched: _Watched) -> Bool[Array, ""]:
        return watched.is_stopped

    def diverged(self, watched: _Watched) -> Bool[Array, ""]:
        return self.search.diverged(watched.state)


class Given(Method):
    """Hands a solution to the polish."""

    x: Array

    def system(self, problem: Problem, steps: int | None = None) -> Search:
        return _Staying(problem, self.x)

    def default_steps(self, problem: Problem) -> int:
        return 0

    def default_restarts(self, problem: Problem) -> int:
        return 2


class _Staying(Search):
    problem: Problem
    x: Array

    def init(self, key: PRNGKeyArray) -> Array:
        return jnp.asarray(self.x)

    def step(self, x: Array) -> Array:
        return x

    def answer(self, x: Array) -> tuple[Array, Float[Array, ""], Bool[Array, ""]]:
        return x, self.level(x), self.level(x) < jnp.inf

    def level(self, x: Array) -> Float[Array, ""]:
        return self.problem.value(x).astype(self.problem.dtype)
