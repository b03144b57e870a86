"""Each kind of problem as arrays of costs, and a solver that is sized for a training loop."""

import abc
import functools
import itertools
import math
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxneuro.core.numerics import argmin
from jaxneuro.problems import TSP, Assignment, Constrained, Problem, Quadratic
from jaxneuro.problems.distances import is_symmetric
from jaxneuro.problems.kinds import by_kind

_MOST_BITS, _MOST_ORDERS = 16, 720  # that are quicker to try than to search


class Costs(eqx.Module):
    """A problem, seen as the arrays that a model predicts."""

    problem: Any

    @property
    @abc.abstractmethod
    def arrays(self) -> list[Array]: ...

    @abc.abstractmethod
    def problem_with(self, arrays: list[Array]) -> Costs:
        """The same with other costs."""

    @abc.abstractmethod
    def of(self, x: Array) -> Float[Array, ""]:
        """A solution's cost."""

    @abc.abstractmethod
    def spelt(self, x: Array) -> Array:
        """A solution as the zeros and ones of a network's outputs."""

    @abc.abstractmethod
    def first(self) -> Array:
        """Some solution to start from."""

    @abc.abstractmethod
    def by_enumeration(self) -> Array | None:
        """The best solution, if there are few."""

    @property
    @abc.abstractmethod
    def steps(self) -> int:
        """Those of a brief local search."""

    def noisy(self, arrays: list[Array]) -> Costs:
        """`problem_with`, for these costs with noise on each entry."""
        return self.problem_with(arrays)

    def squares(self) -> list[Array]:
        """The square of each array's scale."""
        return [jnp.var(x) for x in self.arrays]


class _OfBits(Costs):
    @property
    def objective(self) -> Quadratic:
        return getattr(self.problem, "objective", self.problem)

    @property
    def arrays(self) -> list[Array]:
        own = self.objective
        weights = own.couple(jnp.eye(own.neurons[0], dtype=own.dtype))
        linear = jnp.diagonal(weights) / 2
        return [weights - 2 * jnp.diag(linear), own.bias + linear]

    def problem_with(self, arrays: list[Array]) -> Costs:
        weights = (arrays[0] + arrays[0].T) / 2
        own = Quadratic(weights - jnp.diag(jnp.diagonal(weights)), arrays[1])
        return _OfBits(
            own if self.problem is self.objective else self.problem.changed(objective=own)
        )

    def of(self, x: Array) -> Float[Array, ""]:
        return self.objective.energy(self.spelt(x))

    def spelt(self, x: Array) -> Array:
        return x.astype(self.problem.dtype)

    def first(self) -> Array:
        return jnp.zeros(self.problem.neurons, jnp.int32)

    def by_enumeration(self) -> Array | None:
        return self.problem.optimum() if self.problem.neurons[0] <= _MOST_BITS else None

    @property
    def steps(self) -> int:
        return 100 if self.problem is self.objective else 20 * self.problem.neurons[0]

    def squares(self) -> list[Array]:
        weights, bias = self.arrays
        couplings = jnp.mean(weights**2)
        return [couplings + 1e-6 * jnp.mean(bias**2), jnp.mean(bias**2) + couplings]


class _OfATour(Costs):
    @property
    def arrays(self) -> list[Array]:
        return [self.problem.capped(self.problem.cities)]

    def problem_with(self, arrays: list[Array]) -> Costs:
        own, distances = self.problem, arrays[0]
        return _OfATour(
            own.changed(
                distances=_shifted(distances), ceiling=None, symmetric=None, needs_float64=False
            )
        )

    def noisy(self, arrays: list[Array]) -> Costs:
        both_ways = (arrays[0] + arrays[0].T) / 2
        return self.problem_with(
            [jnp.where(is_symmetric(self.problem.distances), both_ways, arrays[0])]
        )

    def of(self, x: Array) -> Float[Array, ""]:
        return self.arrays[0][x, jnp.roll(x, -1, axis=-1)].sum(axis=-1)

    def spelt(self, x: Array) -> Array:
        distances = self.problem.distances
        edges = jnp.zeros_like(distances).at[x, jnp.roll(x, -1)].set(1)
        return jnp.where(is_symmetric(distances), (edges + edges.T) / 2, edges)

    def first(self) -> Array:
        return jnp.arange(self.problem.cities, dtype=jnp.int32)

    def by_enumeration(self) -> Array | None:
        rest = _orders(self.problem.cities - 1)
        return None if rest is None else _best(self, np.pad(rest + 1, ((0, 0), (1, 0))))

    @property
    def steps(self) -> int:
        return self.problem.cities

    def squares(self) -> list[Array]:
        usual = self.problem.capped()
        return [jnp.var(usual, where=~jnp.eye(len(usual), dtype=bool))]


class _OfAnAssignment(Costs):
    @property
    def arrays(self) -> list[Array]:
        return [self.problem.A, self.problem.B, self.problem.costs]

    def problem_with(self, arrays: list[Array]) -> Costs:
        named = dict(zip(("A", "B", "costs"), arrays, strict=True))
        return _OfAnAssignment(self.problem.changed(needs_float64=False, **named))

    def of(self, x: Array) -> Float[Array, ""]:
        return self.problem.rough_value(x)

    def spelt(self, x: Array) -> Array:
        return jnp.eye(len(x), dtype=self.problem.dtype)[x]

    def first(self) -> Array:
        return jnp.arange(len(self.problem.A), dtype=jnp.int32)

    def by_enumeration(self) -> Array | None:
        orders = _orders(len(self.problem.A))
        return None if orders is None else _best(self, orders)

    @property
    def steps(self) -> int:
        return 40 * len(self.problem.A)

    def squares(self) -> list[Array]:
        A, B, costs = map(jnp.var, self.arrays)
        return [A + 1e-12 * costs, B + 1e-12 * costs, costs + A * B]


def costs_of(problem: Problem) -> Costs:
    """Refuses a problem of any other kind."""
    kinds = {Quadratic: _OfBits, Constrained: _OfBits, TSP: _OfATour, Assignment: _OfAnAssignment}
    return by_kind(problem, kinds, "This layer", "in a box, differentiate minimize itself")(problem)  # type: ignore[abstract]


def quickly_solved(costs: Costs, key: PRNGKeyArray, start: Array | None = None) -> Array:
    """The best solution of a small problem; of a larger, the end of a brief local search."""
    costs = lax.stop_gradient(costs)
    if (best := costs.by_enumeration()) is not None:
        return best
    return costs.problem.local_search(costs.first() if start is None else start, costs.steps, key)


@functools.cache
def _orders(count: int) -> np.ndarray | None:
    if math.factorial(min(count, 10)) > _MOST_ORDERS:
        return None
    return np.array(list(itertools.permutations(range(count))), np.int32)


def _best(costs: Costs, candidates: np.ndarray) -> Array:
    return jnp.asarray(candidates)[argmin(costs.of(jnp.asarray(candidates)))]


def _shifted(distances: Array) -> Array:
    """With no edge below 0, which changes no tour's rank."""
    return distances - jnp.minimum(distances.min(), 0)
