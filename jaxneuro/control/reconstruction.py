"""Learning the dynamics, and a parameter's effect on them, from what was measured."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxneuro.control.identification import checked_recording
from jaxneuro.control.recorded import RecordedMap
from jaxneuro.core.arrays import ArrayLike
from jaxneuro.core.checks import require_count, require_key
from jaxneuro.series.predictors import fitted
from jaxneuro.series.recording import as_table, delay_vectors

_MOST_LAGS, _UNITS = 5, 96
_WORTH_A_COORDINATE = 0.75  # the share to which it must bring the error
_EXACT = 1e-4  # an error that nothing need improve on


def reconstruct(
    series: ArrayLike,
    perturbations: ArrayLike,
    parameter: str,
    *,
    key: PRNGKeyArray | None = None,
    lags: int | None = None,
) -> RecordedMap:
    """A model of the whole attractor in delay coordinates, for any controller to be designed on.

    It takes the fewest past measurements and perturbations that predict nearly as well as more.

    Args:
        series: One measurement, or one row of them, for each step.
        perturbations: As for `identify`.
        parameter: The name of the parameter that they were added to.
        key: The source of the network's centres; by default, a fixed one.
        lags: The measurements in a state.

    Returns:
        A `RecordedMap`, with its `orbits(period)` and its `error`.

    Example:
        >>> run = jn.control.simulate(jn.maps.OGYHenon(), None, [0, 0], 900, dither=0.005, key=key)
        >>> model = jn.control.reconstruct(run.states[:, 0], run.perturbations, "a")
        >>> model.lags, model.newest(model.orbits(1)[0].points).round(3).tolist()
        (2, [[0.884]])
    """
    return best_reading(series, perturbations, parameter, key, lags).model()


class Reading(NamedTuple):
    """A recording, and a choice of the coordinates to model it in."""

    table: np.ndarray
    pushes: np.ndarray  # each acts on the row of its own number
    parameter: str
    key: PRNGKeyArray
    lags: int
    kicks: int

    def model(self, rows: slice = slice(None)) -> RecordedMap:
        """The map that these steps show."""
        table, dither = self.table, self.pushes.std()
        z, times = (table - table.mean(axis=0)) / table.std(axis=0), np.arange(len(table) - 1)
        times = times[max(self.lags, _MOST_LAGS) :][rows]
        pushes = delay_vectors(self.pushes[:, None] / dither, times, self.kicks + 1, 1)
        X = delay_vectors(z, times, self.lags, 1)
        net, error, _ = fitted(X, z[times + 1], self.key, pushes, fading=0.6, units=_UNITS)
        numbers = table, table.mean(axis=0), table.std(axis=0), dither, error, 0.0
        return RecordedMap(net, *map(np.array, numbers), self.parameter)  # type: ignore[arg-type, call-arg]


def best_reading(
    series: ArrayLike,
    perturbations: ArrayLike,
    parameter: str,
    key: PRNGKeyArray | None,
    lags: int | None,
) -> Reading:
    """The smallest state whose model is nearly as good as any."""
    require_key(key, optional=True)
    table, readings = checked_recording(as_table(series, 100), perturbations)
    if np.ptp(readings[0]) == 0 or np.ptp(table, axis=0).min() == 0:
        raise ValueError(
            "The perturbations or a measurement do not vary, so no effect can be seen: record with "
            "small random perturbations, as simulate(..., dither=) does."
        )
    key = jax.random.key(0) if key is None else key
    counts = range(1, _MOST_LAGS + 1) if lags is None else [require_count("lags", lags, 1)]
    # The first reading takes in the second, with one more perturbation in its state.
    best, error = Reading(table, readings[0], parameter, key, 0, 0), np.inf
    for count in counts:
        option = best._replace(lags=count, kicks=count + len(readings) - 1)
        if (found := float(option.model().error)) < _WORTH_A_COORDINATE * error:
            best, error = option, found
        if error < _EXACT or count > best.lags + 1:
            break
    options = (
        best._replace(pushes=pushes, kicks=kicks)
        for kicks in range(best.kicks)
        for pushes in readings[::-1]
    )
    return next((x for x in options if x.model().error < max(1.1 * error, _EXACT)), best)
