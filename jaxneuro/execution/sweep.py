"""Evaluating a function on a labelled grid."""

import math
import os
from collections.abc import Callable, Mapping, Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray, PyTree
lazy import xarray

from jaxneuro.core.arrays import (
    ArrayLike,
    Numbers,
    all_finite,
    is_traced,
    on_device,
    to_host,
    unmasked,
    x64_enabled,
)
from jaxneuro.core.checks import require_count, require_key
from jaxneuro.core.draws import batchable, fold_in
from jaxneuro.core.result import Result, status_where
from jaxneuro.core.rounding import blurred_by_float32
from jaxneuro.core.tracing import IN_JAX, advice_on_tracing, is_plain_call, require_plain_call
from jaxneuro.execution.batches import run_batch
from jaxneuro.execution.checkpoint import Checkpoint
from jaxneuro.execution.forms import Form
from jaxneuro.execution.guards import guarded
from jaxneuro.execution.jobs import Job, digest, fingerprint, measured
from jaxneuro.execution.meshes import unsharded, without_a_mesh
from jaxneuro.execution.precision import with_all_digits

REPEAT = "repeat"


class Sweep(Result):
    """The outcome of `sweep`.

    Attributes:
        values: What the function returned, each array led by the grid's axes.
        dims: The axes' names, in order, with `"repeat"` last if there are repeats.
        coords: The values along each axis.
        status: For each point, the worst status of the result that the function returned; for
            plain arrays, `DIVERGED` where any is not finite.
    """

    values: PyTree
    dims: tuple[str, ...] = eqx.field(static=True)
    coords: dict[str, Numbers]

    def to_xarray(self) -> xarray.DataArray | xarray.Dataset:
        """Label the values with the grid. This needs the `xarray` extra.

        Returns:
            A `DataArray` if the function returned one array, else a `Dataset`.
        """
        taken = set(self.dims)

        def unique(name: str) -> str:
            while name in taken:
                name += "_result"
            taken.add(name)
            return name

        def labelled(
            name: str, array: Numbers, leading: tuple[str, ...]
        ) -> tuple[tuple, np.ndarray]:
            array = to_host(array)
            extra = [unique(f"{name}_{axis}") for axis in range(array.ndim - len(leading))]
            return (*leading, *extra), array

        coords = {
            dim if axis.ndim == 1 else unique(f"{dim}_values"): labelled(dim, axis, (dim,))
            for dim, axis in self.coords.items()
        }
        leaves = [
            (jax.tree_util.keystr(path, simple=True, separator=".") or "value", leaf)
            for path, leaf in jax.tree.leaves_with_path(self.values)
        ]
        # Outputs whose own names are free claim them first.
        named = {unique(name): leaf for name, leaf in sorted(leaves, key=lambda x: x[0] in taken)}
        variables = {name: labelled(name, leaf, self.dims) for name, leaf in named.items()}
        dataset = xarray.Dataset(variables, coords)
        return dataset[next(iter(variables))] if eqx.is_array(self.values) else dataset


