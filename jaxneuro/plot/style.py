"""Axes and labels, the same way in every plot."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
lazy from matplotlib import pyplot  # which picks a window system

from jaxneuro.core.arrays import ArrayLike
from jaxneuro.core.driver import Run
from jaxneuro.core.result import Result

type Style = Any
"""The value of one of matplotlib's keyword arguments."""

ACCENT = "crimson"


def panels(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (5.2, 3.9)
) -> tuple[Figure, np.ndarray]:
    """A figure with a grid of axes. It opens no window.

    Args:
        rows: Rows of axes.
        columns: Columns of axes.
        size: The width and height of each, in inches.

    Returns:
        The figure, and a flat array of its axes.

    Example:
        >>> figure, (left, right) = jn.plot.panels(1, 2)
    """
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return figure, np.ravel(np.array(figure.subplots(rows, columns)))


def labelled(ax: Axes | None, x: str, y: str, z: str | None = None) -> Axes:
    """`ax`, or new axes, with these labels. A `$` in a user's name stays a `$`."""
    if ax is None:
        _, ax = pyplot.subplots(layout="constrained", subplot_kw={"projection": z and "3d"})
    if z is not None:
        if not hasattr(ax, "set_zlabel"):
            raise ValueError('Three coordinates need axes made with projection="3d".')
        ax.set_zlabel(z, parse_math=False)
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    return ax


def colorbar(ax: Axes, image: ScalarMappable, label: str) -> None:
    """Put a labelled colour scale beside `ax`, pointed at each end that some values pass."""
    values = np.ma.masked_invalid(image.get_array())  # type: ignore[arg-type]
    low, high = image.get_clim()
    below, above = (values.min() < low, values.max() > high) if values.count() else (False, False)
    extend = ["neither", "min", "max", "both"][int(below) + 2 * int(above)]
    ax.figure.colorbar(image, ax=ax, extend=extend).set_label(label, parse_math=False)


def legend(ax: Axes, **options: Style) -> None:
    """Draw a legend whose entries stay plain text."""
    for text in ax.legend(fontsize="small", **options).get_texts():
        text.set_parse_math(False)


def trace_of(run: Run | ArrayLike) -> np.ndarray:
    """The trace of a result, or the array itself, with one row for each step."""
    trace = run.trace if isinstance(run, Result) else run  # type: ignore[attr-defined]
    if trace is None:
        raise ValueError("This run has no trace: run it with record=True.")
    return np.reshape(rows := np.asarray(trace), (len(rows), -1))
