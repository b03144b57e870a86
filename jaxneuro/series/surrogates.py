"""Telling nonlinear dynamics from linear noise."""

import numpy as np
from jaxtyping import Float, PRNGKeyArray

from jaxneuro.core.arrays import ArrayLike
from jaxneuro.core.checks import require_count, require_key
from jaxneuro.core.result import Result, status_where
from jaxneuro.series.reconstruction import embedded
from jaxneuro.series.recording import Table, generator, neighbours, standardised

_ROUNDS, _MOST_ROWS = 20, 8192
_CLEARLY = 0.8  # of the error of the most predictable surrogate


class SurrogateTest(Result):
    """The outcome of `surrogate_test`.

    Attributes:
        error: That of predicting the series by its neighbours, in standard deviations.
        surrogate_errors: The same for each surrogate.
    """

    error: Float[np.ndarray, ""]
    surrogate_errors: Float[np.ndarray, " surrogates"]

    @property
    def p_value(self) -> float:
        """The chance that linear noise would rank as predictable among its surrogates."""
        return (1 + np.sum(self.surrogate_errors <= self.error)) / (1 + len(self.surrogate_errors))

    @property
    def nonlinear(self) -> bool:
        """Whether the series is more predictable than every surrogate, by a fifth."""
        return bool(self.error < _CLEARLY * self.surrogate_errors.min())


def surrogate_test(
    series: ArrayLike,
    *,
    key: PRNGKeyArray,
    surrogates: int = 39,
    delay: int | None = None,
    dimension: int | None = None,
) -> SurrogateTest:
    """Test a series against linear noise with the same spectrum and the same values.

    The surrogates are those of Schreiber and Schmitz (1996). Only the first 8,192 rows are used,
    cut so that the ends match. A periodic signal that is no sine is nonlinear too: for chaos, ask
    `largest_exponent` as well.

    Args:
        series: One number, or one row of channels, for each time; at least 200.
        key: The source of the surrogates.
        surrogates: Their number.
        delay: As for `embedding`.
        dimension: Likewise.

    Returns:
        A `SurrogateTest`, with its `p_value`, and whether the series is `nonlinear`.

    Example:
        >>> x = jn.maps.trajectory(jn.maps.Henon(), [0.1, 0.1], 500).trace[:, 0]
        >>> jn.series.surrogate_test(x, key=key).nonlinear
        True
    """
    require_key(key)
    count, z = require_count("surrogates", surrogates, 1), standardised(series, 200)[:_MOST_ROWS]
    found, z, random = embedded(z, delay, dimension), _with_matching_ends(z), generator(key)
    lags = found.dimension if dimension else min(found.dimension, 5)

    def error(z: Table) -> float:
        times = np.arange((lags - 1) * found.delay, len(z) - found.delay)
        own, near = neighbours(z, times, lags, found.delay, 900, 4)
        return float(np.abs(z[own + found.delay] - z[near + found.delay].mean(axis=1)).mean())

    errors = np.array([error(_surrogate(z, random)) for _ in range(count)])
    return SurrogateTest(np.asarray(error(z)), errors, status=status_where(np.asarray(True)))  # type: ignore[arg-type]


def _with_matching_ends(z: Table) -> Table:
    """A jump from the end to the start would spread over the whole of each surrogate."""
    ends = np.arange(len(z) - len(z) // 4, len(z) - 8)
    jumps = np.sum((z[ends[:, None] + np.arange(8)] - z[None, :8]) ** 2, axis=(1, 2))
    return z[: ends[jumps.argmin()]]


def _surrogate(z: Table, random: np.random.Generator) -> Table:
    """Channels turn by the same phases, which keeps their correlations."""
    spectrum, values = np.fft.rfft(z, axis=0), np.sort(z, axis=0)
    shuffled = random.permutation(z)
    for _ in range(_ROUNDS):
        turn = np.angle(np.sum(np.fft.rfft(shuffled, axis=0) * spectrum.conj(), axis=1))
        smooth = np.fft.irfft(spectrum * np.exp(1j * turn)[:, None], len(z), axis=0)
        np.put_along_axis(shuffled, np.argsort(smooth, axis=0), values, axis=0)
    return shuffled
