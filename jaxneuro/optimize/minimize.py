"""The best answer that a method can find."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxneuro.core.arrays import cast
from jaxneuro.core.checks import LARGEST_COUNT, require_count, require_key
from jaxneuro.core.chunks import compute
from jaxneuro.core.precision import exactly
from jaxneuro.core.result import Result, Status
from jaxneuro.optimize.defaults import default_method, is_enumerated, polish_steps, polisher
from jaxneuro.optimize.enumeration import lowest_bits
from jaxneuro.optimize.trials import Runs, alone_if, require_method, searching
from jaxneuro.problems import TSP, Box, Method, Problem, Quadratic


class Solution(Result):
    """The outcome of `minimize`.

    Attributes:
        x: The best solution found. For a tour it names each city once; if it cannot avoid an
            infinite edge, `ok` is false.
        value: Its objective.
        unpolished: The best value that the method reached by itself, before any polish.
        repaired: Whether the winning run's own output was no solution, and had to be made one.
        history: If asked for, the winning run's best value or energy after each step.
    """

    x: Array
    value: Float[Array, ""]
    unpolished: Float[Array, ""]
    repaired: Bool[Array, ""]
    history: Float[Array, " steps"] | None


def minimize(
    problem: Problem,
    method: Method | None = None,
    *,
    key: PRNGKeyArray,
    steps: int | None = None,
    restarts: int | None = None,
    max_evaluations: int | None = None,
    polish: bool | int | None = None,
    history: bool = False,
    progress: bool = False,
) -> Solution:
    """Return the best of several runs of a method.

    Args:
        problem: What to minimise.
        method: How; by default `swarm.CMA` in a box, `hopfield.MeanField` for a tour, and
            `hopfield.Momentum` for a quadratic problem.
        key: The source of all randomness.
        steps: Steps to a run; by default, the method's choice or all that the budget allows.
        restarts: Independent runs. With `steps` the same, more are never worse.
        max_evaluations: The most evaluations of the objective, over all runs and the polish.
        polish: Finish each run with a local search, of so many steps if it is a number. It is
            on by default, except in a box, where it needs a gradient. Up to 22 bits, the
            polish tries every solution, so the answer is exact.
        history: Also record the winning run's progress.
        progress: Show a progress bar.

    Example:
        >>> from jaxneuro.problems import six_hump_camel
        >>> round(float(minimize(six_hump_camel(), key=jax.random.key(0)).value), 4)
        -1.0316
    """
    require_key(key)
    method = default_method(problem) if method is None else method
    require_method(problem, method)
    restarts = method.default_restarts(problem) if restarts is None else restarts
    restarts = require_count("restarts", restarts, 1)
    enumerates = max_evaluations is None and is_enumerated(problem, polish)
    polishing = 0 if enumerates else polish_steps(problem, polish)
    if max_evaluations is not None:
        share = require_count("max_evaluations", max_evaluations) // restarts
        polishing = min(polishing, share // 4)
        per_step, last = method.evaluations(problem)
        affordable = (share - polishing - last) // per_step
        if affordable < 1:
            raise ValueError(
                f"max_evaluations is {max_evaluations}, too few for {restarts} run(s) at "
                f"{per_step} a step: raise it, or use fewer restarts or particles."
            )
        steps = affordable if steps is None else min(steps, affordable)
    steps = require_count("steps", method.default_steps(problem) if steps is None else steps)

    def all_runs(problem: Problem, method: Method) -> Any:
        job = _Restarts(problem, method, key, steps, history, polishing)
        alone = alone_if(method.branches or (polishing > 0 and isinstance(problem, TSP)))
        found, rough = compute(
            job, restarts, chunk_size=alone, progress=progress, remedy="ask for fewer restarts"
        )
        return _with_optimum(problem, found) if enumerates else found, rough

    found, rough = searching(all_runs, problem, method)
    if problem.needs_float64:
        values = problem.value(found.x), problem.value(rough)
        found = eqx.tree_at(lambda s: (s.value, s.unpolished), found, values)
    best = exactly(problem.needs_float64 or method.works_in_float64(problem), _best, found)
    if max_evaluations is None and isinstance(problem, Box) and problem.drowns(best.value):
        return exactly(True, lambda *pair: _best(all_runs(*pair)[0]), problem, method)
    return best


class _Restarts(Runs):
    polishing: int

    def many(self, indices: Int[Array, " runs"]) -> tuple[Solution, Array]:
        runs, problem = super().many(indices), cast(self.problem, self.problem.dtype)
        rough, unpolished = jax.vmap(self.search.repair)(runs.state)
        x, value = rough, unpolished
        if self.polishing:
            polish_key = jax.random.fold_in(self.key, LARGEST_COUNT)  # a number that no run has
            keys = jax.vmap(jax.random.fold_in, (None, 0))(polish_key, indices)
            x, value = polisher(problem)(problem, rough, unpolished, self.polishing, keys)
        status = jnp.where(runs.ok & ~(value < jnp.inf), np.int32(Status.UNCONVERGED), runs.status)
        return Solution(x, value, unpolished, ~runs.valid, runs.history, status=status), rough


@jax.jit
def _with_optimum(problem: Quadratic, found: Solution) -> Solution:
    """Every run, polished to the end."""
    x = jnp.broadcast_to(lowest_bits(problem), found.x.shape)
    value = problem.value(x).astype(found.value.dtype)
    return eqx.tree_at(lambda s: (s.x, s.value), found, (x, value))


@jax.jit
def _best(found: Solution) -> Solution:
    """The lowest value among the runs that did not fail; of equals, one that needed no repair."""
    best = jnp.lexsort((found.repaired, jax.lax.stop_gradient(found.value), ~found.ok))[0]
    winner = jax.tree.map(lambda x: x[best], found)
    unpolished = jnp.where(found.ok, found.unpolished, winner.unpolished).min()
    return eqx.tree_at(lambda s: s.unpolished, winner, unpolished)
