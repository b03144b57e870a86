"""Choosing and fitting a forecaster."""

import dataclasses

import numpy as np
from jaxtyping import PRNGKeyArray

from jaxneuro.core.arrays import ArrayLike
from jaxneuro.core.checks import require_count, require_key
from jaxneuro.rbf import DelayMap, KernelRidge, delay_embed, train
from jaxneuro.series import autoregression
from jaxneuro.series.autoregression import Shape, calendar, departures, linear_law, shape_of
from jaxneuro.series.forecaster import Forecaster, backtest
from jaxneuro.series.laws import Linear, Nonlinear
from jaxneuro.series.predictors import MANY_UNITS, fitted, linear_error, outputs, samples, windows
from jaxneuro.series.reconstruction import embedded
from jaxneuro.series.recording import Table, as_table, spread_over

_FEWEST_FOR_A_NETWORK = 150
_CLEAN = 0.02  # a small network's error, below which its size and not noise may be the limit
_MOST_PRECISE = 4096  # rows
_POOL, _ORIGINS = 2048, 16


def fit(
    series: ArrayLike,
    *,
    key: PRNGKeyArray,
    delay: int | None = None,
    dimension: int | None = None,
    season: int | None = None,
    trend: bool | None = None,
    logarithmic: bool | None = None,
) -> Forecaster:
    """Fit a forecaster: an RBF network on delay vectors if that is clearly better, else linear.

    Both are tried on the last fifth of the series, which also sets the width of the intervals.

    Args:
        series: One number, or one row of channels, for each time; at least 16.
        key: The source of all randomness, that of the forecasts included.
        delay: As for `embedding`.
        dimension: Likewise.
        season: The samples in a season; 1 for none. By default it is looked for, up to 400.
        trend: Whether there is one; by default, if a quadratic explains three quarters.
        logarithmic: Model the logarithm; by default, if the noise grows with a trend.

    Returns:
        A `Forecaster`, with `forecast(steps)`, and its `choice` in words.

    Example:
        >>> model = jn.series.fit(np.arange(40) + np.resize([0, 5, 1, 0], 40), key=key)
        >>> model.forecast(4).mean.round(1).tolist()
        [40.0, 46.0, 43.0, 43.0]
    """
    require_key(key)
    table = as_table(series, 16)
    if season is not None and require_count("season", season, 1) > len(table) // 2:
        raise ValueError(f"season is {season}, but {len(table)} rows do not hold two of them.")
    if logarithmic and table.min() <= 0:
        raise ValueError("series is not all above 0, so it has no logarithm: leave that out.")
    shape = shape_of(table, season and int(season), trend)
    if logarithmic is None:
        logarithmic = shape.trends and table.min() > 0 and _noise_grows(table, shape)
    y = np.log(table) if logarithmic else table
    model = _network(y, shape, key, delay, dimension) or _linear_with_drift(y, shape, key)
    own: dict = {"shape": np.shape(series)[1:], "logarithmic": bool(logarithmic)}
    return dataclasses.replace(model, state=table[-model.law.length :].ravel(), **own)  # type: ignore[arg-type]


def _noise_grows(table: Table, shape: Shape) -> bool:
    """Whether the logarithm's law makes the series likelier."""
    plain, logged = (
        autoregression.residuals(y, linear_law(y, shape)) for y in (table, np.log(table))
    )
    level = np.exp(np.log(table).mean(axis=0))
    return bool(np.prod(level * logged.std(axis=0)) < np.prod(plain.std(axis=0)))


def _forecaster(law: Linear | Nonlinear, y: Table, errors: Table, key: PRNGKeyArray) -> Forecaster:
    shocks = np.resize(errors[spread_over(np.arange(len(errors)), _POOL)], (_POOL, y.shape[1]))
    parts: tuple = y[-law.length :].ravel(), np.int32(len(y)), shocks, np.zeros(y.shape[1])
    return Forecaster(law, *parts, key, y.shape[1:], False, not law.calendar.is_constant)  # type: ignore[call-arg]


def _linear(y: Table, shape: Shape, key: PRNGKeyArray) -> Forecaster:
    law = linear_law(y, shape)
    errors = autoregression.residuals(y, law)
    used = min((len(law.coefficients) + shape.period + 2) / len(errors), 0.5)
    return _forecaster(law, y, errors * np.sqrt((1 + used) / (1 - used)), key)


