"""The one way to run a batch."""

import contextlib
import math
from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Array, PyTree
from tqdm import tqdm

from jaxneuro.core.arrays import on_device, size_in_bytes
from jaxneuro.core.checks import require_count, require_memory
from jaxneuro.core.tracing import is_plain_call
from jaxneuro.execution.checkpoint import Checkpoint
from jaxneuro.execution.compiling import compiled, run_compiled
from jaxneuro.execution.device import current_device
from jaxneuro.execution.executors import Devices, Threads, one_blas_thread
from jaxneuro.execution.forms import Form, split
from jaxneuro.execution.gathering import Gathered
from jaxneuro.execution.guards import guarded, unguarded
from jaxneuro.execution.jobs import Job, measured, task
from jaxneuro.execution.meshes import unsharded, without_a_mesh
from jaxneuro.execution.nesting import traced_batch
from jaxneuro.execution.planning import LARGE_MATRIX, Batch

_TASKS_PER_WORKER = 8  # so that uneven tasks even out


def run_batch(
    job: Job,
    shape: int | tuple[int, ...],
    *,
    chunk_size: int | None = None,
    progress: bool = False,
    unit: str = "run",
    remedy: str = "ask for fewer",
    devices: Sequence[jax.Device] = (),
    checkpoint: Checkpoint | None = None,
) -> PyTree:
    """Lay out `job.one(0)`, `job.one(1)`, ... along leading axes of this shape, compiling once.

    A plain call shares the chunks among the cores, or among `devices`. Under `jit`, `vmap` or
    `grad` they run in one compiled loop.
    """
    axes = (shape,) if isinstance(shape, int) else shape
    count = math.prod(axes)
    if chunk_size is not None:
        chunk_size = min(require_count("chunk_size", chunk_size, 1), count)
    with without_a_mesh() if is_plain_call() else contextlib.nullcontext():
        job = unsharded(on_device(guarded(job)))
        arrays, form = split(job)
        item, usage = measured(form)
        item_bytes = max(size_in_bytes(item), 1)
        require_memory(f"The results of {count:,} {unit}s", count * item_bytes, remedy)
        batch = Batch(count, item_bytes, usage, job.layout, current_device(), chunk_size)
        if not is_plain_call():
            stacked = traced_batch(job, batch, unit if progress else None)
            return jax.tree.map(lambda x: x[:count].reshape(axes + x.shape[1:]), stacked)

        # A user's Python function need not be thread-safe, so it gets one thread.
        threads = Threads(1 if usage.calls_python else batch.device.workers)
        executor, reports = Devices(devices) if devices else threads, progress or checkpoint
        plan = batch.plan(executor.workers, _TASKS_PER_WORKER * (8 if reports else 1))
        if plan.task_size == count and axes == (count,) and not (reports or devices):
            return run_compiled(task, job, np.int32(0), np.int32(count), plan)
        program, _ = compiled(Form((task, (job, np.int32(0), np.int32(count), plan))))

        def run_task(arrays: Sequence[Array], first: int) -> list[Array]:
            return program(*arrays, np.int32(first), np.int32(count))

        crowded = executor.workers > 1 and usage.matrix_side >= LARGE_MATRIX
        with (
            tqdm(total=count, unit=unit, disable=not progress) as bar,
            one_blas_thread if crowded else contextlib.nullcontext(),
        ):
            found = Gathered(item, count, checkpoint, bar)
            if checkpoint and checkpoint.in_doubt:
                executor.run(run_task, arrays, found.spot_checks(plan.task_size), found.confirm)
                checkpoint.accept()
            executor.run(run_task, arrays, found.missing(plan.task_size), found.add)
        return unguarded(found.laid_out(axes))
