"""Work that only some runs of a batch still need."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool

from jaxneuro.core.control_flow import updated_if, while_loop
from jaxneuro.core.rules import PartialJVP, with_batching, with_derivative
from jaxneuro.core.tracing import hoist

_GROUP, _MOST_GROUPS = 32, 64


def only_if[State](busy: Bool[Array, ""], advance: Callable[[State], State], state: State) -> State:
    """`advance(state)` if `busy`, else `state`. Under `vmap`, idle runs cost next to nothing.

    A batched `cond` would compute every run for as long as one is busy. Here the busy ones are
    gathered into small groups.
    """
    closed, captured = hoist(advance, state)
    leaves, structure = jax.tree.flatten(state)

    def advanced(*arrays: Array) -> list[Array]:
        own, rest = arrays[: len(leaves)], arrays[len(leaves) :]
        return jax.tree.leaves(closed(jax.tree.unflatten(structure, own), *rest))

    def plainly(busy: Array, *arrays: Array) -> list[Array]:
        return updated_if(busy, lambda: advanced(*arrays), list(arrays[: len(leaves)]))

    def in_groups(in_axes: list[int | None], *arrays: Array) -> list[Array]:
        size = next(len(x) for x, axis in zip(arrays, in_axes, strict=True) if axis == 0)
        if size <= _GROUP:
            return jax.vmap(plainly, tuple(in_axes))(*arrays)
        busy, *own = (
            x if axis == 0 else jnp.broadcast_to(x, (size, *x.shape))
            for x, axis in zip(arrays[: 1 + len(leaves)], in_axes, strict=False)
        )
        group = max(_GROUP, size // _MOST_GROUPS)
        places = jnp.where(busy, jnp.cumsum(busy, dtype=jnp.int32) - 1, size + group)
        queue = jnp.full(size + group, size, jnp.int32)
        queue = queue.at[places].set(jnp.arange(size, dtype=jnp.int32), mode="drop")

        def next_group(carry: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
            served, own = carry
            rows = lax.dynamic_slice_in_dim(queue, served, group)
            pairs = zip(arrays[1:], in_axes[1:], strict=True)
            picked = [x if axis is None else x[jnp.minimum(rows, size - 1)] for x, axis in pairs]
            new = jax.vmap(advanced, tuple(in_axes[1:]), axis_size=group)(*picked)
            own = [x.at[rows].set(y, mode="drop") for x, y in zip(own, new, strict=True)]
            return served + group, own

        waiting = busy.sum(dtype=jnp.int32)
        return while_loop(lambda carry: carry[0] < waiting, next_group, (jnp.int32(0), own))[1]

    fn = with_derivative(
        with_batching(plainly, in_groups), lambda *x: PartialJVP.of(plainly, *x).jvp()
    )
    return jax.tree.unflatten(structure, fn(busy, *leaves, *captured))
