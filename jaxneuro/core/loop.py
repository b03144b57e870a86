"""The scan behind the driver: blocks that bound a gradient's memory, report and exit early."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, PyTree

Carry = TypeVar("Carry")

_LONGEST_UNSPLIT = 64


def repeat(
    turn: Callable[[Carry], tuple[Carry, PyTree]],
    carry: Carry,
    count: int,
    *,
    unroll: int = 1,
    busy: Callable[[Carry], Array] | None = None,
    after_block: Callable[[Carry], None] | None = None,
) -> tuple[Carry, PyTree]:
    """Apply `turn` `count` times and stack its outputs.

    Turns run in about √count blocks that reverse mode recomputes, so a gradient keeps √count
    states. Where `busy` is given (and `turn` has no output), a block is skipped once it is
    false for every run of a batch.
    """

    def scan(carry: Carry, length: int) -> tuple[Carry, PyTree]:
        return lax.scan(lambda c, _: turn(c), carry, length=length, unroll=unroll)

    def block(carry: Carry, length: int) -> tuple[Carry, PyTree]:
        def turns(carry: Carry) -> tuple[Carry, PyTree]:
            return scan(carry, length)

        if count > _LONGEST_UNSPLIT:
            turns = jax.checkpoint(turns, prevent_cse=False)
        if busy is None:
            carry, outputs = turns(carry)
        else:
            carry, outputs = lax.cond(any_in_batch(busy(carry)), turns, lambda c: (c, None), carry)
        if after_block is not None:
            after_block(carry)
        return carry, outputs

    size = _block_size(count, unroll) if count > _LONGEST_UNSPLIT or busy else count
    if size == count:
        return block(carry, count)
    blocks, rest = divmod(count, size)
    carry, outputs = lax.scan(lambda c, _: block(c, size), carry, length=blocks)
    outputs = jax.tree.map(lambda x: x.reshape(blocks * size, *x.shape[2:]), outputs)
    if rest:
        carry, last = block(carry, rest)
        outputs = jax.tree.map(lambda *parts: jnp.concatenate(parts), outputs, last)
    return carry, outputs


def _block_size(count: int, unroll: int) -> int:
    """Near √count, preferring sizes without a remainder, which would compile the step again."""
    root = max(math.isqrt(count), 1)
    sizes = range(max(root // 3, 1), min(3 * root, max(count, 1)) + 1)
    return min(sizes, key=lambda n: (count % n > 0, n % unroll > 0, abs(n - root))) if count else 0


@jax.custom_batching.custom_vmap
def any_in_batch(flag: Bool[Array, "..."]) -> Bool[Array, ""]:
    """`any` that reaches across `vmap`, so a `cond` on it stays a real branch."""
    return flag.any()


@any_in_batch.def_vmap
def _any_in_batch_vmap(size: int, batched: Any, flag: Array) -> tuple[Array, bool]:
    return any_in_batch(flag), False
