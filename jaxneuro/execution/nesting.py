"""A job inside the caller's own `jit`, `vmap` or `grad`."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, PyTree

from jaxneuro.core.control_flow import each
from jaxneuro.core.rules import Function, PartialJVP, with_batching, with_derivative
from jaxneuro.core.tracing import hoist_all
from jaxneuro.execution.compiling import run_compiled
from jaxneuro.execution.jobs import Job, task
from jaxneuro.execution.planning import Batch, Plan

_LARGEST_FOLDED = 256  # entries


def traced_batch(job: Job, batch: Batch, unit: str | None) -> PyTree:
    """Every item of a job, by `vmap` over a chunk and one compiled loop over the chunks."""
    # Over several devices the caller's batch may be sharded, and a callback should see it whole.
    regroups = batch.device.is_cpu and jax.device_count() == 1
    regroups &= not (batch.usage.calls_python or unit)
    return run_compiled(_whole, job, batch.whole_plan(), unit, regroups and batch.side_by_side)


def _whole(job: Job, plan: Plan, unit: str | None, side_by_side: int) -> PyTree:
    whole = functools.partial(task, jax.tree.map(_opaque, job), jnp.int32(0), plan, unit)
    if not side_by_side:
        return whole()
    closed, captured = hoist_all(whole)
    return _in_groups(closed, side_by_side)(*captured)


def _opaque(leaf: PyTree) -> PyTree:
    """XLA would take seconds to work out, in its interpreter, what follows from a big constant."""
    is_large = isinstance(leaf, jax.Array) and leaf.size > _LARGEST_FOLDED
    return lax.optimization_barrier(leaf) if is_large else leaf


def _in_groups(fn: Function, most: int) -> Function:
    """`fn`, which `vmap` takes a few at a time, so that its chunks still fit the cache."""

    def batch(in_axes: list[int | None], *arrays: Array) -> PyTree:
        size = next(len(x) for x, axis in zip(arrays, in_axes, strict=True) if axis == 0)
        batched = _looped(fn, in_axes, size, most) if size > most else jax.vmap(fn, tuple(in_axes))
        return _in_groups(batched, max(most // max(size, 1), 1))(*arrays)

    return with_derivative(with_batching(fn, batch), lambda *pair: PartialJVP.of(fn, *pair).jvp())


def _looped(fn: Function, in_axes: list[int | None], size: int, most: int) -> Function:
    rounds = math.ceil(size / most)
    groups = np.resize(np.arange(size, dtype=np.int32), (rounds, math.ceil(size / rounds)))

    def looped(*arrays: Array) -> PyTree:
        def one(index: Array) -> PyTree:
            pairs = zip(arrays, in_axes, strict=True)
            return fn(*(x if axis is None else x[index] for x, axis in pairs))

        outputs = lax.map(lambda group: each(one, group), groups)
        return jax.tree.map(lambda x: x.reshape(groups.size, *x.shape[2:])[:size], outputs)

    return looped
