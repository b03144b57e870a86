"""What an orbit settles on."""

import enum
from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from jaxneuro.core.checks import require_count
from jaxneuro.core.isolation import isolated
from jaxneuro.core.numerics import argmin
from jaxneuro.core.precision import in_precision
from jaxneuro.core.result import Result
from jaxneuro.maps.lyapunov import spectrum
from jaxneuro.maps.map import DiscreteMap, as_map
from jaxneuro.maps.trajectory import iterate


class Motion(enum.IntEnum):
    """The kinds of long-run motion."""

    PERIODIC = 0
    CHAOTIC = 1
    REGULAR = 2
    """Neither: quasiperiodic, of a period above the limit, or still settling."""
    ESCAPED = 3


class Attractor(Result):
    """The outcome of `attractor_period`.

    Attributes:
        period: The prime period, or 0 if there is none.
        motion: A `Motion`, which tells the cases of no period apart.
        exponent: The largest Lyapunov exponent.
        state: A point on the attractor.
    """

    period: Int[Array, ""]
    motion: Int[Array, ""]
    exponent: Float[Array, ""]
    state: Array
    codes: ClassVar = {**Result.codes, "motion": Motion}


def attractor_period(
    map: Any,
    x0: Any,
    *,
    max_period: int = 64,
    burn_in: int = 10_000,
    dtype: DTypeLike = jnp.float64,
) -> Attractor:
    """The period that the orbit of `x0` settles on, or whether it is chaotic or escapes.

    Args:
        map: The map.
        x0: The starting point.
        max_period: The longest period to look for.
        burn_in: Steps to settle in; the exponent is measured over their second half.
        dtype: The precision of the computation; the result has the caller's.

    Example:
        >>> from jaxneuro.maps import Logistic
        >>> int(attractor_period(Logistic(r=3.83), 0.3).period)
        3
    """
    map = as_map(map)
    x0 = map.prepare(x0)
    counts = require_count("max_period", max_period, 1), require_count("burn_in", burn_in, 2)
    return in_precision(dtype, x0, settled, map, x0, *counts)


@eqx.filter_jit
def settled(map: DiscreteMap, x0: Array, max_period: int, burn_in: int) -> Attractor:
    """`attractor_period` at the precision of `x0`."""
    return isolated(_settle, map, x0, max_period, burn_in, prefer_forward=True)


def _settle(map: DiscreteMap, x0: Array, max_period: int, burn_in: int) -> Attractor:
    measured = burn_in // 2
    growth = spectrum(map, x0, measured, burn_in - measured, 1)
    run = iterate(map, growth.state, max_period)
    x, trace = lax.stop_gradient((growth.state.ravel(), run.trace.reshape(max_period, -1)))
    distances = jnp.abs(map.difference(trace, x)).max(axis=1)
    # An orbit that decays to the origin has no size of its own, so the start lends it one.
    scale = jnp.maximum(jnp.abs(trace).max(), 1e-6 * jnp.minimum(jnp.abs(x0).max(), 1))
    tolerance = scale * jnp.finfo(x.dtype).eps ** 0.6
    returns, steps = distances <= tolerance, np.arange(1, max_period + 1, dtype=np.int32)
    # While a flip dies away, two steps come back much closer than one does.
    nearly = (distances <= 100 * tolerance) & ((argmin(~returns) + 1) % steps == 0)
    periodic = run.ok & returns.any()
    period = jnp.where(periodic, argmin(~nearly) + 1, 0).astype(jnp.int32)
    # Shear alone stretches in proportion to time, which looks like an exponent of log(n) / n.
    chaotic = growth.largest > 3 * growth.error[0] + np.log(measured + 1) / measured
    motion: Any = np.int32(Motion.REGULAR)
    for kind, holds in (
        (Motion.CHAOTIC, chaotic),
        (Motion.PERIODIC, periodic),
        (Motion.ESCAPED, ~run.ok),
    ):
        motion = jnp.where(holds, np.int32(kind), motion)
    return Attractor(
        period, motion, growth.largest, lax.stop_gradient(run.state), status=run.status
    )
