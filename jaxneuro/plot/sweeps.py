"""Sweeps as lines and heat maps."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import BoundaryNorm, ListedColormap

from jaxneuro.core.arrays import ArrayLike
from jaxneuro.execution.sweep import REPEAT, Sweep
from jaxneuro.maps import Attractor, Motion
from jaxneuro.plot.style import Style, colorbar, labelled

_MOST_KINDS = 20
_HUES = [*range(0, 10, 2), 12, 16, 18, *range(1, 10, 2), 13, 17, 19]  # of "tab20": no grey or brown
_OTHER_MOTIONS = {"chaotic": "black", "regular": "0.45", "escapes": "white", "undecided": "0.8"}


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
    if isinstance(found := result.values, Attractor) and (
        values is found or values is found.period
    ):
        return periods(result, ax=ax, **style)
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
    distinct = np.unique(values) if np.asarray(values).dtype.kind in "iu" else ()
    if 1 < len(distinct) <= _MOST_KINDS and REPEAT not in result.dims and not style:
        hues = [colormaps["tab20"](2 * i % 20 + i // 10) for i in range(len(distinct))]
        return _kinds(ax, (columns, rows), mean, list(map(str, distinct)), hues, label)
    colorbar(ax, ax.pcolormesh(columns, rows, mean, **{"rasterized": True, **style}), label)
    return ax


def periods(result: Sweep, *, ax: Axes | None = None, most: int = 16, **style: Style) -> Axes:
    """A sweep of `attractor_period`: a colour for each period, with chaos and escape set apart.

    Args:
        result: The sweep, over one axis or two.
        ax: Where to draw; by default, on new axes.
        most: The longest period to have a colour of its own.
        style: For matplotlib's `pcolormesh`.

    Returns:
        The axes.

    Example:
        >>> period = lambda r: jn.maps.attractor_period(jn.maps.Logistic(r), 0.3)
        >>> ax = jn.plot.periods(jn.sweep(period, {"r": [2.5, 3.2, 3.9]}))
    """
    if not isinstance(result.values, Attractor) or len(result.dims) not in (1, 2):
        raise ValueError("periods needs a sweep of attractor_period, over one axis or two.")
    axes = [np.asarray(result.coords[dim]) for dim in result.dims]
    order = np.ix_(*map(np.argsort, axes))
    period, motion = (np.asarray(x)[order] for x in (result.values.period, result.values.motion))
    codes = np.where(motion == Motion.PERIODIC, np.minimum(period, most + 1), most + 1 + motion)
    names = [*map(str, range(most + 1)), f"over {most}", *_OTHER_MOTIONS]
    hues = [colormaps["tab20"](_HUES[(n - 1) % len(_HUES)]) for n in range(most + 1)]
    hues += ["saddlebrown", *_OTHER_MOTIONS.values()]
    shown, kinds = np.unique(codes, return_inverse=True)
    ax = labelled(ax, result.dims[-1], result.dims[0] if len(axes) == 2 else "")
    rows = _cell_centres(ax.yaxis, np.sort(axes[0])) if len(axes) == 2 else np.zeros(1)
    centres = _cell_centres(ax.xaxis, np.sort(axes[-1])), rows
    if len(axes) == 1:
        ax.set_yticks([])
        centres, kinds = (centres[0], np.arange(2)), np.stack([kinds, kinds])
    return _kinds(
        ax, centres, kinds, [names[i] for i in shown], [hues[i] for i in shown], "period", **style
    )


def _kinds(
    ax: Axes,
    centres: tuple,
    kinds: np.ndarray,
    names: list[str],
    hues: list,
    label: str,
    **style: Style,
) -> Axes:
    """Cells of a few kinds, each a whole number, with a key."""
    numbers = np.unique(np.asarray(kinds))
    edges = np.hstack([numbers[0] - 0.5, numbers + 0.5])
    scale = {"cmap": ListedColormap(hues), "norm": BoundaryNorm(edges, len(hues))}
    image = ax.pcolormesh(*centres, kinds, **{"rasterized": True, **scale, **style})
    bar = ax.figure.colorbar(image, ax=ax)
    bar.set_ticks((edges[1:] + edges[:-1]) / 2, labels=names)
    bar.minorticks_off()
    bar.set_label(label, parse_math=False)
    return ax


def _cell_centres(axis: Axis, values: np.ndarray) -> np.ndarray:
    """A few values get equal cells and a tick each; many are drawn to scale."""
    if len(values) > 12:
        return values
    axis.set_ticks(range(len(values)), [f"{value:.4g}" for value in values])
    return np.arange(len(values))