def sweep(
    fn: Callable[..., PyTree],
    grid: Mapping[str, ArrayLike],
    *,
    key: PRNGKeyArray | None = None,
    repeats: int | None = None,
    chunk_size: int | None = None,
    devices: int | Sequence[jax.Device] | None = None,
    progress: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Sweep:
    """Call `fn` at every combination of the grid's values.

    `fn` is compiled once, as by `jax.jit`, and vectorised over chunks of points.

    Args:
        fn: A JAX function that takes each of the grid's names as a keyword.
        grid: The values of each argument, along their first axis. If float32 could not tell an
            axis's values apart, the sweep runs with x64 on and its results are NumPy arrays.
        key: If given, `fn` also gets a `key` of its own at each point.
        repeats: Adds an axis of this many calls with different keys.
        chunk_size: Points computed together; by default, as many as suit the cache.
        devices: Devices to share the points among, such as `jax.devices()`, or how many. Under
            `jax.distributed`, every process makes the same call and gets the whole result.
        progress: Show a progress bar.
        checkpoint: A folder in which finished chunks are kept, and from which the same call
            resumes. A sweep with another grid, key or function is refused.

    Returns:
        A `Sweep`, whose `values` are what `fn` returned, each array led by the grid's axes.

    Example:
        >>> sweep(lambda a, b: a * b, {"a": [1, 2], "b": [10, 20, 30]}).values.tolist()
        [[10, 20, 30], [20, 40, 60]]
    """
    if not isinstance(grid, Mapping):
        raise ValueError('grid must give the values of each argument by name: {"a": [1, 2]}.')
    require_key(key, optional=True)
    coords = {name: _as_axis(name, values) for name, values in grid.items()}
    names = tuple(coords)
    if key is not None and "key" in names:
        raise ValueError("grid has an axis named 'key', which key= would replace: pass only one.")
    if repeats is not None:
        if key is None:
            raise ValueError("repeats differ only by their keys: pass key=jax.random.key(0).")
        if REPEAT in coords:
            raise ValueError(f"grid has an axis named {REPEAT!r}, as repeats does: rename it.")
        repeats = require_count("repeats", repeats, 1)
        coords[REPEAT] = np.arange(repeats)
    shape = tuple(len(axis) for axis in coords.values())
    require_count("The number of grid points", math.prod(shape), 1)
    job = _Points(
        guarded(fn), names, tuple(coords[name] for name in names), batchable(key), repeats or 1
    )
    if devices is not None or checkpoint is not None:
        require_plain_call("A sweep with devices or a checkpoint", "call it from plain Python")
    blurred = [name for name in names if _needs_x64(coords[name])]
    if blurred:
        require_plain_call(
            f"A sweep over values of {blurred[0]} that float32 cannot tell apart",
            "turn x64 on, or sweep their offsets from one value",
        )
    with jax.enable_x64(x64_enabled() or bool(blurred)):
        folder = None if checkpoint is None else Checkpoint(checkpoint, *_identity(job, coords))
        values, status = run_batch(
            job,
            shape,
            devices=_as_devices(devices),
            checkpoint=folder,
            chunk_size=chunk_size,
            progress=progress,
            unit="point",
            remedy="use a coarser grid, or return less from fn (a mean in place of a trace)",
        )
    return Sweep(
        with_all_digits(values) if blurred else values, tuple(coords), coords, status=status
    )


def _needs_x64(axis: Numbers) -> bool:
    # Whole numbers survive by themselves, but not the first real that they meet.
    if isinstance(axis, np.ndarray) and axis.dtype.kind in "iu" and is_plain_call():
        axis = axis.astype(np.float64) if max(axis.max(), -int(axis.min())) > 2**24 else axis
    return not x64_enabled() and blurred_by_float32(axis)


def _as_devices(devices: int | Sequence[jax.Device] | None) -> Sequence[jax.Device]:
    if devices is None:
        return ()
    chosen = jax.devices()[: max(devices, 0)] if isinstance(devices, int) else list(devices)
    if not chosen or (isinstance(devices, int) and len(chosen) < devices):
        raise ValueError(
            f"devices is {devices}, but must name 1 to {jax.device_count()} of jax.devices()."
        )
    return chosen


def _identity(job: _Points, coords: dict[str, Numbers]) -> tuple[str, str, str, bool]:
    with without_a_mesh():
        form = Form(unsharded(on_device(job)))
        function, (_, usage) = fingerprint(form), measured(form)
    function += digest(eqx.filter(job.fn, eqx.is_array))
    grid = repr([(name, axis.shape) for name, axis in coords.items()]) + digest(
        list(coords.values())
    )
    return grid, digest(job.key), function, usage.calls_python


def _as_axis(name: str, values: ArrayLike) -> Numbers:
    is_jax = isinstance(values, jax.Array) or is_traced(values)
    axis = jnp.asarray(values) if is_jax else np.asarray(unmasked(values))
    if axis.ndim == 0 or len(axis) == 0 or (not is_jax and axis.dtype.kind not in "biufc"):
        raise ValueError(
            f"grid[{name!r}] must be a list or array of one or more numbers, not {values!r}. "
            "Fix other arguments with functools.partial."
        )
    if not is_jax and axis.dtype.kind in "iu":
        held = jax.dtypes.canonicalize_dtype(axis.dtype)
        if np.any(axis.astype(held) != axis):
            raise ValueError(f"grid[{name!r}] does not fit {held}: pass floats, or turn x64 on.")
    return axis


class _Points(Job):
    fn: Callable[..., PyTree]
    names: tuple[str, ...] = eqx.field(static=True)
    axes: tuple[Numbers, ...]
    key: PRNGKeyArray | None
    repeats: int

    def one(self, index: Int[Array, ""]) -> tuple[PyTree, Int[Array, ""]]:
        point, repeat = jnp.divmod(index, self.repeats)
        arguments, rest = {}, point
        for name, axis in reversed(list(zip(self.names, self.axes, strict=True))):
            rest, position = jnp.divmod(rest, len(axis))
            arguments[name] = jnp.asarray(axis)[position]
        if self.key is not None:
            arguments["key"] = fold_in(fold_in(self.key, point), repeat)
        return _evaluate(self.fn, arguments)


@eqx.filter_jit  # so that sizing the chunks and compiling them share one trace of `fn`
def _evaluate(fn: Callable[..., PyTree], arguments: dict[str, Array]) -> tuple[PyTree, Array]:
    with advice_on_tracing("A swept function must be written in JAX: " + IN_JAX):
        values = jax.tree.map(jnp.asarray, fn(**arguments))
    parts = jax.tree.leaves(values, is_leaf=lambda node: isinstance(node, Result))
    status = status_where(all_finite([part for part in parts if not isinstance(part, Result)]))
    for part in parts:
        if isinstance(part, Result):
            status = jnp.maximum(status, part.status.max())
    return values, status
