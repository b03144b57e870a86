"""Choosing the size of a chunk, and how many threads work on chunks."""

import math
from typing import NamedTuple

import jax

from jaxneuro.core.footprint import Footprint
from jaxneuro.core.machine import usable_cores

# A step keeps a handful of arrays of this size alive; together they should fit a core's L2 cache.
_CPU_HOT_BYTES = 115_000
_CPU_LARGEST_CHUNK = 1024
_CPU_PEAK_BYTES = 2**25
_ACCELERATOR_PEAK_BYTES = 2**28
_SIMD_LANES = 16
_FULL_CHUNK = 256  # items; a loop over more spends little on its own overhead
_TASK_OUTPUT_BYTES = 2**23
_TASKS_PER_WORKER = 8
_LARGE_MATRIX = 20  # rows; LAPACK gains nothing from a batch of these


class Plan(NamedTuple):
    """Items in chunks of `chunk`; a task is `chunks` of them in one compiled call."""

    items: int
    chunk: int
    chunks: int
    workers: int = 1
    uses_blas: bool = False
    side_by_side: int | None = None  # the most tasks that `vmap` should batch; None is all

    @property
    def task_size(self) -> int:
        return self.chunk * self.chunks


def traced_plan(usage: Footprint, count: int, lanes: int, chunk: int | None) -> Plan:
    """One task, for work inside a compiled function."""
    room = chunk or min(_room(usage, lanes), _FULL_CHUNK)
    chunk = chunk or _chunk_size(usage, count, lanes, workers=1)
    # Over several devices a batch may be sharded, and a callback should see it whole.
    alone = jax.default_backend() == "cpu" and jax.device_count() == 1 and not usage.calls_python
    fills_vectors = lanes > 1 and chunk >= _SIMD_LANES // 2
    side_by_side = None if not alone else 1 if fills_vectors else max(room // chunk, 1)
    return Plan(count, chunk, math.ceil(count / chunk), side_by_side=side_by_side)


def shared_plan(
    usage: Footprint,
    count: int,
    lanes: int,
    chunk: int | None,
    item_bytes: int,
    reports: bool,
    devices: int,
) -> Plan:
    """Tasks for every core or device, and more of them if each `reports` its end."""
    # A user's Python function need not be thread-safe, so it gets one thread.
    workers = usable_cores() if jax.default_backend() == "cpu" and not usage.calls_python else 1
    workers = devices or workers
    chunk = chunk or _chunk_size(usage, count, lanes, workers)
    batch = chunk * usage.matrices
    if batch > 1 and batch * usage.matrix_side**3 > _LARGE_MATRIX**3:
        # JAX shares a batch of factorisations among its threads and waits for them. If every
        # thread were waiting so, none would be left to do the work.
        workers = max(workers - 1, 1)
    tasks = workers * _TASKS_PER_WORKER * (8 if reports else 1)
    chunks = min(math.ceil(count / chunk) // tasks, _TASK_OUTPUT_BYTES // (item_bytes * chunk))
    chunks = 1 if usage.calls_python else max(chunks, 1)
    return Plan(count, chunk, chunks, workers, workers > 1 and usage.matrix_side >= _LARGE_MATRIX)


def _room(usage: Footprint, lanes: int) -> int:
    """The most items that should be computed together."""
    if jax.default_backend() != "cpu":
        return max(_ACCELERATOR_PEAK_BYTES // usage.peak, 1)
    if usage.matrix_side >= _LARGE_MATRIX:
        return 1
    fits = min(_CPU_HOT_BYTES // usage.hot, _CPU_PEAK_BYTES // usage.peak, _CPU_LARGEST_CHUNK)
    # Lanes share the problem, which is often the largest array, so only their own state counts.
    return max(fits, min(lanes, _CPU_PEAK_BYTES // usage.hot), 1)


def _chunk_size(usage: Footprint, count: int, lanes: int, workers: int) -> int:
    # Equal chunks, equally many for each worker, filling whole vectors where that wastes little.
    rounds = math.ceil(count / (_room(usage, lanes) * workers))
    chunk = math.ceil(count / (rounds * workers))
    if chunk > 2 * _SIMD_LANES:
        chunk = min(math.ceil(chunk / _SIMD_LANES) * _SIMD_LANES, count)
    while usage.calls_python and count % chunk:  # padding would call the user's function again
        chunk -= 1
    return chunk
