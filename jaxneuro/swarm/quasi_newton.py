"""BFGS on differences, a round of points at a time, started afresh whenever it stalls."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxneuro.core.arrays import select
from jaxneuro.core.control_flow import switch
from jaxneuro.core.draws import uniform
from jaxneuro.core.numerics import argmin, matmul
from jaxneuro.swarm.base import Columns, SwarmState, Values

_START, _SLOPE, _LINE = range(3)
_LONGER = 2  # of a line's trial steps, those beyond Newton's
_ZOOM = 2.0**-14


class Descent(NamedTuple):
    """Lengths other than `x` are in `units`."""

    x: Float[Array, " dim"]
    value: Float[Array, ""]
    units: Float[Array, " dim"]
    inverse: Float[Array, "dim dim"]  # the Hessian's; 0 until a step has measured any curvature
    slope: Float[Array, " dim"]
    step: Float[Array, " dim"]  # the last one; then, on a line, Newton's
    probes: Float[Array, "2 2*dim+particles"]  # the offset and the rise of each difference
    phase: Int[Array, ""]
    cursor: Int[Array, ""]
    stalls: Int[Array, ""]  # from 1, differences are central
    ended: Int[Array, ""]  # descents so far
    points: Columns
    zoom: Float[Array, ""]  # by which `units` are finer than usual


def descent_from(points: Columns, units: Array) -> Descent:
    """A descent that starts at the best of these points."""
    (dim, count), zero, none = points.shape, jnp.int32(0), jnp.zeros_like(units)
    probes, worst = jnp.zeros((2, 2 * dim + count), units.dtype), jnp.asarray(jnp.inf, units.dtype)
    units = jnp.where(units > 0, units, 1)
    counts, zoom = (zero, zero, zero, zero), jnp.ones_like(worst)
    return Descent(
        none, worst, units, jnp.outer(none, none), none, none, probes, *counts, points, zoom
    )


def advanced(
    own: Descent, state: SwarmState, points: Columns, values: Values, key: PRNGKeyArray
) -> Descent:
    """Take in a round, and lay out the next."""
    dim, count = points.shape
    best, slots = argmin(values), jnp.arange(count, dtype=jnp.int32)

    def started() -> Descent:
        return own._replace(x=points[:, best], value=values[best], phase=jnp.int32(_SLOPE))

    def probed() -> Descent:
        axes = (own.cursor + slots) % dim
        found = jnp.stack(
            [(points[axes, slots] - own.x[axes]) / own.units[axes], values - own.value]
        )
        found = jnp.where(jnp.isfinite(found[1:]), found, 0)
        later = own._replace(
            probes=lax.dynamic_update_slice(own.probes, found, (jnp.int32(0), own.cursor)),
            cursor=own.cursor + count,
        )
        return select(
            later.cursor >= jnp.where(own.stalls > 0, 2 * dim, dim), _aimed(later, state), later
        )

    def searched() -> Descent:
        gain, x = own.value - values[best], points[:, best]
        rounding = 8 * jnp.finfo(gain.dtype).eps * jnp.abs(own.value)
        # A descent that crawls above a better point is not worth finishing.
        is_slow = ~(gain > rounding + 2e-3 * (values[best] - state.value))
        moved = own._replace(x=x, value=values[best], step=(x - own.x) / own.units)
        stuck = own._replace(step=own.step * 0, inverse=jnp.where(own.stalls > 0, 0, own.inverse))
        later = select(gain > 0, moved, stuck)
        return later._replace(phase=jnp.int32(_SLOPE), stalls=own.stalls + jnp.int32(is_slow))

    later = switch(own.phase, [started, probed, searched])
    fresh = _afresh(own, state, uniform(key, points.shape, points.dtype))
    has_ended = (later.stalls > 2) | ~(later.value < jnp.inf)
    return select(has_ended, fresh, later._replace(points=_laid_out(later, state, slots)))


def _afresh(own: Descent, state: SwarmState, shares: Columns) -> Descent:
    """The next descent, from anywhere; or from the middle, in case the box is far too wide."""
    width, units = state.upper - state.lower, own.units / own.zoom
    middle = state.lower + width / 2
    is_central = jnp.all(jnp.abs(state.x - middle) <= 16 * _ZOOM * width)
    looks_closely = (own.ended == 1) | (is_central & (own.ended % 4 > 0))
    zoom = jnp.where(looks_closely, _ZOOM, 1).astype(units.dtype)
    near = state.x[:, None] + 10 * units[:, None] * zoom * (shares - 0.5)
    anywhere = middle[:, None] + width[:, None] * zoom * (shares - 0.5)
    points = jnp.where((width > 100 * units)[:, None], near, anywhere)
    return descent_from(points, zoom * units)._replace(ended=own.ended + 1, zoom=zoom)


def _aimed(own: Descent, state: SwarmState) -> Descent:
    """With the slope complete: update the curvature, and find Newton's step."""
    dim, dtype = len(own.x), own.x.dtype
    offset, rise = own.probes[:, :dim] - jnp.where(own.stalls > 0, own.probes[:, dim : 2 * dim], 0)
    slope = jnp.where(offset != 0, rise / jnp.where(offset != 0, offset, 1), 0)
    blocked: Bool[Array, " dim"] = ((own.x <= state.lower) & (slope > 0)) | (
        (own.x >= state.upper) & (slope < 0)
    )
    slope = jnp.where(blocked, 0, slope)
    s, y = own.step, slope - own.slope
    bend = matmul(s, y)
    first = jnp.eye(dim, dtype=dtype) * matmul(s, s) / bend
    inverse = jnp.where(own.inverse.any(), own.inverse, first)
    along = matmul(inverse, y)
    crossed = jnp.outer(along, s)
    inverse += ((1 + matmul(y, along) / bend) * jnp.outer(s, s) - crossed - crossed.T) / bend
    inverse = jnp.where((bend > 0) & jnp.isfinite(inverse).all(), inverse, own.inverse)
    step = jnp.where(
        inverse.any(), -matmul(inverse, slope), -slope / (jnp.abs(slope).max() + 1e-30)
    )
    step = jnp.where(blocked, 0, step)
    return own._replace(
        inverse=inverse, slope=slope, step=step, phase=jnp.int32(_LINE), cursor=jnp.int32(0)
    )


def _laid_out(own: Descent, state: SwarmState, slots: Array) -> Columns:
    dim, eps = len(own.x), jnp.finfo(own.x.dtype).eps
    numbers = own.cursor + slots
    length = jnp.where(own.stalls > 0, eps**0.45, eps**0.55) * (jnp.abs(own.x) + own.units / 10)
    length = jnp.where(own.x + length > state.upper, -length, length)
    is_probed = jnp.arange(dim, dtype=jnp.int32)[:, None] == numbers[None] % dim
    probes = jnp.where(
        is_probed, jnp.where(numbers[None] < dim, length[:, None], -length[:, None]), 0
    )
    # Without a curvature to go by, the trial steps must span far more.
    ratio = jnp.where(own.inverse.any(), 2, 1e6 ** (1 / len(slots))).astype(length.dtype)
    strides = ratio ** (_LONGER + len(slots) // 10 - slots).astype(length.dtype)
    return own.x[:, None] + jnp.where(
        own.phase == _LINE, jnp.outer(own.units * own.step, strides), probes
    )
