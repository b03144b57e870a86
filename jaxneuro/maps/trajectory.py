"""Orbits of a map."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array

from jaxneuro.core.arrays import cast, float_dtype
from jaxneuro.core.checks import require_count
from jaxneuro.core.driver import Run, drive
from jaxneuro.core.isolation import isolated
from jaxneuro.core.precision import in_precision
from jaxneuro.maps.map import DiscreteMap, as_map
from jaxneuro.maps.unpacked import Unpacked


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
        dtype: The precision of the computation; the result has the caller's.
        progress: Show a progress bar.

    Example:
        >>> from jaxneuro.maps import Logistic
        >>> trajectory(Logistic(r=4), 0.25, 2).trace.tolist()
        [0.75, 0.75]
    """
    map = as_map(map)
    x0 = map.prepare(x0)
    counts = require_count("steps", steps), require_count("burn_in", burn_in)
    options = (require_count("every", every, 1), float_dtype(x0), progress)
    return in_precision(dtype, x0, _compiled_orbit, map, x0, *counts, *options)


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
def _compiled_orbit(*arguments: Any) -> Run:
    return isolated(iterate, *arguments, prefer_forward=True)
