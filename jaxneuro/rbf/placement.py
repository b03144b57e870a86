"""Placing the hidden units: k-means centres and k-nearest widths."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxneuro.core.arrays import ArrayLike, as_real, float_dtype
from jaxneuro.core.checks import require_count, require_finite, require_key
from jaxneuro.core.control_flow import scan
from jaxneuro.core.draws import uniform
from jaxneuro.core.driver import run_steps
from jaxneuro.core.numerics import argmin, safe_sqrt
from jaxneuro.core.system import System
from jaxneuro.rbf.kernels import squared_distances
from jaxneuro.rbf.rows import map_rows, sample_rows
from jaxneuro.rbf.scaling import centring

ROWS_PER_CENTRE = 100  # more rows than this hardly move a centre


def kmeans(
    X: ArrayLike, units: int, *, key: PRNGKeyArray, steps: int = 30
) -> Float[Array, "units dim"]:
    """Cluster centres, by k-means++ and then Lloyd's steps, on at most 100 rows a centre.

    Args:
        X: One row for each sample.
        units: The number of centres.
        key: The source of the first centres.
        steps: The most steps to take.

    Returns:
        The centres, one to a row.

    Example:
        >>> sorted(jn.rbf.kmeans([[0], [1], [9], [10]], 2, key=key)[:, 0].tolist())
        [0.5, 9.5]
    """
    require_key(key)
    X = as_real(X)
    if X.ndim != 2 or not X.size:
        raise ValueError(f"X must have one row a sample, not shape {X.shape}.")
    require_finite("X", X, "fill it in or drop the row")
    settings = require_count("units", units, 1), key, require_count("steps", steps)
    if shift := centring(X, float_dtype(X)):
        return shift.undo(_kmeans(shift.apply(X, float_dtype(X)), *settings))
    return _kmeans(jnp.asarray(X), *settings)


def nearest_widths(centres: ArrayLike, neighbours: int = 2) -> Float[Array, " units"]:
    """Each centre's mean distance to its nearest distinct others; 1 if there are none.

    Args:
        centres: One to a row.
        neighbours: The others to average over.

    Returns:
        A width for each centre.

    Example:
        >>> jn.rbf.nearest_widths([[0], [1], [3]], neighbours=1).tolist()
        [1.0, 1.0, 2.0]
    """
    centres = as_real(centres)
    centres = jnp.asarray(centres - centres[0] if isinstance(centres, np.ndarray) else centres)
    squares = squared_distances(centres, centres)
    apart = squares > 1e-10 * squares.max()
    count = min(require_count("neighbours", neighbours, 1), len(centres))
    nearest = -lax.top_k(-jnp.where(apart, squares, jnp.inf), count)[0]
    found = jnp.isfinite(nearest)
    total = safe_sqrt(jnp.where(found, nearest, 0)).sum(axis=1)
    return jnp.where(total > 0, total / jnp.maximum(found.sum(axis=1, dtype=total.dtype), 1), 1)


def clusters(points: Array, metric: Array, units: int, key: PRNGKeyArray, steps: int) -> Array:
    """`kmeans` with each feature's distances multiplied by `metric`."""
    sample_key, seed_key = jax.random.split(key)
    (points,) = sample_rows(sample_key, ROWS_PER_CENTRE * units, points)
    start = spread_out(points, metric, units, seed_key), jnp.asarray(False)
    return run_steps(_Lloyd(points, metric), start, steps).state[0]


@eqx.filter_jit
def _kmeans(X: Array, units: int, key: PRNGKeyArray, steps: int) -> Array:
    return clusters(X, jnp.ones_like(X[0]), units, key, steps)


def spread_out(points: Array, metric: Array, units: int, key: PRNGKeyArray) -> Array:
    """k-means++: each centre is a row drawn in proportion to its squared distance from the rest."""
    columns = lax.stop_gradient(points * metric[None]).T

    def pick(gaps: Array, draw: Array) -> tuple[Array, Array]:
        totals = jnp.cumsum(jnp.where(jnp.isinf(gaps), 1, gaps))
        row = jnp.minimum(jnp.sum(totals <= draw * totals[-1]), len(points) - 1)
        return jnp.minimum(gaps, jnp.sum((columns - columns[:, row, None]) ** 2, axis=0)), row

    draws = uniform(key, (units,), points.dtype)
    return points[scan(pick, jnp.full(len(points), jnp.inf, points.dtype), draws)[1]]


class _Lloyd(System):
    points: Float[Array, "rows dim"]
    metric: Float[Array, " dim"]

    def step(self, state: tuple[Array, Array]) -> tuple[Array, Array]:
        (centres, _), metric = state, self.metric[None]

        def nearest(block: Array) -> Array:
            return argmin(squared_distances(block * metric, centres * metric), 1)

        labels = map_rows(nearest, self.points)
        sums = jax.ops.segment_sum(self.points, labels, len(centres))
        counts = jnp.bincount(labels, length=len(centres))[:, None].astype(sums.dtype)
        moved = jnp.where(counts > 0, sums / jnp.maximum(counts, 1), centres)
        return moved, jnp.all(moved == centres)

    def done(self, state: tuple[Array, Array]) -> Bool[Array, ""]:
        return state[1]