def _linear_with_drift(y: Table, shape: Shape, key: PRNGKeyArray) -> Forecaster:
    """A trend's slope is in as much doubt as fits to less of the series prove it to be."""
    model = _linear(y, shape, key)
    if not shape.trends:
        return model
    steps, needs = min(len(y) // 5, 500), []
    for origin in np.linspace(0.6 * len(y), len(y) - steps, 6).astype(int):
        earlier = _linear(y[:origin], shape, key)
        errors, spreads, _ = backtest(_lengthened(earlier), y, np.array([origin]), steps)
        lacks = np.sqrt(np.maximum((errors[0] / 1.96) ** 2 - spreads[0] ** 2, 0))
        needs.append((lacks / np.arange(1, steps + 1)[:, None])[steps // 3 :])
    return dataclasses.replace(model, drift=np.quantile(np.vstack(needs), 0.95, axis=0))  # type: ignore[arg-type]


def _lengthened(model: Forecaster) -> Forecaster:
    """With lags of no weight added, so that fits to several origins share their compiled code."""
    assert isinstance(model.law, Linear)
    coefficients, channels = model.law.coefficients, len(model.drift)
    extra = min(-model.law.length % 16, int(model.time) - model.law.length) * channels
    law = Linear(np.pad(coefficients, ((extra, 0), (0, 0))), model.law.calendar)  # type: ignore[arg-type]
    return dataclasses.replace(model, law=law, state=np.pad(model.state, (extra, 0)))  # type: ignore[arg-type]


def _network(
    y: Table, shape: Shape, key: PRNGKeyArray, delay: int | None, dimension: int | None
) -> Forecaster | None:
    """The best network, if it forecasts the end of the series better than the linear law."""
    if len(y) < _FEWEST_FOR_A_NETWORK or np.ptp(y, axis=0).min() == 0:
        return None
    shapes = dict.fromkeys([shape, Shape(1, shape.trends)])  # an oscillation may pass for a season
    designs = [_Design.chosen(y, own, key, delay, dimension) for own in shapes]
    design = min(filter(None, designs), key=lambda design: design.error, default=None)
    if design is None:
        return None
    seen = len(y) - min(len(y) // 5, 4000)
    steps = min(60 * design.step, (len(y) - seen) // 2)
    origins = np.linspace(seen, len(y) - steps, _ORIGINS).astype(int)
    trials = [(own, own.forecaster(y[:seen], key)) for own in design.variants()]

    def log_error(pair: tuple[_Design, Forecaster]) -> float:
        return np.log(np.abs(backtest(pair[1], y, origins, steps)[0]) + 1e-300).mean()

    design, trial = min(trials, key=log_error) if len(trials) > 1 else trials[0]
    for widening in 1, 2, 5, 15:
        widened = dataclasses.replace(trial, shocks=widening * trial.shocks)
        errors, _, held = backtest(widened, y, origins, steps)
        if min(part.mean() for part in np.array_split(held, 3, axis=1) if part.size) > 0.87:
            break
    linear = backtest(_linear(y[:seen], shape, key), y, origins, steps)[0]
    ratios = np.mean(np.mean(errors**2, axis=0) / (np.mean(linear**2, axis=0) + 1e-300), axis=1)
    if not (ratios[: 3 * design.step].mean() < 0.8 and ratios.mean() < 1.1):
        return None
    model = design.forecaster(y, key)
    return dataclasses.replace(model, shocks=widening * model.shocks)


@dataclasses.dataclass
class _Design:
    """All that is chosen about a network before it is fitted."""

    shape: Shape
    lags: int
    step: int
    form: dict
    error: float  # for a sample ahead, as a share of the series' spread
    is_clean: bool

    @classmethod
    def chosen(
        cls, y: Table, shape: Shape, key: PRNGKeyArray, delay: int | None, dimension: int | None
    ) -> _Design | None:
        left = departures(y, calendar(y, 2 * shape.trends, shape.period))
        share = np.min(left.std(axis=0) / y.std(axis=0))
        if share < 1e-9:
            return None
        z = left / left.std(axis=0)
        counts, step, fading = windows(embedded(z, delay, dimension), z.shape)
        errors = [fitted(*samples(z, lags, step), key, fading=fading).error for lags in counts]
        best = int(np.argmax(np.array(errors) < 1.03 * min(errors)))
        if errors[best] > 0.9 * linear_error(*samples(z, counts[-1], step)):
            return None
        error, is_clean = errors[best] * share / step, errors[best] < _CLEAN
        return cls(shape, counts[best], step, {"fading": fading}, error, is_clean)

    def variants(self) -> list[_Design]:
        """With a unit for each row, a shorter window than the small network's may serve better."""
        if not self.is_clean or self.step < 2:
            return [self]
        return [self, dataclasses.replace(self, step=round(self.step / 1.6))]

    def forecaster(self, y: Table, key: PRNGKeyArray) -> Forecaster:
        expected = calendar(y, 2 * self.shape.trends, self.shape.period)
        left = departures(y, expected)
        spread = left.std(axis=0)
        z = left / spread
        model, errors = self._precise(z, key) if self.is_clean else self._small(z, key)
        bounds = np.array([z.min(axis=0) - 0.2, z.max(axis=0) + 0.2])
        return _forecaster(Nonlinear(model, expected, spread, bounds), y, errors * spread, key)  # type: ignore[arg-type]

    def _small(self, z: Table, key: PRNGKeyArray) -> tuple[DelayMap, Table]:
        X, t = samples(z, self.lags, self.step)
        net, error, _ = fitted(X, t, key, units=MANY_UNITS, **self.form)
        rows = spread_over(np.arange(len(X)), _POOL)
        errors = t[rows] - outputs(net, X[rows])
        errors *= max(error / np.sqrt(np.mean(errors**2)), 1)
        return DelayMap(net, self.step, self.step), errors

    def _precise(self, z: Table, key: PRNGKeyArray) -> tuple[DelayMap, Table]:
        """A unit for each row. Each factor in its error is worth as many more steps of forecast."""
        X, t = delay_embed(z, self.lags + 1, delay=self.step)
        rows = spread_over(np.arange(len(X)), _MOST_PRECISE)
        found = train(X[rows], t[rows], KernelRidge(), key=key)
        return DelayMap(found.net, self.step, 1), np.asarray(found.residuals, float)  # type: ignore[attr-defined]
