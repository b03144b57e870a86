"""Sweeps as lines and heat maps."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from jaxneuro.core.arrays import ArrayLike
from jaxneuro.execution.sweep import REPEAT, Sweep
from jaxneuro.plot.style import Style, colorbar, labelled


def sweep(
    result: Sweep,
    values: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
    label: str = "value",
    **style: Style,
) -> Axes:
    """A line for a sweep over one axis, a heat map for two. Repeats are averaged.

    Args:
        result: The sweep.
        values: One number for each point; by default, `result.values`.
        ax: Where to draw.
        label: What the values are.
        style: Passed to matplotlib's `plot` or `pcolormesh`.

    Returns:
        The axes.

    Example:
        >>> ax = jn.plot.sweep(jn.sweep(lambda a: a**2, {"a": [1, 2, 3]}))
    """
    values = result.values if values is None else values
    dims = [dim for dim in result.dims if dim != REPEAT]
    if getattr(values, "shape", None) != result.status.shape or len(dims) not in (1, 2):
        raise ValueError(
            f"A plot needs a sweep over one or two axes and values of shape {result.status.shape}: "
            "pass the part of result.values to draw as the second argument."
        )
    runs = np.ma.masked_invalid(np.asarray(values, float))
    runs = runs if REPEAT in result.dims else runs[..., None]
    axes = [np.asarray(result.coords[dim]) for dim in dims]
    runs = runs[np.ix_(*map(np.argsort, axes))]
    mean, axes = runs.mean(axis=-1), [np.sort(axis) for axis in axes]
    if len(dims) == 1:
        ax = labelled(ax, dims[0], label)
        (line,) = ax.plot(axes[0], mean, **{"marker": "o" if len(mean) < 40 else "", **style})
        if runs.shape[-1] > 1:
            spread = runs.std(axis=-1)
            ax.fill_between(
                axes[0], mean - spread, mean + spread, color=line.get_color(), alpha=0.2
            )
        return ax
    ax = labelled(ax, dims[1], dims[0])
    rows, columns = _cell_centres(ax.yaxis, axes[0]), _cell_centres(ax.xaxis, axes[1])
    colorbar(ax, ax.pcolormesh(columns, rows, mean, rasterized=True, **style), label)
    return ax


def _cell_centres(axis: Axis, values: np.ndarray) -> np.ndarray:
    """A few values get equal cells and a tick each; many are drawn to scale."""
    if len(values) > 12:
        return values
    axis.set_ticks(range(len(values)), [f"{value:.4g}" for value in values])
    return np.arange(len(values))
