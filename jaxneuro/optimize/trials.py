"""Independent runs of a method on a problem."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import is_traced
from jaxneuro.core.checks import require_count, require_key
from jaxneuro.core.draws import batchable
from jaxneuro.execution import Job, Layout, run_batch, run_in_precision
from jaxneuro.optimize.runs import FEWEST_LANES, Runs, Trials
from jaxneuro.problems import Method, Problem
from jaxneuro.problems.kinds import by_kind


def trials(
    problem: Problem,
    method: Method,
    *,
    key: PRNGKeyArray,
    runs: int = 100,
    steps: int | None = None,
    history: bool = False,
    chunk_size: int | None = None,
    progress: bool = False,
) -> Trials:
    """Run a method from random starts and report each run as it ended.

    Run `k` depends on `key` and `k` alone, so asking for more runs only adds to the list.

    Args:
        problem: What to minimise.
        method: The solver, such as `Euler()` or `PSO()`.
        key: The source of all randomness.
        runs: The number of runs.
        steps: Steps to a run; by default, the method's choice.
        history: Also record each run's progress.
        chunk_size: Runs computed together; by default, as many as suit the cache.
        progress: Show a progress bar.

    Returns:
        `Trials`, with a row for each run.

    Example:
        >>> runs = jn.trials(jn.problems.sphere(2), jn.swarm.PSO(10), key=key, runs=3, steps=5)
        >>> runs.x.shape, runs.evaluations.tolist()
        ((3, 2), [50, 50, 50])
    """
    require_key(key)
    require_problem(problem)
    require_method(method)
    steps = require_count("steps", method.default_steps(problem) if steps is None else steps)
    runs = require_count("runs", runs, 1)

    def all_runs(problem: Problem, method: Method) -> Trials:
        job = RunsJob(Runs(problem, method, batchable(key), steps, history))
        return run_batch(
            job, runs, chunk_size=chunk_size, progress=progress, remedy="ask for fewer runs"
        )

    result = in_their_precision(all_runs, problem, method)
    if not problem.needs_float64:
        return result
    value = run_in_precision(lambda x: jnp.where(result.valid, x, jnp.inf), problem.value(result.x))
    return dataclasses.replace(result, value=value)


def in_their_precision[Outcome](
    search: Callable[[Problem, Method], Outcome], problem: Problem, method: Method
) -> Outcome:
    """`search(problem, method)`, in float64 if they need it."""
    problem.require_plain()
    with problem.watched():
        if not method.works_in_float64(problem):
            return search(problem.unlabelled().for_float32(), method)
        if is_traced(problem):
            problem.require_digits()
        return run_in_precision(search, problem.unlabelled(), method)


def require_problem(problem: Problem) -> None:
    """Refuse anything else, before anything is compiled."""
    remedy = (
        "take one from jaxneuro.problems and call it, as in ten_cities(), or wrap your own "
        "function in Box(fn, lower, upper) or external"
    )
    by_kind(problem, {Problem: None}, "problem", remedy)


def require_method(method: Method) -> None:
    """Refuse anything else, before anything is compiled."""
    if not isinstance(method, Method):
        raise ValueError(f"method must be one such as Euler() or PSO(), not {method!r}.")


class RunsJob(Job):
    """Each run as it ends or, if there are steps for `polishing`, as a solution."""

    runs: Runs
    polishing: int | None = None

    def one(self, index: Int[Array, ""]) -> PyTree:
        return jax.tree.map(lambda x: x[0], self.many(index[None]))

    def many(self, indices: Int[Array, " runs"]) -> PyTree:
        if self.polishing is None:
            return self.runs.trials(indices)
        return self.runs.solutions(indices, self.polishing)

    @property
    def layout(self) -> Layout:
        problem = self.runs.problem
        branches = self.runs.method.branches or (bool(self.polishing) and problem.polish_branches)
        return Layout(4 * FEWEST_LANES if problem.takes_lanes else 1, branches)
