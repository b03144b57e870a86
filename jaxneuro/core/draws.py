"""Random numbers made from 32 bits each.

They are the same with x64 on or off, and JAX cannot lower a 64-bit draw once the x64 context has
closed.
"""

import math
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import define_prng_impl
from jax.typing import DTypeLike
from jaxtyping import Array, PRNGKeyArray

from jaxneuro.core.control_flow import varying, varying_axes

Key = TypeVar("Key", bound=PRNGKeyArray | None)


def uniform(
    key: PRNGKeyArray, shape: tuple[int, ...], dtype: DTypeLike, low: float = 0, high: float = 1
) -> Array:
    """Uniform in `[low, high)`."""
    return jax.random.uniform(key, shape, jnp.float32, low, high).astype(dtype)


def normal(key: PRNGKeyArray, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Standard normal."""
    return jax.random.normal(key, shape, jnp.float32).astype(dtype)


def fold_in(key: PRNGKeyArray, number: Array | int) -> PRNGKeyArray:
    """`jax.random.fold_in`, which under `shard_map` wants both to vary alike."""
    return jax.random.fold_in(*varying((key, number), varying_axes((key, number))))


def fast_key(key: PRNGKeyArray) -> PRNGKeyArray:
    """A key of JAX's Philox generator, which draws several times faster on the CPU."""
    return jax.random.wrap_key_data(jax.random.bits(key, (1,), jnp.uint32), impl="philox2x32")


def batchable(key: Key) -> Key:
    """A key whose draws `vmap` leaves as they are: under it, `rbg` reads only the first key."""
    if key is None or "rbg" not in str(jax.random.key_impl(key)):
        return key
    words = jax.random.key_data(key)
    mixed = jax.random.wrap_key_data(words[:2], impl="threefry2x32")
    return jax.random.fold_in(jax.random.fold_in(mixed, words[2]), words[3])  # type: ignore[return-value]


def portable(key: PRNGKeyArray) -> PRNGKeyArray:
    """A key with the same draws as this `fast_key`, in a program for several devices too.

    JAX 0.10 cannot compile the high half of a product there, which its Philox generator takes.
    """
    if jax.device_count() == 1:
        return key
    return jax.random.wrap_key_data(jax.random.key_data(key), impl=_PORTABLE_PHILOX)


def _philox(key: Array, counter: Array) -> tuple[Array, Array]:
    """Philox-2x32 with ten rounds (Salmon, Moraes, Dror and Shaw, 2011)."""
    high, low = jnp.zeros_like(counter), counter
    with jax.enable_x64(True):
        for number in range(10):
            product = high.astype(jnp.uint64) * np.uint64(0xD256D193)
            offset = key[0] + np.uint32(number * 0x9E3779B9 % 2**32)
            high, low = (
                (product >> 32).astype(jnp.uint32) ^ low ^ offset,
                product.astype(jnp.uint32),
            )
    return high, low


def _counted(key: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    return _philox(key, jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape))


def _bits(key: Array, width: int, shape: tuple[int, ...]) -> Array:
    high, low = _counted(key, shape)
    if width == 64:
        return high.astype(jnp.uint64) << 32 | low.astype(jnp.uint64)
    return (high ^ low).astype(f"uint{width}")


_PORTABLE_PHILOX = define_prng_impl(
    key_shape=(1,),
    seed=lambda seed: seed.astype(jnp.uint32)[None],
    split=lambda key, shape: _counted(key, shape)[0][..., None],
    random_bits=_bits,
    fold_in=lambda key, data: _philox(key, jnp.asarray(data, jnp.uint32))[0][None],
    name="philox2x32",
)
