"""The largest Lyapunov exponent of a series."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
lazy from scipy.ndimage import uniform_filter1d

from jaxneuro.core.arrays import ArrayLike
from jaxneuro.core.checks import require_key, require_positive, require_scalars
from jaxneuro.core.driver import run_steps
from jaxneuro.core.result import Result, Status, status_where
from jaxneuro.core.system import StepNumber, System
from jaxneuro.execution import run_compiled, run_in_precision
from jaxneuro.series.predictors import MANY_UNITS, fitted, linear_error, samples, slopes, windows
from jaxneuro.series.reconstruction import Embedding, embedded
from jaxneuro.series.recording import Table, delay_vectors, generator, neighbours, standardised

_STRETCHES, _MOST_STRANDS, _SETTLING = 10, 4, 8
_BIAS = 0.055  # that models of one series share, as a part of the exponent
_MOST_UNITS = 832
_FADING = 0.1  # by which noise lowers the growth in a step, as a part of the model's error


class Exponent(Result):
    """The outcome of `largest_exponent`.

    It is `ok` in two cases. Either the exponent is clearly positive, the models predict far better
    than a linear one, and neighbours diverge at about that rate; or neighbours do not diverge, and
    the exponent is 0 within its error. Noise, of any colour, is neither.

    Attributes:
        value: In nats for a unit of time.
        error: Its standard error, from the spread among stretches of the series and among models.
        estimates: Each model's exponent.
        times: Those at which neighbours were followed.
        divergence: The mean logarithm of their distance at each, in standard deviations.
        rate: The slope of that curve, in the middle of its rise; NaN if it does not rise.
    """

    value: Float[np.ndarray, ""]
    error: Float[np.ndarray, ""]
    estimates: Float[np.ndarray, " models"]
    times: Float[np.ndarray, " times"]
    divergence: Float[np.ndarray, " times"]
    rate: Float[np.ndarray, ""]

    @property
    def chaotic(self) -> bool:
        """Whether the series is shown to be chaotic."""
        return bool(self.ok and self.value > 2 * self.error)


def largest_exponent(
    series: ArrayLike,
    *,
    key: PRNGKeyArray,
    dt: float = 1,
    delay: int | None = None,
    dimension: int | None = None,
) -> Exponent:
    """The largest Lyapunov exponent, from the Jacobians of RBF models along the data.

    After Eckmann and others (1986), with global models in place of local ones. The divergence of
    neighbours (Rosenstein, Collins and De Luca, 1993) serves as a check.

    Args:
        series: One number, or one row of channels, for each time; at least 200.
        key: The source of the models' centres.
        dt: The time between samples.
        delay: As for `embedding`. The models' lags are chosen from these two.
        dimension: Likewise.

    Returns:
        An `Exponent`, with its `value`, its `error`, and whether the series is `chaotic`.

    Example:
        >>> x = jn.maps.trajectory(jn.maps.Henon(), [0.1, 0.1], 2000).trace[:, 0]
        >>> found = jn.series.largest_exponent(x, key=key)
        >>> round(float(found.value), 1), found.chaotic
        (0.4, True)
    """
    require_key(key)
    require_scalars(dt=dt)
    require_positive("dt", dt)
    z = standardised(series, 200)
    found = embedded(z, delay, dimension)
    curve = _divergence(z, found)
    answer = _judged(z, found, _models(z, found, key), curve, float(dt))
    # A model too small for the attractor invents a growth that neighbours do not show.
    if 0 < answer.rate < 0.7 * answer.value:
        return _judged(z, found, _models(z, found, key, large=True), curve, float(dt))
    return answer


class _Model(NamedTuple):
    exponent: float  # for a sample
    scatter: float  # its standard error
    error: float
    linear_error: float


def _models(z: Table, found: Embedding, key: PRNGKeyArray, large: bool = False) -> list[_Model]:
    counts, step, fading = windows(found, z.shape)
    # A mean over one step lowers the noise, changes no exponent, and leaves the lags independent.
    z = uniform_filter1d(z, step, axis=0)[step // 2 : len(z) - step // 2]
    trial = fitted(*samples(z, counts[len(counts) // 2], step), key, fading=fading)
    # Data without noise say nothing of the slopes across the attractor, where spurious exponents
    # then arise. A little noise flattens those slopes, and a poorer model needs more.
    z = z + np.clip(0.1 * trial.error, 0.004, 0.02) * generator(key).normal(size=z.shape)
    form: dict = {"fading": fading, "overlap": trial.overlap}
    if large and trial.error < 0.5:
        counts, form = counts[-3:], {"fading": fading, "units": _MOST_UNITS}
    elif 0.08 < trial.error < 0.5:
        counts, form = counts[:3], form | {"units": MANY_UNITS}
    return [_model(*samples(z, lags, step), step, key, form) for lags in counts]


def _model(X: np.ndarray, t: Table, step: int, key: PRNGKeyArray, form: dict) -> _Model:
    net, error, _ = fitted(X, t, key, **form)
    # Each phase of the step has a strand of tangents to itself.
    phases = np.unique(np.arange(_MOST_STRANDS) * step // _MOST_STRANDS)
    strands = step * np.arange(len(X) // step)[:, None] + phases
    jacobians = slopes(net, X[strands.ravel()]).reshape(*strands.shape, t.shape[1], -1)
    growth = _growth(jacobians)[_SETTLING:] / step
    means = [part.mean() for part in np.array_split(growth, min(_STRETCHES, len(growth)))]
    scatter = np.std(means, ddof=1) / len(means) ** 0.5
    return _Model(
        growth.mean(), np.hypot(scatter, _FADING * error / step), error, linear_error(X, t)
    )


def _growth(jacobians: Float[np.ndarray, "steps strands channels features"]) -> np.ndarray:
    """The logarithm of a tangent's growth at each step, as a mean over the strands."""
    steps, _, _, features = jacobians.shape
    # Lags that nothing reads change no exponent, and let models share their compiled code.
    padding = (0, -steps % 1024), (0, 0), (0, 0), (-features % (12 * jacobians.shape[2]), 0)
    return np.asarray(run_in_precision(run_compiled, _along, np.pad(jacobians, padding)))[:steps]


