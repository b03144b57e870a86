"""What a matrix of distances is like, whether it is traced or not."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jaxneuro.core.arrays import is_traced
from jaxneuro.core.control_flow import times

_MOST_ROUNDS = 12


def is_symmetric(distances: Array) -> Array:
    """Whether each distance is the same both ways, to float32's rounding."""
    xp = np if isinstance(distances, np.ndarray) else jnp
    return xp.allclose(distances, distances.T, rtol=4 * np.finfo(np.float32).eps, atol=0)


def is_drowned(distances: Array) -> bool:
    """Whether a length common to all edges leaves float32 too few digits for their differences."""
    edges = distances.ravel()[1:].reshape(len(distances) - 1, len(distances) + 1)[:, :-1]
    low, high = (float(edges.min()), float(edges.max())) if edges.size else (0.0, 0.0)
    return distances.dtype == np.float64 and bool(1e-12 * abs(high) < high - low < 1e-3 * abs(high))


def ceiling(distances: Array) -> Array | None:
    """Twice the longest edge that a tour could want; `None` if no edge is known to be longer.

    An edge is out of the question if it is over twice as long as any way round by city 0, and a
    gap of a factor two parts it from the shorter edges. No edge of a metric is.
    """
    traced = is_traced(distances)
    xp, d = (jnp, lax.stop_gradient(distances)) if traced else (np, distances)

    def longest(values: Array, limit: Array | float = np.inf) -> Array:
        return xp.max(values, where=values < limit, initial=0)

    def settled(improve: Callable[[Array], Array], value: Array) -> Array:
        if traced:
            return times(_MOST_ROUNDS, improve, value)
        for _ in range(_MOST_ROUNDS):
            value, before = improve(value), value
            if np.allclose(value, before, rtol=0.01, atol=0):
                break
        return value

    def farthest(edges: Array) -> Array:
        ways = settled(lambda ways: (ways[:, None] + edges).min(axis=0), edges[0])
        return xp.minimum(ways.max(), longest(edges))

    lengths = abs(d)
    way_round = farthest(lengths) + farthest(lengths.T)
    limit = settled(lambda limit: xp.maximum(limit, 2 * longest(lengths, limit)), 2 * way_round)
    limit = xp.where(longest(lengths, limit) > 0, 2 * longest(lengths, limit), 1)
    return limit if traced or d.max() > limit else None
