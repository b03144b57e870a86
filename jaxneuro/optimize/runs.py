"""A chunk of a method's runs, as they end and after repair and polish."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import Scalar, cast, select
from jaxneuro.core.checks import LARGEST_COUNT
from jaxneuro.core.control_flow import each
from jaxneuro.core.draws import fold_in
from jaxneuro.core.driver import run_steps
from jaxneuro.core.isolation import isolated_batch
from jaxneuro.core.module import Module
from jaxneuro.core.numerics import argmin
from jaxneuro.core.result import Result, Status, status_where
from jaxneuro.core.system import System
from jaxneuro.optimize.goals import Goal
from jaxneuro.problems import Method, Problem, Quadratic, Search

FEWEST_LANES = 8
"""Fewer runs than this along the last axis would leave the CPU's vectors half empty."""


class Trials(Result):
    """The outcome of `trials`, one row for each run.

    Attributes:
        x: The solution that the run spells, unrepaired.
        value: Its objective; infinite where it is not valid.
        valid: Whether it is a solution at all (for a tour, a permutation).
        state: The method's last state, which gradients flow through.
        history: If asked for, a swarm's best value or a network's energy after each step.
        steps: The steps that the run took.
        evaluations: Its evaluations of the objective or the gradient, counted up to 2³¹ - 1.
    """

    x: Array
    value: Float[Array, " runs"]
    valid: Bool[Array, " runs"]
    state: PyTree
    history: Float[Array, "runs steps"] | None
    steps: Int[Array, " runs"]
    evaluations: Int[Array, " runs"]


class Solution(Result):
    """The outcome of `minimize`.

    Attributes:
        x: The best solution found. It has the form of `x0`. If it breaks a constraint, or is a
            tour with an infinite edge, `ok` is false.
        value: Its objective.
        unpolished: The best value that the method reached by itself, before any polish.
        repaired: Whether the winning run's own output was no solution, and had to be made one.
        history: If asked for, the winning run's best value or energy after each step.
        steps: The steps that the winning run took before its polish.
        evaluations: Those of all runs and their polish, counted up to 2³¹ - 1.
    """

    x: Array
    value: Float[Array, ""]
    unpolished: Float[Array, ""]
    repaired: Bool[Array, ""]
    history: Float[Array, " steps"] | None
    steps: Int[Array, ""]
    evaluations: Int[Array, ""]


class Runs(Module):
    """Run `k` depends on the key and `k` alone."""

    problem: Problem
    method: Method
    key: PRNGKeyArray
    steps: int
    history: bool
    goal: Goal = eqx.field(default_factory=Goal)

    @property
    def search(self) -> Search:
        dtype = self.problem.dtype
        return cast(self.method, dtype).system(cast(self.problem, dtype), self.steps)

    def trials(self, indices: Int[Array, " runs"]) -> Trials:
        """These runs, as they end."""
        return isolated_batch(self._run, indices)

    def solutions(self, indices: Int[Array, " runs"], polishing: int) -> tuple[Solution, Array]:
        """These runs, repaired and polished; and their solutions before the polish."""
        runs, problem = self.trials(indices), cast(self.problem, self.problem.dtype)
        rough, unpolished = each(self.search.repair, runs.state)
        x, value, count = rough, unpolished, runs.evaluations
        if (start := self.goal.start) is not None:
            given = jnp.broadcast_to(start.astype(x.dtype), x.shape)
            worth = jnp.broadcast_to(problem.value(given[0]).astype(value.dtype), value.shape)
            x, value = select(worth <= value, (given, worth), (x, value))
        if polishing:
            polish_key = fold_in(self.key, LARGEST_COUNT)  # a number that no run has
            keys = each(lambda index: fold_in(polish_key, index), indices)
            polish = (Problem if problem.has_its_own_search else type(problem)).polish
            target = [] if self.goal.target is None else [self.goal.target]
            found, its_value, steps = polish(problem, x, polishing, keys, *target)
            its_value, count = its_value.astype(value.dtype), total(jnp.stack([count, steps]))
            x, value = select(its_value <= value, (found, its_value), (x, value))
        status = jnp.where(runs.ok & ~(value < jnp.inf), np.int32(Status.UNCONVERGED), runs.status)
        notes = ~runs.valid, runs.history, runs.steps, count
        return Solution(x, value, unpolished, *notes, status=status), rough

    def _run(self, indices: Int[Array, " runs"]) -> Trials:
        search = self.search

        def start(index: Array) -> tuple[PyTree, PRNGKeyArray]:
            start_key, step_key = jax.random.split(fold_in(self.key, index))
            return search.init(start_key), step_key

        def finish(state: PyTree, key: PRNGKeyArray) -> tuple[PyTree, Array, PyTree, Array]:
            if self.goal.stops_runs:
                return self.goal.run(search, state, self.steps, key, self.history)
            run = run_steps(
                search, state, self.steps, key=key, record=self.history and search.level
            )
            return run.state, run.status, run.trace, run.steps

        states, keys = each(start, indices)
        if (
            search.takes_lanes
            and len(indices) >= FEWEST_LANES
            and not (self.history or self.goal.stops_runs)
        ):
            lanes = jax.tree.map(lambda x: jnp.moveaxis(x, 0, -1), states)
            lanes = run_steps(_Lanes(search), lanes, self.steps).state
            states = jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), lanes)
            status, history = status_where(~jax.vmap(search.diverged)(states)), None
            steps = jnp.full(len(indices), self.steps, jnp.int32)
        else:
            states, status, history, steps = each(finish, states, keys)
            # Only a run that stops saves any work; one that diverges is stepped to the end.
            steps = jnp.where(status == Status.STOPPED.value, steps, self.steps)
        x, value, valid = each(search.answer, states)
        status = jnp.maximum(status, status_where((value < jnp.inf) | ~valid))
        valid &= Result(status=status).ok
        each_step, at_the_end = self.method.evaluations(self.problem)
        countable = steps <= (LARGEST_COUNT - at_the_end) // max(each_step, 1)
        counts = steps, jnp.where(countable, each_step * steps + at_the_end, LARGEST_COUNT)
        value = jnp.where(valid, value, jnp.inf)
        return Trials(x, value, valid, states, history, *counts, status=status)


