"""Working beside the caller's mesh of devices."""

import contextlib
from collections.abc import Iterator
from typing import TypeVar

import jax
from jax.sharding import PartitionSpec
from jaxtyping import PyTree

from jaxneuro.core.arrays import to_host

Tree = TypeVar("Tree")


@contextlib.contextmanager
def without_a_mesh() -> Iterator[None]:
    """For a plain call, which shares out its own work."""
    with contextlib.nullcontext() if jax.sharding.get_abstract_mesh().empty else jax.set_mesh(None):
        yield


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
