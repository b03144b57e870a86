"""The travelling salesman problem and its Hopfield energy."""

from collections.abc import Mapping
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int
lazy from scipy.spatial.distance import cdist, pdist

from jaxneuro.core.arrays import (
    ArrayLike,
    Scalar,
    as_parameter,
    as_real,
    cast,
    float_dtype,
    is_traced,
)
from jaxneuro.core.checks import require_finite, require_scalars
from jaxneuro.core.numerics import matmul, safe_sqrt
from jaxneuro.problems.assignments import strongest_matching
from jaxneuro.problems.distances import ceiling, is_drowned, is_symmetric
from jaxneuro.problems.labels import Labels, edges_of, is_labelled
from jaxneuro.problems.metrics import Metric, Table
from jaxneuro.problems.problem import in_float64_if, outgrows_float32
from jaxneuro.problems.tours import (
    MOST_IN_A_MATRIX,
    Cities,
    Tour,
    require_matrix_fits,
    total_if_a_tour,
)

_TEN_CITIES = (
    (0.4, 0.4439),
    (0.2439, 0.1463),
    (0.1707, 0.2293),
    (0.2293, 0.716),
    (0.5171, 0.9414),
    (0.8732, 0.6536),
    (0.6878, 0.5219),
    (0.8488, 0.3609),
    (0.6683, 0.2536),
    (0.6195, 0.2634),
)
_TEN_CITIES_MEAN_DISTANCE = float(pdist(_TEN_CITIES).mean())


