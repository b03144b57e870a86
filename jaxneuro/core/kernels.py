"""Sequential loops of scalar work, as one piece of machine code."""

import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array, PyTree

Outcome = TypeVar("Outcome")


def kernel(fn: Callable[..., Outcome]) -> Callable[..., Outcome]:
    """`fn` of arrays, compiled whole. Under `vmap` its runs take turns, and it has no derivative.

    JAX 0.10 otherwise dispatches each operation of a loop apart, at many times its own cost. XLA
    takes no scatter, sort or `argmax` into a kernel, so no function of a user's may be in one.
    """

    @jax.jit
    def compiled(*arguments: PyTree) -> tuple[Outcome, list[Array]]:
        # XLA aborts the process if a kernel never reads one of its inputs.
        return fn(*arguments), [x[(0,) * x.ndim] for x in jax.tree.leaves(arguments)]

    @jax.custom_batching.sequential_vmap
    def call(*arguments: PyTree) -> Outcome:
        outputs = compiled(*arguments)
        return set_xla_metadata(outputs, xla_cpu_small_call="true", inlineable="false")[0]

    return functools.wraps(fn)(lambda *arguments: call(*lax.stop_gradient(arguments)))


def read(array: Array, index: Array) -> Array:
    """`array[index]`, for an index that is in range."""
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def write(array: Array, index: Array, values: Array) -> Array:
    """The array with one value, or a few, from `index` on.

    XLA writes in place only if it can tell that every read of the old array came first. So carry
    what a loop has read into its next turn, and never read before a write for use after it.
    """
    row = jnp.ravel(values)
    if jax.sharding.get_abstract_mesh().explicit_axes:  # whose name some operations drop
        array, row = jax.sharding.reshard((array, row), jax.P())
    return lax.dynamic_update_slice(array, row, [index], allow_negative_indices=False)
