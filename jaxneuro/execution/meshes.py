"""Working beside the caller's mesh of devices."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

import jax
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import Array, PyTree

from jaxneuro.core.arrays import to_host


@contextlib.contextmanager
def without_a_mesh() -> Iterator[None]:
    """For a plain call, which shares out its own work."""
    with contextlib.nullcontext() if jax.sharding.get_abstract_mesh().empty else jax.set_mesh(None):
        yield


def has_explicit_axes() -> bool:
    """Whether arrays' types say how they are sharded."""
    return bool(jax.sharding.get_abstract_mesh().explicit_axes)


def gathered[Tree](
    batched: Callable[..., Tree], in_axes: Sequence[int | None], arrays: Sequence[Array]
) -> Tree:
    """`batched(*arrays)` on the whole batch, with the results sharded as the batch was."""
    pairs = zip(arrays, in_axes, strict=True)
    specs = (jax.typeof(x).sharding.spec[axis] for x, axis in pairs if axis is not None)
    along = next(filter(None, specs), None)
    if along is None:
        return batched(*arrays)
    return jax.sharding.reshard(batched(*unsharded(arrays)), PartitionSpec(along))


def unsharded[Tree](tree: Tree, only_explicit: bool = False) -> Tree:
    """Each array whole: one run reads all of its input, wherever that is stored.

    With `only_explicit`, sharding that is not part of an array's type is left to the compiler.
    """

    def whole(leaf: PyTree) -> PyTree:
        if isinstance(leaf, jax.core.Tracer):
            is_split = any(jax.typeof(leaf).sharding.spec)
            return jax.sharding.reshard(leaf, PartitionSpec()) if is_split else leaf
        if not isinstance(leaf, jax.Array) or not isinstance(leaf.sharding, NamedSharding):
            return leaf
        is_explicit = jax.typeof(leaf).sharding.mesh.explicit_axes
        return _through_the_host(leaf) if is_explicit or not only_explicit else leaf

    return jax.tree.map(whole, tree)


def _through_the_host(array: PyTree) -> Array:
    """A copy that is tied to no device."""
    with jax.core.eval_context(), without_a_mesh(), jax.enable_x64(True):
        copy = jax.device_put(to_host(array))
        is_key = copy.dtype != array.dtype
        return jax.random.wrap_key_data(copy, dtype=array.dtype) if is_key else copy
