"""Orbits of a flow."""

import dataclasses
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array

from jaxneuro.core.arrays import ArrayLike, Scalar, as_parameter, is_traced
from jaxneuro.core.checks import require_count, require_positive, require_scalars
from jaxneuro.core.driver import Run
from jaxneuro.execution import run_compiled, run_recorded
from jaxneuro.flows.flow import FlowLike
from jaxneuro.flows.sections import MOST_STEPS, TOLERANCE, Sampled, sampled
from jaxneuro.maps.adapters import as_map
from jaxneuro.maps.iteration import Recorder, recorded_orbit

_USUAL_SAMPLES = 10_000


def trajectory(
    flow: FlowLike,
    x0: ArrayLike,
    duration: Scalar,
    *,
    dt: Scalar | None = None,
    burn_in: Scalar = 0.0,
    record: Recorder = None,
    tolerance: float = TOLERANCE,
    max_steps: int = MOST_STEPS,
    solver: Any = None,
    dtype: DTypeLike = jnp.float64,
    progress: bool = False,
) -> Run:
    """Integrate a flow from the time 0.

    Args:
        flow: The flow.
        x0: The starting point.
        duration: The time to record, after the burn-in.
        dt: The time between samples; by default a ten-thousandth of the duration. The integrator
            chooses its own steps.
        burn_in: The time to run first, unrecorded.
        record: A function of the state to record in its place.
        tolerance: As for `sampled`.
        max_steps: Likewise, between two samples.
        solver: Likewise.
        dtype: The precision of the computation; the result has the caller's.
        progress: Show a progress bar.

    Returns:
        A `Run`, whose `trace` holds the states at `burn_in + dt`, `burn_in + 2 dt` and so on. From
        an escape on, or where the integrator gave up, they are NaN and the run is not `ok`.

    Example:
        >>> [round(float(x), 3) for x in jn.flows.trajectory(lambda x: x, 1.0, 2, dt=1).trace]
        [2.718, 7.389]
    """
    require_times(duration, burn_in)
    if dt is not None and is_traced((duration, dt)):
        raise ValueError("duration and dt set the trace's length, so they cannot be traced.")
    map = sampled(
        flow,
        duration / _USUAL_SAMPLES if dt is None else dt,
        tolerance=tolerance,
        max_steps=max_steps,
        solver=solver,
    )
    x0 = map.flow.prepare(x0)
    ratio = _USUAL_SAMPLES if dt is None else float(duration) / float(dt)
    whole = round(ratio) if abs(ratio - round(ratio)) < 2e-7 * ratio else math.floor(ratio)
    steps = require_count("duration / dt", whole, 1)
    burn = as_parameter(burn_in) if is_traced(burn_in) or burn_in else None

    def orbit(stored: np.dtype, *arguments: Any) -> Run:
        return run_compiled(_orbit, stored, *arguments, steps, progress)

    return run_recorded(orbit, map, x0, burn, record, dtype=dtype, like=x0)


def require_times(duration: Scalar, burn_in: Scalar | None) -> None:
    """Refuse a duration or a burn-in that is no length of time."""
    require_scalars(duration=duration, burn_in=burn_in)
    require_positive("duration", duration)
    if burn_in is not None and not is_traced(burn_in) and burn_in < 0:
        raise ValueError(f"burn_in must be a time of 0 or more, not {burn_in}.")


def _orbit(
    stored: np.dtype,
    map: Sampled,
    x0: Array,
    burn_in: Array | None,
    record: Recorder,
    steps: int,
    progress: bool,
) -> Run:
    if burn_in is not None:
        x0 = dataclasses.replace(map, dt=burn_in).step(x0)
        map = dataclasses.replace(map, start=burn_in)
    return recorded_orbit(stored, as_map(map), x0, record, steps, 0, 1, progress)
