"""One closed loop with noise, and the measures of its capture and hold."""

import dataclasses
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxneuro.control.controller import Controller, Memory, inner, perturbed
from jaxneuro.control.gains import unless_ordinary
from jaxneuro.control.linear import OGY
from jaxneuro.core.arrays import (
    Scalar,
    cast,
    nan_unless,
)
from jaxneuro.core.draws import fast_key, normal, portable, uniform
from jaxneuro.core.driver import run_steps
from jaxneuro.core.isolation import isolated
from jaxneuro.core.result import Result, Status
from jaxneuro.core.rounding import is_flat_in_float32
from jaxneuro.core.system import StepNumber, System
from jaxneuro.maps import DiscreteMap
from jaxneuro.maps.adapters import Clocked
from jaxneuro.maps.map import escaped
from jaxneuro.maps.seams import moduli_of
from jaxneuro.maps.unpacked import Parts, Unpacked, unpack

_TOLERANCE = 1e-3
_STEPS_TO_HOLD = 10  # fewer, and an orbit that only passes the target would count


class Simulation(Result):
    """The outcome of `simulate`. The measures of hold are NaN for a controller with no target.

    Attributes:
        states: The true state after each step, or `None` if not recorded.
        perturbations: The perturbation that led to each of them.
        state: The last state.
        capture_time: Steps from the switch-on until the state stays within `tolerance` of the
            target; infinite if it is not there at the end.
        effort: The sum of the squared perturbations.
        held: Steps on which the state had been within `tolerance` for ten steps or more.
        losses: How often such a hold ended.
    """

    states: Float[Array, "steps *dim"] | None
    perturbations: Float[Array, " steps"] | None
    state: Array
    capture_time: Float[Array, ""]
    effort: Float[Array, ""]
    held: Float[Array, ""]
    losses: Float[Array, ""]


class Noises(NamedTuple):
    process: Scalar | None
    measurement: Scalar | None
    dither: Scalar | None


class _Tally(NamedTuple):
    effort: Float[Array, ""]
    streak: Int[Array, ""]  # states in a row within the tolerance
    held: Int[Array, ""]
    losses: Int[Array, ""]


class _State(NamedTuple):
    x: Parts
    memory: Memory
    p: Float[Array, ""]
    tally: _Tally


class Loop(System):
    map: DiscreteMap
    controller: Controller
    start: Int[Array, ""]
    tolerance: Scalar | None
    noises: Noises
    shape: tuple[int, ...] = eqx.field(default=(), static=True)

    @property
    def unroll(self) -> int:  # type: ignore[override]
        return 1 if self.map.costly_step else 2

    @property
    def layout(self) -> Unpacked:
        return Unpacked(self.map, self.shape)

    def step(
        self, state: _State, step_number: StepNumber, key: PRNGKeyArray | None = None
    ) -> _State:
        x = self.layout.pack(state.x)
        process, measurement, dither = self.noises
        keys: PyTree = [None] * 3 if key is None else jax.random.split(key, 3)
        seen = x if measurement is None else x + measurement * normal(keys[0], x.shape, x.dtype)
        p, memory = self.controller.act(seen.ravel(), state.memory)
        p = jnp.where(step_number >= self.start, p, 0)
        if dither is not None:
            bound = self.controller.max_perturbation
            p = jnp.clip(p + dither * uniform(keys[1], (), x.dtype, -1, 1), -bound, bound)
        following = perturbed(self.map.later(step_number), self.controller.parameter, p, x)
        if process is not None:
            following += process * normal(keys[2], x.shape, x.dtype)
        tally = self.count(state.tally, x, p)
        return _State(unpack(following), memory, p, tally)

    def count(self, tally: _Tally, x: Array, p: Array) -> _Tally:
        if self.controller.target is None:
            return tally._replace(effort=tally.effort + p * p)
        _, offset = self.controller.nearest(x.ravel())
        if self.tolerance is None:
            near = self.controller.square(offset) <= _TOLERANCE**2
        else:
            near = inner(offset, offset) <= self.tolerance**2
        holding = tally.streak >= _STEPS_TO_HOLD
        streak = jnp.where(near, tally.streak + 1, 0)
        held, losses = (jnp.int32(x) for x in (holding, holding & ~near))
        return _Tally(tally.effort + p * p, streak, tally.held + held, tally.losses + losses)

    def diverged(self, state: _State) -> Bool[Array, ""]:
        return escaped(state.x)


@eqx.filter_jit
def simulated(*arguments: PyTree) -> Simulation:
    """`simulate` from one start. The trace has the dtype `stored`; with `None` there is none."""
    return isolated(_simulate, *arguments, prefer_forward=True)


def _simulate(
    loop: Loop,
    x0: Array,
    key: PRNGKeyArray | None,
    steps: int,
    stored: np.dtype | None,
    progress: bool,
) -> Simulation:
    controller = _measuring(loop.controller, loop.map, x0)
    map = loop.map
    if isinstance(map, Clocked) and "key" in map.map.needs:
        map = dataclasses.replace(map, key=key)
    loop = dataclasses.replace(loop, map=map, controller=controller, shape=x0.shape)
    nothing, zero, layout = jnp.zeros((), x0.dtype), jnp.int32(0), loop.layout
    tally = _Tally(nothing, zero, zero, zero)
    first = _State(unpack(x0), loop.controller.start(x0.ravel()), nothing, tally)
    recorded = stored is not None
    record = None if stored is None else lambda state: cast((state.x, state.p), stored)
    key = None if key is None or all(a is None for a in loop.noises) else portable(fast_key(key))
    run = run_steps(loop, first, steps, key=key, record=record, progress=progress)
    last = layout.pack(run.state.x)
    effort, streak, held, losses = loop.count(run.state.tally, last, nothing)
    waited = jnp.maximum(steps + 1 - streak - loop.start, 0).astype(x0.dtype)
    capture = jnp.where(streak > 0, waited, jnp.inf)
    measures = [jnp.asarray(measure, x0.dtype) for measure in (capture, held, losses)]
    capture, held, losses = nan_unless(jnp.asarray(loop.controller.target is not None), measures)
    states, pushes = (layout.pack(run.trace[0]), run.trace[1]) if recorded else (None, None)
    status = run.status
    if stored is not None and stored.itemsize < x0.dtype.itemsize:
        status = jnp.where(_is_blurred(controller, x0, last), np.int32(Status.IMPRECISE), status)
    return Simulation(states, pushes, last, capture, effort, held, losses, status=status)


def _measuring(controller: Controller, map: DiscreteMap, x0: Array) -> Controller:
    """Give a controller that has only a target the means to tell how far it is."""
    if controller.target is None or isinstance(controller, OGY):
        return controller
    size = jnp.abs(lax.stop_gradient(jnp.vstack([x0.ravel(), controller.target]))).max(axis=0)
    measures = unless_ordinary(jnp.minimum(size, 1)), moduli_of(map, x0)
    return eqx.tree_at(
        lambda c: (c.units, c.moduli), controller, measures, is_leaf=lambda x: x is None
    )


def _is_blurred(controller: Controller, x0: Array, last: Array) -> Bool[Array, ""]:
    """Whether float32 cannot follow a motion of one unit, so far from 0, in some coordinate."""
    x0, last = x0.ravel(), last.ravel()
    unit = jnp.maximum(jnp.abs(last - x0), 1 if controller.units is None else controller.units)
    return jnp.any(is_flat_in_float32(last, last + unit) & (last != x0))
