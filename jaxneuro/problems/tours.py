"""What all tour problems share, and tours too large for a matrix of distances."""

import abc
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
lazy from scipy.spatial import KDTree
lazy from scipy.spatial.distance import cdist

from jaxneuro.core.arrays import ArrayLike, Scalar, cast, float_dtype, is_traced
from jaxneuro.core.checks import require_memory
from jaxneuro.problems.labels import Labels
from jaxneuro.problems.metrics import ROUNDINGS, Euclidean, Metric, neighbour_ranks
from jaxneuro.problems.problem import Polished, Problem, in_float64_if
from jaxneuro.problems.tour_search import improve_tours

MOST_IN_A_MATRIX = 3000
"""Cities given by their coordinates; a network would take many minutes for more."""

_MOST_CITIES, _MOST_KICKS = 100_000, 40_000


class Tour(Problem):
    """Find the shortest closed tour. A tour is an order of the cities, numbered from 0."""

    polish_branches: ClassVar[bool] = True
    polish_is_sequential: ClassVar[bool] = True

    @property
    @abc.abstractmethod
    def cities(self) -> int:
        """The number of cities."""

    @abc.abstractmethod
    def metric(self) -> tuple[Metric, bool | Bool[Array, ""]]:
        """Return the distances as a local search reads them, and whether they are symmetric."""

    def length(self, tour: ArrayLike) -> Float[Array, "*tours"]:
        """The length of a tour, or of each along the last axis; exact for whole distances.

        An order that is no tour is refused or, if it is traced, given an infinite length.
        """
        return self.value(as_order("tour", tour, self.cities))

    def as_start(self, x0: ArrayLike) -> Array:
        return as_order("x0", x0, self.cities)

    def by_label(self, x: ArrayLike) -> list:
        """The cities' names, in the order of the tour."""
        labels = getattr(self, "labels", None)
        return [labels.names[city] if labels else city for city in np.asarray(x).tolist()]

    def polish_steps(self, requested: bool) -> int:
        return min(max(self.cities**2 // 16, 64), 8 * self.cities + 64, _MOST_KICKS)

    def local_search(self, x: Array, steps: int, key: PRNGKeyArray) -> Int[Array, " cities"]:
        """Return the best tour from so many random kicks, each followed by 3-opt."""
        return self.polish(x[None], steps, key[None]).x[0]

    def polish(
        self, xs: Array, steps: int, keys: PRNGKeyArray, target: Scalar | None = None
    ) -> Polished:
        xs, taken = self._improved(xs, steps, keys, target)
        return Polished(xs, self.value(xs), taken)

    def _improved(
        self, orders: Array, steps: int, keys: PRNGKeyArray, target: Scalar | None
    ) -> tuple[Array, Array]:
        if orders.shape[1] < 3:
            return orders, jnp.zeros(len(orders), jnp.int32)
        metric, symmetric = self.metric()
        return improve_tours(lax.stop_gradient(metric), symmetric, orders, steps, keys, target)


class Cities(Tour):
    """A tour of many points, which keeps each one's neighbours in place of all the distances.

    `TSP.from_coordinates` and `read_tsplib` build it for more than 3,000 cities. No network can
    take it; `TSP(problem.distances)` is the same problem as a matrix.

    Attributes:
        coordinates: A row for each city.
    """

    coordinates: Float[Array, "cities axes"]
    places: Euclidean = eqx.field(repr=False)  # the distinct ones
    site: Int[Array, " cities"] = eqx.field(repr=False)  # each city's place
    needs_float64: bool = eqx.field(static=True, repr=False)  # type: ignore[misc]
    labels: Labels | None = eqx.field(default=None, static=True, repr=False)

    def __init__(self, coordinates: Array, rounding: str | None = None) -> None:
        points = np.asarray(coordinates)
        offsets = points - points[0]  # which float32 holds better, far from 0
        if len(points) > _MOST_CITIES:
            raise ValueError(
                f"There are {len(points):,} cities, over the limit of {_MOST_CITIES:,}: "
                "split them into regions, or use a solver such as LKH."
            )
        # Cities at one place would fill each other's lists of neighbours, so places are searched.
        places, site = np.unique(offsets, axis=0, return_inverse=True)
        ranks = [rank + 1 for rank in neighbour_ranks(len(places))]  # the first is the place itself
        near = KDTree(places).query(places, ranks or [1])[1].astype(np.int32)
        self.coordinates, self.needs_float64 = coordinates, rounding is not None
        self.places = Euclidean(places, near, rounding)  # type: ignore[arg-type]
        self.site = site.ravel().astype(np.int32)  # type: ignore[assignment]

    @property
    def cities(self) -> int:
        return len(self.coordinates)

    @property
    def dtype(self) -> np.dtype:
        return float_dtype(self.coordinates)

    @property
    def distances(self) -> np.ndarray:
        """The whole matrix, computed when it is asked for."""
        require_matrix_fits(self.cities)
        return ROUNDINGS[self.places.rounding](np, cdist(self.coordinates, self.coordinates))

    def metric(self) -> tuple[Metric, bool]:
        return cast(self.places, self.dtype), True

    def polish(
        self, xs: Array, steps: int, keys: PRNGKeyArray, target: Scalar | None = None
    ) -> Polished:
        site, count = jnp.asarray(self.site), self.places.cities
        times = jnp.arange(self.cities, dtype=jnp.int32)

        def places_in_order(tour: Array) -> Array:
            return jnp.argsort(jax.ops.segment_min(times, site[tour], count)).astype(jnp.int32)

        orders, taken = self._improved(jax.vmap(places_in_order)(xs), steps, keys, target)
        xs = jnp.argsort(jnp.argsort(orders)[:, site]).astype(jnp.int32)
        return Polished(xs, self.value(xs), taken)

    def value(self, x: ArrayLike) -> Float[Array, "*tours"]:
        """Return the length of the tour `x`; infinite if it is no tour."""
        return in_float64_if(self.needs_float64, _length, self.places, self.site, jnp.asarray(x))


@jax.jit
def _length(places: Euclidean, site: Array, tour: Array) -> Array:
    points = places.points[site[tour]]
    edges = places.of(points - jnp.roll(points, -1, axis=-2))
    return total_if_a_tour(tour, edges)


def as_order(name: str, order: ArrayLike, count: int) -> Array:
    """A permutation, or one along the last axis of each row."""
    order = order if isinstance(order, jax.Array) else np.asarray(order)
    if order.shape[-1:] != (count,) or not jnp.issubdtype(order.dtype, jnp.integer):
        raise ValueError(
            f"{name} must hold {count} integers, not {order.dtype} of shape {order.shape}: "
            "list each city once, without returning to the first."
        )
    if not is_traced(order) and np.any(np.sort(order) != np.arange(count)):
        raise ValueError(
            f"{name} must name each city from 0 to {count - 1} exactly once. "
            "If yours are numbered from 1, subtract 1."
        )
    return order.astype(np.int32)  # type: ignore[return-value]


def total_if_a_tour(order: Int[Array, "*tours cities"], edges: Array) -> Float[Array, "*tours"]:
    """The sum of the edges; infinite unless the order names each city once."""
    cities = jnp.broadcast_to(jnp.arange(order.shape[-1], dtype=order.dtype), order.shape)
    return jnp.where(jnp.all(jnp.sort(order) == cities, axis=-1), edges.sum(axis=-1), jnp.inf)


def require_matrix_fits(cities: int) -> None:
    """Refuse a problem whose distances, with the copies made in building them, cannot be held."""
    what = f"Building the distances between {cities:,} cities"
    require_memory(what, 3 * 8 * cities**2, "use fewer cities, or Euclidean coordinates alone")
