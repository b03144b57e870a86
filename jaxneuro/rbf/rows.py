"""Passing over a data set a block of rows at a time."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, PRNGKeyArray, PyTree

from jaxneuro.core.control_flow import scan

BLOCK = 4096


def map_rows(fn: Callable[[Array], Array], rows: Array) -> Array:
    """`fn(rows)`, for a function that treats each row by itself."""
    if len(rows) <= BLOCK:
        return fn(rows)
    blocks = lax.map(fn, _blocks(rows))
    return blocks.reshape(-1, *blocks.shape[2:])[: len(rows)]


def sum_rows(fn: Callable[..., PyTree], w: Array | None, *data: Array) -> PyTree:
    """The sum of `fn(w, *block)` over blocks, with the weights as a column, 0 for padding."""
    present = jnp.ones((len(data[0]), 1), data[0].dtype) if w is None else w[:, None]
    if len(present) <= BLOCK:
        return fn(present, *data)
    blocks = [_blocks(array) for array in (present, *data)]
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(fn, *(b[0] for b in blocks)))

    def add(total: PyTree, block: list[Array]) -> tuple[PyTree, None]:
        return jax.tree.map(jnp.add, total, fn(*block)), None

    return scan(jax.checkpoint(add), zeros, blocks)[0]


def sample_rows(key: PRNGKeyArray, most: int, *data: PyTree) -> tuple:
    """At most so many rows: one at random from each of as many equal stretches."""
    rows = len(data[0])
    if rows <= most:
        return data
    edges = rows * np.arange(most + 1) // most
    picks = jax.random.randint(key, (most,), edges[:-1], edges[1:], jnp.int32)
    return jax.tree.map(lambda array: array[picks], data)


def _blocks(array: Array) -> Array:
    count = -(-len(array) // BLOCK)
    size = -(-len(array) // count)
    padding = [(0, count * size - len(array))] + [(0, 0)] * (array.ndim - 1)
    return jnp.pad(array, padding).reshape(count, size, *array.shape[1:])
