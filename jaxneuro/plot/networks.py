"""Activations, landscapes and tours."""

from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import Array
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm

from jaxneuro.core.arrays import ArrayLike
from jaxneuro.core.driver import Run
from jaxneuro.optimize import Solution
from jaxneuro.plot.style import ACCENT, Style, colorbar, labelled, legend, trace_of
from jaxneuro.problems import TSP, Box, Cities


def activation(
    fn: Callable[[Array], Array],
    *,
    ax: Axes | None = None,
    span: tuple[float, float] = (-10, 10),
    **style: Style,
) -> Axes:
    """An activation's output against its input.

    Args:
        fn: The activation.
        ax: Where to draw; by default, on new axes.
        span: The lowest and highest input.
        style: For matplotlib's `plot`.

    Returns:
        The axes.

    Example:
        >>> ax = jn.plot.activation(jn.hopfield.Fourier())
    """
    u = np.linspace(*span, 1000)
    ax = labelled(ax, "input u", "output v")
    ax.plot(u, fn(jax.numpy.asarray(u)), **style)
    return ax


def landscape(
    problem: Box,
    path: Run | ArrayLike | None = None,
    *,
    ax: Axes | None = None,
    window: ArrayLike | None = None,
) -> Axes:
    """Contours of a 2-D box problem, under a path of points.

    Args:
        problem: A box in two dimensions.
        path: A `Run`, or points in rows.
        ax: Where to draw; by default, on new axes.
        window: `(lower, upper)`, the corners of the part to show; by default the whole box.

    Returns:
        The axes.

    Example:
        >>> ax = jn.plot.landscape(jn.problems.sphere(2), [[4, 4], [0, 0]])
    """
    if problem.neurons != (2,):
        raise ValueError(f"A landscape needs a problem in 2 dimensions, not {problem.neurons[0]}.")
    lower, upper = np.asarray((problem.lower, problem.upper) if window is None else window)
    x, y = np.linspace(lower, upper, 200).T
    points = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    heights = np.ma.masked_invalid(jax.vmap(problem.value)(points)).reshape(len(y), len(x))  # type: ignore[arg-type]
    # Levels of equal area keep the valleys visible beside steep walls.
    levels = np.unique(np.quantile(heights.compressed(), np.linspace(0, 1, 21)))
    scale: Style = {"levels": levels, "norm": BoundaryNorm(levels, 256)} if len(levels) > 1 else {}
    ax = labelled(ax, "x", "y")
    colorbar(ax, ax.contourf(x, y, heights, **scale), "objective")
    if path is not None:
        steps = trace_of(path)
        ax.plot(*steps.T, ".-", color="white", linewidth=1, markersize=3)
        ax.plot(*steps[0], "o", color="white", markeredgecolor="black", label="start")
        ax.plot(*steps[-1], "*", color=ACCENT, markersize=12, label="end")
        legend(ax, loc="lower right")
    return ax


def tour(problem: TSP | Cities, order: Solution | ArrayLike, *, ax: Axes | None = None) -> Axes:
    """A closed tour through the cities. Without coordinates, they are placed by distance.

    Args:
        problem: The cities.
        order: A `Solution`, or an order of the cities.
        ax: Where to draw; by default, on new axes.

    Returns:
        The axes.

    Example:
        >>> ax = jn.plot.tour(jn.problems.ten_cities(), np.arange(10))
    """
    order = np.asarray(getattr(order, "x", order))
    length = float(problem.length(order))
    if problem.coordinates is None:
        points = _placed_by_distance(np.asarray(problem.capped(0.5)))  # type: ignore[union-attr]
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
