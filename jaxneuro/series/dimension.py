"""The correlation dimension of a series."""

import math

import numpy as np
from jaxtyping import Float
lazy from scipy.spatial import KDTree
lazy from scipy.spatial.distance import pdist

from jaxneuro.core.arrays import ArrayLike
from jaxneuro.core.result import Result, Status, status_where
from jaxneuro.series.reconstruction import embedded
from jaxneuro.series.recording import Table, delay_vectors, spread_over, standardised

_RADII = 2.0 ** np.arange(-11, 0.1, 1 / 3)  # in standard deviations
_STRETCHES, _FEW_POINTS, _MOST_POINTS, _MOST_PAIRS = 8, 5000, 100_000, 1.5e6
_FEWEST_PAIRS, _LARGEST_SUM = 400, 0.06
_SHORTEST_RANGE = 6  # radii


class CorrelationDimension(Result):
    """The outcome of `correlation_dimension`.

    It is not `ok` unless the slope is steady over a range of radii, and the same in each
    dimension. Noise leaves no such range.

    Attributes:
        value: The slope of the correlation sum in its scaling range.
        error: Its standard error, from the spread among stretches, dimensions and radii.
        scaling_range: The smallest and the largest radius of that range.
        dimensions: Those of the delay vectors.
        radii: In standard deviations of the series, by the largest difference in a coordinate.
        sums: The share of pairs within each radius; NaN where it was not counted.
    """

    value: Float[np.ndarray, ""]
    error: Float[np.ndarray, ""]
    scaling_range: Float[np.ndarray, "2"]
    dimensions: np.ndarray
    radii: Float[np.ndarray, " radii"]
    sums: Float[np.ndarray, "dimensions radii"]


def correlation_dimension(
    series: ArrayLike, *, delay: int | None = None, dimension: int | None = None
) -> CorrelationDimension:
    """The exponent `D` in `C(r) ∝ r^D`, where `C` is the share of pairs of states within `r`.

    From Grassberger and Procaccia (1983). Pairs that are close in time are left out.

    Args:
        series: One number, or one row of channels, for each time; at least 200.
        delay: As for `embedding`.
        dimension: Likewise. The sums are taken in the three dimensions above it.

    Returns:
        A `CorrelationDimension`, with its `value`, `error` and `scaling_range`.

    Example:
        >>> x = jn.maps.trajectory(jn.maps.Henon(), [0.1, 0.1], 5000).trace[:, 0]
        >>> round(float(jn.series.correlation_dimension(x).value), 1)
        1.2
    """
    z = standardised(series, 200)
    found = embedded(z, delay, dimension)
    dimensions = min(found.dimension, len(z) // (2 * found.delay) - 1) + np.arange(1, 4)
    counts, pairs = _counts(z, dimensions, found.delay)
    sums = counts.sum(axis=1) / pairs.sum(axis=1)
    usable = np.all((counts.sum(axis=1) >= _FEWEST_PAIRS) & (sums <= _LARGEST_SUM), axis=0)
    ranges = [
        slice(low, high + 1)
        for low in np.flatnonzero(usable)
        for high in np.flatnonzero(usable)
        if high - low >= _SHORTEST_RANGE - 1
    ]
    fits = [_slope(counts[..., span], pairs[..., span]) for span in ranges]
    value, error, ends = np.nan, np.nan, np.full(2, np.nan)
    if fits:
        widths = np.array([span.stop - span.start for span in ranges])
        best = int(np.argmin(np.array(fits)[:, 1] / widths))
        (value, error), ends = fits[best], _RADII[ranges[best]][[0, -1]]
    ok = error < 0.08 * value and value < dimensions[0] * z.shape[1] - 0.3
    status = status_where(np.asarray(ok), Status.UNCONVERGED)  # type: ignore[arg-type]
    return CorrelationDimension(
        np.asarray(value), np.asarray(error), ends, dimensions, _RADII, sums, status=status
    )


def _counts(z: Table, dimensions: np.ndarray, delay: int) -> tuple[np.ndarray, np.ndarray]:
    """For each dimension, stretch and radius, the pairs within it and the pairs looked at.

    Small radii need every point that can be had, and large ones are served by a few.
    """
    times = np.arange((dimensions[-1] - 1) * delay, len(z))
    trial = delay_vectors(z, spread_over(times, 1000), dimensions[0], delay)
    shares = np.searchsorted(np.sort(pdist(trial, "chebyshev")), _RADII) / math.comb(len(trial), 2)
    counts, pairs = np.full((2, len(dimensions), _STRETCHES, len(_RADII)), np.nan)
    for most in _FEW_POINTS, _MOST_POINTS:
        chosen = spread_over(times, most)
        wanted = (shares < 1.5 * _LARGEST_SUM) & (shares * len(chosen) ** 2 / 2 < _MOST_PAIRS)
        if wanted.any() and (most == _FEW_POINTS or len(times) > _FEW_POINTS):
            found = _among(z, chosen, dimensions, delay, _RADII[wanted])
            counts[..., wanted], pairs[..., wanted] = found
    return counts, pairs


def _among(
    z: Table, times: np.ndarray, dimensions: np.ndarray, delay: int, radii: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    gap = min(2 * dimensions[-1] * delay, len(z) // 50)
    tree = KDTree(delay_vectors(z, times, dimensions[0], delay), balanced_tree=False)
    ends = times[tree.query_pairs(radii[-1], np.inf, output_type="ndarray")].T
    ends = ends[:, np.abs(ends[0] - ends[1]) > gap]
    stretches, distances, counts = ends * _STRETCHES // len(z), np.zeros(ends.shape[1]), []
    for lag in range(dimensions[-1]):
        for channel in z.T:
            one, other = channel[ends - lag * delay]
            distances = np.maximum(distances, np.abs(one - other))
        if lag + 1 in dimensions:
            cells = stretches * (len(radii) + 1) + np.searchsorted(radii, distances)
            tally = np.bincount(cells.ravel(), minlength=_STRETCHES * (len(radii) + 1))
            counts.append(tally.reshape(_STRETCHES, -1).cumsum(axis=1)[:, :-1])
    close = np.searchsorted(times, times + gap, "right") - np.searchsorted(times, times - gap)
    pairs = np.bincount(times * _STRETCHES // len(z), len(times) - close, _STRETCHES)
    return np.array(counts), pairs[:, None]


def _slope(counts: np.ndarray, pairs: np.ndarray) -> tuple[float, float]:
    """The mean slope over dimensions, and its error; the axes are dimension, stretch, radius."""

    def slopes(logs: np.ndarray) -> np.ndarray:
        x = np.log(_RADII[: logs.shape[-1]])
        return logs @ (x - x.mean()) / (len(x) * x.var())

    all_counts, all_pairs = counts.sum(axis=1, keepdims=True), pairs.sum(axis=1, keepdims=True)
    logs = np.log(all_counts / all_pairs)[:, 0]
    without_one = slopes(np.log((all_counts - counts + 1e-9) / (all_pairs - pairs))).mean(axis=0)
    half = (logs.shape[1] + 1) // 2
    bend = np.mean(slopes(logs[:, :half]) - slopes(logs[:, -half:]))
    # Each pair is counted from both of its ends, which doubles the stretches' variance.
    spreads = (2 * _STRETCHES) ** 0.5 * without_one.std(), np.ptp(slopes(logs)) / 2, bend / 2, 0.02
    return float(slopes(logs).mean()), float(np.linalg.norm(spreads))
