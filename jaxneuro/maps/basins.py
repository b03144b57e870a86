"""Basins of attraction on a grid."""

import itertools
import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxneuro.core.arrays import ArrayLike, as_real
from jaxneuro.core.checks import require_count, require_memory
from jaxneuro.core.result import Result, Status
from jaxneuro.core.rounding import blurred_by_float32
from jaxneuro.core.tracing import require_plain_call
from jaxneuro.execution import Job, run_batch, run_in_precision
from jaxneuro.maps.adapters import MapLike, as_map
from jaxneuro.maps.iteration import iterate
from jaxneuro.maps.limit_sets import LimitSet
from jaxneuro.maps.map import DiscreteMap

ESCAPED, UNDECIDED = -1, -2

_GOLDEN = (5**0.5 - 1) / 2  # spreads the probes over the grid


class Basins(Result):
    """The outcome of `basins`.

    Attributes:
        x: The grid's first coordinate.
        y: Its second.
        labels: `labels[i, j]` is the attractor reached from `(x[i], y[j])`; -1 for an escape,
            -2 where the start stays on a set that does not attract, such as a saddle, has not
            settled, or `max_attractors` did not suffice.
        attractors: Points on each attractor.
        periods: Each attractor's period, or 0 if it has none.
    """

    x: Float[Array, " x"]
    y: Float[Array, " y"]
    labels: Int[Array, "x y"]
    attractors: list[Float[Array, "points dim"]]
    periods: Int[Array, " attractors"]


def basins(
    map: MapLike,
    x: ArrayLike,
    y: ArrayLike,
    *,
    x0: ArrayLike = (0.0, 0.0),
    axes: tuple[int, int] = (0, 1),
    burn_in: int = 1000,
    max_attractors: int = 16,
    key: PRNGKeyArray | None = None,
    progress: bool = False,
) -> Basins:
    """Find the attractors that a plane of starts reaches, and which start reaches which.

    Args:
        map: The map.
        x: Values of the first coordinate.
        y: Values of the second.
        x0: For a map of more dimensions, a state that gives the other coordinates.
        axes: The two coordinates that the grid varies.
        burn_in: Steps after which a start is matched to the attractor that it lies on.
        max_attractors: The most attractors to tell apart.
        key: For a map whose step is random.
        progress: Show a progress bar.

    Returns:
        `Basins`, with a label for each start and the points of each attractor.

    Example:
        >>> wells = jn.maps.Map(lambda s: s + 0.3 * (s - s**3))
        >>> jn.maps.basins(wells, [-0.5, 0.5], [0.2, 0.4]).periods.tolist()
        [1, 1]
    """
    require_plain_call("basins", "attractor_period can be swept over starts")
    map = as_map(map, key)
    x0, x, y = map.prepare(x0), as_real(x), as_real(y)
    if x.ndim != 1 or y.ndim != 1 or not x.size * y.size:
        raise ValueError(f"x and y must be lists of values, not of shapes {x.shape}, {y.shape}.")
    if len(axes) != 2 or len(set(axes) & set(range(x0.size))) != 2:
        raise ValueError(f"axes must be two different coordinates below {x0.size}, not {axes}.")
    size = 32 * x.size * y.size * x0.size
    require_memory(f"A grid of {x.size:,} × {y.size:,} starts", size, "use a coarser one")
    counts = (
        require_count("burn_in", burn_in, 1),
        require_count("max_attractors", max_attractors, 1),
    )

    def blurred(found: Basins) -> bool:
        corners = np.tile(np.ravel(x0).astype(float), (2, 1))
        corners[:, list(axes)] = [[x.min(), y.min()], [x.max(), y.max()]]
        samples = (np.asarray(points)[:8] for points in found.attractors)
        return blurred_by_float32(np.vstack([corners, *samples]))

    arguments = map, x0, (x, y), axes, *counts, progress
    return run_in_precision(_basins, *arguments, like=x, blurred=blurred)


class _Onward(Job):
    """Each start, some steps later; NaN if it escaped."""

    map: DiscreteMap
    starts: Float[Array, "starts *state"]
    steps: int

    def one(self, index: Int[Array, ""]) -> Array:
        return iterate(self.map, self.starts[index], 0, self.steps).state


def _basins(
    map: DiscreteMap,
    x0: Array,
    grid: tuple[Array, Array],
    axes: tuple[int, int],
    burn_in: int,
    most: int,
    progress: bool,
) -> Basins:
    shape = len(grid[0]), len(grid[1])
    starts = np.tile(np.ravel(x0), (math.prod(shape), 1))
    starts[:, list(axes)] = np.stack(np.meshgrid(*grid, indexing="ij"), axis=-1).reshape(-1, 2)
    corners = np.stack([starts.min(axis=0), starts.max(axis=0)])
    states, waiting = starts.reshape(-1, *x0.shape), np.arange(len(starts))
    labels = np.full(len(starts), UNDECIDED, np.int32)
    known: list[LimitSet] = []
    others: list[LimitSet] = []  # saddles and the like, on which some starts stay by chance

    def claim(matches: np.ndarray, label: int) -> None:
        nonlocal states, waiting
        labels[waiting[matches]] = label
        states, waiting = states[~matches], waiting[~matches]

    def unexplained() -> np.ndarray:
        held = [other.holds(states) for other in others]
        return states[~np.any(held, axis=0)] if held else states

    def is_full() -> bool:
        return len(known) == most or len(others) == 2 * most

    # Starts that are still on their way match nothing, and run on for ever longer.
    for number, patience in enumerate([1, 2, 4, 2 * most]):  # probes in a row that find nothing
        before, job = len(waiting), _Onward(map, jnp.asarray(states), burn_in * 4**number)
        states = np.asarray(run_batch(job, len(states), progress=progress, unit="start"))
        map = map.later(job.steps)
        claim(np.isnan(states).reshape(len(states), -1).any(axis=1), ESCAPED)
        for label, old in enumerate(known):
            claim(old.holds(states), label)
        open_states, fruitless = unexplained(), 0
        for probe in itertools.count():
            if len(open_states) == 0 or is_full() or fruitless == min(patience, len(open_states)):
                break
            start = jnp.asarray(open_states[int(len(open_states) * (probe * _GOLDEN % 1))])
            new = LimitSet.reached(map, start, corners)
            if new is None or any(old.includes(new) for old in known + others):
                fruitless += 1
                continue
            if new.attracts:
                claim(new.holds(states), len(known))
            (known if new.attracts else others).append(new)
            open_states, fruitless = unexplained(), 0
        if len(waiting) == 0 or is_full() or (len(waiting) == before and len(open_states) == 0):
            break

    status = np.select(
        [labels == ESCAPED, labels == UNDECIDED], [Status.DIVERGED, Status.UNCONVERGED]
    )
    return Basins(
        *grid,
        jnp.asarray(labels.reshape(shape)),
        [jnp.asarray(attractor.points) for attractor in known],
        jnp.asarray([attractor.period for attractor in known], jnp.int32),
        status=jnp.asarray(status.reshape(shape), jnp.int32),
    )