class TSP(Tour):
    """Find the shortest closed tour. A tour is an order of the cities, numbered from 0.

    With `V[x, i]` for city `x` at position `i`, the network's energy is

        E = A/2 Σ_x (Σ_i V[x,i] - 1)² + B/2 Σ_i (Σ_x V[x,i] - 1)² + D/2 Σ d[x,y] V[x,i] V[y,i+1]

    That encoding is from Hopfield and Tank (1985), as Xu, He and Zhang (2008) use it.

    Args:
        distances: `distances[x, y]` from city `x` to city `y`. The diagonal is ignored.
            A forbidden edge has the length `inf`, or any other far beyond the rest. It may be a
            networkx graph or a dict by pairs of labels, whose missing edges are forbidden.
        A: The penalty on a city that is not visited exactly once.
        B: The penalty on a position that does not hold exactly one city.
        D: The weight of the length. By default it gives the mean distance the weight that it has
            in the paper's ten cities, so the unit of length does not matter.
        coordinates: Where to draw the cities.

    Example:
        >>> float(jn.problems.TSP([[0, 1, 9], [9, 0, 2], [3, 9, 0]]).length([0, 1, 2]))
        6.0
    """

    distances: Float[Array, "cities cities"]
    A: Scalar
    B: Scalar
    D: Scalar
    coordinates: Float[Array, "cities axes"] | None
    ceiling: Scalar | None = eqx.field(repr=False)  # what a network takes a forbidden edge for
    needs_float64: bool = eqx.field(static=True, repr=False)  # type: ignore[misc]
    lost_in_float32: bool = eqx.field(static=True, repr=False)  # type: ignore[misc]
    symmetric: bool | None = eqx.field(static=True, repr=False)  # `None` if it was traced
    labels: Labels | None = eqx.field(static=True, repr=False)
    takes_lanes: ClassVar[bool] = True

    def __init__(
        self,
        distances: ArrayLike,
        *,
        A: Scalar = 1.0,
        B: Scalar = 1.0,
        D: Scalar | None = None,
        coordinates: ArrayLike | None = None,
    ) -> None:
        self.labels = None
        if is_labelled(distances):
            distances, self.labels = _of_a_graph(distances)
        distances = as_real(distances)
        if distances.ndim != 2 or distances.shape[0] != distances.shape[1] or not distances.size:
            raise ValueError(
                f"distances must be a square matrix, not of shape {distances.shape}: "
                "for points, use TSP.from_coordinates."
            )
        cities = len(distances)
        xp = jnp if is_traced(distances) else np
        self.distances = xp.where(np.eye(cities, dtype=bool), 0, distances)
        allowed = xp.where(self.distances == np.inf, 0, self.distances)
        require_finite("distances", allowed, "only a forbidden edge may be inf")
        self.ceiling = ceiling(self.distances)
        if D is None:
            mean = abs(self.capped()).sum() / max(cities * (cities - 1), 1)
            D = _TEN_CITIES_MEAN_DISTANCE / xp.where(mean > 0, mean, 1)
        self.A, self.B, self.D = as_parameter(A), as_parameter(B), as_parameter(D)
        require_scalars(A=self.A, B=self.B, D=self.D)
        self.coordinates = None if coordinates is None else _as_points(coordinates)
        self.symmetric = bool(is_symmetric(self.distances)) if xp is np else None
        self.lost_in_float32 = xp is np and is_drowned(self.capped(0.5))
        if self.lost_in_float32:
            self.symmetric = np.allclose(self.distances, self.distances.T, rtol=1e-15, atol=0)
        whole_and_long = outgrows_float32(allowed, lambda d: d.max(axis=1).sum())
        self.needs_float64 = self.lost_in_float32 or whole_and_long

    @classmethod
    def from_coordinates(cls, coordinates: ArrayLike, **penalties: Scalar) -> TSP | Cities:
        """Cities at these points, one to a row, with Euclidean distances.

        Args:
            coordinates: A row for each city, or a dict of them by name.
            penalties: `A`, `B` and `D`.

        Returns:
            The problem. For more than 3,000 cities and no penalties it is `Cities`.

        Example:
            >>> float(jn.problems.TSP.from_coordinates([[0, 0], [3, 0], [3, 4]]).length([0, 1, 2]))
            12.0
        """
        if isinstance(coordinates, Mapping):
            unnamed = cls.from_coordinates(list(coordinates.values()), **penalties)
            return unnamed.changed(labels=Labels(tuple(coordinates)))
        points = _as_points(coordinates)
        if len(points) > MOST_IN_A_MATRIX and not (penalties or is_traced(points)):
            return Cities(points)
        require_matrix_fits(len(points))
        if is_traced(points):
            distances = safe_sqrt(jnp.sum((points[:, None] - points[None]) ** 2, axis=-1))
        else:
            distances = cdist(points, points).astype(points.dtype, copy=False)
        problem = cls(distances, coordinates=points, **penalties)
        vars(problem).update(symmetric=True, ceiling=None)  # which traced distances cannot show
        return problem

    @property
    def cities(self) -> int:
        """The number of cities."""
        return self.distances.shape[-1]

    @property
    def neurons(self) -> tuple[int, ...]:
        return self.cities, self.cities

    @property
    def dtype(self) -> np.dtype:
        return float_dtype(self.distances)

    def capped(self, times: float = 1) -> Array:
        """The distances as a search sees them, with forbidden edges cut to `times` the ceiling."""
        if self.ceiling is None:
            return self.distances
        xp = np if isinstance(self.distances, np.ndarray) else jnp
        return xp.minimum(self.distances, times * self.ceiling)

    def value(self, x: ArrayLike) -> Float[Array, "*tours"]:
        """The length of the tour `x`; infinite if it is no tour."""
        return in_float64_if(self.needs_float64, _length, self.distances, jnp.asarray(x))

    def energy(self, v: Array) -> Float[Array, ""]:
        A, B, D = cast((self.A, self.B, self.D), v.dtype)
        visits, occupants, onward = self._sums(v)
        penalty = A * jnp.sum((visits - 1) ** 2) + B * jnp.sum((occupants - 1) ** 2)
        return (penalty + D * jnp.sum(v * onward)) / 2

    def drive(self, v: Array) -> Array:
        """The paper's du/dt. It looks at the next position only, so it is not -dE/dV."""
        A, B, D = cast((self.A, self.B, self.D), v.dtype)
        visits, occupants, onward = self._sums(v)
        return -A * (visits - 1) - B * (occupants - 1) - D * onward

    def distance_around(self, v: Array) -> Array:
        """How far city `x` at position `i` is from the cities on both sides of it."""
        distances = jnp.asarray(self.capped(), v.dtype)
        after, before = jnp.roll(v, -1, axis=1), jnp.roll(v, 1, axis=1)
        if self.symmetric:
            return matmul(distances, after + before)
        return matmul(distances, after) + matmul(distances.T, before)

    def _sums(self, v: Array) -> tuple[Array, Array, Array]:
        """The sums of V's rows and columns, and Σ_y d[x,y] V[y,i+1].

        The sums ride on matrix products, which the CPU does faster than reductions.
        """
        ones = jnp.ones(self.neurons, v.dtype)
        products = matmul(jnp.concatenate([jnp.asarray(self.capped(), v.dtype), ones[:1]]), v)
        if v.ndim == 2:
            visits = v.sum(axis=1, keepdims=True)
        else:
            visits = jnp.matmul(ones[:, None], v, precision=lax.Precision.HIGHEST)
        return visits, products[-1:], jnp.roll(products[:-1], -1, axis=1)

    def decode(self, v: Array) -> tuple[Int[Array, " cities"], Bool[Array, ""]]:
        """The strongest city at each position; valid if V > 0.5 is a permutation matrix."""
        on = v > 0.5
        valid = jnp.all(on.sum(axis=0) == 1) & jnp.all(on.sum(axis=1) == 1)
        tour = v.argmax(axis=0).astype(jnp.int32)
        return tour, valid if self.ceiling is None else valid & jnp.isfinite(self.value(tour))

    def repair(self, v: Array) -> Int[Array, " cities"]:
        """Fill the positions, the most decided first, each with its strongest unused city."""
        return strongest_matching(v.T)

    def self_weights(self) -> Float[Array, ""]:
        return -jnp.add(self.A, self.B)

    def metric(self) -> tuple[Metric, bool | Bool[Array, ""]]:
        # One forbidden edge then outweighs any tour without.
        distances = jnp.asarray(self.capped(self.cities), self.dtype)
        symmetric = is_symmetric(distances) if self.symmetric is None else self.symmetric
        return Table(distances), symmetric

    def polish_steps(self, requested: bool) -> int:
        # Without reversals a descent is quicker, and gains less.
        return super().polish_steps(requested) * (6 if self.symmetric is False else 1)


