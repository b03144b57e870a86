"""Linear models of a series, with its trend and its season."""

from typing import NamedTuple

import numpy as np

from jaxneuro.series.laws import Calendar, Linear
from jaxneuro.series.recording import Table, Times, delay_vectors, spread_over

_LONGEST_SEASON, _MOST_LAGS, _MOST_ROWS = 400, 53, 8192
_ORDERS = 0, 1, 2, 3, 4, 6, 9, 13, 20, 30


class Shape(NamedTuple):
    """What a series shows of a calendar."""

    period: int  # 1 for no season
    trends: bool


def shape_of(y: Table, period: int | None, trend: bool | None) -> Shape:
    """Look for whichever is not given."""
    period = _season(y) if period is None else period
    if trend is None:
        seasonal, both = (departures(y, calendar(y, degree, period)) for degree in (0, 2))
        trend = bool(np.any(both.var(axis=0) < 0.25 * seasonal.var(axis=0) - 1e-20 * y.var(axis=0)))
    return Shape(period, trend)


def calendar(y: Table, degree: int, period: int) -> Calendar:
    """The trend and the season, by least squares."""
    return _regression(y, 0, degree, period)[0].calendar


def departures(y: Table, expected: Calendar) -> Table:
    """The series less its calendar."""
    times = np.arange(len(y))
    return (
        y
        - np.vander(times, 3, True) @ expected.trend
        - expected.season[times % len(expected.season)]
    )


def residuals(y: Table, law: Linear) -> Table:
    """The errors of one step."""
    times = spread_over(np.arange(law.length, len(y)), _MOST_ROWS)
    past = delay_vectors(y, times - 1, law.length, 1)
    return departures(y, law.calendar)[times] - past @ law.coefficients


def linear_law(y: Table, shape: Shape) -> Linear:
    """An autoregression; for a series that trends, the mean of three.

    One is free, one has a unit root and a drift that may grow, and one returns to a quadratic. No
    record tells reliably which will hold, and their mean is seldom far off.
    """
    if not shape.trends:
        return _best_order(y, 0, shape.period)
    spans_a_season = 1 < shape.period < min(_MOST_LAGS, len(y) // (4 * y.shape[1]))
    free = (
        _regression(y, shape.period + 1, 0, 1)[0]
        if spans_a_season
        else _best_order(y, 0, shape.period)
    )
    steps = np.diff(y, axis=0, prepend=np.nan)
    laws = free, _summed(_best_order(steps, 1, shape.period, 1)), _best_order(y, 2, shape.period)
    size = max(len(law.coefficients) for law in laws)
    coefficients = [np.pad(x.coefficients, ((size - len(x.coefficients), 0), (0, 0))) for x in laws]
    trend, season = (
        sum(getattr(law.calendar, part) for law in laws) / 3 for part in ("trend", "season")
    )
    return Linear(np.mean(coefficients, axis=0), Calendar(trend, season))  # type: ignore[arg-type]


def _season(y: Table) -> int:
    """The period whose means best explain the steps, if they explain a fifth of them."""
    steps = np.diff(y[-4 * _MOST_ROWS :], axis=0)
    steps = (steps - steps.mean(axis=0)) / (steps.std(axis=0) + 1e-300)
    times, best = np.arange(len(steps)), (0.0, 1)
    for period in range(2, min(len(y) // 3, _LONGEST_SEASON) + 1):
        sums = np.array([np.bincount(times % period, column) for column in steps.T])
        share = np.sum(sums**2 / np.bincount(times % period)) / steps.size
        cost = len(steps) * np.log(max(1 - share, 1e-12)) + (period - 1) * max(
            np.log(len(y)) - 1, 3
        )
        best = min(best, (cost, period)) if share > 0.2 else best
    return best[1]


def _best_order(y: Table, degree: int, period: int, first: int = 0) -> Linear:
    """By Akaike's criterion, corrected for short series."""
    longest = min((len(y) - period) // (4 * y.shape[1]), _MOST_LAGS)
    orders = [order for order in sorted({*_ORDERS, period, period + 1}) if order <= longest]
    scores = [_regression(y, order, degree, period, first + orders[-1])[1] for order in orders]
    order = orders[int(np.argmin(scores))]
    law = _regression(y, order, degree, period, first + order)[0]
    return law if order else Linear(np.zeros((y.shape[1],) * 2), law.calendar)  # type: ignore[arg-type]


def _regression(
    y: Table, order: int, degree: int, period: int, first: int | None = None
) -> tuple[Linear, float]:
    times: Times = spread_over(np.arange(order if first is None else first, len(y)), _MOST_ROWS)
    powers = np.arange(1, degree + 1)
    design = np.hstack([delay_vectors(y, times - 1, order, 1), (times[:, None] / len(y)) ** powers])
    # Taking out each phase's mean is the same as a column for each, at a fraction of the cost.
    table, phases = np.hstack([design, y[times]]), times % period
    counts = np.maximum(np.bincount(phases, minlength=period), 1)
    means = np.array([np.bincount(phases, column, period) / counts for column in table.T]).T
    X, t = np.split(table - means[phases], [design.shape[1]], axis=1)
    sizes = X.std(axis=0) + 1e-300
    terms = np.linalg.lstsq(X / sizes, t, rcond=1e-9)[0] / sizes[:, None]
    season = means[:, len(terms) :] - means[:, : len(terms)] @ terms
    coefficients, trend = np.split(terms, [len(terms) - degree])
    trend = np.pad(trend / float(len(y)) ** powers[:, None], ((1, 2 - degree), (0, 0)))
    rows, count = len(times), len(terms) + period
    misfit = np.log(np.mean((t - X @ terms) ** 2, axis=0) + 1e-20 * t.var(axis=0) + 1e-300).mean()
    score = rows * misfit + 2 * count * rows / max(rows - count - 1, 1e-9)
    return Linear(coefficients, Calendar(trend, season)), score  # type: ignore[arg-type]


def _summed(law: Linear) -> Linear:
    """The law of the values, from that of their steps."""
    channels = law.coefficients.shape[1]
    later, earlier = (np.pad(law.coefficients, (x, (0, 0))) for x in [(channels, 0), (0, channels)])
    later[-channels:] += np.eye(channels)
    return Linear(later - earlier, law.calendar)
