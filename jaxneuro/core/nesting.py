"""A job inside the caller's own `jit`, `vmap` or `grad`."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, PyTree

from jaxneuro.core.jobs import Form, each, task
from jaxneuro.core.planning import Plan
from jaxneuro.core.rules import Function, Moving, with_batching, with_derivative
from jaxneuro.core.tracing import hoist_all

_LARGEST_FOLDED = 256  # entries


@functools.partial(jax.jit, static_argnums=(1, 2, 3))  # a bare `vmap` then compiles it only once
def traced_task(arrays: list[Array], form: Form, plan: Plan, unit: str | None) -> PyTree:
    """Every item of a job, in one compiled loop."""
    # XLA would take seconds to work out, in its interpreter, what follows from a large constant.
    arrays = [lax.optimization_barrier(x) if x.size > _LARGEST_FOLDED else x for x in arrays]
    whole = functools.partial(task, arrays, jnp.int32(0), form, plan, unit)
    if plan.side_by_side is None or unit:
        return whole()
    closed, captured = hoist_all(whole)
    return _in_groups(closed, plan.side_by_side)(*captured)


def _in_groups(fn: Function, most: int) -> Function:
    """`fn`, which `vmap` takes a few at a time, so that its chunks still fit the cache."""

    def batch(in_axes: list[int | None], *arrays: Array) -> PyTree:
        size = next(len(x) for x, axis in zip(arrays, in_axes, strict=True) if axis == 0)
        batched = _looped(fn, in_axes, size, most) if size > most else jax.vmap(fn, tuple(in_axes))
        return _in_groups(batched, max(most // max(size, 1), 1))(*arrays)

    return with_derivative(with_batching(fn, batch), lambda *pair: Moving.of(fn, *pair).jvp())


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
