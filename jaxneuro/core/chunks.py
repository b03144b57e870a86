"""Computing a job's items in chunks that suit the cache, on every core or device."""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, PyTree
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from jaxneuro.core.arrays import size_in_bytes
from jaxneuro.core.checkpoint import Checkpoint
from jaxneuro.core.checks import require_count, require_memory
from jaxneuro.core.compiling import compiler_options, lowered
from jaxneuro.core.gathering import Gathered
from jaxneuro.core.jobs import Form, Job, inspect, split, task
from jaxneuro.core.nesting import traced_task
from jaxneuro.core.planning import Plan, shared_plan, traced_plan
from jaxneuro.core.tracing import is_plain_call

Take = Callable[[int, PyTree], None]


def compute(
    job: Job,
    shape: int | tuple[int, ...],
    *,
    chunk_size: int | None = None,
    progress: bool = False,
    unit: str = "run",
    remedy: str = "ask for fewer",
    devices: Sequence[Any] = (),
    checkpoint: Checkpoint | None = None,
) -> PyTree:
    """Lay out `job.one(0)`, `job.one(1)`, ... along leading axes of this shape, compiling once.

    A plain call shares the chunks among the cores, or among `devices`. Under `jit`, `vmap` or
    `grad` they run in one compiled loop.
    """
    axes = (shape,) if isinstance(shape, int) else shape
    count, (arrays, form) = math.prod(axes), split(job)
    item, usage = inspect(form)
    item_bytes = max(size_in_bytes(item), 1)
    require_memory(f"The results of {count:,} {unit}s", count * item_bytes, remedy)
    if chunk_size is not None:
        chunk_size = min(require_count("chunk_size", chunk_size, 1), count)
    if not is_plain_call():
        plan = traced_plan(usage, count, job.lanes, chunk_size)
        stacked = traced_task(arrays, form, plan, unit if progress else None)
        return jax.tree.map(lambda x: x[:count].reshape(axes + x.shape[1:]), stacked)

    reports = progress or checkpoint is not None
    plan = shared_plan(usage, count, job.lanes, chunk_size, item_bytes, reports, len(devices))
    if plan.task_size == count and axes == (count,) and not (reports or devices):
        return _for_one_device(form, plan)(arrays, np.int32(0))
    where = functools.partial(_on_devices, tuple(devices)) if devices else _on_cores
    stretch = plan.task_size * max(len(devices), 1)
    with tqdm(total=count, unit=unit, disable=not progress) as bar:
        gathered = Gathered(item, count, checkpoint, bar)
        if checkpoint and checkpoint.in_doubt:
            where(arrays, form, plan, gathered.spot_checks(stretch), gathered.confirm)
            checkpoint.accept()
        where(arrays, form, plan, gathered.missing(stretch), gathered.add)
    return gathered.laid_out(axes)


def _on_cores(arrays: list[Array], form: Form, plan: Plan, firsts: list[int], take: Take) -> None:
    run: Any = firsts and _for_one_device(form, plan)

    def work(first: int) -> None:
        with jax.enable_x64(form.x64):  # the flag is local to a thread
            take(first, run(arrays, np.int32(first)))

    pool = ThreadPoolExecutor(plan.workers)
    try:
        # Each worker has a core already, and BLAS threads of their own would only fight for it.
        with _blas().limit(limits=1) if plan.uses_blas else contextlib.nullcontext():
            list(pool.map(work, firsts))
    finally:
        # After Ctrl-C, tasks under way still finish and are kept.
        pool.shutdown(cancel_futures=True)


@functools.cache  # finding the libraries takes milliseconds
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _on_devices(
    devices: tuple[Any, ...],
    arrays: list[Array],
    form: Form,
    plan: Plan,
    firsts: list[int],
    take: Take,
) -> None:
    run, everywhere = _for_devices(form, plan, devices)
    arrays = [jax.make_array_from_callback(x.shape, everywhere, x.__getitem__) for x in arrays]
    for first in firsts:
        take(first, run(arrays, np.int32(first)))


@functools.lru_cache(maxsize=128)
def _for_one_device(form: Form, plan: Plan) -> Callable[..., PyTree]:
    whole = jax.jit(task, static_argnums=(2, 3, 4))
    traced = whole.trace(form.arrays, np.int32(0), form, plan, None)
    return lowered(traced).compile(compiler_options())


@functools.lru_cache(maxsize=16)
def _for_devices(
    form: Form, plan: Plan, devices: tuple[Any, ...]
) -> tuple[Callable[..., PyTree], NamedSharding]:
    """A task on each device, with the results gathered to every host."""
    mesh = Mesh(np.array(devices), ("tasks",), axis_types=(AxisType.Auto,))
    everywhere, apart = (NamedSharding(mesh, PartitionSpec(*axes)) for axes in ((), ("tasks",)))

    def tasks(arrays: list[Array], first: Array) -> PyTree:
        firsts = first + plan.task_size * jnp.arange(len(devices), dtype=jnp.int32)
        firsts = jax.lax.with_sharding_constraint(firsts, apart)
        parts = jax.vmap(lambda first: task(arrays, first, form, plan, None))(firsts)
        parts = jax.lax.with_sharding_constraint(parts, apart)
        return jax.tree.map(lambda x: x.reshape(len(devices) * plan.task_size, *x.shape[2:]), parts)

    return jax.jit(tasks, out_shardings=everywhere, compiler_options=compiler_options()), everywhere
