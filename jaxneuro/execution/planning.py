"""Cutting a batch into chunks that suit the device, and chunks into tasks."""

import dataclasses
import math
from typing import NamedTuple

from jaxneuro.execution.device import Device
from jaxneuro.execution.footprint import Footprint

LARGE_MATRIX = 20  # rows; LAPACK gains nothing from a batch of these
_FULL_CHUNK = 256  # items; a loop over more spends little on its own overhead
_CHUNK_OUTPUT_BYTES, _TASK_OUTPUT_BYTES = 2**20, 2**23


class Layout(NamedTuple):
    """What a job's items ask of a chunk."""

    lanes: int = 1  # items that it should hold even if they overflow the cache
    branches: bool = False  # whether each takes its own path, while a batch would take them all


@dataclasses.dataclass(frozen=True)
class Plan:
    """Items in chunks of `chunk`; a task is `chunks` of them in one compiled call."""

    chunk: int
    chunks: int

    @property
    def task_size(self) -> int:
        return self.chunk * self.chunks


class Batch(NamedTuple):
    """All that a plan depends on, besides who runs it."""

    items: int
    item_bytes: int
    usage: Footprint
    layout: Layout
    device: Device
    chunk_size: int | None  # the caller's choice

    def plan(self, workers: int, tasks_each: int) -> Plan:
        """About so many tasks for each worker, with results that are small enough to hand over."""
        chunk = self.chunk(workers)
        chunks = math.ceil(self.items / chunk) // (workers * tasks_each)
        chunks = min(chunks, _TASK_OUTPUT_BYTES // (self.item_bytes * chunk))
        return Plan(chunk, 1 if self.usage.calls_python else max(chunks, 1))

    def whole_plan(self, workers: int) -> Plan:
        """One task for each worker."""
        chunk = self.chunk(workers)
        return Plan(chunk, math.ceil(self.items / (chunk * workers)))

    def chunk(self, workers: int) -> int:
        """Equal chunks, equally many for each worker, in whole vectors where that wastes little."""
        if self.chunk_size:
            return self.chunk_size
        rounds, lanes = math.ceil(self.items / (self.room * workers)), self.device.lanes
        chunk = math.ceil(self.items / (rounds * workers))
        if chunk > 2 * lanes:
            chunk = min(math.ceil(chunk / lanes) * lanes, self.items)
        while self.usage.calls_python and self.items % chunk:  # padding would call Python again
            chunk -= 1
        return chunk

    @property
    def room(self) -> int:
        """The most items that should be computed together."""
        usage, device = self.usage, self.device
        if device.is_cpu and (self.layout.branches or usage.matrix_side >= LARGE_MATRIX):
            return 1
        fits = min(device.hot_bytes // usage.hot, device.peak_bytes // usage.peak)
        if device.is_cpu:  # long traces are turned round, which is quick only within the cache
            fits = min(fits, max(_CHUNK_OUTPUT_BYTES // self.item_bytes, 4 * device.lanes))
        lanes = min(self.layout.lanes, device.peak_bytes // usage.hot)
        return max(min(fits, device.largest_chunk), lanes, 1)

    @property
    def side_by_side(self) -> int:
        """The most such batches that the caller's `vmap` should compute together."""
        chunk = self.chunk(workers=1)
        if self.chunk_size or (self.layout.lanes > 1 and chunk >= self.device.lanes // 2):
            return 1
        return max(min(self.room, _FULL_CHUNK) // chunk, 1)