class _Tangents(System):
    """A delay vector's tangent: it shifts, and the Jacobian gives its newest part."""

    jacobians: Array

    def step(self, state: tuple[Array, Array], step_number: StepNumber) -> tuple[Array, Array]:
        newest = jnp.sum(self.jacobians[step_number] * state[0][:, None], axis=2)
        moved = jnp.hstack([state[0][:, newest.shape[1] :], newest])
        lengths = jnp.sqrt(jnp.sum(moved**2, axis=1, keepdims=True) + 1e-200)
        return moved / lengths, jnp.log(lengths).mean()


def _along(jacobians: Array) -> Array:
    first = jnp.cos(2.4 * jax.lax.broadcasted_iota(jacobians.dtype, jacobians[0, :, 0].shape, 1))
    start = first, jnp.zeros((), first.dtype)
    return run_steps(_Tangents(jacobians), start, len(jacobians), record=lambda x: x[1]).trace


def _divergence(z: Table, found: Embedding) -> tuple[np.ndarray, np.ndarray]:
    """Numbers of samples, and the mean logarithm of neighbours' distance after each."""
    lags, delay = min(found.dimension + 1, len(z) // (4 * found.delay)), found.delay
    ahead = np.unique(np.linspace(0, min(60 * delay, len(z) // 4), 121).astype(int))
    own, near = neighbours(z, np.arange((lags - 1) * delay, len(z) - ahead[-1]), lags, delay, 1200)

    def apart(steps: int) -> float:
        one, other = (delay_vectors(z, x + steps, lags, delay) for x in (own, near[:, 0]))
        return float(np.mean(np.log(np.mean((one - other) ** 2, axis=1) + 1e-12))) / 2

    return ahead, np.array([apart(steps) for steps in ahead])


def _middle_slope(ahead: np.ndarray, curve: np.ndarray, window: int) -> float:
    """From where neighbours have lost the luck that chose them, to well before saturation."""
    start, top = np.searchsorted(ahead, window).clip(max=len(ahead) - 1), curve.max()
    if top - curve[start] < 0.4:
        return np.nan
    end = max(int(np.argmax(curve > curve[start] + 0.6 * (top - curve[start]))), start + 1)
    return float(np.polyfit(ahead[start : end + 1], curve[start : end + 1], 1)[0])


def _judged(
    z: Table, found: Embedding, models: list[_Model], divergence: tuple, dt: float
) -> Exponent:
    best = min(models, key=lambda model: model.error)
    good = [model for model in models if model.error < 1.25 * best.error + 0.002]
    estimates = np.array([model.exponent for model in good])
    value = np.median(estimates)
    error = np.linalg.norm([best.scatter, estimates.std(), _BIAS * value])
    ahead, curve = divergence
    rate = _middle_slope(ahead, curve, found.dimension * found.delay)
    if np.isnan(rate):
        ok = best.error < 0.5 and abs(value) * found.delay < 0.05 and curve.max() < -0.4
        ok &= 50 * found.delay < len(z)  # a slow wander has no time to diverge
        error = max(error, abs(value))
    else:
        nonlinear = best.error < min(0.8 * min(model.linear_error for model in models), 0.5)
        ok = nonlinear and value > 3 * error and value / 2 < rate < 3 * value
    status = status_where(np.asarray(ok), Status.UNCONVERGED)  # type: ignore[arg-type]
    rates = [np.asarray(x / dt) for x in (value, error, estimates, rate)]
    return Exponent(*rates[:3], ahead * dt, curve, rates[3], status=status)  # type: ignore[call-arg, misc]
