"""A flow's spectrum along one orbit, with its tangent vectors orthonormalised after every step."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PyTree

from jaxneuro.core.driver import run_steps
from jaxneuro.core.isolation import isolated
from jaxneuro.core.kernels import unfused
from jaxneuro.core.system import StepNumber, System
from jaxneuro.flows.flow import VectorField
from jaxneuro.flows.goals import Until, in_those
from jaxneuro.flows.integration import Carried, Integrator, Pace, as_rows, from_rows, integrated
from jaxneuro.flows.steppers import Lanes, Rows
from jaxneuro.flows.variations import as_vectors, divergence, linearised, pushed, rate_of
from jaxneuro.maps.frames import generic_frame, orthonormalised
from jaxneuro.maps.map import escaped
from jaxneuro.maps.spectra import SEGMENTS, Spectrum, in_order
from jaxneuro.maps.tangent import LARGEST_DETERMINANT
from jaxneuro.maps.unpacked import pack, unpack


def spectrum(*arguments: PyTree) -> Spectrum:
    """`lyapunov_spectrum` at the precision of `x0`."""
    return isolated(_spectrum, *arguments, prefer_forward=True)


class _Orthonormalising(Until):
    """A time, with the logarithm of each vector's growth so far."""

    logs: Float[Array, "vectors lanes"]
    like: PyTree = eqx.field(static=True)  # the state's structure, and its leaves' shapes

    def after(self, y: Rows, t: Lanes, h: Lanes, rate: Callable, taken: Array) -> tuple[Self, Rows]:
        if not len(self.logs):
            return self, y
        state = from_rows(y, jax.tree.unflatten(*self.like))
        vectors, lengths = jax.vmap(_orthonormalised, -1, -1)(state.vectors)
        state = state._replace(vectors=in_those(taken, vectors, state.vectors))
        logs = self.logs + jnp.log(as_rows(lengths, t.shape))
        return dataclasses.replace(self, logs=logs), unfused(lambda x: as_rows(x, t.shape))(state)


def _orthonormalised(vectors: PyTree) -> tuple[PyTree, PyTree]:
    if isinstance(vectors, list):
        return orthonormalised(vectors)
    frame, triangle = jnp.linalg.qr(vectors.T)
    return frame.T, jnp.abs(jnp.diagonal(triangle))


class _Measure(NamedTuple):
    state: Carried
    pace: Pace
    logs: Float[Array, " vectors"]


class _Segments(System):
    """The first step is the burn-in, and each other one a segment. Time counts in durations."""

    rate: Callable[[Carried, Array], Carried]
    integrator: Integrator
    burn_in: Float[Array, ""]

    def step(self, measure: _Measure, step_number: StepNumber) -> _Measure:
        state, pace, logs = measure
        leaves, structure = jax.tree.flatten(state)
        like = structure, tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in leaves)
        end = self.burn_in + step_number.astype(pace.t.dtype) / SEGMENTS
        goal = _Orthonormalising(end, logs, like)
        state, pace, goal = integrated(self.integrator, self.rate, state, pace, goal)
        return _Measure(state, pace, goal.logs)

    def observe(self, measure: _Measure) -> tuple[Array, Array]:
        rest = [volume - measure.logs.sum() for volume in measure.state.sums]
        return jnp.hstack([measure.logs, *rest]), measure.pace.steps

    def diverged(self, measure: _Measure) -> Bool[Array, ""]:
        return escaped(measure.state.point)


def _spectrum(
    integrator: Integrator,
    flow: VectorField,
    x0: Array,
    duration: Array,
    burn_in: Array,
    count: int,
    progress: bool,
) -> Spectrum:
    zero = jnp.zeros((), x0.dtype)
    rate = rate_of(flow, x0.shape, zero, duration)
    # Volumes grow by the divergence, so the last vector, which would set the step, is not carried.
    by_divergence = count == x0.size <= LARGEST_DETERMINANT

    def variational(state: Carried, s: Array) -> Carried:
        slope, push = linearised(lambda x: rate(x, s), state.point)
        sums = (divergence(push, x0),) if by_divergence else ()
        return Carried(slope, pushed(push, state.vectors), sums)

    frame: PyTree = generic_frame(x0.size, count - by_divergence, x0.dtype)
    start = Carried(unpack(x0), as_vectors(frame), (zero,) * by_divergence)
    first = _Measure(start, Pace.at_first(x0, 1e-3), jnp.zeros(len(frame), x0.dtype))
    system = _Segments(variational, integrator, jax.lax.stop_gradient(burn_in / duration))
    run = run_steps(system, first, SEGMENTS + 1, record=True, progress=progress)
    logs, steps = run.trace
    rates = jnp.diff(logs, axis=0) / duration * SEGMENTS
    tolerance = max(integrator.tolerance, float(np.finfo(x0.dtype).eps))
    bias = tolerance * (steps[-1] - steps[0]).astype(x0.dtype) / duration
    error = jnp.hypot(rates.std(axis=0, ddof=1) / SEGMENTS**0.5, bias)
    return in_order(rates.mean(axis=0), error, pack(run.state.state.point, x0.shape), run.ok)
