"""Working beside the caller's mesh of devices."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import jax
from jax.sharding import PartitionSpec
from jaxtyping import Array, PyTree

from jaxneuro.core.arrays import to_host

Tree = TypeVar("Tree")


@contextlib.contextmanager
def without_a_mesh() -> Iterator[None]:
    """For a plain call, which shares out its own work."""
    with contextlib.nullcontext() if jax.sharding.get_abstract_mesh().empty else jax.set_mesh(None):
        yield


def has_explicit_axes() -> bool:
    """Whether arrays' types say how they are sharded."""
    return bool(jax.sharding.get_abstract_mesh().explicit_axes)


def gathered(
    batched: Callable[..., Tree], in_axes: Sequence[int | None], arrays: Sequence[Array]
) -> Tree:
    """`batched(*arrays)` on the whole batch, with the results sharded as the batch was."""
    pairs = zip(arrays, in_axes, strict=True)
    specs = (jax.typeof(x).sharding.spec[axis] for x, axis in pairs if axis is not None)
    along = next(filter(None, specs), None)
    if along is None:
        return batched(*arrays)
    return jax.sharding.reshard(batched(*unsharded(arrays)), PartitionSpec(along))


def unsharded(tree: Tree) -> Tree:
    """Each array whole: one run reads all of its input, wherever that is stored."""
    return jax.tree.map(_whole, tree)


def _whole(leaf: PyTree) -> PyTree:
    if isinstance(leaf, jax.core.Tracer):
        is_split = any(jax.typeof(leaf).sharding.spec)
        return jax.sharding.reshard(leaf, PartitionSpec()) if is_split else leaf
    if not isinstance(leaf, jax.Array) or isinstance(
        leaf.sharding, jax.sharding.SingleDeviceSharding
    ):
        return leaf
    with jax.core.eval_context(), without_a_mesh(), jax.enable_x64(True):
        whole = jax.device_put(to_host(leaf))  # through the host, so that it is tied to no device
        is_key = whole.dtype != leaf.dtype
        return jax.random.wrap_key_data(whole, dtype=leaf.dtype) if is_key else whole  # type: ignore[arg-type]
