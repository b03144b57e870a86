"""Computing many independent items in chunks that suit the cache, on every core."""

import abc
import contextlib
import functools
import math
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import psutil
from jax import lax
from jaxtyping import Array, Int, PyTree
from tqdm.auto import tqdm

from jaxneuro.core.arrays import on_device, size_in_bytes, x64_enabled
from jaxneuro.core.checks import require_count, require_memory
from jaxneuro.core.compiling import compiler_options
from jaxneuro.core.footprint import Footprint, footprint
from jaxneuro.core.progress import ProgressBar
from jaxneuro.core.tracing import is_plain_call

# A step keeps a handful of arrays of this size alive; together they should fit a core's L2 cache.
_CPU_HOT_BYTES = 115_000
_CPU_LARGEST_CHUNK = 256
_CPU_PEAK_BYTES = 2**25
_ACCELERATOR_PEAK_BYTES = 2**28
_SIMD_LANES = 16
_TASK_OUTPUT_BYTES = 2**23
_TASKS_PER_WORKER = 8


def each(fn: Callable[..., PyTree], *batches: PyTree) -> PyTree:
    """`jax.vmap(fn)`, except that for a batch of one, branches stay branches."""
    if len(jax.tree.leaves(batches)[0]) > 1:
        return jax.vmap(fn)(*batches)
    return jax.tree.map(lambda x: x[None], fn(*jax.tree.map(lambda x: x[0], batches)))


class Job(eqx.Module):
    """Independent items, each a pure function of its index."""

    @abc.abstractmethod
    def one(self, index: Int[Array, ""]) -> PyTree:
        """Compute one item."""

    def many(self, indices: Int[Array, " chunk"]) -> PyTree:
        """Compute a chunk of items, stacked on a leading axis."""
        return each(self.one, indices)

    @property
    def lanes(self) -> int:
        """Items that a chunk should hold even if they overflow the cache."""
        return 1


class Plan(NamedTuple):
    """Items in chunks of `chunk`; a task is `chunks` of them in one compiled call."""

    items: int
    chunk: int
    chunks: int
    workers: int

    @property
    def task_size(self) -> int:
        return self.chunk * self.chunks


class _Form(NamedTuple):
    """All that compiling a job depends on."""

    structure: Any
    leaves: tuple[Any, ...]  # descriptions in place of arrays
    x64: bool

    @property
    def arrays(self) -> list[jax.ShapeDtypeStruct]:
        return [x for x in self.leaves if isinstance(x, jax.ShapeDtypeStruct)]

    def job(self, arrays: list[Array]) -> Job:
        values = iter(arrays)
        leaves = [next(values) if isinstance(x, jax.ShapeDtypeStruct) else x for x in self.leaves]
        return jax.tree.unflatten(self.structure, leaves)


def compute(
    job: Job,
    count: int,
    *,
    chunk_size: int | None = None,
    progress: bool = False,
    unit: str = "run",
    remedy: str = "ask for fewer",
) -> PyTree:
    """Stack `job.one(i)` for `i` below `count`, compiling once.

    A plain call shares the chunks among the cores. Under `jit`, `vmap` or `grad` they run in
    one compiled loop.
    """
    arrays, form = _split(job)
    item, usage = _inspect(form)
    item_bytes = max(size_in_bytes(item), 1)
    require_memory(f"The results of {count:,} {unit}s", count * item_bytes, remedy)
    if chunk_size is not None:
        chunk_size = min(require_count("chunk_size", chunk_size, 1), count)
    if not is_plain_call():
        chunk = chunk_size or _chunk_size(usage, count, job.lanes, workers=1)
        plan = Plan(count, chunk, math.ceil(count / chunk), 1)
        stacked = _traced_task(arrays, np.int32(0), form, plan, unit if progress else None)
        return jax.tree.map(lambda x: x[:count], stacked)

    plan = _plan(job, usage, count, item_bytes, chunk_size, progress)
    with tqdm(total=count, unit=unit, disable=not progress) as bar:
        if plan.task_size == count:
            stacked = _compile(form, plan)(arrays, np.int32(0))
            bar.update(count)
            return stacked
        gathered = jax.tree.map(lambda x: _aligned_empty((count, *x.shape), x.dtype), item)
        with contextlib.closing(_run_tasks(arrays, form, plan)) as finished:
            for first, part in finished:
                size = min(plan.task_size, count - first)
                for whole, piece in zip(*map(jax.tree.leaves, (gathered, part)), strict=True):
                    whole[first : first + size] = _to_host(piece)[:size]
                bar.update(size)
    return jax.tree.map(_to_device, gathered, item)


def _split(job: Job) -> tuple[list[Array], _Form]:
    leaves, structure = jax.tree.flatten(on_device(job))
    described = [jax.ShapeDtypeStruct(x.shape, x.dtype) if eqx.is_array(x) else x for x in leaves]
    form = _Form(structure, tuple(described), x64_enabled())
    return list(filter(eqx.is_array, leaves)), form


