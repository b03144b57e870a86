"""Sharing a batch among the devices that JAX sees, inside the caller's `jit` or `vmap`."""

import contextlib
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, PyTree

from jaxneuro.core.control_flow import each
from jaxneuro.core.jaxprs import contains
from jaxneuro.core.rules import Function
from jaxneuro.execution.device import current_device
from jaxneuro.execution.footprint import duration, footprint
from jaxneuro.execution.grouping import in_groups
from jaxneuro.execution.planning import Batch, Layout

_WORTH_SHARING = 0.005  # seconds, as `duration` guesses them


def is_unplaced(tree: PyTree) -> bool:
    """Whether there is one device, or the caller has put these arrays on none of several."""

    def is_placed(leaf: PyTree) -> bool:
        if isinstance(leaf, jax.core.Tracer):
            return not jax.typeof(leaf).sharding.mesh.empty
        return isinstance(leaf, jax.Array) and leaf.committed

    placed = not jax.sharding.get_abstract_mesh().empty or jax.process_count() > 1
    return jax.device_count() == 1 or not (placed or any(map(is_placed, jax.tree.leaves(tree))))


def free_devices(tree: PyTree = None) -> int:
    """Those that a batch may use; 1 if the caller has said where the work belongs."""
    return jax.device_count() if is_unplaced(tree) and not jax.default_device.value else 1


def on_one_device() -> contextlib.AbstractContextManager:
    """For tracing a plain call, which shares out its own work. JAX's caches see this setting."""
    return jax.default_device(jax.devices()[0]) if free_devices() > 1 else contextlib.nullcontext()


def spread(fn: Function, in_axes: Sequence[int | None], arrays: Sequence[Array]) -> Function:
    """`jax.vmap(fn, in_axes)` for these arrays, with a part for each device if that pays."""
    pairs = list(zip(arrays, in_axes, strict=True))
    size, count = next(len(x) for x, axis in pairs if axis == 0), free_devices(arrays)
    if min(size, count) < 2:
        return jax.vmap(fn, tuple(in_axes))
    items = [x if axis is None else jax.ShapeDtypeStruct(x.shape[1:], x.dtype) for x, axis in pairs]
    program, device = jax.make_jaxpr(lambda *x: fn(*x))(*items), current_device()
    usage = footprint(program, [axis == 0 for axis in in_axes])
    seconds = size * sum(duration(x, device) for x in program.eqns)
    if usage.calls_python or seconds < _WORTH_SHARING or contains(program, "shard_map"):
        return jax.vmap(fn, tuple(in_axes))
    share = math.ceil(size / count)
    grouped = in_groups(fn, Batch(share, 1, usage, Layout(), device, None).room)
    mesh, apart = Mesh(np.array(jax.devices()), ("jaxneuro",)), PartitionSpec("jaxneuro")

    def one_part(*arrays: Array) -> PyTree:
        def one(own: list[Array | None]) -> PyTree:
            return grouped(*(x if y is None else y for x, y in zip(arrays, own, strict=True)))

        return each(
            one, [x if axis == 0 else None for x, axis in zip(arrays, in_axes, strict=True)]
        )

    specs = tuple(apart if axis == 0 else PartitionSpec() for axis in in_axes)
    parts = jax.shard_map(one_part, mesh=mesh, in_specs=specs, out_specs=apart, check_vma=False)

    @jax.jit
    def batched(*arrays: Array) -> PyTree:
        rows = jnp.arange(share * count, dtype=jnp.int32) % size
        pairs = zip(arrays, in_axes, strict=True)
        outputs = parts(*(x[rows] if axis == 0 and size % count else x for x, axis in pairs))
        return jax.tree.map(lambda x: x[:size], outputs)

    return batched
