"""Lyapunov exponents."""

import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PRNGKeyArray

from jaxneuro.core.arrays import ArrayLike
from jaxneuro.core.checks import require_count
from jaxneuro.execution import run_compiled, run_in_precision
from jaxneuro.maps.adapters import MapLike, started
from jaxneuro.maps.spectra import Spectrum, exponent_count, spectrum


def lyapunov_spectrum(
    map: MapLike,
    x0: ArrayLike,
    steps: int = 100_000,
    *,
    burn_in: int = 1000,
    count: int | None = None,
    key: PRNGKeyArray | None = None,
    dtype: DTypeLike = jnp.float64,
    progress: bool = False,
) -> Spectrum:
    """The average rates at which a map stretches and shrinks, by repeated orthonormalisation.

    `λ[k] = Σ log |R[k, k]| / steps`, where `J Q = Q' R` at each step: the method of Benettin and
    others (1980).

    Args:
        map: The map.
        x0: The starting point.
        steps: Steps to average over.
        burn_in: Steps to take first, in which the orbit and the tangent vectors settle.
        count: How many exponents to compute, from the largest; by default, all.
        key: For a map whose step is random.
        dtype: The precision of the computation; the result has the caller's.
        progress: Show a progress bar.

    Returns:
        A `Spectrum`, with the `exponents` in nats a step and their standard `error`.

    Example:
        >>> from jaxneuro.maps import Henon
        >>> [round(float(x), 1) for x in lyapunov_spectrum(Henon(), [0.1, 0.1]).exponents]
        [0.4, -1.6]
    """
    map, x0 = started(map, x0, key)
    counts = require_count("steps", steps, 1), require_count("burn_in", burn_in)
    counts += (exponent_count(count, x0),)  # type: ignore[assignment]
    return run_in_precision(
        run_compiled, spectrum, map, x0, *counts, progress, dtype=dtype, like=x0
    )


def largest_exponent(
    map: MapLike,
    x0: ArrayLike,
    steps: int = 100_000,
    *,
    burn_in: int = 1000,
    key: PRNGKeyArray | None = None,
    dtype: DTypeLike = jnp.float64,
    progress: bool = False,
) -> Float[Array, ""]:
    """The largest Lyapunov exponent alone. The arguments are those of `lyapunov_spectrum`.

    Returns:
        The exponent in nats a step; NaN if the orbit escaped.

    Example:
        >>> round(float(jn.maps.largest_exponent(jn.maps.Logistic(r=4), 0.3)), 2)
        0.69
    """
    return lyapunov_spectrum(
        map, x0, steps, burn_in=burn_in, count=1, key=key, dtype=dtype, progress=progress
    ).largest
