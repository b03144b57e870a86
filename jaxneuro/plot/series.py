"""Values over time."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from jaxneuro.core.arrays import ArrayLike
from jaxneuro.core.driver import Run
from jaxneuro.optimize import Solution, Trials
from jaxneuro.plot.style import Style, labelled, legend, trace_of


def states(
    run: Run | ArrayLike,
    *,
    ax: Axes | None = None,
    label: str = "state",
    names: Sequence[str] = (),
    every: int = 1,
    **style: Style,
) -> Axes:
    """Each component of a trace against the step.

    Args:
        run: A `Run`, or its trace.
        ax: Where to draw; by default, on new axes.
        label: For the vertical axis.
        names: Those of the components, for a legend.
        every: The run's own thinning.
        style: For matplotlib's `plot`.

    Returns:
        The axes.

    Example:
        >>> run = jn.maps.trajectory(jn.maps.Henon(), [0, 0], 100)
        >>> ax = jn.plot.states(run, names=["x", "y"])
    """
    trace = trace_of(run)
    ax = labelled(ax, "step", label)
    lines = ax.plot(every * np.arange(1, len(trace) + 1), trace, **{"linewidth": 1, **style})
    for line, name in zip(lines, names, strict=False):
        line.set_label(name)
    if names:
        legend(ax)
    return ax


def energy(run: Run | ArrayLike, *, ax: Axes | None = None, every: int = 1, **style: Style) -> Axes:
    """The energy against the step, from a run with `record=network.energy`.

    Args:
        run: A `Run`, or its trace.
        ax: Where to draw; by default, on new axes.
        every: The run's own thinning.
        style: For matplotlib's `plot`.

    Returns:
        The axes.

    Example:
        >>> ax = jn.plot.energy([3.0, 2.0, 1.5])
    """
    return states(run, ax=ax, label="energy", every=every, **style)


def convergence(
    result: Solution | Trials,
    *,
    ax: Axes | None = None,
    label: str | None = None,
    optimum: float | None = None,
) -> Axes:
    """The history of `minimize`, or the median and quartiles of that of `trials`.

    Given the `optimum`, it shows the gap to it on a logarithmic axis.

    Args:
        result: From a call with `history=True`.
        ax: Where to draw; by default, on new axes.
        label: For the legend.
        optimum: The lowest possible value.

    Returns:
        The axes.
    """
    if result.history is None:
        raise ValueError("This result has no history: ask for it with history=True.")
    ax = labelled(ax, "step", "best value" if optimum is None else "best value - optimum")
    runs = np.atleast_2d(result.history) - (optimum or 0)
    low, middle, high = np.quantile(runs, [0.25, 0.5, 0.75], axis=0, method="nearest")
    steps = np.arange(1, len(middle) + 1)
    (line,) = ax.plot(steps, middle, label=label)
    ax.fill_between(steps, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    if optimum is not None:
        ax.set_yscale("log")
    if label:
        legend(ax)
    return ax
