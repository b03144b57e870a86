"""Independent runs of a method on a problem."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import cast, is_traced, on_device
from jaxneuro.core.checks import require_count, require_key
from jaxneuro.core.chunks import compute
from jaxneuro.core.draws import batchable
from jaxneuro.core.driver import drive
from jaxneuro.core.guards import guarded
from jaxneuro.core.isolation import isolated_batch
from jaxneuro.core.jobs import Job, each
from jaxneuro.core.precision import exactly
from jaxneuro.core.result import Result, status_where
from jaxneuro.core.system import System
from jaxneuro.problems import Method, Problem, Search

# Fewer runs than this along the last axis would leave the CPU's vectors half empty.
_FEWEST_LANES = 8


class Trials(Result):
    """The outcome of `trials`, one row for each run.

    Attributes:
        x: The solution that the run spells, unrepaired.
        value: Its objective; infinite where it is not valid.
        valid: Whether it is a solution at all (for a tour, a permutation).
        state: The method's last state, which gradients flow through.
        history: If asked for, a swarm's best value or a network's energy after each step.
    """

    x: Array
    value: Float[Array, " runs"]
    valid: Bool[Array, " runs"]
    state: PyTree
    history: Float[Array, "runs steps"] | None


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
        method: How.
        key: The source of all randomness.
        runs: The number of runs.
        steps: Steps to a run; by default, the method's choice.
        history: Also record each run's progress.
        chunk_size: Runs computed together; by default, as many as suit the cache.
        progress: Show a progress bar.
    """
    require_key(key)
    require_method(problem, method)
    steps = require_count("steps", method.default_steps(problem) if steps is None else steps)
    runs = require_count("runs", runs, 1)
    chunk_size = chunk_size if chunk_size is not None else alone_if(method.branches)

    def all_runs(problem: Problem, method: Method) -> Trials:
        job = Runs(problem, method, key, steps, history)
        return compute(
            job, runs, chunk_size=chunk_size, progress=progress, remedy="ask for fewer runs"
        )

    result = searching(all_runs, problem, method)
    if not problem.needs_float64:
        return result
    value = exactly(True, jnp.where, result.valid, problem.value(result.x), jnp.inf)
    return eqx.tree_at(lambda r: r.value, result, value)


def searching(search: Callable[[Problem, Method], Any], problem: Problem, method: Method) -> Any:
    """`search(problem, method)`, in float64 if they need it."""
    if not method.works_in_float64(problem):
        return search(*on_device(guarded((problem.for_float32(), method))))
    if is_traced(problem):
        problem.require_digits()
    return exactly(True, search, problem, method)


def alone_if(branches: bool) -> int | None:
    """The chunk size for runs that branch: on the CPU, one at a time is quicker than a batch."""
    return 1 if branches and jax.default_backend() == "cpu" else None


def require_method(problem: Problem, method: Method) -> None:
    """Refuse arguments of the wrong kind, before anything is compiled."""
    if not isinstance(problem, Problem):
        raise ValueError(
            f"problem must come from jaxneuro.problems, not be a {type(problem).__name__}: "
            "call it, as in ten_cities(), or wrap your own in Box(fn, lower, upper) or external."
        )
    if not isinstance(method, Method):
        raise ValueError(f"method must be one such as Euler() or PSO(), not {method!r}.")


class Runs(Job):
    """Run `k` of a method, for each `k`."""

    problem: Problem
    method: Method
    key: PRNGKeyArray = eqx.field(converter=batchable)
    steps: int
    history: bool

    def one(self, index: Int[Array, ""]) -> Any:
        return jax.tree.map(lambda x: x[0], self.many(index[None]))

    def many(self, indices: Int[Array, " runs"]) -> Any:
        return isolated_batch(self._run, indices)

    @property
    def lanes(self) -> int:
        return 4 * _FEWEST_LANES if self.problem.takes_lanes else 1

    @property
    def search(self) -> Search:
        dtype = self.problem.dtype
        return cast(self.method, dtype).system(cast(self.problem, dtype), self.steps)

    def _run(self, indices: Int[Array, " runs"]) -> Trials:
        search = self.search

        def start(index: Array) -> tuple[PyTree, PRNGKeyArray]:
            start_key, step_key = jax.random.split(jax.random.fold_in(self.key, index))
            return search.init(start_key), step_key

        def finish(state: PyTree, key: PRNGKeyArray) -> tuple[PyTree, Array, Any]:
            run = drive(search, state, self.steps, key=key, record=self.history and search.level)
            return run.state, run.status, run.trace

        states, keys = jax.vmap(start)(indices)
        if search.takes_lanes and len(indices) >= _FEWEST_LANES and not self.history:
            lanes = jax.tree.map(lambda x: jnp.moveaxis(x, 0, -1), states)
            lanes = drive(_Lanes(search), lanes, self.steps).state
            states = jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), lanes)
            status, history = status_where(~jax.vmap(search.diverged)(states)), None
        else:
            states, status, history = each(finish, states, keys)
        x, value, valid = jax.vmap(search.answer)(states)
        status = jnp.maximum(status, status_where((value < jnp.inf) | ~valid))
        valid &= Result(status=status).ok
        return Trials(x, jnp.where(valid, value, jnp.inf), valid, states, history, status=status)


class _Lanes(System):
    """Many runs along the last axis, where the CPU vectorises best; `vmap` puts them first."""

    search: Search

    def step(self, state: PyTree) -> PyTree:
        return self.search.step(state)

    def diverged(self, state: PyTree) -> Bool[Array, ""]:
        return jnp.asarray(False)  # a lost lane stays lost, so each is judged at the end
