"""Independent items, and the compiled task that computes a stretch of them."""

import abc
import functools
import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int, PyTree

from jaxneuro.core.arrays import on_device, to_host, x64_enabled
from jaxneuro.core.compiling import lowered
from jaxneuro.core.footprint import Footprint, constants, footprint
from jaxneuro.core.planning import Plan
from jaxneuro.core.progress import ProgressBar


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


class Form(NamedTuple):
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


def split(job: Job) -> tuple[list[Array], Form]:
    """A job as its arrays, and the rest."""
    leaves, structure = jax.tree.flatten(on_device(job))
    described = [jax.ShapeDtypeStruct(x.shape, x.dtype) if eqx.is_array(x) else x for x in leaves]
    form = Form(structure, tuple(described), x64_enabled())
    return list(filter(eqx.is_array, leaves)), form


@functools.lru_cache(maxsize=128)
def inspect(form: Form) -> tuple[PyTree, Footprint]:
    """The shapes of one item, and the memory that computing it touches."""
    trace = jax.make_jaxpr(lambda arrays, i: form.job(arrays).one(i), return_shape=True)
    jaxpr, item = trace(form.arrays, np.int32(0))
    return item, footprint(jaxpr)


def task(arrays: list[Array], first: Array, form: Form, plan: Plan, unit: str | None) -> PyTree:
    """The plan's chunks from item `first` on, with a progress bar if there is a `unit`."""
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


def fingerprint(form: Form) -> str:
    """A digest of what the job computes, the same in every process: its program and constants."""
    traced = jax.jit(lambda arrays, i: form.job(arrays).one(i)).trace(form.arrays, np.int32(0))
    # Newer versions of JAX leave large constants out of the program's text.
    program = lowered(traced).as_text().encode()
    return digest([np.frombuffer(program, np.uint8), *constants(traced.jaxpr)])


def digest(arrays: PyTree) -> str:
    """A hash of the arrays' contents."""
    total = hashlib.sha256()
    for array in jax.tree.leaves(arrays):
        total.update(to_host(array).tobytes())
    return total.hexdigest()
