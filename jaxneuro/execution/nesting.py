"""A job inside the caller's own `jit`, `vmap` or `grad`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, PyTree

from jaxneuro.core.control_flow import each
from jaxneuro.core.progress import ProgressBar
from jaxneuro.core.tracing import hoist_all
from jaxneuro.execution.compiling import run_compiled
from jaxneuro.execution.grouping import in_groups
from jaxneuro.execution.jobs import Job, task
from jaxneuro.execution.planning import Batch, Plan
from jaxneuro.execution.spreading import free_devices, is_unplaced

_LARGEST_FOLDED = 256  # entries


def traced_batch(job: Job, batch: Batch, unit: str | None) -> PyTree:
    """Every item of a job, by `vmap` over a chunk and one compiled loop over a device's chunks."""
    # The caller's batch may be sharded, and a callback should see it whole.
    is_ours = is_unplaced(job) and not (batch.usage.calls_python or unit)
    devices = min(free_devices(job), batch.items) if is_ours else 1
    plan = batch.whole_plan(devices)
    regroups = is_ours and batch.device.is_cpu and batch.side_by_side

    progress = unit and (batch.items, unit)

    def part(first: Array) -> PyTree:
        return run_compiled(_part, job, first, np.int32(batch.items), plan, progress, regroups)

    parts = each(part, plan.task_size * jnp.arange(devices, dtype=jnp.int32))
    return jax.tree.map(lambda x: x.reshape(devices * plan.task_size, *x.shape[2:]), parts)


def _part(
    job: Job, first: Array, items: Array, plan: Plan, progress: tuple | None, side_by_side: int
) -> PyTree:
    bar = ProgressBar(*progress) if progress else None
    part = functools.partial(task, jax.tree.map(_opaque, job), first, items, plan, bar)
    if not side_by_side:
        return part()
    closed, captured = hoist_all(part)
    return in_groups(closed, side_by_side)(*captured)


def _opaque(leaf: PyTree) -> PyTree:
    """XLA would take seconds to work out, in its interpreter, what follows from a big constant."""
    is_large = isinstance(leaf, jax.Array) and leaf.size > _LARGEST_FOLDED
    return lax.optimization_barrier(leaf) if is_large else leaf
