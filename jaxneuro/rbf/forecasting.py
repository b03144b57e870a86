"""Forecasting a series with a network, and reading the network as a map."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxneuro.core.arrays import as_real
from jaxneuro.core.checks import require_count, require_finite
from jaxneuro.maps import DiscreteMap, trajectory
from jaxneuro.rbf.network import RBF


def delay_embed(series: Any, lags: int, *, delay: int = 1, horizon: int = 1) -> tuple[Any, Any]:
    """Samples `(X, y)` for learning a series from its own past.

    Args:
        series: One number, or one row of channels, for each time.
        lags: Past values in each row of `X`, oldest first.
        delay: Steps between them.
        horizon: Steps from the newest to `y`.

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


class DelayMap(DiscreteMap):
    """A network fitted to `delay_embed`, as a map of the recent past: shift, and add a forecast.

    Its state is the last `(lags - 1) · delay + 1` values, oldest first. A network from states to
    next states is the case of one lag.
    """

    net: RBF
    delay: int = 1

    def __check_init__(self) -> None:
        require_count("delay", self.delay, 1)
        if self.net.dimension % self.net.bias.size:
            raise ValueError(
                f"net maps {self.net.dimension} inputs to {self.net.bias.size} outputs, so it does "
                "not forecast its own inputs: fit it to the samples from delay_embed."
            )

    def start(self, series: Any) -> Any:
        """The state at the end of a series."""
        series, channels = as_real(series), self.net.bias.size
        length = (self.net.dimension // channels - 1) * self.delay + 1
        if series.ndim == 0 or len(series) < length or series.size != len(series) * channels:
            raise ValueError(
                f"series has shape {series.shape}, but the network needs at least {length} rows "
                f"of {channels} value(s), one row for each time."
            )
        require_finite(f"series[-{length}:]", series[-length:], "fill the gap")
        return series[-length:].reshape(-1)

    def apply(self, x: Array) -> Array:
        past = x.reshape(-1, self.net.bias.size)
        following = self.net(past[:: self.delay].ravel())
        return jnp.concatenate([past[1:].ravel(), following.ravel()])


def forecast(
    net: RBF, series: Any, steps: int, *, delay: int = 1
) -> Float[Array, "steps *outputs"]:
    """Continue a series by feeding a network its own forecasts.

    The network must have been fitted to `delay_embed` with this `delay` and with `horizon=1`.
    """
    rolling = DelayMap(net, delay)
    trace = trajectory(rolling, rolling.start(series), steps).trace
    return trace[:, -net.bias.size :].reshape(len(trace), *net.bias.shape)
