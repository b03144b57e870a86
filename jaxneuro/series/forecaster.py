"""A fitted model of a series, as a map and as a source of forecasts."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import ArrayLike, Scalar, all_finite, as_parameter, as_real
from jaxneuro.core.checks import require_count, require_finite, require_memory
from jaxneuro.core.driver import run_steps
from jaxneuro.core.result import Result, status_where
from jaxneuro.core.system import Needs, StepNumber, System
from jaxneuro.execution import run_compiled, run_in_precision
from jaxneuro.maps import DiscreteMap
from jaxneuro.series.laws import Linear, Nonlinear, Past

PATHS = 256


class Forecast(Result):
    """The outcome of `Forecaster.forecast`, with a row for each step.

    Attributes:
        mean: The expected value. Beyond the horizon of chaos it fades to the series' mean.
        lower: The lower end of an interval for the measured value.
        upper: Its upper end.
    """

    mean: Float[Array, "steps *channels"]
    lower: Float[Array, "steps *channels"]
    upper: Float[Array, "steps *channels"]


class Forecaster(DiscreteMap):
    """The outcome of `series.fit`. As a map, it shifts the recent past and adds the next value.

    With a trend or a season the map is forced, and its step 0 follows the fitted series.

    Attributes:
        law: How the next value follows from the last few, or its logarithm from theirs.
        state: The end of the fitted series, oldest first: the map's state now.
        shocks: Errors of one step, from which the paths of a forecast draw.
        drift: The standard deviation of each path's own error in the slope of the trend.
    """

    law: Linear | Nonlinear
    state: Float[Array, " length*channels"]
    time: Int[Array, ""]
    shocks: Float[Array, "pool channels"]
    drift: Float[Array, " channels"]
    key: PRNGKeyArray
    shape: tuple[int, ...] = eqx.field(static=True)  # of one value
    logarithmic: bool = eqx.field(static=True)
    is_forced: bool = eqx.field(static=True)

    @property
    def needs(self) -> Needs:
        return {"step_number": True} if self.is_forced else {}

    @property
    def parameters(self) -> dict[str, PyTree]:
        return {}

    @property
    def choice(self) -> str:
        """What the model is made of, in words."""
        law, period = self.law, len(self.law.calendar.season)
        kind = f"an autoregression on {law.length} lag(s)"
        if isinstance(law, Nonlinear):
            kind = f"{law.model.net.units} units on {law.lags} lag(s) of delay {law.model.delay}"
        extras = {
            "a trend": np.any(law.calendar.trend[1:]),
            f"a season of {period}": period > 1,
            "in logarithms": self.logarithmic,
        }
        return "; ".join([kind, *(phrase for phrase, holds in extras.items() if holds)])

    def start(self, series: ArrayLike) -> Array:
        """Return the map's state at the end of a series."""
        series, length = as_real(series), self.law.length
        if series.ndim == 0 or len(series) < length or series[-length:].size != len(self.state):
            raise ValueError(
                f"series has shape {series.shape}, but the model needs at least {length} rows of "
                f"{len(self.drift)} value(s), one row for each time."
            )
        require_finite(f"series[-{length}:]", series[-length:], "fill the gap")
        return series[-length:].reshape(-1)

    def apply(self, x: Array, step_number: StepNumber | int = 0) -> Array:
        time = jnp.int32(self.time) + jnp.int32(step_number)
        newest = self.outward(self.law(self.inward(x), time))
        return jnp.concatenate([x[len(newest) :], newest])

    def forecast(
        self, steps: int, *, series: ArrayLike | None = None, level: Scalar = 0.95
    ) -> Forecast:
        """Follow many paths, each with errors like those of the fit.

        Args:
            steps: How many values to forecast.
            series: Go on from the end of this one. With a trend or a season, it must begin where
                the fitted one did.
            level: The share of measurements that the intervals should hold.

        Returns:
            A `Forecast`, with its `mean`, `lower` and `upper`.
        """
        steps = require_count("steps", steps, 1)
        require_memory(f"{steps:,} steps", 16 * PATHS * steps * len(self.drift), "ask for fewer")
        if isinstance(level, int | float) and not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, not {level}.")
        state = self.state if series is None else self.start(series)
        time = self.time if series is None else np.int32(len(as_real(series)))
        found = run_in_precision(
            run_compiled, _forecast, self, state, time, steps, as_parameter(level)
        )
        return jax.tree.map(lambda x: x.reshape(steps, *self.shape) if x.ndim else x, found)

    def inward(self, x: Array) -> Past:
        """A state as the law takes it."""
        return (jnp.log(x) if self.logarithmic else x).reshape(self.law.length, -1)

    def outward(self, y: Array) -> Array:
        """The law's values in the units of the series."""
        return jnp.exp(y) if self.logarithmic else y


