"""Basins of attraction on a grid."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy.spatial import KDTree

from jaxneuro.core.arrays import as_real
from jaxneuro.core.checks import require_count
from jaxneuro.core.chunks import compute
from jaxneuro.core.jobs import Job
from jaxneuro.core.precision import in_precision
from jaxneuro.core.result import Result, Status
from jaxneuro.core.tracing import require_plain_call
from jaxneuro.maps.attractors import Attractor, settled
from jaxneuro.maps.map import DiscreteMap, as_map
from jaxneuro.maps.trajectory import iterate, trajectory

ESCAPED, UNDECIDED = -1, -2

_SAMPLE_STEPS = 20_000
_NEAR = 0.01  # of an attractor's own extent
_PASSES = 4
_GOLDEN = (5**0.5 - 1) / 2  # spreads the probes over the grid


class Basins(Result):
    """The outcome of `basins`.

    Attributes:
        x: The grid's first coordinate.
        y: Its second.
        labels: `labels[i, j]` is the attractor reached from `(x[i], y[j])`; -1 for an escape,
            -2 where the start matched no attractor, or `max_attractors` did not suffice.
        attractors: Points on each attractor.
        periods: Each attractor's period, or 0 if it has none.
    """

    x: Float[Array, " x"]
    y: Float[Array, " y"]
    labels: Int[Array, "x y"]
    attractors: list[Float[Array, "points dim"]]
    periods: Int[Array, " attractors"]


def basins(
    map: Any,
    x: Any,
    y: Any,
    *,
    x0: Any = (0.0, 0.0),
    axes: tuple[int, int] = (0, 1),
    burn_in: int = 1000,
    max_attractors: int = 16,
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
        progress: Show a progress bar.
    """
    require_plain_call("basins", "attractor_period can be swept over starts")
    map = as_map(map)
    x0, x, y = map.prepare(x0), as_real(x), as_real(y)
    if x.ndim != 1 or y.ndim != 1 or not x.size * y.size:
        raise ValueError(f"x and y must be lists of values, not of shapes {x.shape}, {y.shape}.")
    if len(axes) != 2 or len(set(axes) & set(range(x0.size))) != 2:
        raise ValueError(f"axes must be two different coordinates below {x0.size}, not {axes}.")
    counts = (
        require_count("burn_in", burn_in, 1),
        require_count("max_attractors", max_attractors, 1),
    )
    return in_precision(jnp.float64, x, _basins, map, x0, (x, y), axes, *counts, progress)


class _Onward(Job):
    """Each start, some steps later; NaN if it escaped."""

    map: DiscreteMap
    starts: Float[Array, "starts *state"]
    steps: int

    def one(self, index: Int[Array, ""]) -> Array:
        return iterate(self.map, self.starts[index], 0, self.steps).state


class _Known:
    """Points on an attractor, and how near counts as on it."""

    def __init__(self, map: DiscreteMap, attractor: Attractor, grid_size: float) -> None:
        self.period = int(attractor.period)
        trace = np.asarray(trajectory(map, attractor.state, _SAMPLE_STEPS).trace)
        self.lasts = np.isfinite(trace).all()  # chaos that escapes in the end is no attractor
        self.points = trace.reshape(_SAMPLE_STEPS, -1)[: self.period or None]
        self.points = self.points[np.isfinite(self.points).all(axis=1)]
        self.tree = KDTree(self.points)
        extent = 0 if self.period else np.ptp(self.points, axis=0).max()
        self.reach = max(_NEAR * extent, 1e-5 * min(np.abs(self.points).max() + 1, grid_size))

    def holds(self, states: np.ndarray) -> np.ndarray:
        points = states.reshape(len(states), self.points.shape[1])
        return np.isfinite(self.tree.query(points, eps=1, distance_upper_bound=self.reach)[0])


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
    size = np.abs(starts).max() or 1.0
    states, waiting = starts.reshape(-1, *x0.shape), np.arange(len(starts))
    labels = np.full(len(starts), UNDECIDED, np.int32)
    known: list[_Known] = []

    def claim(matches: np.ndarray, label: int) -> None:
        nonlocal states, waiting
        labels[waiting[matches]] = label
        states, waiting = states[~matches], waiting[~matches]

    # Starts that are still on their way match nothing, and run on for ever longer.
    for steps in burn_in * 4 ** np.arange(_PASSES):
        if len(waiting) == 0:
            break
        job = _Onward(map, jnp.asarray(states), int(steps))
        states = np.asarray(compute(job, len(states), progress=progress, unit="start"))
        claim(np.isnan(states).reshape(len(states), -1).any(axis=1), ESCAPED)
        for label, old in enumerate(known):
            claim(old.holds(states), label)
        for probe in range(2 * most):
            if len(waiting) == 0 or len(known) == most:
                break
            start = jnp.asarray(states[int(len(states) * (probe * _GOLDEN % 1))])
            attractor = settled(map, start, 64, _SAMPLE_STEPS)
            if attractor.ok:
                new = _Known(map, attractor, size)
                sample = new.points[:256]
                if new.lasts and all(k.holds(sample).mean() < 0.5 for k in known):
                    claim(new.holds(states), len(known))
                    known.append(new)
        if len(known) == most:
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