def ten_cities(*, A: Scalar = 1.0, B: Scalar = 1.0, D: Scalar = 1.0) -> TSP:
    """The paper's ten cities. The shortest tour has length 2.67765.

    Args:
        A: As for `TSP`.
        B: Likewise.
        D: Likewise.

    Returns:
        The `TSP`.

    Example:
        >>> jn.problems.ten_cities().cities
        10
    """
    return TSP.from_coordinates(_TEN_CITIES, A=A, B=B, D=D)  # type: ignore[return-value]


def _of_a_graph(graph: Any) -> tuple[np.ndarray, Labels]:
    """An edge counts both ways, unless the graph is directed or a dict gives the other way too."""
    edges = edges_of(graph)
    require_matrix_fits(len(edges.names))
    distances = np.full(2 * (len(edges.names),), np.inf)
    np.minimum.at(distances, tuple(edges.ends.T), edges.weights)
    if isinstance(graph, Mapping):
        given = np.zeros(distances.shape, bool)
        given[tuple(edges.ends.T)] = True
        distances = np.where(given, distances, distances.T)
    elif not graph.is_directed():
        distances = np.minimum(distances, distances.T)
    return distances, Labels(edges.names)


def _as_points(coordinates: ArrayLike) -> Array:
    points = as_real(coordinates)
    is_transposed = points.ndim == 2 and len(points) <= 3 < points.shape[1]
    if points.ndim != 2 or not points.size or is_transposed:
        raise ValueError(f"coordinates must have one row for each city, not shape {points.shape}.")
    require_finite("coordinates", points)
    return points


@jax.jit
def _length(distances: Array, tour: Array) -> Array:
    return total_if_a_tour(tour, distances[tour, jnp.roll(tour, -1, axis=-1)])
