"""The mean number of turns that an orbit makes in a step."""

import dataclasses
import math

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxneuro.core.arrays import nan_unless
from jaxneuro.core.control_flow import scan
from jaxneuro.core.driver import run_steps
from jaxneuro.core.result import Result, Status
from jaxneuro.core.system import StepNumber, System, as_system
from jaxneuro.maps.map import DiscreteMap, escaped
from jaxneuro.maps.seams import can_jump, circles, lifted
from jaxneuro.maps.unpacked import Parts, pack, unpack

_PILOT = 64  # steps that show which way round the orbit goes


class Rotation(Result):
    """The outcome of `rotation_number`.

    Attributes:
        value: Turns to a step.
        error: Half the difference between the two halves of the orbit. It is near rounding on a
            torus or a cycle, and far larger in chaos.
    """

    value: Float[Array, ""]
    error: Float[Array, ""]


class _Winding(System):
    """Carries the orbit's lift, and sums the turns of each half under a smooth window."""

    map: DiscreteMap
    shape: tuple[int, ...]
    coordinate: int
    centre: Float[Array, "2"] | None
    modulus: Float[Array, ""]
    usual: Float[Array, ""]  # the turn round which others are taken the short way
    short_way: Bool[Array, ""]
    half: int

    def advance(self, parts: Parts, step_number: StepNumber) -> tuple[Parts, Array]:
        x, map = pack(parts, self.shape), self.map.later(step_number)
        y = lifted(map, x) if self.centre is None and not map.costly_step else map.step(x)
        if self.centre is None:
            turn = (y.ravel()[self.coordinate] - x.ravel()[self.coordinate]) / self.modulus
        else:
            (a, b), (c, d) = (z.ravel()[self.coordinate :][:2] - self.centre for z in (x, y))
            turn = jnp.arctan2(a * d - b * c, a * c + b * d) * (1 / math.tau)
        return unpack(y), turn - jnp.where(self.short_way, jnp.round(turn - self.usual), 0)

    def step(self, state: tuple, step_number: StepNumber) -> tuple:
        (parts, turn), (first, second, weights) = self.advance(state[0], step_number), state[1:]
        share = ((step_number % self.half).astype(turn.dtype) + 0.5) / self.half
        weight, early = jnp.exp(-1 / (share * (1 - share))), step_number < self.half
        first += jnp.where(early, weight, 0) * turn
        return parts, first, second + jnp.where(early, 0, weight) * turn, weights + weight / 2

    def diverged(self, state: tuple) -> Bool[Array, ""]:
        return escaped(state[0])


def rotation(
    map: DiscreteMap,
    x0: Array,
    steps: int,
    burn_in: int,
    coordinate: int,
    modulus: Array | None,
    centre: Array | None,
) -> Rotation:
    """`rotation_number` at the precision of `x0`."""
    zero, half = jnp.zeros((), x0.dtype), steps // 2
    moduli = None if centre is not None or map.costly_step else circles(map, x0)
    own = zero if moduli is None else moduli[coordinate]
    modulus = jnp.where(own > 0, own, 1) if modulus is None else modulus
    settings = x0.shape, coordinate, centre, modulus
    plain = _Winding(map, *settings, zero, jnp.asarray(False), half)
    settling = as_system(lambda parts, step_number: plain.advance(parts, step_number)[0])
    x0, map = pack(run_steps(settling, unpack(x0), burn_in).state, x0.shape), map.later(burn_in)
    plain = dataclasses.replace(plain, map=map)
    numbers = jnp.arange(_PILOT, dtype=jnp.int32)
    end, turns = lax.stop_gradient(scan(plain.advance, unpack(x0), numbers))
    usual = jnp.arctan2(jnp.sin(math.tau * turns).sum(), jnp.cos(math.tau * turns).sum()) / math.tau
    short_way = jnp.asarray(centre is not None)
    if centre is None and not map.costly_step and can_jump(lambda x: lifted(map, x), x0):
        # A wrap by `where` or `arctan2` is not lifted, and keeps the orbit within one turn.
        short_way, usual = (
            jnp.ptp(jnp.cumsum(turns)) < 1,
            jnp.where(usual < -0.05, usual + 1, usual),
        )
    winding = _Winding(map, *settings, usual, short_way, half)
    run = run_steps(winding, (unpack(x0), zero, zero, zero), 2 * half)
    _, first, second, weights = run.state
    status = run.status
    if moduli is not None:  # the lift must be the same map, up to whole turns
        x, now = pack(end, x0.shape), map.later(_PILOT)
        x -= (moduli * jnp.floor(x.ravel() / jnp.where(moduli > 0, moduli, jnp.inf))).reshape(
            x.shape
        )
        gap = (lifted(now, x) - now.step(x)).ravel()
        gap -= moduli * jnp.round(gap / jnp.where(moduli > 0, moduli, jnp.inf))
        differs = jnp.any(jnp.abs(gap) > 1e-4 * (moduli + jnp.abs(x.ravel())))
        status = jnp.where(differs, np.int32(Status.UNCONVERGED), status)
    halves = (first + second) / (2 * weights), jnp.abs(first - second) / (2 * weights)
    return Rotation(*nan_unless(status == 0, halves), status=status)
