"""Pictures stored in, and recalled from, a memory."""

from collections.abc import Sequence

import numpy as np
from matplotlib import cbook, image
from matplotlib.axes import Axes
lazy from matplotlib import pyplot

from jaxneuro.core.arrays import ArrayLike
from jaxneuro.plot.style import colorbar


def recall(
    stored: ArrayLike,
    given: ArrayLike,
    recalled: ArrayLike,
    *,
    ax: Sequence[Axes] | np.ndarray | None = None,
) -> Sequence[Axes] | np.ndarray:
    """Four panels: the stored picture, the input, the output, and output minus stored.

    Args:
        stored: The picture that was stored.
        given: The input.
        recalled: The output.
        ax: Four axes to draw on; by default, new ones.

    Returns:
        The four axes.

    Example:
        >>> len(jn.plot.recall(np.eye(4), np.zeros((4, 4)), np.eye(4)))
        4
    """
    if ax is None:
        ax = pyplot.subplots(1, 4, figsize=(11, 2.8), layout="constrained")[1]
    stored, given, recalled = (np.atleast_2d(picture) for picture in (stored, given, recalled))
    for panel, picture in zip(ax, (stored, given, recalled), strict=False):
        panel.imshow(picture, cmap="gray", vmin=0, vmax=1)
    difference = (recalled - stored).reshape(*stored.shape[:2], -1).mean(axis=2)
    reach = max(np.abs(difference).max(), 1e-3)
    colorbar(ax[3], ax[3].imshow(difference, cmap="coolwarm", vmin=-reach, vmax=reach), "")
    for panel, title in zip(ax, ("stored", "input", "recalled", "recalled - stored"), strict=True):
        panel.set(title=title, xticks=[], yticks=[])
    return ax


def sample_photograph() -> np.ndarray:
    """matplotlib's public-domain portrait of Grace Hopper.

    Returns:
        Grey values in [0, 1].

    Example:
        >>> jn.plot.sample_photograph().shape
        (256, 256)
    """
    with cbook.get_sample_data("grace_hopper.jpg") as file:  # type: ignore[union-attr]
        colour = image.imread(file, format="jpg")  # type: ignore[arg-type]
    return colour[:512, :512].reshape(256, 2, 256, 2, 3).mean(axis=(1, 3, 4)) / 255
