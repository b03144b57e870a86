"""The two ways in which a forecaster's next value follows from the last few."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxneuro.core.module import Module
from jaxneuro.core.numerics import matmul
from jaxneuro.rbf import DelayMap

Past = Float[Array, "length channels"]


class Calendar(Module):
    """A quadratic in the time, plus a value for each phase of a season."""

    trend: Float[Array, "3 channels"]
    season: Float[Array, "period channels"]

    def __call__(self, times: Int[Array, " times"]) -> Float[Array, "times channels"]:
        t = times.astype(self.trend.dtype)[:, None]
        trend = self.trend[:1] + t * (self.trend[1:2] + t * self.trend[2:])
        return trend + jnp.asarray(self.season)[times % len(self.season)]

    @property
    def is_constant(self) -> bool:
        return len(self.season) == 1 and not np.any(self.trend[1:])


class Linear(Module):
    """An autoregression that the calendar drives."""

    coefficients: Float[Array, "length*channels channels"]
    calendar: Calendar

    @property
    def length(self) -> int:
        return len(self.coefficients) // self.coefficients.shape[1]

    def __call__(self, past: Past, time: Int[Array, ""]) -> Float[Array, " channels"]:
        return matmul(past.ravel(), self.coefficients) + self.calendar(time[None])[0]

    def strays(self, values: Float[Array, "paths channels"], time: Int[Array, ""]) -> Array:
        """Whether each value has left the range in which the law is known."""
        return jnp.zeros(len(values), bool)


class Nonlinear(Module):
    """A network on the departures from the calendar, held to about the range that they had."""

    model: DelayMap
    calendar: Calendar
    spread: Float[Array, " channels"]
    bounds: Float[Array, "2 channels"]

    @property
    def lags(self) -> int:
        return self.model.net.dimension // len(self.spread)

    @property
    def length(self) -> int:
        return (self.lags - 1) * self.model.delay + self.model.horizon  # type: ignore[operator]

    def __call__(self, past: Past, time: Int[Array, ""]) -> Float[Array, " channels"]:
        expected = self.calendar(time + jnp.arange(-len(past), 1, dtype=time.dtype))
        departures = (past - expected[:-1]) / self.spread[None]
        newest = self.model.apply(departures.ravel())[-len(self.spread) :]
        return expected[-1] + self.spread * jnp.clip(newest, *self.bounds)

    def strays(self, values: Float[Array, "paths channels"], time: Int[Array, ""]) -> Array:
        departures = (values - self.calendar(time[None])) / self.spread[None]
        inside = (departures > self.bounds[:1] + 0.01) & (departures < self.bounds[1:] - 0.01)
        return ~inside.all(axis=1)
