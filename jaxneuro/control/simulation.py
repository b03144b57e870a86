"""Running a closed loop, with noise, and measuring its capture and hold."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxneuro.control.controller import Controller, Memory, custom, inner, perturbed
from jaxneuro.control.gains import unless_ordinary
from jaxneuro.control.ogy import OGY
from jaxneuro.core.arrays import (
    Scalar,
    as_parameter,
    as_real,
    cast,
    is_traced,
    nan_unless,
)
from jaxneuro.core.checks import require_count, require_finite, require_key, require_positive
from jaxneuro.core.chunks import compute
from jaxneuro.core.draws import batchable, fast_key, normal, uniform
from jaxneuro.core.driver import drive
from jaxneuro.core.isolation import isolated
from jaxneuro.core.jobs import Job
from jaxneuro.core.precision import is_flat_in_float32, stored_finely
from jaxneuro.core.result import Result, Status
from jaxneuro.core.system import System
from jaxneuro.maps import DiscreteMap
from jaxneuro.maps.map import as_map, escaped
from jaxneuro.maps.seams import moduli_of
from jaxneuro.maps.unpacked import Parts, Unpacked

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


def simulate(
    map: Any,
    controller: Any,
    x0: Any,
    steps: int,
    *,
    start: int | Int[Array, ""] = 0,
    noise: Scalar | None = None,
    measurement_noise: Scalar | None = None,
    dither: Scalar | None = None,
    key: PRNGKeyArray | None = None,
    tolerance: Scalar | None = None,
    record: bool = True,
    dtype: DTypeLike = jnp.float64,
    progress: bool = False,
) -> Simulation:
    """Run a map under a controller.

    Args:
        map: The map.
        controller: A controller. A bare function of the state perturbs the map's first
            parameter without a bound, and `None` leaves it alone; see `custom` for more.
        x0: The starting point, or one to a row for many loops at once.
        steps: Steps to take.
        start: The step at which the controller is switched on.
        noise: The standard deviation of Gaussian noise added to the state at each step.
        measurement_noise: That of noise added to what the controller sees.
        dither: Add a uniform random perturbation of at most this, to probe the map for `identify`.
        key: The source of the noise.
        tolerance: The distance from the target that counts as captured. By default it is
            0.001, in the controller's `units`.
        record: Keep the states and perturbations; without them, memory is constant.
        dtype: The precision of the computation; the result has the caller's.
        progress: Show a progress bar.
    """
    require_key(key, optional=True)
    map, x0 = as_map(map), as_real(x0)
    if not isinstance(controller, Controller):
        if not map.parameters:
            raise ValueError("The map has no parameter to perturb: build it as Map(fn, a=...).")
        law = _idle if controller is None else controller
        controller = custom(law, next(iter(map.parameters)), max_perturbation=np.inf)
    map.get(controller.parameter)
    dim = map.dimension if controller.target is None else controller.target.shape[-1]
    many = x0.ndim == 2 or (x0.ndim == 1 and dim == 1 and len(x0) > 1)
    require_finite("x0", x0)
    if dim not in (None, map.prepare(x0[0] if many else x0).size):
        raise ValueError(f"x0 has shape {x0.shape}, but the target has {dim} coordinates.")
    require_positive("tolerance", tolerance)
    noises = _Noises(*(_amplitude(a, key) for a in (noise, measurement_noise, dither)))
    steps, tolerance = (
        require_count("steps", steps),
        None if tolerance is None else as_parameter(tolerance),
    )
    settings = jnp.asarray(start, jnp.int32), tolerance, noises

    def run(stored: np.dtype, loop: _Loop, x0: Array) -> Simulation:
        job = _Loops(
            loop, x0, batchable(key), steps, stored if record else False, progress and not many
        )
        if many:
            return compute(job, len(x0), progress=progress, unit="loop", remedy="pass record=False")
        return _compiled_loop(job, x0, key)

    return stored_finely(dtype, x0, run, _Loop(map, controller, *settings), x0)


def _idle(x: Array) -> float:
    return 0.0


def _amplitude(value: Scalar | None, key: PRNGKeyArray | None) -> Any:
    if value is None or (not is_traced(value) and value == 0):
        return None
    if key is None:
        raise ValueError("Noise and dither are random: pass key=jax.random.key(0).")
    return as_parameter(value)


class _Noises(NamedTuple):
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
    clock: Int[Array, ""]
    tally: _Tally


class _Loop(System):
    map: DiscreteMap
    controller: Controller
    start: Int[Array, ""]
    tolerance: Scalar | None
    noises: _Noises
    shape: tuple[int, ...] = eqx.field(default=(), static=True)
    unroll = 2

    @property
    def layout(self) -> Unpacked:
        return Unpacked(self.map, self.shape)

    def step(self, state: _State, key: PRNGKeyArray | None = None) -> _State:
        x = self.layout.pack(state.x)
        process, measurement, dither = self.noises
        keys: Any = None if key is None else jax.random.split(key, 3)
        seen = x if measurement is None else x + measurement * normal(keys[0], x.shape, x.dtype)
        p, memory = self.controller.act(seen.ravel(), state.memory)
        p = jnp.where(state.clock >= self.start, p, 0)
        if dither is not None:
            bound = self.controller.max_perturbation
            p = jnp.clip(p + dither * uniform(keys[1], (), x.dtype, -1, 1), -bound, bound)
        following = perturbed(self.map, self.controller.parameter, p, x)
        if process is not None:
            following += process * normal(keys[2], x.shape, x.dtype)
        tally = self.count(state.tally, x, p)
        return _State(self.layout.unpack(following), memory, p, state.clock + 1, tally)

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
        return _Tally(
            tally.effort + p * p, streak, tally.held + holding, tally.losses + (holding & ~near)
        )

    def diverged(self, state: _State) -> Bool[Array, ""]:
        return escaped(state.x)


class _Loops(Job):
    loop: _Loop
    starts: Array
    key: PRNGKeyArray | None
    steps: int
    stored: Any  # the trace's dtype, or False
    progress: bool

    def one(self, index: Int[Array, ""]) -> Simulation:
        key = None if self.key is None else jax.random.fold_in(self.key, index)
        return _compiled_loop(self, self.starts[index], key)

    def simulate(self, x0: Array, key: PRNGKeyArray | None) -> Simulation:
        controller = _measuring(self.loop.controller, self.loop.map, x0)
        loop = dataclasses.replace(self.loop, controller=controller, shape=x0.shape)
        nothing, zero, layout = jnp.zeros((), x0.dtype), jnp.int32(0), loop.layout
        tally = _Tally(nothing, zero, zero, zero)
        first = _State(layout.unpack(x0), loop.controller.start(x0.ravel()), nothing, zero, tally)
        recorded = self.stored is not False
        record = recorded and (lambda state: cast((state.x, state.p), self.stored))
        key = None if key is None or all(a is None for a in loop.noises) else fast_key(key)
        run = drive(loop, first, self.steps, key=key, record=record, progress=self.progress)
        last = layout.pack(run.state.x)
        effort, streak, held, losses = loop.count(run.state.tally, last, nothing)
        capture = jnp.where(
            streak > 0, jnp.maximum(self.steps + 1 - streak - loop.start, 0), jnp.inf
        )
        measures = [jnp.asarray(measure, x0.dtype) for measure in (capture, held, losses)]
        capture, held, losses = nan_unless(
            jnp.asarray(loop.controller.target is not None), measures
        )
        states, pushes = (layout.pack(run.trace[0]), run.trace[1]) if recorded else (None, None)
        status = run.status
        if recorded and self.stored.itemsize < x0.dtype.itemsize:
            status = jnp.where(
                _is_blurred(controller, x0, last), np.int32(Status.IMPRECISE), status
            )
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


@eqx.filter_jit
def _compiled_loop(job: _Loops, x0: Array, key: PRNGKeyArray | None) -> Simulation:
    return isolated(job.simulate, x0, key, prefer_forward=True)
