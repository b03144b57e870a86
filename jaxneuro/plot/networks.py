"""Activations, landscapes and tours."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm

from jaxneuro.plot.style import ACCENT, colorbar, labelled, legend, trace_of
from jaxneuro.problems import TSP, Box


def activation(
    fn: Callable[[Any], Any],
    *,
    ax: Axes | None = None,
    span: tuple[float, float] = (-10, 10),
    **style: Any,
) -> Axes:
    """An activation's output against its input."""
    u = np.linspace(*span, 1000)
    ax = labelled(ax, "input u", "output v")
    ax.plot(u, fn(u), **style)
    return ax


def landscape(
    problem: Box, path: Any = None, *, ax: Axes | None = None, window: Any = None
) -> Axes:
    """Contours of a 2-D box problem, under a path of points.

    `window` is `(lower, upper)`, the corners of the part to show; by default the whole box.
    """
    if problem.neurons != (2,):
        raise ValueError(f"A landscape needs a problem in 2 dimensions, not {problem.neurons[0]}.")
    lower, upper = np.asarray((problem.lower, problem.upper) if window is None else window)
    x, y = np.linspace(lower, upper, 200).T
    points = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    heights = np.ma.masked_invalid(jax.vmap(problem.value)(points)).reshape(len(y), len(x))
    # Levels of equal area keep the valleys visible beside steep walls.
    levels = np.unique(np.quantile(heights.compressed(), np.linspace(0, 1, 21)))
    scale: Any = {"levels": levels, "norm": BoundaryNorm(levels, 256)} if len(levels) > 1 else {}
    ax = labelled(ax, "x", "y")
    colorbar(ax, ax.contourf(x, y, heights, **scale), "objective")
    if path is not None:
        steps = trace_of(path)
        ax.plot(*steps.T, ".-", color="white", linewidth=1, markersize=3)
        ax.plot(*steps[0], "o", color="white", markeredgecolor="black", label="start")
        ax.plot(*steps[-1], "*", color=ACCENT, markersize=12, label="end")
        legend(ax, loc="lower right")
    return ax


def tour(problem: TSP, order: Any, *, ax: Axes | None = None) -> Axes:
    """A closed tour through the cities. Without coordinates, they are placed by distance."""
    order = np.asarray(getattr(order, "x", order))
    length = float(problem.length(order))
    if problem.coordinates is None:
        points = _placed_by_distance(np.asarray(problem.capped(0.5)))
        ax = labelled(ax, "x (estimated from the distances)", "y")
    else:
        points = np.asarray(problem.coordinates)
        ax = labelled(ax, "x", "y")
    points = np.pad(points, ((0, 0), (0, 1)))[:, :2]
    closed = points[np.append(order, order[0])]
    ax.plot(*closed.T, "o-", linewidth=1, markersize=4 if len(order) < 200 else 1.5)
    ax.set_aspect("equal")
    ax.set_title(f"{len(order)} cities, length {length:{'.0f' if length.is_integer() else '.6g'}}")
    return ax


def _placed_by_distance(distances: np.ndarray) -> np.ndarray:
    """Classical multidimensional scaling."""
    squares = ((distances + distances.T) / 2) ** 2
    centred = squares - squares.mean(axis=0) - squares.mean(axis=1)[:, None] + squares.mean()
    variances, directions = np.linalg.eigh(-centred / 2)
    return (directions * np.sqrt(variances.clip(0)))[:, ::-1]
