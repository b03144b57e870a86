"""A spectrum along one orbit, and the dimension that it implies."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PyTree

from jaxneuro.core.arrays import ArrayLike, as_real, frozen, nan_unless
from jaxneuro.core.checks import require_count
from jaxneuro.core.control_flow import if_any
from jaxneuro.core.driver import run_steps
from jaxneuro.core.isolation import isolated
from jaxneuro.core.result import Result, Status, status_where
from jaxneuro.maps.map import DiscreteMap
from jaxneuro.maps.tangent import Tangent
from jaxneuro.maps.unpacked import Unpacked

SEGMENTS = 20
_ROUNDING = 1e-13  # of an exponent that is exactly 0
_TRIAL_STEPS = 32


class Spectrum(Result):
    """Lyapunov exponents. They are NaN if the orbit escaped.

    If one step shrinks a direction by more digits than the computation has, that exponent and
    the later ones are NaN, and the status is `IMPRECISE`: take shorter steps.

    Attributes:
        exponents: In nats a step or a unit of time, largest first; `-inf` along a direction that
            is crushed flat.
        error: Each one's standard error, from its spread over about 20 stretches of the orbit.
        state: The orbit's last point. No gradient flows through it.
    """

    exponents: Float[Array, " count"]
    error: Float[Array, " count"]
    state: Array

    @property
    def largest(self) -> Float[Array, ""]:
        """The largest exponent."""
        return self.exponents[..., 0]

    @property
    def kaplan_yorke(self) -> Float[Array, ""]:
        """The Kaplan-Yorke dimension; NaN if too few exponents were computed to tell."""
        dimension = kaplan_yorke(self.exponents, self.error)
        coordinates = self.state.size // max(self.status.size, 1)
        known = (dimension < self.exponents.shape[-1]) | (coordinates == self.exponents.shape[-1])
        return nan_unless(known, dimension)


def kaplan_yorke(exponents: ArrayLike, error: ArrayLike = 0.0) -> Float[Array, "*batch"]:
    """The dimension at which a volume neither grows nor shrinks.

    With the exponents in falling order, it is `j + (λ[1] + … + λ[j]) / |λ[j+1]|`, for the
    largest `j` whose sum is not negative.

    From Kaplan and Yorke (1979).

    Args:
        exponents: A full spectrum along the last axis, or a `Spectrum`.
        error: Their standard errors. Leading exponents within three of 0 are taken as 0, so that
            a closed curve has dimension 1 whatever the sign of the noise.

    Returns:
        The dimension of each spectrum.

    Example:
        >>> float(kaplan_yorke([0.5, -2.0]))
        1.25
    """
    if isinstance(exponents, Spectrum):
        return exponents.kaplan_yorke
    exponents = jnp.asarray(as_real(exponents))
    error = jnp.broadcast_to(jnp.asarray(as_real(error), exponents.dtype), exponents.shape)
    error = jnp.nan_to_num(error)
    order = jnp.argsort(-lax.stop_gradient(exponents), axis=-1)
    exponents, error = (jnp.take_along_axis(x, order, axis=-1) for x in (exponents, error))
    clear = jnp.abs(exponents) > 3 * error + _ROUNDING
    exponents = jnp.where(jnp.cumsum(clear | jnp.isnan(exponents), axis=-1) > 0, exponents, 0)
    before = jnp.cumsum(jnp.zeros_like(exponents).at[..., 1:].set(exponents[..., :-1]), axis=-1)
    shrinking = (exponents < 0) & (before > 0)
    fraction = jnp.where(shrinking, before, 0) / jnp.where(shrinking, -exponents, 1)
    shares = jnp.where(exponents >= 0, 1, jnp.minimum(fraction, 1))
    return nan_unless(~jnp.isnan(exponents).any(axis=-1), shares.sum(axis=-1))


def spectrum(*arguments: PyTree) -> Spectrum:
    """`lyapunov_spectrum` at the precision of `x0`."""
    return isolated(_spectrum, *arguments, prefer_forward=True)


def _spectrum(
    map: DiscreteMap, x0: Array, steps: int, burn_in: int, count: int, progress: bool = False
) -> Spectrum:
    base = Unpacked(map, x0.shape)
    single = Tangent(base, count, stride=1)
    longest = steps if x0.dtype == jnp.float64 else min(steps, 2)  # float32 has a narrower range
    system = dataclasses.replace(single, stride=min(single.best_stride, longest))
    turns, leftover = divmod(steps, system.stride)
    every = _segment_length(turns)

    state = run_steps(single, system.start(x0), burn_in % system.stride).state
    state = run_steps(system, state, burn_in // system.stride).state
    state = state._replace(logs=jax.tree.map(jnp.zeros_like, state.logs))
    run = run_steps(system, state, turns, every=every, record=True, progress=progress)
    last = run_steps(single, run.state, leftover)

    before = system.observe(state)
    exponents = (system.observe(last.state) - before) / steps
    grown = lax.stop_gradient(run.trace - before[None])
    rates = jnp.diff(grown, axis=0, prepend=0) / (every * system.stride)
    error = jnp.where(jnp.isneginf(exponents), 0, rates.std(axis=0, ddof=1) / len(rates) ** 0.5)
    found = in_order(exponents, error, base.pack(last.state.point), last.ok)
    return found if count == 1 else _without_rounding(found, single)


def in_order(exponents: Array, error: Array, point: Array, ok: Array) -> Spectrum:
    """These exponents, largest first."""
    ok &= jnp.all(exponents < jnp.inf)
    picks = jnp.argsort(-lax.stop_gradient(exponents))[:, None] == jnp.arange(len(exponents))[None]
    exponents, error = (jnp.where(picks, x[None], 0).sum(axis=1) for x in (exponents, error))
    # A chaotic orbit's last point has no useful derivative, and an infinite one spoils the rest.
    error, point = lax.stop_gradient((error, point))
    return Spectrum(*nan_unless(ok, (exponents, error)), point, status=status_where(ok))


def exponent_count(count: int | None, x0: Array) -> int:
    """Check the number of exponents asked for; `None` is all."""
    count = x0.size if count is None else require_count("count", count, 1)
    if count > x0.size:
        raise ValueError(f"count is {count}, but a state of {x0.size} has {x0.size} exponents.")
    return count


def _without_rounding(found: Spectrum, tangent: Tangent) -> Spectrum:
    """Blank the exponents that are only the rounding of far larger ones."""
    exponents, tangent = frozen((found.exponents, tangent))
    doubtful = exponents[0] - exponents > -0.4 * math.log(jnp.finfo(exponents.dtype).eps)

    def rates(gauge: Array) -> Array:
        gauged = dataclasses.replace(tangent, gauge=gauge)
        return run_steps(gauged, gauged.start(found.state), _TRIAL_STEPS, record=True).trace

    def unsteady() -> Array:
        one, other = lax.map(rates, jnp.array([1, 1.37], exponents.dtype))
        steady = (one == other) | (jnp.abs(one - other) < 0.01 * _TRIAL_STEPS)
        return jnp.sort(~steady.all(axis=0))

    if precision := tangent.base.map.precision:  # which no change of rounding would show
        lost = exponents[0] - exponents > -0.75 * math.log(
            precision + jnp.finfo(exponents.dtype).eps
        )
        lost = lost.at[-1].set(lost[-2]) if tangent.by_determinant else lost
    else:
        lost = doubtful & if_any(doubtful, unsteady, lambda: doubtful)
    status = jnp.where(lost.any(), np.int32(Status.IMPRECISE), found.status)
    return Spectrum(*nan_unless(~lost, (found.exponents, found.error)), found.state, status=status)


def _segment_length(turns: int) -> int:
    """Near a twentieth, preferring no remainder, which would compile the step again."""
    counts = range(min(SEGMENTS // 2, turns), min(2 * SEGMENTS, turns) + 1)
    return turns // min(counts, key=lambda n: (turns % n > 0, abs(n - SEGMENTS)))
