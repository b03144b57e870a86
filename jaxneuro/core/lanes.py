"""A loop over many runs along the last axis, where the CPU vectorises best."""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PyTree

from jaxneuro.core.rules import with_batching

Solve = Callable[[PyTree, Sequence[Array], Sequence[bool]], PyTree]

_WIDEST = 128  # lanes whose few dozen arrays fit a core's first cache


def in_lanes(solve: Solve, state: PyTree, constants: Sequence[Array]) -> PyTree:
    """One run of `solve(state, constants, differs)`, to which `vmap` adds lanes.

    The state, the outcome and each constant that `differs` have a last axis of lanes.
    """
    leaves, structure = jax.tree.flatten(state)
    count = len(leaves)

    def flat(arrays: Sequence[Array], differs: Sequence[bool]) -> PyTree:
        return solve(jax.tree.unflatten(structure, arrays[:count]), arrays[count:], differs[count:])

    arrays = [*(jnp.asarray(x)[..., None] for x in leaves), *map(jnp.asarray, constants)]
    outcome = _batchable(flat, [True] * count + [False] * len(constants))(*arrays)
    return jax.tree.map(lambda x: x[..., 0], outcome)


def _batchable(solve: Callable[..., PyTree], differs: Sequence[bool]) -> Callable[..., PyTree]:
    def batch(in_axes: list[int | None], *arrays: Array) -> PyTree:
        size = next(len(x) for x, axis in zip(arrays, in_axes, strict=True) if axis == 0)
        lanes = arrays[0].shape[-1]

        def merged(x: Array, axis: int | None, has_lanes: bool) -> Array:
            if axis is None and not has_lanes:
                return x
            x = x if has_lanes else x[..., None]
            x = x[..., None, :] if axis is None else jnp.moveaxis(x, 0, -2)
            return jnp.broadcast_to(x, (*x.shape[:-2], size, lanes)).reshape(*x.shape[:-2], -1)

        wider = [own or axis == 0 for own, axis in zip(differs, in_axes, strict=True)]
        outcome = _batchable(solve, wider)(*map(merged, arrays, in_axes, differs, strict=True))
        return jax.tree.map(
            lambda x: jnp.moveaxis(x.reshape(*x.shape[:-1], size, lanes), -2, 0), outcome
        )

    return with_batching(lambda *arrays: _in_parts(solve, arrays, differs), batch)


def _in_parts(
    solve: Callable[..., PyTree], arrays: Sequence[Array], differs: Sequence[bool]
) -> PyTree:
    lanes = arrays[0].shape[-1]
    parts = math.ceil(lanes / _WIDEST)
    if parts == 1 or jax.default_backend() != "cpu":
        return solve(arrays, differs)
    width = 8 * math.ceil(lanes / parts / 8)

    def part(first: Array) -> PyTree:
        picked = jnp.minimum(first + jnp.arange(width, dtype=jnp.int32), lanes - 1)
        return solve(
            [x[..., picked] if y else x for x, y in zip(arrays, differs, strict=True)], differs
        )

    outcome = lax.map(part, width * jnp.arange(parts, dtype=jnp.int32))
    return jax.tree.map(
        lambda x: jnp.moveaxis(x, 0, -2).reshape(*x.shape[1:-1], -1)[..., :lanes], outcome
    )