class _Lanes(System):
    """Many runs along the last axis, where the CPU vectorises best; `vmap` puts them first."""

    search: Search

    def step(self, state: PyTree) -> PyTree:
        return self.search.step(state)

    def diverged(self, state: PyTree) -> Bool[Array, ""]:
        return jnp.asarray(False)  # a lost lane stays lost, so each is judged at the end


def with_optimum(problem: Problem, found: Solution) -> Solution:
    """Every run, polished to the end by trying every solution."""
    x = problem.optimum()
    values = jnp.full_like(found.value, problem.value(x).astype(found.value.dtype))
    count = found.evaluations.at[0].add(problem.solutions_to_try or 0)
    return dataclasses.replace(
        found,
        x=jnp.broadcast_to(x, found.x.shape),
        value=values,
        evaluations=count,
        status=status_where(values < jnp.inf, Status.UNCONVERGED),
    )


def with_crossing(
    problem: Quadratic, found: Solution, steps: int, key: PRNGKeyArray, target: Scalar | None
) -> Solution:
    """The best run takes over the best parts of the others."""
    keys = jax.vmap(fold_in, (None, 0))(
        fold_in(key, LARGEST_COUNT - 1), jnp.arange(len(found.x), dtype=jnp.int32)
    )
    x, value, taken = problem.crossed(found.x, steps, keys, target)
    best = argmin(found.value)
    values = found.value.at[best].set(value.astype(found.value.dtype))
    count = total(jnp.stack([found.evaluations, taken]))
    return dataclasses.replace(found, x=found.x.at[best].set(x), value=values, evaluations=count)


def best_of(found: Solution) -> Solution:
    """The lowest value among the runs that did not fail; of equals, one that needed no repair."""
    best = jnp.lexsort((found.repaired, jax.lax.stop_gradient(found.value), ~found.ok))[0]
    winner = jax.tree.map(lambda x: x[best], found)
    unpolished = jnp.where(found.ok, found.unpolished, winner.unpolished).min()
    return dataclasses.replace(winner, unpolished=unpolished, evaluations=total(found.evaluations))


def total(counts: Int[Array, "terms *rest"]) -> Int[Array, "*rest"]:
    """The sum along the first axis, or the largest int32 if it is beyond that."""
    countable = counts.astype(jnp.float32).sum(axis=0) < 0.999 * LARGEST_COUNT
    return jnp.where(countable, counts.sum(axis=0, dtype=jnp.int32), LARGEST_COUNT)
