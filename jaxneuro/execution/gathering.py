"""Gathering a job's items in host memory, and in a checkpoint."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree
from tqdm import tqdm

from jaxneuro.core.arrays import to_host
from jaxneuro.execution.checkpoint import Checkpoint

_FEWEST_CHECKED, _SHARE_CHECKED = 8, 0.05  # of the stretches in a checkpoint that is in doubt


class Gathered:
    """Every item computed so far."""

    def __init__(self, item: PyTree, count: int, checkpoint: Checkpoint | None, bar: tqdm) -> None:
        self._likes, self._structure = jax.tree.flatten(item)
        self._wholes = [_aligned_empty((count, *like.shape), like.dtype) for like in self._likes]
        self._known, self._checkpoint, self._bar = np.zeros(count, bool), checkpoint, bar
        if checkpoint:
            for first, pieces in checkpoint.read(len(self._wholes)):
                if self._fits(first, pieces):
                    self._place(first, pieces)
                elif checkpoint.in_doubt:
                    raise checkpoint.refusal()

    def missing(self, size: int) -> list[int]:
        """The first item of each stretch of this size that is not yet complete."""
        return [i for i in range(0, len(self._known), size) if not self._known[i : i + size].all()]

    def spot_checks(self, size: int) -> list[int]:
        """The first item of some stored stretches, spread over the whole."""
        stored = [i for i in range(0, len(self._known), size) if self._known[i : i + size].any()]
        count = min(max(_FEWEST_CHECKED, int(_SHARE_CHECKED * len(stored))), len(stored))
        return [stored[i] for i in np.linspace(0, len(stored) - 1, count).round().astype(int)]

    def confirm(self, first: int, part: PyTree) -> None:
        """Refuse the checkpoint unless it holds these items, to rounding."""
        assert self._checkpoint
        for whole, piece in zip(self._wholes, self._pieces(first, part), strict=True):
            known = np.flatnonzero(self._known[first : first + len(piece)])
            if not _agree(whole[first + known], piece[known]):
                raise self._checkpoint.refusal()

    def add(self, first: int, part: PyTree) -> None:
        """Keep the items from `first` on."""
        pieces = self._pieces(first, part)
        if self._checkpoint:
            self._checkpoint.write(first, pieces)
        self._place(first, pieces)

    def laid_out(self, axes: tuple[int, ...]) -> PyTree:
        """The items as JAX arrays, along these leading axes."""
        shaped = [whole.reshape(axes + whole.shape[1:]) for whole in self._wholes]
        return jax.tree.unflatten(
            self._structure, map(_to_device, shaped, self._likes, strict=True)
        )

    def _pieces(self, first: int, part: PyTree) -> list[np.ndarray]:
        return [to_host(leaf)[: len(self._known) - first] for leaf in jax.tree.leaves(part)]

    def _fits(self, first: int, pieces: list[np.ndarray]) -> bool:
        rows = slice(first, first + len(pieces[0]))
        return all(
            piece.shape == whole[rows].shape
            and piece.dtype.str == whole.dtype.str.replace("<V", "|V")
            for whole, piece in zip(self._wholes, pieces, strict=True)
        )

    def _place(self, first: int, pieces: list[np.ndarray]) -> None:
        rows = slice(first, first + len(pieces[0]))
        for whole, piece in zip(self._wholes, pieces, strict=True):
            whole[rows] = piece.view(whole.dtype)  # a file does not know bfloat16
        self._bar.update(int(np.count_nonzero(~self._known[rows])))
        self._known[rows] = True


def _agree(stored: np.ndarray, fresh: np.ndarray) -> bool:
    if fresh.dtype.kind not in "fc":
        return stored.tobytes() == fresh.tobytes()
    rounding = 100 * np.finfo(fresh.dtype).eps
    size = np.abs(fresh[np.isfinite(fresh)]).max(initial=0)
    return np.allclose(stored, fresh, rtol=0, atol=rounding * size, equal_nan=True)


def _aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Memory on a 64-byte boundary, which JAX adopts on the CPU without a copy."""
    if jnp.issubdtype(dtype, jax.dtypes.prng_key):
        data = jax.eval_shape(jax.random.key_data, jax.ShapeDtypeStruct(shape, dtype))
        shape, dtype = data.shape, data.dtype
    size = math.prod(shape) * dtype.itemsize
    raw = np.empty(size + 64, np.uint8)
    offset = -raw.ctypes.data % 64
    return raw[offset : offset + size].view(dtype).reshape(shape)


def _to_device(array: np.ndarray, like: jax.ShapeDtypeStruct) -> Array:
    if jnp.issubdtype(like.dtype, jax.dtypes.prng_key):
        return jax.random.wrap_key_data(jnp.asarray(array), dtype=like.dtype)
    with jax.enable_x64(True):  # keep the dtype that the job chose
        return jax.device_put(array, may_alias=True)
