"""Choosing the delay and the dimension that unfold a series."""

import numpy as np
from jaxtyping import Float
lazy from scipy.stats import rankdata

from jaxneuro.core.arrays import ArrayLike
from jaxneuro.core.checks import require_count
from jaxneuro.core.result import Result, Status, status_where
from jaxneuro.series.recording import Table, delay_vectors, neighbours, spread_over, standardised

_MOST_DIMENSIONS, _REFERENCES = 10, 1500
_FEW_FALSE = 0.02
_MOST_DELAYS = 100  # at which the information is measured


class Embedding(Result):
    """The outcome of `embedding`. It is not `ok` if no dimension unfolds the series.

    Attributes:
        delay: Samples between the coordinates of a delay vector.
        dimension: Their number, for each channel.
        delays: The delays that were tried.
        information: The mutual information at each, in nats.
        false_neighbours: Their share in each dimension, from 1.
    """

    delay: int
    dimension: int
    delays: np.ndarray
    information: Float[np.ndarray, " delays"]
    false_neighbours: Float[np.ndarray, " dimensions"]


def embedding(
    series: ArrayLike, *, delay: int | None = None, dimension: int | None = None
) -> Embedding:
    """The delay and the dimension at which delay vectors stand for the state.

    The delay is the first minimum of the mutual information (Fraser and Swinney, 1986), and 1 for
    a series that jumps as a map's does. The dimension is the first in which nearly all neighbours
    stay near when another coordinate is added (Kennel, Brown and Abarbanel, 1992).

    Args:
        series: One number, or one row of channels, for each time; at least 100.
        delay: Take this one.
        dimension: Likewise.

    Returns:
        An `Embedding`, with the `delay` and the `dimension`.

    Example:
        >>> x = jn.maps.trajectory(jn.maps.Henon(), [0.1, 0.1], 2000).trace[:, 0]
        >>> found = jn.series.embedding(x)
        >>> found.delay, found.dimension
        (1, 2)
    """
    return embedded(standardised(series), delay, dimension)


def embedded(z: Table, delay: int | None, dimension: int | None) -> Embedding:
    """`embedding` of standardised channels."""
    memory = _memory(z)
    stride = -(-4 * memory // _MOST_DELAYS)
    delays = np.arange(1, min(max(4 * memory, 20), len(z) // 4), stride)
    information = _information(z, delays)
    if delay is None:
        delay = min(_first_minimum(z, delays, information, memory), len(z) // 25)
    delay = require_count("delay", delay, 1)
    least = 1 if dimension is None else require_count("dimension", dimension, 1)
    if (least + 1) * delay > len(z) // 2:
        raise ValueError(
            f"{least} lag(s) of delay {delay} span too much of {len(z)} rows: lower them."
        )
    shares: list[float] = []
    for lags in range(1, min(_MOST_DIMENSIONS, len(z) // (2 * delay) - 1) + 1):
        shares.append(_false_neighbours(z, lags, delay))
        if len(shares) > 1 and shares[-2] < _FEW_FALSE:
            break
    false = np.array(shares)
    if dimension is None:
        dimension = 1 + int(np.argmax(false <= max(_FEW_FALSE, 1.3 * false.min())))
    status = status_where(np.asarray(false.min() < 2 * _FEW_FALSE), Status.UNCONVERGED)  # type: ignore[arg-type]
    return Embedding(delay, dimension, delays, information, false, status=status)


def _memory(z: Table) -> int:
    """The lag at which the autocorrelation has fallen to 1 / e."""
    power = np.abs(np.fft.rfft(z, 2 * len(z), axis=0)) ** 2
    correlation = np.fft.irfft(power.mean(axis=1))[: len(z) // 4]
    return int(np.argmax(np.append(correlation / correlation[0], 0) < 1 / np.e))


def _information(z: Table, delays: np.ndarray) -> np.ndarray:
    bins = int(np.clip(len(z) ** (1 / 3), 4, 20))
    cells = ((rankdata(z, axis=0) - 1) * (bins / len(z))).astype(int)
    times = spread_over(np.arange(len(z) - delays[-1]), 20_000)

    def shared(before: np.ndarray, after: np.ndarray) -> float:
        joint = np.bincount(before * bins + after, minlength=bins**2).reshape(bins, -1) / len(times)
        apart = np.outer(joint.sum(axis=1), joint.sum(axis=0))
        return float(np.sum(joint[joint > 0] * np.log(joint[joint > 0] / apart[joint > 0])))

    return np.mean([[shared(x[times], x[times + lag]) for lag in delays] for x in cells.T], axis=0)


def _first_minimum(z: Table, delays: np.ndarray, information: np.ndarray, memory: int) -> int:
    """It may be too shallow to see, so the time in which correlation fades is its limit."""
    if np.mean(np.diff(z, 2, axis=0) ** 2) > 0.9:  # more than a quarter of a turn to a sample
        return 1
    for i, delay in enumerate(delays[:-1]):
        if information[i] <= information[i + 1 : i + 2 + i // 4].min() and 6 * delay > memory:
            return int(min(delay, memory))
    return memory


def _false_neighbours(z: Table, lags: int, delay: int) -> float:
    times = np.arange((lags - 1) * delay, len(z) - delay)
    own, near = neighbours(z, times, lags, delay, _REFERENCES)
    ends = [delay_vectors(z, x, lags, delay) for x in (own, near[:, 0])]
    apart = np.linalg.norm(ends[0] - ends[1], axis=1)
    added = np.abs(z[own + delay] - z[near[:, 0] + delay]).max(axis=1)
    # A leap within the reach of noise says nothing, and one across the attractor always does.
    return float(np.mean(((added > 6 * apart) & (added > 0.25)) | (added > 1)))
