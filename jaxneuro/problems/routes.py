"""Routes that do not return, as tours through one more city."""

from collections.abc import Hashable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxneuro.core.arrays import ArrayLike, Scalar, is_traced
from jaxneuro.core.numerics import argmin
from jaxneuro.problems.problem import Problem, in_float64_if
from jaxneuro.problems.tours import Cities, as_order, total_if_a_tour
from jaxneuro.problems.tsp import TSP


class Route(Problem):
    """The outcome of `route`. A solution is an order of the cities, from the first to the last.

    Attributes:
        cities: The `TSP` that has the distances.
        tour: The closed problem that is searched. Its last city joins the two ends.
        surcharge: What those two joins add to a length.
    """

    cities: TSP
    tour: TSP = eqx.field(repr=False)
    surcharge: Scalar = eqx.field(repr=False)
    start: int | None = eqx.field(static=True)
    end: int | None = eqx.field(static=True)

    needs_float64 = property(lambda self: self.cities.needs_float64)  # type: ignore[assignment]

    def value(self, x: ArrayLike) -> Float[Array, "*routes"]:
        """The length; infinite unless `x` names each city once, between the right ends."""
        order = jnp.asarray(x)
        return in_float64_if(
            self.needs_float64, _length, self.cities.distances, order, self.start, self.end
        )

    def as_start(self, x0: ArrayLike) -> Array:
        order = jnp.asarray(as_order("x0", x0, self.cities.cities))
        return jnp.append(order, self.cities.cities)

    def require_plain(self) -> None:
        raise ValueError("Only minimize takes a Route: for trials, pass its closed .tour.")

    def opened(self, tour: Int[Array, " cities+1"]) -> Int[Array, " cities"]:
        """The route that a closed tour stands for."""
        order = jnp.roll(tour, -argmin(-tour))[1:]
        if not self.tour.symmetric or (self.start is None and self.end is None):
            return order
        forwards = order[-1] == self.end if self.start is None else order[0] == self.start
        return jnp.where(forwards, order, order[::-1])

    def by_label(self, x: ArrayLike) -> list:
        return self.cities.by_label(x)


def route(cities: Any, *, start: Hashable | None = None, end: Hashable | None = None) -> Route:
    """Find the shortest way through all the cities that does not return.

    Args:
        cities: A `TSP`, or what `TSP` takes.
        start: The number or the label of the first city; by default, any.
        end: Likewise for the last.

    Returns:
        The `Route`.

    Example:
        >>> line = jn.problems.TSP.from_coordinates([[0, 0], [5, 0], [1, 0], [3, 0]])
        >>> jn.minimize(jn.problems.route(line, start=1), key=key).x.tolist()
        [1, 3, 2, 0]
    """
    if not isinstance(cities, TSP):
        cities = TSP(cities.distances if isinstance(cities, Cities) else cities)
    first, last = (_number(cities, name, x) for name, x in [("start", start), ("end", end)])
    if first is not None and first == last:
        raise ValueError("start and end are one city: for a closed tour, minimise the TSP itself.")
    xp: Any = jnp if is_traced(cities.distances) else np
    numbers, distances = np.arange(cities.cities), cities.distances
    out, back = (np.where((numbers == x) | (x is None), 0, np.inf) for x in (first, last))
    surcharge = xp.zeros((), distances.dtype)
    if cities.symmetric and xp is np and (first, last) != (None, None):
        # Reversals need the joins to be the same both ways, so a free end pays to be joined.
        if None in (first, last):
            surcharge = 3 * np.abs(cities.capped()).max() + (not distances.any())
        out = back = np.where(np.isin(numbers, [first, last]), 0, surcharge or np.inf)  # type: ignore[arg-type]
    joins = [x.astype(distances.dtype) for x in (back[:, None], np.append(out, 0)[None])]
    closed = TSP(xp.vstack([xp.hstack([distances, joins[0]]), joins[1]]))
    return Route(cities, closed, surcharge, first, last)


def _number(cities: TSP, name: str, city: Hashable | None) -> int | None:
    if city is None:
        return None
    names = cities.labels.names if cities.labels else range(cities.cities)
    if city not in names:
        raise ValueError(f"{name} is {city!r}, but must be a city such as {names[0]!r}.")
    return names.index(city)  # type: ignore[arg-type]


@eqx.filter_jit
def _length(distances: Array, order: Array, start: int | None, end: int | None) -> Array:
    total = total_if_a_tour(order, distances[order[..., :-1], order[..., 1:]])
    for city, place in (start, 0), (end, -1):
        total = total if city is None else jnp.where(order[..., place] == city, total, jnp.inf)
    return total