class _Paths(System):
    model: Forecaster

    def step(self, pasts: Array, step_number: StepNumber, key: PRNGKeyArray) -> Array:
        law, shocks, count = self.model.law, self.model.shocks, len(pasts)
        draws = jax.random.randint(key, (count,), 0, len(shocks) * count, jnp.int32)
        expected = jax.vmap(law, (0, None))(pasts, step_number)
        # A path that leaves the data seldom finds its way back, so it joins one that has not.
        strays = law.strays(expected, step_number)
        kept = jnp.argsort(strays).astype(jnp.int32)
        other = kept[draws // len(shocks) % jnp.maximum(count - strays.sum(dtype=jnp.int32), 1)]
        source = jnp.where(strays, other, jnp.arange(count, dtype=jnp.int32))
        # Pairs of opposite shocks leave a linear model's mean exact.
        drawn = shocks[draws[: count // 2] % len(shocks)]
        newest = expected[source] + jnp.vstack([drawn, -drawn])
        return jnp.concatenate([pasts[source, 1:], newest[:, None]], axis=1)


def paths(
    model: Forecaster, state: Array, time: Array, steps: int, count: int
) -> Float[Array, "steps count channels"]:
    """Possible futures, in the law's units."""
    pasts = jax.lax.broadcast(model.inward(state), [count])
    options: dict = {"key": model.key, "start": time, "record": lambda pasts: pasts[:, -1]}
    return run_steps(_Paths(model), pasts, steps, **options).trace


def _forecast(model: Forecaster, state: Array, time: Array, steps: int, level: Array) -> Forecast:
    futures = paths(model, state, time, steps, PATHS)
    leans = jax.scipy.special.ndtri((jnp.arange(PATHS, dtype=state.dtype) + 0.5) / PATHS)
    ahead = jnp.arange(1, steps + 1, dtype=state.dtype)
    futures += ahead[:, None, None] * leans[None, :, None] * model.drift[None, None]
    mean, ranked = model.outward(futures).mean(axis=1), jnp.sort(futures, axis=1)
    tail = jnp.maximum(((1 - level) / 2 * PATHS).astype(jnp.int32) - 1, 0)
    ends = model.outward(ranked[:, tail]), model.outward(ranked[:, PATHS - 1 - tail])
    return Forecast(mean, *ends, status=status_where(all_finite(mean)))


def backtest(
    model: Forecaster, y: np.ndarray, origins: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From each origin in `y`: the mean's errors, the paths' spread, and whether they held."""
    states = y[origins[:, None] + np.arange(-model.law.length, 0)].reshape(len(origins), -1)
    starts = states, origins.astype(np.int32)
    futures = np.asarray(run_in_precision(run_compiled, _from_each, model, *starts, steps))
    truth = y[(origins[:, None] + np.arange(steps)).clip(max=len(y) - 1)]
    held = (futures.min(axis=2) <= truth) & (truth <= futures.max(axis=2))
    return truth - futures.mean(axis=2), futures.std(axis=2), held


def _from_each(model: Forecaster, states: Array, times: Array, steps: int) -> Array:
    # The range of 32 draws holds a new one 94 times in 100.
    return jax.lax.map(lambda start: paths(model, start[0], start[1], steps, 32), (states, times))
