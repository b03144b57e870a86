"""Indicators of one orbit, to sweep over starts or parameters. Each takes a flow's map too."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import ArrayLike, Scalar, as_parameter, as_real, is_traced
from jaxneuro.core.checks import require_count, require_memory, require_positive
from jaxneuro.core.isolation import isolated
from jaxneuro.core.result import Result
from jaxneuro.execution import run_compiled, run_in_precision
from jaxneuro.maps.adapters import MapLike, started
from jaxneuro.maps.directions import (
    Alignment,
    CovariantVectors,
    FiniteTimeExponents,
    aligned,
    covariant,
    finite_time,
)
from jaxneuro.maps.escapes import Escape, escape
from jaxneuro.maps.map import DiscreteMap
from jaxneuro.maps.rotation import Rotation, rotation
from jaxneuro.maps.spectra import exponent_count


def finite_time_exponents(
    map: MapLike,
    x0: ArrayLike,
    steps: int,
    window: int,
    *,
    burn_in: int = 1000,
    count: int | None = None,
    key: PRNGKeyArray | None = None,
    dtype: DTypeLike = jnp.float64,
) -> FiniteTimeExponents:
    """The Lyapunov exponents over each short stretch of an orbit.

    Args:
        map: The map.
        x0: The starting point.
        steps: Steps to cover, in as many whole windows as fit.
        window: Steps to a window.
        burn_in: Steps to take first, in which the orbit and the tangent vectors settle.
        count: How many exponents to compute, from the largest; by default, all.
        key: For a map whose step is random.
        dtype: The precision of the computation; the result has the caller's.

    Returns:
        `FiniteTimeExponents`, with a row for each window. Their mean is the spectrum.

    Example:
        >>> found = jn.maps.finite_time_exponents(jn.maps.Henon(), [0.1, 0.1], 1000, 10)
        >>> found.exponents.shape, round(float(found.exponents[0].sum()), 3)
        ((100, 2), -1.204)
    """
    map, x0 = started(map, x0, key)
    window = require_count("window", window, 1)
    windows = require_count("steps", steps, window) // window
    require_memory(f"{windows:,} windows", 16 * windows * x0.size, "take longer ones")
    counts = windows, window, require_count("burn_in", burn_in), exponent_count(count, x0)
    return _measured(finite_time, dtype, map, x0, *counts)


def covariant_vectors(
    map: MapLike,
    x0: ArrayLike,
    steps: int,
    *,
    burn_in: int = 1000,
    count: int | None = None,
    key: PRNGKeyArray | None = None,
    dtype: DTypeLike = jnp.float64,
) -> CovariantVectors:
    """The directions that grow at each Lyapunov exponent, and that the map takes into each other.

    `J v[n] ∝ v[n + 1]`. They come from a pass forwards and one backwards, after Ginelli and
    others (2007).

    Args:
        map: The map.
        x0: The starting point.
        steps: Points at which to give them.
        burn_in: Steps before those points, and as many after, in which the vectors settle. That
            takes longer the closer two exponents are, and equal ones have no vectors of their own.
        count: How many to compute, from the most expanding; by default, all.
        key: For a map whose step is random.
        dtype: The precision of the computation; the result has the caller's.

    Returns:
        `CovariantVectors`, with the `vectors`, their `points` and their `angles()`.

    Example:
        >>> x, y = jn.maps.covariant_vectors(jn.maps.Cat(), [0.1, 0.23], 5).vectors[0, :, 0]
        >>> round(float(x / y), 3)
        1.618
    """
    map, x0 = started(map, x0, key)
    steps, burn_in = require_count("steps", steps, 1), require_count("burn_in", burn_in, 1)
    count = exponent_count(count, x0)
    size = 8 * (2 * steps + burn_in) * x0.size * (count + 1)
    require_memory(f"Vectors at {steps:,} points", size, "lower steps or count")
    return _measured(covariant, dtype, map, x0, steps, burn_in, count)


def alignment(
    map: MapLike,
    x0: ArrayLike,
    steps: int = 1000,
    *,
    count: int = 2,
    every: int | None = None,
    key: PRNGKeyArray | None = None,
    dtype: DTypeLike = jnp.float64,
) -> Alignment:
    """The alignment indices SALI and GALI: how far tangent vectors have fallen together.

    In chaos they fall exponentially. On a torus they stay level, or fall as a power of the time if
    there are more vectors than it has dimensions. From Skokos (2001), and Skokos, Bountis and
    Antonopoulos (2007).

    Args:
        map: The map.
        x0: The starting point.
        steps: Steps to take.
        count: The number of vectors, which is GALI's order.
        every: Give the indices after every so many steps, and not only at the end.
        key: For a map whose step is random.
        dtype: The precision of the computation; the result has the caller's.

    Returns:
        An `Alignment`, with `sali` and `gali`.

    Example:
        >>> bool(jn.maps.alignment(jn.maps.Standard(5), [0.1, 0.2]).sali < 1e-12)
        True
    """
    map, x0 = started(map, x0, key)
    count = exponent_count(require_count("count", count, 2), x0)
    every = None if every is None else require_count("every", every, 1)
    return _measured(aligned, dtype, map, x0, require_count("steps", steps, 1), count, every)


def rotation_number(
    map: MapLike,
    x0: ArrayLike,
    steps: int = 10_000,
    *,
    burn_in: int = 1000,
    coordinate: int = 0,
    modulus: Scalar | None = None,
    centre: ArrayLike | None = None,
    key: PRNGKeyArray | None = None,
    dtype: DTypeLike = jnp.float64,
) -> Rotation:
    """The mean turns to a step, of an angle or round a point.

    The mean is taken under a smooth window, so that on a torus it converges faster than any power
    of the steps (Das and others, 2017).

    Args:
        map: The map. Where it wraps by `%`, `floor` or `round`, whole turns are counted too.
        x0: The starting point.
        steps: Steps to average over.
        burn_in: Steps to take first.
        coordinate: The angle; with a `centre`, the first of the two coordinates of a plane.
        modulus: The length of a turn; by default that at which the map wraps the angle, or 1.
        centre: Count the turns round this point instead, anticlockwise, from -½ to ½.
        key: For a map whose step is random.
        dtype: The precision of the computation; the result has the caller's.

    Returns:
        A `Rotation`, with the `value` and its `error`.

    Example:
        >>> round(float(jn.maps.rotation_number(jn.maps.Circle(0.49, K=1), 0.1).value), 6)
        0.5
    """
    map, x0 = started(map, x0, key)
    centre = None if centre is None else as_real(centre)
    if require_count("coordinate", coordinate) + (centre is not None) >= x0.size:
        raise ValueError(f"coordinate is {coordinate}, but the state has only {x0.size}.")
    if centre is not None and centre.shape != (2,):
        raise ValueError(f"centre must be a point of two coordinates, not of shape {centre.shape}.")
    require_positive("modulus", modulus)
    counts = require_count("steps", steps, 2), require_count("burn_in", burn_in), coordinate
    modulus = None if modulus is None else as_parameter(modulus)
    return _measured(rotation, dtype, map, x0, *counts, modulus, centre)


def escape_time(
    map: MapLike,
    x0: ArrayLike,
    steps: int,
    region: Callable[[PyTree], Array] | Sequence[ArrayLike],
    *,
    key: PRNGKeyArray | None = None,
    dtype: DTypeLike = jnp.float64,
) -> Escape:
    """The steps that an orbit takes to leave a region.

    Args:
        map: The map.
        x0: The starting point.
        steps: The most steps to take.
        region: The `(lower, upper)` corners of a box, or a function that is true inside.
        key: For a map whose step is random.
        dtype: The precision of the computation; the result has the caller's.

    Returns:
        An `Escape`, with the `time` and the first `state` outside.

    Example:
        >>> float(jn.maps.escape_time(lambda x: 2 * x, 1.0, 100, (0, 10)).time)
        4.0
    """
    map, x0 = started(map, x0, key)
    if not callable(region):
        xp = jnp if is_traced(region) else np
        if len(region) != 2 or {as_real(corner).size for corner in region} - {1, x0.size}:
            raise ValueError(f"region must be two corners of {x0.size} numbers, or a function.")
        region = xp.stack([xp.broadcast_to(as_real(x).ravel(), (x0.size,)) for x in region])
    return _measured(escape, dtype, map, x0, require_count("steps", steps), region)


def _measured[Outcome: Result](
    compute: Callable[..., Outcome], dtype: DTypeLike, map: DiscreteMap, x0: Array, *rest: PyTree
) -> Outcome:
    return run_in_precision(run_compiled, _isolated, compute, map, x0, *rest, dtype=dtype, like=x0)


def _isolated[Outcome: Result](compute: Callable[..., Outcome], *arguments: PyTree) -> Outcome:
    return isolated(compute, *arguments, prefer_forward=True)
