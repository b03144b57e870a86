"""How finely basins are mixed."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxneuro.core.arrays import ArrayLike, default_float
from jaxneuro.core.checks import require_count
from jaxneuro.core.control_flow import scan
from jaxneuro.core.result import Result, Status, status_where
from jaxneuro.maps.basins import UNDECIDED, Basins


class BasinEntropy(Result):
    """The outcome of `basin_entropy`, in nats.

    Attributes:
        value: The mean entropy of a box.
        boundary: The mean over the boxes that hold more than one basin; 0 if none does. Above
            ln 2, the boundary is fractal.
    """

    value: Float[Array, ""]
    boundary: Float[Array, ""]


def basin_entropy(labels: Basins | ArrayLike, box: int = 5) -> BasinEntropy:
    """The uncertainty of a start's fate, if only its box of the grid is known.

    A box has the entropy `-Σ p ln p`, over the shares `p` of its starts in each basin. From Daza
    and others (2016).

    Args:
        labels: `Basins`, or any plane of labels, such as ways of escape.
        box: Starts along a side of a box. Those left over at the far edges are not counted.

    Returns:
        A `BasinEntropy`. It is not `ok` if `Basins` has over 1% of its starts undecided.

    Example:
        >>> round(float(jn.maps.basin_entropy([[0, 1], [0, 1]], box=2).value), 4)
        0.6931
    """
    plane = jnp.asarray(labels.labels if isinstance(labels, Basins) else labels)
    box = require_count("box", box, 2)
    if plane.ndim != 2 or min(plane.shape) < box:
        raise ValueError(f"labels must be a plane of {box} × {box} or more, not {plane.shape}.")
    decided = not isinstance(labels, Basins) or 100 * jnp.sum(plane == UNDECIDED) <= plane.size
    status = status_where(jnp.asarray(decided), Status.UNCONVERGED)
    return BasinEntropy(*_entropies(plane, box), status=status)


@functools.partial(jax.jit, static_argnums=1)
def _entropies(plane: Array, box: int) -> tuple[Array, Array]:
    rows, columns, dtype = plane.shape[0] // box, plane.shape[1] // box, default_float()
    boxes = plane[: rows * box, : columns * box].reshape(rows, box, columns, box)
    starts = boxes.transpose(1, 3, 0, 2).reshape(box * box, -1)
    surprises = jnp.asarray(np.log(box**2 / np.maximum(np.arange(box**2 + 1), 1)), dtype)

    def add(entropies: Array, own: Array) -> tuple[Array, None]:
        alike = jnp.sum(starts == own[None], axis=0, dtype=jnp.int32)
        return entropies + surprises[alike] / box**2, None

    entropies = scan(add, jnp.zeros(rows * columns, dtype), starts)[0]
    return entropies.mean(), entropies.sum() / jnp.maximum(jnp.sum(entropies > 0, dtype=dtype), 1)
