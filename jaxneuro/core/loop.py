"""The scan behind the driver: blocks that bound a gradient's memory, report and exit early."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PyTree

from jaxneuro.core.control_flow import if_any, scan

_LONGEST_UNSPLIT = 64


def repeat[Carry](
    turn: Callable[[Carry], tuple[Carry, PyTree]],
    carry: Carry,
    count: int,
    *,
    unroll: int = 1,
    busy: Callable[[Carry], Bool[Array, ""]] | None = None,
    idle_output: Callable[[Carry], PyTree] = lambda carry: None,
    between_blocks: Callable[[Carry], None] | None = None,
) -> tuple[Carry, PyTree]:
    """Apply `turn` `count` times and stack its outputs.

    Turns run in about √count blocks that reverse mode recomputes, so a gradient keeps √count
    states. Once `busy` is false for every run of a batch, blocks are skipped, and `idle_output`
    stands for each of their turns.
    """

    def block(carry: Carry, length: int) -> tuple[Carry, PyTree]:
        def turns(carry: Carry) -> tuple[Carry, PyTree]:
            return scan(lambda carry, _: turn(carry), carry, length=length, unroll=unroll)

        def skipped() -> tuple[Carry, PyTree]:
            return carry, jax.tree.map(lambda x: jax.lax.broadcast(x, [length]), idle_output(carry))

        if count > _LONGEST_UNSPLIT:
            turns = jax.checkpoint(turns, prevent_cse=False)
        return turns(carry) if busy is None else if_any(busy(carry), lambda: turns(carry), skipped)

    def reported_block(carry: Carry, _: None) -> tuple[Carry, PyTree]:
        carry, outputs = block(carry, size)
        if between_blocks is not None and blocks > 1:
            between_blocks(carry)
        return carry, outputs

    size = _block_size(count, unroll) if count > _LONGEST_UNSPLIT or busy else count
    if size == count:
        return block(carry, count)
    blocks, rest = divmod(count, size)
    carry, outputs = scan(reported_block, carry, length=blocks)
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
