"""Fits, centres and loss curves."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection

from jaxneuro.core.arrays import ArrayLike, as_real
from jaxneuro.plot.style import ACCENT, labelled, legend
from jaxneuro.rbf import RBF, Posterior, Training
from jaxneuro.rbf.columns import by_name


def fit(net: RBF | Training, X: ArrayLike, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """The network's curve through the data; with more features, predicted against true.

    Args:
        net: The network; or a `Posterior`, whose 95% intervals for a measurement are drawn too.
        X: The inputs.
        y: The targets.
        ax: Where to draw; by default, on new axes.

    Returns:
        The axes.

    Example:
        >>> net = jn.rbf.RBF([[0.0], [1.0]], 0.5, [1.0, -1.0])
        >>> ax = jn.plot.fit(net, [0, 1], [0.9, -0.9])
    """
    fitted, net = net, net.net if isinstance(net, Training) else net
    X, y = np.asarray(as_real(by_name(X, net.columns))), np.asarray(as_real(y))
    x = np.linspace(X.min(), X.max(), 500) if net.dimension == 1 else X
    mean = np.asarray(net.predict(x))
    bands = []
    if isinstance(fitted, Posterior):
        reach = 1.96 * np.asarray(fitted.std(x, noise=True))
        bands = [ends.reshape(len(x), -1).T for ends in (mean - reach, mean + reach)]
    if net.dimension == 1:
        ax = labelled(ax, "x", "y")
        ax.plot(X.ravel(), y, ".", color="0.5", markersize=4, label="data")
        ax.plot(x, mean, color=ACCENT, label="network")
        for low, high in zip(*bands, strict=True):
            ax.fill_between(x, low, high, color=ACCENT, alpha=0.2, lw=0, label="95% interval")
        legend(ax)
    else:
        ax = labelled(ax, "true y", "predicted y")
        ax.axline((y.min(), y.min()), slope=1, color="0.6", linewidth=0.8)
        if bands:
            ax.vlines(
                y.T.ravel(),
                bands[0].ravel(),
                bands[1].ravel(),
                color="0.8",
                linewidth=0.6,
                zorder=1,
            )
        ax.plot(y, mean, ".", markersize=4)
    return ax


def centres(
    net: RBF, X: ArrayLike | None = None, *, ax: Axes | None = None, axes: tuple[int, int] = (0, 1)
) -> Axes:
    """The units over the data, each ringed at one width; in 1-D, each unit's response.

    Args:
        net: The network.
        X: Data to draw beneath.
        ax: Where to draw; by default, on new axes.
        axes: The two coordinates to show.

    Returns:
        The axes.

    Example:
        >>> net = jn.rbf.RBF([[0.0], [1.0]], 0.5, [1.0, -1.0])
        >>> ax = jn.plot.centres(net)
    """
    points, X = np.asarray(net.raw_centres), by_name(X, net.columns)
    reach = np.abs(np.outer(net.widths, net.inputs.spread / net.scales))
    if net.dimension == 1:
        span = np.append(points - reach, points + reach) if X is None else np.asarray(X)
        ax, x = labelled(ax, "x", "response"), np.linspace(span.min(), span.max(), 500)
        ax.plot(x, net.features(x[:, None]), linewidth=0.8)
        return ax
    ax, shown = labelled(ax, *(f"feature {axis}" for axis in axes)), list(axes)
    if X is not None:
        ax.plot(*np.asarray(X)[:, shown].T, ".", color="0.7", markersize=3)
    ax.plot(*points[:, shown].T, "+", color=ACCENT)
    widths, heights = 2 * reach[:, shown].T
    place = {"offsets": points[:, shown], "offset_transform": ax.transData}
    ring = {"facecolors": "none", "edgecolors": ACCENT, "alpha": 0.3, "linewidths": 0.7}
    ax.add_collection(EllipseCollection(widths, heights, 0, units="xy", **place, **ring), False)  # type: ignore[arg-type]
    return ax


def losses(training: Training, *, ax: Axes | None = None, label: str = "training") -> Axes:
    """The training error by step or epoch, with the held-out error dashed.

    Args:
        training: From `rbf.train`.
        ax: Where to draw; by default, on new axes.
        label: For the legend.

    Returns:
        The axes.
    """
    ax = labelled(ax, "step or epoch", "mean square error / variance of y")
    steps = np.arange(1, len(training.losses) + 1)
    marker = "o" if len(steps) == 1 else ""
    (line,) = ax.semilogy(steps, training.losses, marker=marker, label=label)
    if np.isfinite(np.asarray(training.validation_losses)).any():
        style = {"color": line.get_color(), "marker": marker, "label": f"{label}, held out"}
        ax.semilogy(steps, training.validation_losses, "--", **style)
    legend(ax)
    return ax
