"""Watching an orbit, a stretch at a time, for evidence of what it settles on.

Every length is taken by coordinate, against that coordinate's own range or rounding, so that
units and offsets play no part.
"""

import math
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxneuro.core.arrays import frozen
from jaxneuro.core.control_flow import scan
from jaxneuro.core.driver import run_steps
from jaxneuro.core.numerics import argmin
from jaxneuro.core.stragglers import only_if
from jaxneuro.core.system import System
from jaxneuro.maps.iteration import iterate
from jaxneuro.maps.map import DiscreteMap
from jaxneuro.maps.seams import Moduli, apart, generic, moduli_of
from jaxneuro.maps.tangent import Tangent, TangentState
from jaxneuro.maps.unpacked import Unpacked, unpack

STRETCHES, FIRST_MEASURED = 40, 10

_FIRST_LATE = 20  # stretch in which a return counts as late
_USUAL_STEPS = 200_000
_CLEAR = 12.0  # the logarithm of a growth over one stretch that no phase or shear explains


class Evidence(NamedTuple):
    """What the stretches so far have shown."""

    stretches: Int[Array, ""]
    escaped: Bool[Array, ""]
    closes: Bool[Array, ""]  # the orbit repeats itself, to rounding
    cycle: Int[Array, ""]  # the prime period with which it does so, or 0 if that is unclear
    growth: Float[Array, ""]  # the logarithm of a tangent's growth over the last stretch
    gains: Float[Array, " stretches"]  # the same from the mean of one stretch to that of the next
    early_return: Float[Array, ""]  # the nearest approach to a marked point, within two periods
    late_return: Float[Array, ""]  # and long afterwards
    spreading: Float[Array, ""]  # the factor by which the orbit's range has grown since the mark

    @property
    def on_clear_cycle(self) -> Bool[Array, ""]:
        """Whether the orbit is on a cycle that is plainly stable, or plainly unstable."""
        return (self.cycle > 0) & (jnp.abs(self.growth) > _CLEAR)


class Watched(NamedTuple):
    """The evidence, where the orbit has got to, its largest exponent, and the steps taken."""

    evidence: Evidence
    state: Array
    exponent: Float[Array, ""]
    steps: Int[Array, ""]


def watch(map: DiscreteMap, x0: Array, max_period: int, burn_in: int, wanted: Array) -> Watched:
    """Take every stretch, unless the orbit escapes, is clearly on a cycle, or is not `wanted`."""
    stride = 1 if map.costly_step else 4 if x0.dtype == jnp.float64 else 2
    tangent = Tangent(Unpacked(map, x0.shape), 1, stride)
    steps = max(2 * burn_in, min(20 * burn_in, _USUAL_STEPS))
    turns = max(math.ceil(steps / STRETCHES / tangent.stride), 16)
    length = turns * tangent.stride
    watcher = _Watcher(tangent, moduli_of(map, x0), x0.ravel(), turns, 2 * max_period)

    def stretch(record: _Record, _: None) -> tuple[_Record, None]:
        seen = record.evidence
        clear = seen.on_clear_cycle & (seen.stretches >= max(math.ceil(burn_in / length), 2))
        return only_if(wanted & ~(clear | seen.escaped), watcher.advance, record), None

    end = scan(stretch, watcher.start(), length=STRETCHES)[0]
    mean = end.measured / (STRETCHES - FIRST_MEASURED)
    exponent = jnp.where(end.evidence.closes, end.evidence.growth, mean) / length
    point = tangent.base.pack(end.state.point)
    return Watched(end.evidence, point, exponent, end.evidence.stretches * length)


class _Record(NamedTuple):
    state: TangentState
    evidence: Evidence
    measured: Float[Array, ""]  # the growth over the measured stretches
    ahead: Float[Array, ""]  # that from the last stretch's mean to its end
    range: Float[Array, " dim"]  # the farthest that the orbit has been from its start
    mark: Float[Array, " dim"]
    unit: Float[Array, " dim"]  # the range at the time of the mark


class _Stretch(System):
    """The tangent system, with the sum of its logarithms and its nearest approach to a mark."""

    watcher: "_Watcher"
    mark: Float[Array, " dim"]
    weights: Float[Array, " dim"]

    def step(self, state: tuple[TangentState, Array, Array]) -> tuple[TangentState, Array, Array]:
        tangent, (moved, total, nearest) = self.watcher.tangent, state
        moved = tangent.step(moved)
        x = lax.stop_gradient(tangent.base.pack(moved.point).ravel())
        parts = unpack(self.watcher.apart(x, self.mark) * self.weights)
        square = sum(jnp.sum(part * part) for part in parts)
        return moved, total + lax.stop_gradient(moved.logs[0]), jnp.minimum(nearest, square)

    def diverged(self, state: tuple[TangentState, Array, Array]) -> Bool[Array, ""]:
        return self.watcher.tangent.diverged(state[0])


