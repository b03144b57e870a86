"""What lies behind the answers about a series."""

import numpy as np
from matplotlib.axes import Axes

from jaxneuro.core.arrays import ArrayLike, as_real
from jaxneuro.plot.style import ACCENT, labelled, legend
from jaxneuro.series import CorrelationDimension, Embedding, Exponent, Forecast, SurrogateTest


def evidence(
    result: Embedding | Exponent | CorrelationDimension | SurrogateTest, *, ax: Axes | None = None
) -> Axes:
    """The curves from which an answer of `series` was read, with the answer marked.

    Args:
        result: From `embedding`, `largest_exponent`, `correlation_dimension` or `surrogate_test`.
        ax: Where to draw; by default, on new axes.

    Returns:
        The axes.

    Example:
        >>> ax = jn.plot.evidence(jn.series.embedding(np.sin(0.2 * np.arange(500))))
    """
    match result:
        case Embedding():
            ax = _embedding(result, ax)
        case Exponent():
            ax = _exponent(result, ax)
        case CorrelationDimension():
            ax = _dimension(result, ax)
        case SurrogateTest():
            ax = labelled(ax, "error of prediction by neighbours", "surrogates")
            ax.hist(result.surrogate_errors, color="0.6", label="surrogates")
            ax.axvline(float(result.error), color=ACCENT, label=f"series, p = {result.p_value:.2g}")
            legend(ax)
        case _:
            raise ValueError(f"A {type(result).__name__} is no answer of jaxneuro.series.")
    if not result.ok:
        ax.set_title("not decided", color=ACCENT)
    return ax


def forecast(series: ArrayLike, ahead: Forecast, *, ax: Axes | None = None) -> Axes:
    """The end of a series, and then its forecast with the intervals.

    Args:
        series: The past.
        ahead: From `Forecaster.forecast`.
        ax: Where to draw; by default, on new axes.

    Returns:
        The axes.
    """
    past, ax, steps = np.asarray(as_real(series)), labelled(ax, "sample", "value"), len(ahead.mean)
    shown, times = np.arange(len(past))[-2 * steps :], len(past) + np.arange(steps)
    ax.plot(shown, past[shown], color="0.3", linewidth=1)
    for mean, low, high in zip(
        *(np.reshape(x, (steps, -1)).T for x in (ahead.mean, ahead.lower, ahead.upper)), strict=True
    ):
        ax.plot(times, mean, color=ACCENT, linewidth=1)
        ax.fill_between(times, low, high, color=ACCENT, alpha=0.2, linewidth=0)
    return ax


def _embedding(result: Embedding, ax: Axes | None) -> Axes:
    ax = labelled(ax, "delay", "mutual information (nats)")
    ax.plot(result.delays, result.information, ".-")
    ax.axvline(result.delay, color=ACCENT, linestyle="--", linewidth=1)
    inset = ax.inset_axes((0.55, 0.55, 0.42, 0.4))
    labelled(inset, "dimension", "false neighbours")
    dimensions = np.arange(1, len(result.false_neighbours) + 1)
    inset.plot(dimensions, result.false_neighbours, ".-")
    inset.axvline(result.dimension, color=ACCENT, linestyle="--", linewidth=1)
    inset.set_xticks(dimensions)
    return ax


def _exponent(result: Exponent, ax: Axes | None) -> Axes:
    ax, (times, curve) = (
        labelled(ax, "time", "mean log distance"),
        (result.times, result.divergence),
    )
    ax.plot(times, curve, ".-", markersize=3, label="neighbours")
    ax.set_ylim(curve.min() - 0.3, curve.max() + 0.3)
    middle = np.argmax(curve >= (curve.min() + curve.max()) / 2)
    label = f"models: {float(result.value):.3g} ± {float(result.error):.2g}"
    ax.plot(
        times, curve[middle] + result.value * (times - times[middle]), color=ACCENT, label=label
    )
    legend(ax, loc="lower right")
    return ax


def _dimension(result: CorrelationDimension, ax: Axes | None) -> Axes:
    ax = labelled(ax, "radius (standard deviations)", "share of pairs")
    for dimension, sums in zip(result.dimensions, result.sums, strict=True):
        ax.loglog(result.radii, np.where(sums > 0, sums, np.nan), ".-", label=f"{dimension} lags")
    if np.isfinite(result.value):
        label = f"slope {float(result.value):.2f} ± {float(result.error):.2f}"
        ax.axvspan(*result.scaling_range, color=ACCENT, alpha=0.1, linewidth=0, label=label)
    legend(ax)
    return ax
