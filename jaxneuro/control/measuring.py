"""One closed loop with noise, and the measures of its capture and hold."""

import dataclasses
from collections.abc import Callable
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
    ArrayLike,
    Scalar,
    cast,
    nan_unless,
)
from jaxneuro.core.draws import fast_key, normal, uniform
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
        observations: What was measured just before each perturbation, noise included; `None`
            without `observe` or `measurement_noise`.
    """

    states: Float[Array, "steps *dim"] | None
    perturbations: Float[Array, " steps"] | None
    state: Array
    capture_time: Float[Array, ""]
    effort: Float[Array, ""]
    held: Float[Array, ""]
    losses: Float[Array, ""]
    observations: Float[Array, "steps *seen"] | None = None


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
    measured: Float[Array, "delay+1 seen"] | None  # lately, oldest first


class Loop(System):
    map: DiscreteMap
    controller: Controller
    start: Int[Array, ""]
    tolerance: Scalar | None
    noises: Noises
    sensor: Callable[[Array], ArrayLike] | None
    delay: int = eqx.field(static=True)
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
        exact = self.sensed(x)
        seen = (
            exact
            if measurement is None
            else exact + measurement * normal(keys[0], exact.shape, x.dtype)
        )
        measured = (
            None if state.measured is None else jnp.vstack([state.measured[1:], seen.ravel()])
        )
        p, memory = self.controller.act(
            seen.ravel() if measured is None else measured[0], state.memory
        )
        p = jnp.where(step_number >= self.start, p, 0)
        if dither is not None:
            bound = self.controller.max_perturbation
            p = jnp.clip(p + dither * uniform(keys[1], (), x.dtype, -1, 1), -bound, bound)
        following = perturbed(self.map.later(step_number), self.controller.parameter, p, x)
        if process is not None:
            following += process * normal(keys[2], x.shape, x.dtype)
        tally = self.count(state.tally, exact, p, state.memory)
        return _State(unpack(following), self.controller.applied(p, memory), p, tally, measured)

    def sensed(self, x: Array) -> Array:
        """What a measurement without noise would give."""
        if self.sensor is None:
            return x
        with jax.numpy_dtype_promotion("standard"):  # the state's dtype is our choice
            return jnp.asarray(self.sensor(x), x.dtype)

    def count(self, tally: _Tally, seen: Array, p: Array, memory: Memory) -> _Tally:
        if self.controller.target is None:
            return tally._replace(effort=tally.effort + p * p)
        offset = self.controller.offset(seen.ravel(), memory)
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
    seen, target = loop.sensed(x0), loop.controller.target
    if target is not None and target.shape[-1] != seen.size:
        raise ValueError(
            f"The controller takes {target.shape[-1]} number(s), but observe gives {seen.size}."
        )
    controller = _measuring(loop.controller, None if loop.sensor else loop.map, seen)
    map = loop.map
    if isinstance(map, Clocked) and "key" in map.map.needs:
        map = dataclasses.replace(map, key=key)
    loop = dataclasses.replace(loop, map=map, controller=controller, shape=x0.shape)
    nothing, zero, layout = jnp.zeros((), x0.dtype), jnp.int32(0), loop.layout
    tally = _Tally(nothing, zero, zero, zero)
    is_direct = loop.sensor is None and loop.noises.measurement is None
    lately = None if is_direct and not loop.delay else lax.broadcast(seen.ravel(), [loop.delay + 1])
    first = _State(unpack(x0), loop.controller.start(seen.ravel()), nothing, tally, lately)
    recorded = stored is not None

    def row(state: _State) -> PyTree:
        observation = None if is_direct else state.measured[-1].reshape(seen.shape)  # type: ignore[index]
        return cast((state.x, state.p, observation), stored)  # type: ignore[arg-type]

    record = row if recorded else None
    key = None if key is None or all(a is None for a in loop.noises) else fast_key(key)
    run = run_steps(loop, first, steps, key=key, record=record, progress=progress)
    last = layout.pack(run.state.x)
    effort, streak, held, losses = loop.count(
        run.state.tally, loop.sensed(last), nothing, run.state.memory
    )
    waited = jnp.maximum(steps + 1 - streak - loop.start, 0).astype(x0.dtype)
    capture = jnp.where(streak > 0, waited, jnp.inf)
    measures = [jnp.asarray(measure, x0.dtype) for measure in (capture, held, losses)]
    capture, held, losses = nan_unless(jnp.asarray(loop.controller.target is not None), measures)
    states, pushes, observations = run.trace if recorded else (None,) * 3
    states = layout.pack(states) if recorded else None  # type: ignore[arg-type]
    status = run.status
    if stored is not None and stored.itemsize < x0.dtype.itemsize:
        blurred = _is_blurred(controller, seen, loop.sensed(last))
        status = jnp.where(blurred, np.int32(Status.IMPRECISE), status)
    return Simulation(
        states, pushes, last, capture, effort, held, losses, observations, status=status
    )


def _measuring(controller: Controller, map: DiscreteMap | None, x0: Array) -> Controller:
    """Give a controller that has only a target the means to tell how far it is."""
    if controller.target is None or controller.units is not None or isinstance(controller, OGY):
        return controller
    size = jnp.abs(lax.stop_gradient(jnp.vstack([x0.ravel(), controller.target]))).max(axis=0)
    measures = unless_ordinary(jnp.minimum(size, 1)), map and moduli_of(map, x0)
    return eqx.tree_at(
        lambda c: (c.units, c.moduli), controller, measures, is_leaf=lambda x: x is None
    )


def _is_blurred(controller: Controller, x0: Array, last: Array) -> Bool[Array, ""]:
    """Whether float32 cannot follow a motion of one unit, so far from 0, in some coordinate."""
    x0, last = x0.ravel(), last.ravel()
    unit = jnp.maximum(jnp.abs(last - x0), 1 if controller.units is None else controller.units)
    return jnp.any(is_flat_in_float32(last, last + unit) & (last != x0))
