"""Random numbers made from 32 bits each.

They are the same with x64 on or off, and JAX cannot lower a 64-bit draw once the x64 context has
closed.
"""

import math

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, PRNGKeyArray

from jaxneuro.core.control_flow import varying, varying_axes
from jaxneuro.core.kernels import unfused


def uniform(
    key: PRNGKeyArray, shape: tuple[int, ...], dtype: DTypeLike, low: float = 0, high: float = 1
) -> Array:
    """Uniform in `[low, high)`."""
    return jax.random.uniform(key, shape, jnp.float32, low, high).astype(dtype)


def normal(key: PRNGKeyArray, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Standard normal."""

    def draw(key: PRNGKeyArray) -> Array:
        return jax.random.normal(key, (math.prod(shape),), jnp.float32)

    # XLA would draw a table, or what it writes into one, a number at a time.
    return (unfused(draw) if len(shape) > 1 else draw)(key).reshape(shape).astype(dtype)


def fold_in(key: PRNGKeyArray, number: Array | int) -> PRNGKeyArray:
    """`jax.random.fold_in`, which under `shard_map` wants both to vary alike."""
    return jax.random.fold_in(*varying((key, number), varying_axes((key, number))))


def fast_key(key: PRNGKeyArray) -> PRNGKeyArray:
    """A key of JAX's Philox generator, which draws several times faster on the CPU."""
    return jax.random.wrap_key_data(jax.random.bits(key, (1,), jnp.uint32), impl="philox2x32")


def batchable[Key: PRNGKeyArray | None](key: Key) -> Key:
    """A key whose draws `vmap` leaves as they are: under it, `rbg` reads only the first key."""
    if key is None or "rbg" not in str(jax.random.key_impl(key)):
        return key
    words = jax.random.key_data(key)
    mixed = jax.random.wrap_key_data(words[:2], impl="threefry2x32")
    return jax.random.fold_in(jax.random.fold_in(mixed, words[2]), words[3])  # type: ignore[return-value]
