"""Attractors, bifurcation diagrams, exponents, periodic orbits and basins."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.patches import Patch

from jaxneuro.core.arrays import ArrayLike
from jaxneuro.core.driver import Run
from jaxneuro.execution.sweep import Sweep
from jaxneuro.maps import Attractor, Basins, Diagram, Manifolds, Orbit, Spectrum
from jaxneuro.plot.style import ACCENT, Style, labelled, legend, trace_of
from jaxneuro.plot.sweeps import sweep


def attractor(
    run: Run | ArrayLike, *, ax: Axes | None = None, axes: tuple[int, ...] = (0, 1), **style: Style
) -> Axes:
    """Two coordinates of a trace as a cloud, or three as a curve; in 1-D, each by the last.

    Args:
        run: A `Run`, or its trace.
        ax: Where to draw; by default, on new axes.
        axes: The coordinates to show.
        style: For matplotlib's `plot`.

    Returns:
        The axes.

    Example:
        >>> run = jn.maps.trajectory(jn.maps.Henon(), [0, 0], 100)
        >>> ax = jn.plot.attractor(run)
    """
    trace = trace_of(run)
    if len(axes) == 3:
        ax = labelled(ax, *map(_name, axes))
        ax.plot(*trace[:, list(axes)].T, **{"color": "0.25", "linewidth": 0.3, **style})
        return ax
    if trace.shape[1] == 1:
        ax, (x, y) = labelled(ax, "x[n]", "x[n+1]"), (trace[:-1, 0], trace[1:, 0])
    else:
        ax, (x, y) = labelled(ax, *map(_name, axes)), trace[:, list(axes)].T
    dots = {"color": "0.25", "markersize": 0.8 if len(x) > 1000 else 4, "markeredgewidth": 0}
    ax.plot(x, y, "o", rasterized=True, **{**dots, **style})
    return ax


def orbits(
    found: Orbit, *, ax: Axes | None = None, axes: tuple[int, int] = (0, 1), **style: Style
) -> Axes:
    """Periodic orbits, a colour to each. Pass an attractor's `ax` to draw them on it.

    Args:
        found: One orbit or several.
        ax: Where to draw; by default, on new axes.
        axes: The two coordinates to show.
        style: For matplotlib's `plot`.

    Returns:
        The axes.

    Example:
        >>> ax = jn.plot.orbits(jn.maps.refine_orbit(jn.maps.OGYHenon(), [1, 1]))
    """
    cycles = np.asarray(found.points).reshape(-1, *found.points.shape[-2:])
    if cycles.shape[-1] == 1:
        ax = labelled(ax, "x[n]", "x[n+1]")
        cycles = np.concatenate([cycles, np.roll(cycles, -1, axis=1)], axis=-1)
    else:
        ax, cycles = labelled(ax, *map(_name, axes)), cycles[..., list(axes)]
    for number, cycle in enumerate(cycles):
        label = f"period {found.period}" + (f", orbit {number}" if len(cycles) > 1 else "")
        ax.plot(
            *cycle.T, "o", **{"markersize": 6, "markeredgecolor": "white", "label": label, **style}
        )
    if 0 < len(cycles) <= 8:
        legend(ax)
    return ax


def bifurcation(diagram: Diagram, *, ax: Axes | None = None, axis: int = 0, **style: Style) -> Axes:
    """A bifurcation diagram as an image of density, each column scaled by itself.

    Args:
        diagram: From `bifurcation_diagram`.
        ax: Where to draw; by default, on new axes.
        axis: The coordinate to show.
        style: For matplotlib's `pcolormesh`.

    Returns:
        The axes.

    Example:
        >>> diagram = jn.maps.bifurcation_diagram(jn.maps.Logistic(), "r", [2, 3.2], 0.3, keep=2)
        >>> ax = jn.plot.bifurcation(diagram)
    """
    values, points = np.asarray(diagram.values), np.asarray(diagram.points)[..., axis]
    ax = labelled(ax, diagram.parameter, _name(axis))
    width, pixels = int(ax.bbox.width), int(ax.bbox.height)  # finer cells would break thin lines
    bounded = np.asarray(diagram.ok)
    if not bounded.any():
        raise ValueError("Every orbit of this diagram escaped: choose another x0 or other values.")
    low, high = np.nanmin(points), np.nanmax(points)
    margin = 0.02 * (high - low) or 0.5
    heights = np.linspace(low - margin, high + margin, pixels + 1)
    # Neighbouring values share a column where there are more values than pixels.
    distinct, rank = np.unique(values, return_inverse=True)
    column = rank * min(len(distinct), width) // len(distinct)
    centres = np.bincount(column, values) / np.bincount(column)
    row = ((points[bounded] - heights[0]) / (heights[1] - heights[0])).astype(np.intp)
    cells = (column[bounded, None] * pixels + row.clip(0, pixels - 1)).ravel()
    counts = np.bincount(cells, minlength=len(centres) * pixels).reshape(-1, pixels)
    typical = counts.sum(axis=1) / np.maximum(np.count_nonzero(counts, axis=1), 1)
    ink = 1 - np.exp(-counts / np.maximum(typical, 1)[:, None])
    middles = (heights[1:] + heights[:-1]) / 2
    ax.pcolormesh(
        centres,
        middles,
        ink.T,
        **{"cmap": "Greys", "vmin": 0, "vmax": 0.85, "rasterized": True, **style},
    )
    return ax


def exponents(result: Sweep, *, ax: Axes | None = None, index: int = 0, **style: Style) -> Axes:
    """A swept Lyapunov exponent: a curve, or a plane in which chaos is red and escape is blank.

    Args:
        result: A sweep of spectra, attractors or exponents, over one or two axes.
        ax: Where to draw; by default, on new axes.
        index: The exponent to show, from 0 for the largest.
        style: For matplotlib's `plot` or `pcolormesh`.

    Returns:
        The axes.
    """
    values = result.values.exponents if isinstance(result.values, Spectrum) else result.values
    values = values.exponent if isinstance(values, Attractor) else values
    values = values[..., index] if values.ndim > len(result.dims) else values
    label = "largest exponent" if index == 0 else f"exponent {index + 1}"
    if len(set(result.dims) - {"repeat"}) == 1:
        ax = sweep(result, values, ax=ax, **{"label": label, "linewidth": 0.8, **style})
        ax.axhline(0, color="0.5", linewidth=0.6)
        return ax
    finite = np.ma.masked_invalid(values).compressed()
    # Superstable orbits reach far below 0, and would wash out the rest.
    norm = CenteredNorm(halfrange=np.quantile(np.abs(finite), 0.95) if finite.size else 1)
    scale = {} if {"vmin", "vmax"} & style.keys() else {"norm": norm}
    return sweep(result, values, ax=ax, **{"label": label, "cmap": "coolwarm", **scale, **style})


def basins(
    found: Basins, *, ax: Axes | None = None, axes: tuple[int, int] = (0, 1), **style: Style
) -> Axes:
    """Basins of attraction, with their attractors.

    Args:
        found: From `maps.basins`.
        ax: Where to draw; by default, on new axes.
        axes: The two coordinates of the grid.
        style: For matplotlib's `pcolormesh`.

    Returns:
        The axes.
    """
    ax = labelled(ax, *map(_name, axes))
    names = [f"period {period}" if period else "aperiodic" for period in found.periods]
    hues = [colormaps["Set3"]((0, 3, 4, 5, 6, 9, 7, 11, 2, 10)[i % 10]) for i in range(len(names))]
    names, hues = [*names, "undecided", "escapes"], [*hues, (0.6, 0.6, 0.6, 1), (1, 1, 1, 1)]
    labels = np.asarray(found.labels)
    ax.pcolormesh(found.x, found.y, np.array(hues)[labels.T], **{"rasterized": True, **style})
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())  # an attractor may lie off the grid
    for points in map(np.asarray, found.attractors):
        size = 4 if len(points) <= 64 else 0.6
        ax.plot(*points[:, list(axes)].T, "ko", markersize=size, markeredgewidth=0)
    shown = [Patch(facecolor=hues[i], edgecolor="0.3", label=names[i]) for i in np.unique(labels)]
    legend(ax, handles=shown, loc="upper right")
    return ax


def section(
    runs: Run | Sweep | ArrayLike,
    *,
    ax: Axes | None = None,
    axes: tuple[int, int] = (0, 1),
    **style: Style,
) -> Axes:
    """Many orbits of a map or a section as one portrait, a colour to each.

    Args:
        runs: A batch or a sweep of trajectories, or their traces.
        ax: Where to draw; by default, on new axes.
        axes: The two coordinates to show.
        style: For matplotlib's `plot`.

    Returns:
        The axes.

    Example:
        >>> orbit = lambda p: jn.maps.trajectory(jn.maps.Standard(0.9), [3.0, p], 500)
        >>> ax = jn.plot.section(jn.sweep(orbit, {"p": [0.5, 1.5, 2.5]}))
    """
    runs = runs.values if isinstance(runs, Sweep) else runs
    traces = np.asarray(runs.trace if isinstance(runs, Run) else runs)
    for number, trace in enumerate(traces.reshape(-1, *traces.shape[-2:])):
        ax = attractor(trace, ax=ax, axes=axes, **{"color": f"C{number}", "markersize": 1, **style})
    return ax  # type: ignore[return-value]


def manifolds(found: Manifolds, *, ax: Axes | None = None, **style: Style) -> Axes:
    """A saddle, with its stable manifold in blue and its unstable one in red.

    Args:
        found: From `maps.manifolds`.
        ax: Where to draw; by default, on new axes.
        style: For matplotlib's `plot`.

    Returns:
        The axes.
    """
    ax = labelled(ax, "x", "y")
    for name, hue in {"stable": "royalblue", "unstable": ACCENT}.items():
        for number, branch in enumerate(getattr(found, name)):
            own = {"color": hue, "linewidth": 0.7, "label": None if number else name}
            ax.plot(*np.asarray(branch).T, **{**own, **style})
    ax.plot(*np.asarray(found.saddle.points).T, "ko", markersize=5)
    if found.bounds is not None:
        ax.set(**dict(zip(("xlim", "ylim"), np.transpose(found.bounds).tolist(), strict=True)))
    legend(ax, loc="upper right")
    return ax


def _name(axis: int) -> str:
    return "xyz"[axis] if 0 <= axis < 3 else f"x[{axis}]"
