"""A recording as a table of numbers, its delay vectors, and their neighbours."""

import jax
import numpy as np
from jaxtyping import Float, Int, PRNGKeyArray
lazy from scipy.spatial import KDTree

from jaxneuro.core.arrays import ArrayLike, as_real
from jaxneuro.core.checks import require_finite
from jaxneuro.core.tracing import require_plain_call

type Table = Float[np.ndarray, "times channels"]
type Times = Int[np.ndarray, " rows"]


def as_table(series: ArrayLike, fewest: int) -> Table:
    """One row for each time, in float64."""
    require_plain_call("The analysis of a series", "it reads a finished recording")
    try:
        values = np.asarray(as_real(series), float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"series must hold only numbers: pick its columns. {error}") from None
    if values.ndim not in (1, 2) or len(values) < fewest or not values.size:
        raise ValueError(
            f"series has shape {values.shape}, but needs at least {fewest} rows, one for each time."
        )
    require_finite("series", values, "fill the gap, as with pandas' interpolate")
    return values.reshape(len(values), -1)


def standardised(series: ArrayLike, fewest: int = 100) -> Table:
    """The channels that vary, with a mean of 0 and a deviation of 1."""
    table = as_table(series, fewest)
    table = table[:, np.ptp(table, axis=0) > 1e-14 * np.abs(table).max(axis=0)]
    if not table.size:
        raise ValueError("series is constant, so there is nothing to analyse.")
    return (table - table.mean(axis=0)) / table.std(axis=0)


def delay_vectors(table: Table, times: Times, lags: int, delay: int) -> np.ndarray:
    """For each time, the values of so many lags up to it, oldest first."""
    return table[times[:, None] - delay * np.arange(lags)[::-1]].reshape(
        len(times), lags * table.shape[1]
    )


def spread_over(times: Times, most: int) -> Times:
    """At most so many of these times, evenly spread but in step with no period."""
    if len(times) <= most:
        return times
    shares = np.arange(most) * (5**0.5 - 1) / 2 % 1
    return times[
        ((np.arange(most) + shares) * (len(times) / most)).astype(int).clip(max=len(times) - 1)
    ]


def neighbours(
    table: Table, times: Times, lags: int, delay: int, references: int, count: int = 1
) -> tuple[Times, Int[np.ndarray, "rows count"]]:
    """Some of these times, and for each those whose delay vectors are nearest to its own.

    Points of one pass are near for no reason but time (Theiler, 1986), so a neighbour is sought
    only in the other stretches of the recording.
    """
    stretch = np.arange(len(times)) * 12 // len(times) % 3
    own, found, gap = [], [], min(lags * delay, len(times) // 48)
    for part in range(3):
        inside = stretch == part
        near = np.convolve(inside, np.ones(2 * gap + 1), "same") > 0
        asked, others = spread_over(times[inside], references // 3), times[~near]
        tree = KDTree(delay_vectors(table, others, lags, delay), balanced_tree=False)
        ranks = list(range(1, count + 1))
        # Noise in many dimensions would make an exact search look at every point.
        found.append(others[tree.query(delay_vectors(table, asked, lags, delay), ranks, 0.5)[1]])
        own.append(asked)
    return np.concatenate(own), np.concatenate(found)


def generator(key: PRNGKeyArray) -> np.random.Generator:
    """NumPy's random numbers, from a JAX key."""
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))
