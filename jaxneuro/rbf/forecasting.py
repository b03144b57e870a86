"""Forecasting a series with a network, and reading the network as a map."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxneuro.core.arrays import ArrayLike, as_real, is_traced
from jaxneuro.core.checks import require_count, require_finite
from jaxneuro.maps import DiscreteMap, trajectory
from jaxneuro.rbf.network import RBF

_LONGEST_TRIED = 40  # of delays and of horizons
_FEWEST_ROWS, _MOST_ROWS = 10, 128  # to judge them on
_FAR_BETTER = 0.25  # as a share of the mean square error


class DelayMap(DiscreteMap):
    """A network fitted to `delay_embed`, as a map of the recent past: shift, and add a forecast.

    Its state is the last `(lags - 1) · delay + horizon` values, oldest first. A network from
    states to next states is the case of one lag.

    Args:
        net: The network.
        delay: As given to `delay_embed`. A network fitted to its rows in order knows it.
        horizon: Likewise. If neither the network nor you give it, `start` checks on the series
            that the delay and a horizon of 1 suit the network.

    Example:
        >>> net = jn.rbf.RBF([[0.0, 0.0]], 1.0, [0.0], bias=2.0)
        >>> jn.rbf.DelayMap(net).step([5, 7]).tolist()
        [7.0, 2.0]
    """

    net: RBF
    delay: int
    horizon: int | None

    def __init__(self, net: RBF, delay: int | None = None, horizon: int | None = None) -> None:
        if net.dimension % net.bias.size:
            raise ValueError(
                f"net maps {net.dimension} inputs to {net.bias.size} outputs, so it does "
                "not forecast its own inputs: fit it to the samples from delay_embed."
            )
        delay = None if delay is None else require_count("delay", delay, 1)
        horizon = None if horizon is None else require_count("horizon", horizon, 1)
        if net.embedding:
            one_lag = net.dimension == net.bias.size
            fitted = delay if one_lag else net.embedding[0], net.embedding[1]
            if delay not in (None, fitted[0]) or horizon not in (None, fitted[1]):
                raise ValueError(
                    f"net was fitted with delay={fitted[0]} and horizon={fitted[1]}: omit both."
                )
            delay, horizon = fitted
        self.net, self.delay, self.horizon = net, delay or 1, horizon

    def start(self, series: ArrayLike) -> Array:
        """The state at the end of a series."""
        series, channels = as_real(series), self.net.bias.size
        length = (self.net.dimension // channels - 1) * self.delay + (self.horizon or 1)
        if series.ndim == 0 or len(series) < length or series.size != len(series) * channels:
            raise ValueError(
                f"series has shape {series.shape}, but the network needs at least {length} rows "
                f"of {channels} value(s), one row for each time."
            )
        require_finite(f"series[-{length}:]", series[-length:], "fill the gap")
        if self.horizon is None and not is_traced((self.net, series)):
            _require_suited(self.net, np.reshape(series, (-1, channels)), self.delay)
        return series[-length:].reshape(-1)

    def apply(self, x: Array) -> Array:
        past = x.reshape(-1, self.net.bias.size)
        following = self.net(past[: len(past) + 1 - (self.horizon or 1) : self.delay].ravel())
        return jnp.concatenate([past[1:].ravel(), following.ravel()])


def forecast(
    net: RBF, series: ArrayLike, steps: int, *, delay: int | None = None, horizon: int | None = None
) -> Float[Array, "steps *outputs"]:
    """Continue a series by feeding a network its own forecasts.

    Args:
        net: A network fitted to `delay_embed`.
        series: The past, up to the present.
        steps: How many values to forecast.
        delay: As for `DelayMap`; needed only if the samples were shuffled or traced.
        horizon: Likewise.

    Returns:
        The next `steps` values, whatever the horizon.

    Example:
        >>> constant = jn.rbf.RBF([[0.0]], 1.0, [0.0], bias=2.0)
        >>> jn.rbf.forecast(constant, [1.0], 3).tolist()
        [2.0, 2.0, 2.0]
    """
    rolling = DelayMap(net, delay, horizon)
    trace = trajectory(rolling, rolling.start(series), steps).trace
    return trace[:, -net.bias.size :].reshape(len(trace), *net.bias.shape)


def _require_suited(net: RBF, series: ArrayLike, delay: int) -> None:
    """Refuse a delay, or a horizon of 1, if the network predicts the past far better by others."""
    series, lags = np.asarray(series), net.dimension // series.shape[1]
    gaps = np.flatnonzero(~np.isfinite(series).all(axis=1))
    series = series[gaps[-1] + 1 :] if len(gaps) else series
    longest = min(_LONGEST_TRIED, (len(series) - _FEWEST_ROWS) // lags)
    if longest < max(delay, 2):
        return
    options = np.arange(1, longest + 1)
    delays = options if lags > 1 else np.array([delay])
    times = np.linspace((lags - 1) * longest, len(series) - longest - 1, _MOST_ROWS).astype(int)
    samples = series[times[:, None] - delays[:, None, None] * np.arange(lags)[::-1]]
    with jax.ensure_compile_time_eval():
        predicted = np.asarray(net.predict(samples.reshape(-1, net.dimension)))
    predicted = predicted.reshape(len(delays), 1, len(times), -1)
    errors = np.mean((predicted - series[times + options[:, None]]) ** 2, axis=(2, 3))
    best = np.unravel_index(errors.argmin(), errors.shape)
    if errors[best] < _FAR_BETTER * errors[delays == delay, 0] - 1e-6 * series.var():
        raise ValueError(
            f"net predicts this series far better with delay={delays[best[0]]} and "
            f"horizon={options[best[1]]}: pass the delay= and horizon= that it was fitted with."
        )
