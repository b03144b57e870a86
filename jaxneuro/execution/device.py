"""What matters about the device in use, in one description."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import PyTree

from jaxneuro.core.machine import usable_cores
from jaxneuro.core.tracing import is_plain_call

_CPU_OPTIONS: dict = {
    "xla_backend_optimization_level": 1,  # LLVM's higher levels take longer, and gain us nothing
    "xla_cpu_prefer_vector_width": 512,  # XLA stops at 256 bits unless told otherwise
    # The cores already have a chunk each; sharing one step among them costs more than it gains.
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
}


@dataclasses.dataclass(frozen=True)
class Device:
    """Sizes are in bytes, and times in seconds.

    Attributes:
        is_cpu: Whether its cores are fed by threads of ours, and its linear algebra is LAPACK's.
        hot_bytes: The largest array that a chunk's loop should compute on every turn.
        peak_bytes: The largest array that a chunk should make at all.
        largest_chunk: The most items worth computing together.
        lanes: The items that fill a vector.
        operation_time: About what the smallest operation takes.
        byte_time: About what an operation takes for each byte of its result.
        flop_time: About what a matrix product takes for each multiplication.
    """

    is_cpu: bool
    hot_bytes: int
    peak_bytes: int
    largest_chunk: int
    lanes: int
    operation_time: float
    byte_time: float
    flop_time: float

    @property
    def workers(self) -> int:
        """The threads that should hand it work."""
        return usable_cores() if self.is_cpu else 1

    @functools.cache  # noqa: B019
    def compiler_options(self) -> dict:
        """Those that this XLA knows: they only tune, and come and go between its releases."""
        known, trivial = {}, jax.jit(lambda: 0).lower()
        for name, value in _CPU_OPTIONS.items() if self.is_cpu else ():
            with contextlib.suppress(jax.errors.JaxRuntimeError):
                trivial.compile({name: value})
                known[name] = value
        return known


# A step keeps a handful of hot arrays alive; together they should fit a core's L2 cache.
CPU = Device(True, 115_000, 2**25, 1024, 16, 1e-8, 5e-11, 5e-11)
ACCELERATOR = Device(False, 2**28, 2**28, 2**28, 32, 5e-7, 1e-12, 1e-13)


def current_device() -> Device:
    """The description of JAX's default device."""
    chosen = jax.default_device.value or jax.default_backend()
    return CPU if getattr(chosen, "platform", chosen) == "cpu" else ACCELERATOR


def on_the_host[Outcome](compute: Callable[..., Outcome], *arguments: PyTree) -> Outcome:
    """`compute(*arguments)` on the CPU, if this is a plain call.

    A GPU takes microseconds for each turn of a sequential loop, where a CPU takes nanoseconds.
    """
    if current_device().is_cpu or not is_plain_call():
        return compute(*arguments)

    def moved(tree: PyTree) -> PyTree:
        def move(x: jax.Array) -> jax.Array:
            if jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key):
                return jax.random.wrap_key_data(
                    move(jax.random.key_data(x)), impl=jax.random.key_impl(x)
                )
            return jax.device_put(np.asarray(x))  # which commits it to no device

        return jax.tree.map(lambda x: move(x) if isinstance(x, jax.Array) else x, tree)

    with jax.default_device(jax.devices("cpu")[0]):
        outcome = compute(*moved(arguments))
    return moved(outcome)
