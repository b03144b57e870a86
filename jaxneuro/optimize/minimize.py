"""The best answer that a method can find."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxneuro.core.checks import require_count
from jaxneuro.core.chunks import compute
from jaxneuro.core.result import Result
from jaxneuro.hopfield import Euler
from jaxneuro.optimize.trials import Runs
from jaxneuro.problems import Method, Problem
from jaxneuro.problems.problem import exactly


class Solution(Result):
    """The outcome of `minimize`.

    Attributes:
        x: The best solution found. For a tour it is always a valid one.
        value: Its objective.
        repaired: Whether the network's own output was no solution, and had to be made one.
    """

    x: Array
    value: Float[Array, ""]
    repaired: Bool[Array, ""]


def minimize(
    problem: Problem,
    method: Method | None = None,
    *,
    key: PRNGKeyArray,
    steps: int | None = None,
    restarts: int = 16,
    progress: bool = False,
) -> Solution:
    """Return the best of several runs."""
    method = Euler() if method is None else method
    steps = require_count("steps", method.default_steps(problem) if steps is None else steps)
    restarts = require_count("restarts", restarts, 1)
    job = _Restarts(problem, method, key, steps)
    found = compute(job, restarts, progress=progress, remedy="ask for fewer restarts")
    if problem.needs_float64:
        found = eqx.tree_at(lambda s: s.value, found, problem.value(found.x))
    return exactly(problem.needs_float64, _best, found)


class _Restarts(Runs):
    def many(self, indices: Int[Array, " runs"]) -> Solution:
        runs = super().many(indices)
        x = jax.vmap(self.search.repair)(runs.state)
        value = jax.vmap(self.problem.value)(x).astype(self.problem.dtype)
        return Solution(x, value, ~runs.valid, status=runs.status)


@jax.jit
def _best(found: Solution) -> Solution:
    """The lowest value among the runs that did not fail; of equals, one that needed no repair."""
    best = jnp.lexsort((found.repaired, found.value, ~found.ok))[0]
    return jax.tree.map(lambda x: x[best], found)
