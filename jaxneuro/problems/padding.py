"""Problems rounded up to a few sizes, with the same optimum, so that near sizes share a program."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxneuro.core.arrays import Scalar, is_traced, rounded_size
from jaxneuro.problems.distances import is_symmetric
from jaxneuro.problems.metrics import Metric, Table
from jaxneuro.problems.problem import Problem
from jaxneuro.problems.quadratic import Quadratic
from jaxneuro.problems.sparse import SparseMatrix
from jaxneuro.problems.tsp import TSP

# Below these, sizes are few; above, the search takes longer than compiling it.
_BITS, _CITIES = range(33, 3073), range(48, 1023)


def padded(problem: Problem) -> Problem:
    """A problem to search in its place; or itself. A class of the user's is left as it is."""
    if type(problem) is Quadratic and problem.neurons[0] in _BITS:
        return _with_idle_bits(problem, rounded_size(problem.neurons[0]))
    if type(problem) is TSP and problem.cities in _CITIES:
        return _Chained.of(problem, rounded_size(problem.cities + 2))
    return problem


def unpadded(problem: Problem, x: Array) -> Array:
    """The problem's own solution, from one of `padded(problem)`."""
    xp, size = jnp if is_traced(x) else np, problem.neurons[0]  # type: ignore[attr-defined]
    x = xp.asarray(x)
    if isinstance(problem, TSP):
        x = x[xp.argsort(x >= size, stable=True)]
    return x[:size] if is_traced(x) else jax.device_put(x[:size])


def _with_idle_bits(problem: Quadratic, size: int) -> Quadratic:
    weights, more = problem.weights, (0, size - problem.neurons[0])
    xp = jnp if is_traced(problem) else np
    weights = weights.padded(size) if isinstance(weights, SparseMatrix) else xp.pad(weights, more)
    return problem.changed(weights=weights, bias=xp.pad(problem.bias, more), labels=None)


class _Chained(TSP):
    """City 0 is drawn out into a chain of no length, which can be entered only at its two ends."""

    real: Int[Array, ""]  # the cities before the chain
    barrier: Scalar  # what the local search takes a forbidden edge for

    @classmethod
    def of(cls, problem: TSP, size: int) -> _Chained:
        xp, n = jnp if is_traced(problem) else np, problem.cities
        source = np.where(np.arange(size) < n, np.arange(size), 0)
        chain, middle = np.r_[0, n:size], slice(n, size - 1)
        shut, free = np.zeros((size, size), bool), np.eye(size, dtype=bool)
        shut[middle] = shut[:, middle] = shut[0, -1] = shut[-1, 0] = True
        free[chain[:-1], chain[1:]] = free[chain[1:], chain[:-1]] = True
        distances = xp.asarray(problem.distances)[source][:, source]
        ceiling = problem.ceiling
        if ceiling is None:
            ceiling = xp.where(distances.any(), 2 * abs(distances).max(), 1)
        own = object.__new__(cls)
        vars(own).update(
            vars(problem),
            distances=xp.where(free, 0, xp.where(shut, np.inf, distances)),
            ceiling=xp.asarray(ceiling),
            barrier=xp.where(distances.max() > ceiling, size * ceiling, 2 * ceiling),
            real=np.asarray(n, np.int32),
            coordinates=None,
            labels=None,
        )
        return own

    def capped(self, times: float = 1) -> Array:
        """A network sees the chain run one way only, so that it has nothing to decide there."""
        city = jnp.arange(self.cities, dtype=jnp.int32)
        leads_on = (city == 0) | ((city >= self.real) & (city < self.cities - 1))
        following = jnp.where(leads_on, jnp.maximum(city + 1, self.real), city)
        decided = leads_on[:, None] | (city >= self.real)[None]
        shut = decided & (city[None] != following[:, None]) & (city[None] != city[:, None])
        return jnp.minimum(jnp.where(shut, jnp.inf, self.distances), times * self.ceiling)  # type: ignore[operator]

    def metric(self) -> tuple[Metric, bool | Bool[Array, ""]]:
        distances = jnp.minimum(self.distances, self.barrier).astype(self.dtype)
        symmetric = is_symmetric(distances) if self.symmetric is None else self.symmetric
        return Table(distances), symmetric
