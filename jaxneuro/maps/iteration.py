"""Iterating a map, and telling whether float32 can record its orbit."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, PyTree

from jaxneuro.core.arrays import cast, frozen
from jaxneuro.core.control_flow import if_any, scan
from jaxneuro.core.driver import Run, run_steps
from jaxneuro.core.isolation import isolated
from jaxneuro.core.result import Status
from jaxneuro.core.rounding import is_flat_in_float32
from jaxneuro.maps.map import DiscreteMap
from jaxneuro.maps.unpacked import Parts, Unpacked, unpack

type Recorder = Callable[[PyTree], PyTree] | None

_SAMPLES = 64


def iterate(
    map: DiscreteMap,
    x0: Array,
    steps: int,
    burn_in: int = 0,
    every: int = 1,
    stored: DTypeLike | None = None,
    progress: bool = False,
    record: Recorder = None,
) -> Run:
    """`trajectory` at the precision of `x0`, with the trace kept in the `stored` dtype."""
    system = Unpacked(map, x0.shape)

    def observe(parts: Parts) -> PyTree:
        if record is None:
            return cast(parts, stored or x0.dtype)
        with jax.numpy_dtype_promotion("standard"):  # the state's dtype is our choice
            seen = record(map.own_state(system.pack(parts)))
        return cast(jax.tree.map(jnp.asarray, seen), stored or x0.dtype)

    run = run_steps(
        system,
        unpack(x0),
        steps,
        burn_in=burn_in,
        every=every,
        record=observe,
        progress=progress,
    )
    trace = system.pack(run.trace) if record is None else run.trace
    return Run(system.pack(run.state), trace, run.steps, status=run.status)


def recorded_orbit(
    stored: np.dtype,
    map: DiscreteMap,
    x0: Array,
    record: Recorder,
    steps: int,
    burn_in: int,
    every: int,
    progress: bool,
) -> Run:
    """`iterate`, which is `IMPRECISE` if the `stored` dtype blurs the motion."""
    options = steps, burn_in, every, stored, progress, record
    run = isolated(iterate, map, x0, *options, prefer_forward=True)
    status, trace = run.status, run.trace
    if record is None and stored.itemsize < x0.dtype.itemsize and len(trace) > 1:
        blurred = run.ok & _is_blurred(map.later(burn_in + steps), run, burn_in + steps)
        status = jnp.where(blurred, np.int32(Status.IMPRECISE), status)
    trace = jax.vmap(map.own_state)(trace) if record is None else trace
    return Run(map.own_state(run.state), trace, run.steps, status=status)


def _is_blurred(map: DiscreteMap, run: Run, steps: int) -> Bool[Array, ""]:
    """Whether some coordinate keeps moving, but within a few of float32's last digits."""
    map, state, late = frozen((map, run.state, run.trace[-_SAMPLES:]))
    flat = is_flat_in_float32(late.min(axis=0), late.max(axis=0))
    noise = 1e3 * jnp.finfo(state.dtype).eps * jnp.abs(state)
    flat &= jnp.abs(map.step(state) - state) > noise

    def later(x: Array, number: Array) -> tuple[Array, Array]:
        onward = iterate(
            map.later(number * (steps // 4 + _SAMPLES)), x, _SAMPLES, burn_in=steps // 4
        )
        return onward.state, onward.trace

    def keeps_moving() -> Array:
        # What has died down this far in so many steps dies down further in a quarter as many.
        samples = scan(later, state, jnp.arange(2, dtype=jnp.int32))[1]
        first, last = jnp.ptp(samples, axis=1)
        small = is_flat_in_float32(samples.min(axis=(0, 1)), samples.max(axis=(0, 1)))
        return jnp.any(flat & small & (last > 0.5 * first) & (last > noise))

    return if_any(flat, keeps_moving, lambda: jnp.asarray(False))
