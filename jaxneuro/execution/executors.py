"""Who computes a batch's tasks in a plain call: threads on one device, or several devices."""

import abc
import contextlib
import dataclasses
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait

import jax
import numpy as np
from jax.experimental import multihost_utils
from jaxtyping import Array
from threadpoolctl import ThreadpoolController

from jaxneuro.core.arrays import to_host
from jaxneuro.execution.stages import cancellation

type Task = Callable[[Sequence[Array], int], list[Array]]  # of the arrays and the first item
type Take = Callable[[int, Sequence[Array]], None]


class Executor(abc.ABC):
    """Computes `task(arrays, first)` for each of `firsts`, and hands each result to `take`."""

    workers: int

    @abc.abstractmethod
    def run(self, task: Task, arrays: Sequence[Array], firsts: list[int], take: Take) -> None:
        """Return when every task has been taken."""


@dataclasses.dataclass
class Threads(Executor):
    """Threads that feed the default device. Compiled code does not hold Python's lock."""

    workers: int

    def run(self, task: Task, arrays: Sequence[Array], firsts: list[int], take: Take) -> None:
        device, waiting = jax.default_device.value, iter(firsts)

        def work() -> None:
            with jax.default_device(device):  # the setting is local to a thread
                for first in _until_cancelled(waiting):
                    take(first, task(arrays, first))

        _in_threads([work] * min(self.workers, len(firsts)))


class Devices(Executor):
    """A thread for each device. Hosts take a round of tasks at a time, and share the results."""

    def __init__(self, devices: Sequence[jax.Device]) -> None:
        self._devices, self.workers = devices, len(devices)

    def run(self, task: Task, arrays: Sequence[Array], firsts: list[int], take: Take) -> None:
        if jax.process_count() == 1:
            return _on_devices(self._devices, task, arrays, firsts, take)
        hosts = [
            [device for device in self._devices if device.process_index == host]
            for host in range(jax.process_count())
        ]
        width, own = max(map(len, hosts)), hosts[jax.process_index()] or jax.local_devices()[:1]
        for begun in range(0, len(firsts), self.workers):
            waiting = iter(firsts[begun : begun + self.workers])
            shares = [[first for _, first in zip(host, waiting, strict=False)] for host in hosts]
            # Hosts must exchange equal shapes, so one with less to do repeats a task.
            mine = np.resize(shares[jax.process_index()] or firsts[begun], width).tolist()
            found: dict[int, Sequence[Array]] = {}
            _on_devices(own, task, arrays, list(set(mine)), found.__setitem__)
            stacked = [
                np.stack(list(map(to_host, x))) for x in zip(*map(found.get, mine), strict=True)
            ]
            with jax.enable_x64(True):
                everyones = multihost_utils.process_allgather(stacked)
            for host, share in enumerate(shares):
                for slot, first in enumerate(share):
                    take(first, [x[host, slot] for x in everyones])


def _on_devices(
    devices: Sequence[jax.Device],
    task: Task,
    arrays: Sequence[Array],
    firsts: list[int],
    take: Take,
) -> None:
    waiting = iter(firsts)

    def work(device: jax.Device) -> None:
        with jax.default_device(device), jax.enable_x64(True):
            copies = jax.device_put(arrays, device)
            for first in _until_cancelled(waiting):
                take(first, task(copies, first))

    _in_threads([functools.partial(work, device) for device in devices[: len(firsts)]])


def _in_threads(works: Sequence[Callable[[], None]]) -> None:
    """After Ctrl-C or an error, each thread stops at the end of its task or stage."""
    given_up = threading.Event()
    futures: list[Future] = []
    pool = ThreadPoolExecutor(len(works) or 1, "jaxneuro", cancellation.set, (given_up,))
    try:
        futures.extend(map(pool.submit, works))
        for future in wait(futures, return_when=FIRST_EXCEPTION).done:
            future.result()
    finally:
        given_up.set()
        pool.shutdown(wait=False)
        wait(futures, timeout=1)  # one that is compiling cannot be stopped, and ends by itself


def _until_cancelled(firsts: Iterator[int]) -> Iterator[int]:
    given_up = cancellation.get()
    return (first for first in firsts if not (given_up and given_up.is_set()))


class _OneBlasThread:
    """Each worker has a core already, and BLAS threads of their own would only fight for it.

    The limit is the whole process's, so of several calls at once the last to end lifts it.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, contextlib.ExitStack()

    @functools.cached_property  # finding the libraries takes milliseconds
    def _blas(self) -> ThreadpoolController:
        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._limit.enter_context(self._blas.limit(limits=1))

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.close()


one_blas_thread = _OneBlasThread()
