"""Orbits of a map."""

import functools

import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import PRNGKeyArray

from jaxneuro.core.arrays import ArrayLike
from jaxneuro.core.checks import require_count
from jaxneuro.core.driver import Run
from jaxneuro.execution import run_compiled, run_recorded
from jaxneuro.maps.adapters import MapLike, started
from jaxneuro.maps.iteration import Recorder, recorded_orbit


def trajectory(
    map: MapLike,
    x0: ArrayLike,
    steps: int,
    *,
    burn_in: int = 0,
    every: int = 1,
    record: Recorder = None,
    key: PRNGKeyArray | None = None,
    dtype: DTypeLike = jnp.float64,
    progress: bool = False,
) -> Run:
    """Iterate a map.

    Args:
        map: The map.
        x0: The starting point.
        steps: Steps to take after the burn-in.
        burn_in: Steps to take first, unrecorded.
        every: Record after every so many steps.
        record: A function of the state to record in its place.
        key: For a map whose step is random.
        dtype: The precision of the computation; the result has the caller's. If float32 would
            blur a small motion far from 0, a plain call returns NumPy float64, and a traced
            one is not `ok`.
        progress: Show a progress bar.

    Returns:
        A `Run`, whose `trace` holds the states after `x0`, NaN from an escape on.

    Example:
        >>> from jaxneuro.maps import Logistic
        >>> trajectory(Logistic(r=4), 0.25, 2).trace.tolist()
        [0.75, 0.75]
    """
    map, x0 = started(map, x0, key)
    counts = require_count("steps", steps), require_count("burn_in", burn_in)
    options = require_count("every", every, 1), progress
    orbit = functools.partial(run_compiled, recorded_orbit)
    return run_recorded(orbit, map, x0, record, *counts, *options, dtype=dtype, like=x0)
