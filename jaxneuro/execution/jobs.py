"""Independent items, and the task that computes a stretch of them."""

import abc
import functools
import hashlib

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int, PyTree

from jaxneuro.core.arrays import to_host
from jaxneuro.core.control_flow import each
from jaxneuro.core.progress import ProgressBar
from jaxneuro.execution.footprint import Footprint, constants, footprint
from jaxneuro.execution.forms import Form
from jaxneuro.execution.planning import Layout, Plan
from jaxneuro.execution.spreading import on_one_device


class Job(eqx.Module):
    """Independent items, each a pure function of its index."""

    @abc.abstractmethod
    def one(self, index: Int[Array, ""]) -> PyTree:
        """Compute one item."""

    def many(self, indices: Int[Array, " chunk"]) -> PyTree:
        """Compute a chunk of items, stacked on a leading axis."""
        return each(self.one, indices)

    @property
    def layout(self) -> Layout:
        """What its items ask of a chunk."""
        return Layout()


@functools.lru_cache(maxsize=256)
def measured(job: Form) -> tuple[PyTree, Footprint]:
    """The shapes of one item, and the memory that computing it touches."""
    trace = jax.make_jaxpr(lambda arrays, i: job.filled(arrays).one(i), return_shape=True)
    with on_one_device():
        program, item = trace(job.types, np.int32(0))
    return item, footprint(program, [False] * len(job.types) + [True])


def task(
    job: Job,
    first: Int[Array, ""],
    count: Int[Array, ""],
    plan: Plan,
    bar: ProgressBar | None = None,
) -> PyTree:
    """The plan's chunks from item `first` on, of `count` in all."""

    def chunk(start: Array) -> PyTree:
        # The last item fills up the last chunk, so there is one shape to compile.
        items = job.many(jnp.minimum(start + np.arange(plan.chunk, dtype=np.int32), count - 1))
        if bar:
            bar.report(start + plan.chunk)
        return items

    if plan.chunks == 1:
        return chunk(first)
    stacked = lax.map(chunk, first + plan.chunk * jnp.arange(plan.chunks, dtype=jnp.int32))
    return jax.tree.map(lambda x: x.reshape(plan.task_size, *x.shape[2:]), stacked)


def fingerprint(job: Form) -> str:
    """A digest of what a job computes, the same in every process: its program and constants."""
    with on_one_device():
        traced = jax.jit(lambda arrays, i: job.filled(arrays).one(i)).trace(job.types, np.int32(0))
    with jax.enable_x64(True):
        text = traced.lower().as_text().encode()
    # Newer versions of JAX leave large constants out of the program's text.
    return digest([np.frombuffer(text, np.uint8), *constants(traced.jaxpr)])


def digest(arrays: PyTree) -> str:
    """A hash of the arrays' contents."""
    total = hashlib.sha256()
    for array in jax.tree.leaves(arrays):
        total.update(to_host(array).tobytes())
    return total.hexdigest()
