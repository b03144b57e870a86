"""Judging what an orbit settles on, from repeated watches."""

import enum
import math
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PyTree

from jaxneuro.core.arrays import nan_unless, select
from jaxneuro.core.control_flow import if_any, scan
from jaxneuro.core.isolation import isolated
from jaxneuro.core.result import Result, Status
from jaxneuro.maps.map import DiscreteMap
from jaxneuro.maps.watch import FIRST_MEASURED, STRETCHES, Evidence, watch

# The logarithm of a tangent's growth over all the measured stretches:
_LEAST_CHAOTIC, _MOST_REGULAR, _MOST_NEUTRAL = 10.0, 3.0, 0.1  # shear alone gives about 1.5
_LASTING = 1400.0  # Lyapunov times; chaos that has lasted fewer often turns out to be a transient
_REGULAR_LOOKS = 3  # weak chaos can cling to a torus for a whole look
_MOST_LOOKS = 10
_ERRORS = 4  # standard errors by which chaos stands clear of 0
_MOST_SPREADING = 1000  # an orbit whose range grows more may be on its way out


class Motion(enum.IntEnum):
    """The kinds of long-run motion."""

    PERIODIC = 0
    """On a cycle that is not unstable."""
    CHAOTIC = 1
    REGULAR = 2
    """Quasiperiodic, or of a period above the limit."""
    ESCAPED = 3
    UNDECIDED = 4
    """Still settling, too near a bifurcation, or stuck exactly on an unstable cycle."""


class Attractor(Result):
    """The outcome of `attractor_period`. It is not `ok` if the orbit escaped or is undecided.

    Attributes:
        period: The prime period, or 0 if there is none.
        motion: A `Motion`, which tells the cases of no period apart.
        exponent: The largest Lyapunov exponent.
        state: A point on the attractor.
        steps: The steps taken to reach it.
    """

    period: Int[Array, ""]
    motion: Int[Array, ""]
    exponent: Float[Array, ""]
    state: Array
    steps: Int[Array, ""]
    codes: ClassVar = {**Result.codes, "motion": Motion}


def usual_burn_in(map: DiscreteMap) -> int:
    """A costly step is a long one, so fewer are needed."""
    return 1000 if map.costly_step else 10_000


@eqx.filter_jit
def settled(
    map: DiscreteMap, x0: Array, max_period: int = 64, burn_in: int | None = None
) -> Attractor:
    """`attractor_period` at the precision of `x0`."""
    counts = max_period, burn_in or usual_burn_in(map)
    return isolated(_settle, map, x0, *counts, prefer_forward=True)


class _Look(NamedTuple):
    wanted: Bool[Array, ""]  # whether another look could decide it
    motion: Int[Array, ""]
    cycle: Int[Array, ""]
    exponent: Float[Array, ""]
    state: Array
    steps: Int[Array, ""]
    lasted: Float[Array, ""]
    regular_looks: Int[Array, ""]  # in a row


def _settle(map: DiscreteMap, x0: Array, max_period: int, burn_in: int) -> Attractor:
    def look(carry: _Look) -> _Look:
        now = map.later(carry.steps)
        evidence, state, exponent, steps = watch(
            now, carry.state, max_period, burn_in, carry.wanted
        )
        evidence = lax.stop_gradient(evidence)
        motion = _verdict(evidence, max_period)
        chaotic = motion == Motion.CHAOTIC.value
        lasted = jnp.where(chaotic, carry.lasted + evidence.gains[FIRST_MEASURED:].sum(), 0)
        motion = jnp.where(chaotic & (lasted < _LASTING), np.int32(Motion.UNDECIDED), motion)
        torus = (motion == Motion.REGULAR.value) & (evidence.cycle == 0)
        looks = jnp.where(torus, carry.regular_looks + 1, 0)
        motion = jnp.where(torus & (looks < _REGULAR_LOOKS), np.int32(Motion.UNDECIDED), motion)
        wanted = (motion == Motion.UNDECIDED.value) & ~evidence.on_clear_cycle
        found = _Look(
            wanted, motion, evidence.cycle, exponent, state, carry.steps + steps, lasted, looks
        )
        return select(carry.wanted, found, carry)

    def maybe_look(carry: _Look, _: None) -> tuple[_Look, None]:
        return if_any(carry.wanted, lambda: look(carry), lambda: carry), None

    zero, nothing = jnp.int32(0), jnp.zeros((), x0.dtype)
    first = _Look(jnp.asarray(True), zero, zero, nothing, x0, zero, nothing, zero)
    _, motion, cycle, exponent, state, steps, *_ = scan(maybe_look, first, length=_MOST_LOOKS)[0]
    status = _first_of(
        (motion == Motion.ESCAPED.value, Status.DIVERGED),
        (motion == Motion.UNDECIDED.value, Status.UNCONVERGED),
        otherwise=Status.FINISHED,
    )
    period = jnp.where(motion == Motion.PERIODIC.value, cycle, 0)
    exponent, state = nan_unless(
        motion != Motion.ESCAPED.value, (exponent, lax.stop_gradient(state))
    )
    return Attractor(period, motion, exponent, state, steps, status=status)


def _verdict(seen: Evidence, max_period: int) -> Int[Array, ""]:
    gains = seen.gains[FIRST_MEASURED:]
    growth, finished = gains.sum(), seen.stretches == STRETCHES
    error = gains.std(ddof=1) * math.sqrt(len(gains))
    stable = jnp.where(finished, growth < _MOST_NEUTRAL, seen.growth < 0)
    chaotic = (
        (growth > jnp.maximum(_LEAST_CHAOTIC, _ERRORS * error))
        & (gains[-len(gains) // 6 :].sum() > 0)  # else it has just left the chaos
        & (seen.spreading < _MOST_SPREADING)
    )
    # On a torus the orbit comes ever nearer to where it has been; while it settles, it does not.
    regular = (jnp.cumsum(gains).max() < _MOST_REGULAR) & (seen.late_return < seen.early_return / 2)
    on_cycle = seen.cycle > 0
    return _first_of(
        (seen.escaped, Motion.ESCAPED),
        (on_cycle & stable & (seen.cycle <= max_period), Motion.PERIODIC),
        (on_cycle & stable, Motion.REGULAR),
        (seen.closes, Motion.UNDECIDED),
        (chaotic, Motion.CHAOTIC),
        (regular, Motion.REGULAR),
        otherwise=Motion.UNDECIDED,
    )


def _first_of(*cases: tuple[Bool[Array, ""], int], otherwise: int) -> Int[Array, ""]:
    code: PyTree = np.int32(otherwise)
    for holds, value in reversed(cases):
        code = jnp.where(holds, np.int32(value), code)
    return code
