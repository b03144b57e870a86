"""Distances between cities, as a local search reads them: one at a time."""

import abc
from collections.abc import Callable

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxneuro.core.kernels import read
from jaxneuro.core.numerics import safe_sqrt

ROUNDINGS: dict[str | None, Callable] = {
    None: lambda xp, length: length,
    "nearest": lambda xp, length: xp.floor(length + 0.5),
    "up": lambda xp, length: xp.ceil(length),
}
"""Of a length in NumPy or in JAX, as TSPLIB has them."""

_RANKS = 1, 2, 3, 4, 5, 6, 7, 10, 14, 20, 28, 40, 56, 80, 112


def neighbour_ranks(cities: int) -> list[int]:
    """Which of its nearest others a city may be joined to. The later ones lead out of a cluster."""
    return [rank for rank in _RANKS if rank < cities]


class Metric(eqx.Module):
    """The lengths of a tour's edges."""

    @property
    @abc.abstractmethod
    def cities(self) -> int:
        """The number of cities."""

    @abc.abstractmethod
    def between(self, x: Int[Array, ""], y: Int[Array, ""]) -> Float[Array, ""]:
        """The distance from one city to another; 0 to itself."""

    @abc.abstractmethod
    def nearest(self) -> Int[Array, "2 cities neighbours"]:
        """For each city, those nearest from it, and those nearest to it; the nearest first."""


class Table(Metric):
    """Every distance, in a matrix."""

    distances: Float[Array, "cities cities"]

    @property
    def cities(self) -> int:
        return len(self.distances)

    def between(self, x: Int[Array, ""], y: Int[Array, ""]) -> Float[Array, ""]:
        return read(self.distances.ravel(), x * self.cities + y)

    def nearest(self) -> Int[Array, "2 cities neighbours"]:
        apart = jnp.where(jnp.eye(self.cities, dtype=bool), jnp.inf, self.distances)
        ranks = neighbour_ranks(self.cities)
        return lax.top_k(-jnp.stack([apart, apart.T]), ranks[-1])[1][
            ..., np.array(ranks, np.int32) - 1
        ]


class Euclidean(Metric):
    """Distances computed from points, whose nearest neighbours are already known."""

    points: Float[Array, "cities axes"]
    near: Int[Array, "cities neighbours"]
    rounding: str | None = eqx.field(static=True)

    @property
    def cities(self) -> int:
        return len(self.points)

    def between(self, x: Int[Array, ""], y: Int[Array, ""]) -> Float[Array, ""]:
        flat, axes = self.points.ravel(), self.points.shape[1]
        squares = ((read(flat, axes * x + i) - read(flat, axes * y + i)) ** 2 for i in range(axes))
        return ROUNDINGS[self.rounding](jnp, jnp.sqrt(sum(squares, next(squares))))

    def of(self, offsets: Float[Array, "*edges axes"]) -> Float[Array, "*edges"]:
        """The lengths of many edges at once."""
        return ROUNDINGS[self.rounding](jnp, safe_sqrt(jnp.sum(offsets**2, axis=-1)))

    def nearest(self) -> Int[Array, "2 cities neighbours"]:
        return jnp.stack([self.near] * 2)
