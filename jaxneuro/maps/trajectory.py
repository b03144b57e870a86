"""Orbits of a map."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike
from jaxtyping import Array, Bool

from jaxneuro.core.arrays import cast, frozen
from jaxneuro.core.checks import require_count
from jaxneuro.core.driver import Run, drive
from jaxneuro.core.isolation import isolated
from jaxneuro.core.loop import any_in_batch
from jaxneuro.core.precision import is_flat_in_float32, stored_finely
from jaxneuro.core.result import Status
from jaxneuro.maps.map import DiscreteMap, as_map
from jaxneuro.maps.unpacked import Unpacked

_SAMPLES = 64


def trajectory(
    map: Any,
    x0: Any,
    steps: int,
    *,
    burn_in: int = 0,
    every: int = 1,
    dtype: DTypeLike = jnp.float64,
    progress: bool = False,
) -> Run:
    """Iterate a map. `.trace` holds the states after `x0`, NaN from an escape on.

    Args:
        map: The map.
        x0: The starting point.
        steps: Steps to take after the burn-in.
        burn_in: Steps to take first, unrecorded.
        every: Record after every so many steps.
        dtype: The precision of the computation; the result has the caller's. If float32 would
            blur a small motion far from 0, a plain call returns NumPy float64, and a traced
            one is not `ok`.
        progress: Show a progress bar.

    Example:
        >>> from jaxneuro.maps import Logistic
        >>> trajectory(Logistic(r=4), 0.25, 2).trace.tolist()
        [0.75, 0.75]
    """
    map = as_map(map)
    x0 = map.prepare(x0)
    counts = require_count("steps", steps), require_count("burn_in", burn_in)
    options = require_count("every", every, 1), progress
    return stored_finely(dtype, x0, _compiled_orbit, map, x0, *counts, *options)


def iterate(
    map: DiscreteMap,
    x0: Array,
    steps: int,
    burn_in: int = 0,
    every: int = 1,
    stored: DTypeLike | None = None,
    progress: bool = False,
) -> Run:
    """`trajectory` at the precision of `x0`, with the trace kept in the `stored` dtype."""
    system = Unpacked(map, x0.shape)
    run = drive(
        system,
        system.unpack(x0),
        steps,
        burn_in=burn_in,
        every=every,
        record=lambda parts: cast(parts, stored or x0.dtype),
        progress=progress,
    )
    return Run(system.pack(run.state), system.pack(run.trace), run.steps, status=run.status)


@eqx.filter_jit
def _compiled_orbit(
    stored: np.dtype, map: DiscreteMap, x0: Array, steps: int, burn_in: int, *options: Any
) -> Run:
    every, progress = options
    run = isolated(iterate, map, x0, steps, burn_in, every, stored, progress, prefer_forward=True)
    if stored.itemsize >= x0.dtype.itemsize or len(run.trace) < 2:
        return run
    blurred = run.ok & _is_blurred(map, run, burn_in + steps)
    return eqx.tree_at(
        lambda r: r.status, run, jnp.where(blurred, np.int32(Status.IMPRECISE), run.status)
    )


def _is_blurred(map: DiscreteMap, run: Run, steps: int) -> Bool[Array, ""]:
    """Whether some coordinate keeps moving, but within a few of float32's last digits."""
    map, state, late = frozen((map, run.state, run.trace[-_SAMPLES:]))
    flat = is_flat_in_float32(late.min(axis=0), late.max(axis=0))
    noise = 1e3 * jnp.finfo(state.dtype).eps * jnp.abs(state)
    flat &= jnp.abs(map.step(state) - state) > noise

    def later(x: Array, _: None) -> tuple[Array, Array]:
        onward = iterate(map, x, _SAMPLES, burn_in=steps // 4)
        return onward.state, onward.trace

    def keeps_moving() -> Array:
        # What has died down this far in so many steps dies down further in a quarter as many.
        samples = lax.scan(later, state, length=2)[1]
        first, last = jnp.ptp(samples, axis=1)
        small = is_flat_in_float32(samples.min(axis=(0, 1)), samples.max(axis=(0, 1)))
        return jnp.any(flat & small & (last > 0.5 * first) & (last > noise))

    return lax.cond(any_in_batch(flat), keeps_moving, lambda: jnp.asarray(False))