@functools.lru_cache(maxsize=128)
def _inspect(form: _Form) -> tuple[PyTree, Footprint]:
    trace = jax.make_jaxpr(lambda arrays, i: form.job(arrays).one(i), return_shape=True)
    jaxpr, item = trace(form.arrays, np.int32(0))
    return item, footprint(jaxpr)


def _chunk_size(usage: Footprint, count: int, lanes: int, workers: int) -> int:
    if jax.default_backend() == "cpu":
        cached = max(_CPU_HOT_BYTES // usage.hot, lanes)
        fits = min(cached, _CPU_PEAK_BYTES // usage.peak, _CPU_LARGEST_CHUNK)
    else:
        fits = _ACCELERATOR_PEAK_BYTES // usage.peak
    # Equal chunks, equally many for each worker, filling whole vectors where that wastes little.
    rounds = math.ceil(count / (max(fits, 1) * workers))
    chunk = math.ceil(count / (rounds * workers))
    if chunk > 2 * _SIMD_LANES:
        chunk = min(math.ceil(chunk / _SIMD_LANES) * _SIMD_LANES, count)
    while usage.calls_python and count % chunk:  # padding would call the user's function again
        chunk -= 1
    return chunk


def _plan(
    job: Job, usage: Footprint, count: int, item_bytes: int, chunk: int | None, progress: bool
) -> Plan:
    # A user's Python function need not be thread-safe, so it gets one thread.
    threaded = jax.default_backend() == "cpu" and not usage.calls_python
    workers = _usable_cores() if threaded else 1
    chunk = chunk or _chunk_size(usage, count, job.lanes, workers)
    tasks = workers * _TASKS_PER_WORKER * (8 if progress else 1)
    chunks = min(math.ceil(count / chunk) // tasks, _TASK_OUTPUT_BYTES // (item_bytes * chunk))
    return Plan(count, chunk, 1 if usage.calls_python else max(chunks, 1), workers)


def _usable_cores() -> int:
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()


def _task(arrays: list[Array], first: Array, form: _Form, plan: Plan, unit: str | None) -> PyTree:
    job, bar = form.job(arrays), ProgressBar(plan.items, unit or "")

    def chunk(start: Array) -> PyTree:
        # The last item fills up the last chunk, so there is one shape to compile.
        items = job.many(jnp.minimum(start + np.arange(plan.chunk, dtype=np.int32), plan.items - 1))
        if unit:
            bar.report(start + plan.chunk)
        return items

    if plan.chunks == 1:
        return chunk(first)
    stacked = lax.map(chunk, first + plan.chunk * jnp.arange(plan.chunks, dtype=jnp.int32))
    return jax.tree.map(lambda x: x.reshape(plan.task_size, *x.shape[2:]), stacked)


_traced_task = jax.jit(_task, static_argnums=(2, 3, 4))


@functools.lru_cache(maxsize=128)
def _compile(form: _Form, plan: Plan) -> Any:
    lowered = _traced_task.lower(form.arrays, np.int32(0), form, plan, None)
    return lowered.compile(compiler_options())


def _run_tasks(arrays: list[Array], form: _Form, plan: Plan) -> Generator[tuple[int, PyTree]]:
    task = _compile(form, plan)

    def work(first: int) -> tuple[int, PyTree]:
        with jax.enable_x64(form.x64):  # the flag is local to a thread
            return first, jax.block_until_ready(task(arrays, np.int32(first)))

    pool = ThreadPoolExecutor(plan.workers)
    try:
        yield from pool.map(work, range(0, plan.items, plan.task_size))
    finally:
        pool.shutdown(cancel_futures=True)


def _aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Memory on a 64-byte boundary, which JAX adopts on the CPU without a copy."""
    if jnp.issubdtype(dtype, jax.dtypes.prng_key):
        data = jax.eval_shape(jax.random.key_data, jax.ShapeDtypeStruct(shape, dtype))
        shape, dtype = data.shape, data.dtype
    size = math.prod(shape) * dtype.itemsize
    raw = np.empty(size + 64, np.uint8)
    offset = -raw.ctypes.data % 64
    return raw[offset : offset + size].view(dtype).reshape(shape)


def _to_host(array: Array) -> np.ndarray:
    is_key = jnp.issubdtype(array.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(array) if is_key else array)


def _to_device(array: np.ndarray, like: jax.ShapeDtypeStruct) -> Array:
    if jnp.issubdtype(like.dtype, jax.dtypes.prng_key):
        return jax.random.wrap_key_data(jnp.asarray(array), dtype=like.dtype)
    with jax.enable_x64(True):  # keep the dtype that the job chose
        return jax.device_put(array, may_alias=True)
