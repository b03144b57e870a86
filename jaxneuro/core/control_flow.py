"""`scan`, `cond` and `vmap` as the library uses them.

Under `shard_map`, a value's type says along which axes it differs between devices. A loop's carry
must keep its type, and branches must agree on theirs, so a zero that starts a sum is refused.
These widen the types as far as is needed, and elsewhere are JAX's own.
"""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Int, PyTree

from jaxneuro.core.arrays import select


def scan[Carry](
    step: Callable[[Carry, PyTree], tuple[Carry, PyTree]],
    carry: Carry,
    xs: PyTree = None,
    *,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[Carry, PyTree]:
    """`lax.scan`."""

    def attempt(widen: Callable[[Carry], Carry]) -> tuple[Carry, PyTree]:
        def body(carry: Carry, x: PyTree) -> tuple[Carry, PyTree]:
            carry, y = step(carry, x)
            return widen(carry), y

        return lax.scan(body, widen(carry), xs, length=length, reverse=reverse, unroll=unroll)

    return _with_one_type(attempt, (carry, xs))


def times[Carry](count: int, advance: Callable[[Carry], Carry], carry: Carry) -> Carry:
    """Apply `advance` so many times."""
    return scan(lambda carry, _: (advance(carry), None), carry, length=count)[0]


def while_loop[Carry](
    goes_on: Callable[[Carry], Bool[Array, ""]], advance: Callable[[Carry], Carry], carry: Carry
) -> Carry:
    """`lax.while_loop`."""
    return _with_one_type(
        lambda widen: lax.while_loop(goes_on, lambda x: widen(advance(x)), widen(carry)), carry
    )


def switch[Tree](index: Int[Array, ""], branches: Sequence[Callable[[], Tree]]) -> Tree:
    """`lax.switch`, for branches without arguments."""

    def attempt(widen: Callable[[Tree], Tree]) -> Tree:
        return lax.switch(index, [lambda branch=branch: widen(branch()) for branch in branches])

    return _with_one_type(attempt, index)


def cond[Tree](
    holds: Bool[Array, ""], then: Callable[[], Tree], otherwise: Callable[[], Tree]
) -> Tree:
    """`lax.cond`, for branches without arguments."""
    return switch(holds.astype(jnp.int32), [otherwise, then])


def if_any[Tree](
    wanted: Bool[Array, "..."], then: Callable[[], Tree], skip: Callable[[], Tree]
) -> Tree:
    """`then()` if any run of a batch wants it. Under `vmap`, a `cond` would take both branches."""
    anyone = _any_in_batch(wanted)
    # Devices must take the same branch, or they would wait for ever to sum a shared gradient.
    axes = tuple(varying_axes(anyone))
    return cond(lax.pmax(anyone, axes) if axes else anyone, then, skip)


def updated_if[Tree](wanted: Bool[Array, ""], update: Callable[[], Tree], state: Tree) -> Tree:
    """`update()` for each run that wants it, and `state` for the others."""
    # A lone run is in that branch by its own wish. Told so, XLA has no selection to compile.
    own = wanted if varying_axes(wanted) else _true_unless_in_batch(wanted)
    return if_any(wanted, lambda: select(own, update(), state), lambda: state)


def each(fn: Callable[..., PyTree], *batches: PyTree) -> PyTree:
    """`jax.vmap(fn)`, except that for a batch of one, branches stay branches."""
    if len(jax.tree.leaves(batches)[0]) > 1:
        return jax.vmap(fn)(*batches)
    return jax.tree.map(lambda x: x[None], fn(*jax.tree.map(lambda x: x[0], batches)))


def varying_axes(tree: PyTree) -> frozenset[str]:
    """The axes of a `shard_map` along which any of these arrays may differ between devices."""
    arrays = [x for x in jax.tree.leaves(tree) if isinstance(x, jax.core.Tracer)]
    return frozenset().union(*(jax.typeof(x).manual_axis_type.varying for x in arrays))


def varying[Tree](tree: Tree, axes: frozenset[str]) -> Tree:
    """The same numbers, typed as differing along these axes too."""

    def widened(leaf: ArrayLike) -> ArrayLike:
        missing = tuple(axes - varying_axes(leaf))
        return lax.pcast(leaf, missing, to="varying") if missing else leaf

    return jax.tree.map(widened, tree) if axes else tree


class _TooNarrow(Exception):
    def __init__(self, axes: frozenset[str]) -> None:
        self.axes = axes


def _with_one_type[Tree](attempt: Callable[[Callable], Tree], inputs: PyTree) -> Tree:
    """`attempt(widen)`, traced again whenever something that it captured varies more widely."""
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return attempt(lambda tree: tree)
    axes = varying_axes(inputs)

    def widen(tree: PyTree) -> PyTree:
        if not varying_axes(tree) <= axes:
            raise _TooNarrow(varying_axes(tree))
        return varying(tree, axes)

    while True:
        try:
            return attempt(widen)
        except _TooNarrow as wider:
            axes |= wider.axes


@jax.custom_batching.custom_vmap
def _any_in_batch(flag: Bool[Array, "..."]) -> Bool[Array, ""]:
    return flag.any()


@_any_in_batch.def_vmap
def _any_across_the_batch(size: int, batched: list[bool], flag: Array) -> tuple[Array, bool]:
    return _any_in_batch(flag), False


@jax.custom_batching.custom_vmap
def _true_unless_in_batch(flag: Bool[Array, ""]) -> Bool[Array, ""]:
    return flag | True


@_true_unless_in_batch.def_vmap
def _own_flag(size: int, batched: list[bool], flag: Array) -> tuple[Array, bool]:
    return flag, batched[0]
