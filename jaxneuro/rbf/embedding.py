"""Cutting a series into samples, and recognising how samples were cut."""

import numpy as np
from jaxtyping import Array

from jaxneuro.core.arrays import ArrayLike, Numbers, as_real, is_traced
from jaxneuro.core.checks import require_count, require_finite

_FEWEST_MATCHES = 4  # rows; fewer could agree by chance


def delay_embed(
    series: ArrayLike, lags: int, *, delay: int = 1, horizon: int = 1
) -> tuple[Array, Array]:
    """Samples `(X, y)` for learning a series from its own past.

    Args:
        series: One number, or one row of channels, for each time.
        lags: Past values in each row of `X`, oldest first.
        delay: Steps between them.
        horizon: Steps from the newest to `y`.

    Returns:
        `X`, with `lags` × channels columns, and `y`.

    Example:
        >>> X, y = delay_embed([1, 2, 3, 4], 2)
        >>> X.tolist(), y.tolist()
        ([[1.0, 2.0], [2.0, 3.0]], [3.0, 4.0])
    """
    series = as_real(series)
    require_finite("series", series, "fill the gap, as with pandas' interpolate")
    offsets = require_count("delay", delay, 1) * np.arange(require_count("lags", lags, 1))
    ahead = offsets[-1] + require_count("horizon", horizon, 1)
    if series.ndim not in (1, 2) or len(series) <= ahead:
        raise ValueError(
            f"series has shape {series.shape}, but needs more than {ahead} rows, one for each "
            "time: use fewer lags, or a shorter delay or horizon."
        )
    times = np.arange(len(series) - ahead)
    return series[times[:, None] + offsets].reshape(len(times), -1), series[ahead:]


def embedding_of(X: Numbers, targets: Numbers) -> tuple[int, int] | None:
    """The delay and horizon of samples that come, in order, from one series."""
    channels = targets.shape[1]
    if is_traced((X, targets)) or X.shape[1] % channels:
        return None
    X, targets = np.asarray(X), np.asarray(targets)
    horizon = _lag(X[:, -channels:], targets)
    delay = horizon and (1 if X.shape[1] == channels else _lag(X[:, :-channels], X[:, channels:]))
    return (delay, horizon) if delay and horizon else None


def _lag(behind: np.ndarray, ahead: np.ndarray) -> int | None:
    """The fewest rows after which `behind` repeats `ahead`."""
    candidates = 1 + np.flatnonzero(np.all(behind[1 : 1 - _FEWEST_MATCHES] == ahead[0], axis=1))
    matches = (int(lag) for lag in candidates[:64] if np.array_equal(behind[lag:], ahead[:-lag]))
    return next(matches, None)