class _Watcher(eqx.Module):
    tangent: Tangent
    moduli: Moduli
    x0: Float[Array, " dim"]
    turns: int
    window: int

    def apart(self, x: Array, y: Array) -> Array:
        return apart(self.tangent.base.map, self.moduli, x, y)

    def start(self) -> _Record:
        zero, no, x0 = jnp.zeros((), self.x0.dtype), jnp.asarray(False), lax.stop_gradient(self.x0)
        gains, far = jnp.zeros(STRETCHES, x0.dtype), zero + jnp.inf
        evidence = Evidence(jnp.int32(0), no, no, jnp.int32(0), zero, gains, far, far, zero)
        still = jnp.zeros_like(x0)
        return _Record(self.tangent.start(self.x0), evidence, zero, zero, still, x0, still + 1)

    def advance(self, record: _Record) -> _Record:
        """Take one more stretch, and look for a cycle at its end."""
        seen, zero, layout = record.evidence, jnp.zeros_like(record.ahead), self.tangent.base
        first = record.state._replace(logs=(zero,)), zero, zero + jnp.inf
        run = run_steps(_Stretch(self, record.mark, 1 / record.unit), first, self.turns)
        state, total, nearest = run.state
        # A slope of exactly 0 gives a logarithm of -inf, whose differences would be NaN.
        growth, mean = (
            jnp.maximum(x, -1e30) for x in lax.stop_gradient((state.logs[0], total / self.turns))
        )

        x = lax.stop_gradient(layout.pack(state.point))
        window = iterate(frozen(layout.map).later(state.clock), x, self.window)
        points, x = window.trace.reshape(self.window, -1), x.ravel()
        offsets = jnp.abs(self.apart(points, x))
        reach = jnp.abs(self.apart(points, lax.stop_gradient(self.x0))).max(axis=0)
        reach = jnp.maximum(reach, record.range)
        rounding = self._rounding(points, reach)
        closes, cycle = self._cycle(offsets / rounding[None], growth)

        marks, late = seen.stretches == FIRST_MEASURED - 1, seen.stretches >= _FIRST_LATE
        unit = jnp.where(marks, reach + 1e6 * rounding, record.unit)
        evidence = Evidence(
            seen.stretches + 1,
            ~(run.ok & window.ok),
            closes,
            cycle,
            state.logs[0],
            jnp.where(
                np.arange(STRETCHES, dtype=np.int32) == seen.stretches,
                record.ahead + mean,
                seen.gains,
            ),
            jnp.where(
                marks, jnp.linalg.norm(offsets / unit[None], axis=1).min(), seen.early_return
            ),
            jnp.minimum(jnp.where(late, jnp.sqrt(nearest), jnp.inf), seen.late_return),
            jnp.max(reach / unit),
        )
        measured = record.measured + jnp.where(seen.stretches >= FIRST_MEASURED, state.logs[0], 0)
        mark = jnp.where(marks, x, record.mark)
        return _Record(state, evidence, measured, growth - mean, reach, mark, unit)

    def _rounding(self, points: Array, reach: Array) -> Float[Array, " dim"]:
        """Each coordinate's error in one step, with what the others pass on to it."""
        limits, layout = jnp.finfo(points.dtype), self.tangent.base
        # An orbit that decays to the origin has no size of its own, so its start lends it one.
        own = limits.eps * (jnp.abs(points).max(axis=0) + reach)
        own += 0.01 * layout.map.precision * reach
        own += 0 if self.moduli is None else limits.eps * self.moduli
        mixed = (own * generic(len(own))[0].astype(own.dtype)).reshape(layout.shape)
        passed = jax.jvp(frozen(layout.map).step, [points[0].reshape(layout.shape)], [mixed])[1]
        passed = jnp.nan_to_num(passed.ravel(), posinf=0, neginf=0)
        return own + jnp.abs(passed) + limits.tiny**0.5

    def _cycle(self, offsets: Float[Array, "window dim"], growth: Array) -> tuple[Array, Array]:
        """Whether the orbit closes, and its prime period, from offsets in units of rounding."""
        gaps, lags = offsets.max(axis=1), np.arange(1, self.window + 1, dtype=np.int32)
        length = self.turns * self.tangent.stride
        # Errors pile up for as long as the cycle takes to forget them.
        memory = jnp.clip(length / jnp.abs(growth), 1, length)
        # A gap is what one turn still moves, and all later turns together move more.
        returns = gaps * jnp.maximum(memory / lags.astype(gaps.dtype), 1) <= 16 * memory
        period = argmin(~returns) + 1
        # While a flip dies away, two turns come back much closer than one does.
        shorter = (period % lags == 0) & (lags < period)
        same, doubtful = (shorter & (gaps <= x * memory) for x in (16, 1000 * jnp.sqrt(memory)))
        period = jnp.where(same.any(), argmin(~same) + 1, period)
        doubtful &= (lags < period) & (period % lags == 0)
        return returns.any(), jnp.where(returns.any() & ~doubtful.any(), period, 0).astype(
            jnp.int32
        )
