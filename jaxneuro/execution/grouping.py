"""A `vmap` that takes its batch a few at a time."""

import math

import jax
import numpy as np
from jax import lax
from jaxtyping import Array, PyTree

from jaxneuro.core.control_flow import each
from jaxneuro.core.rules import Function, PartialJVP, with_batching, with_derivative


def in_groups(fn: Function, most: int) -> Function:
    """`fn`, which `vmap` takes a few at a time, so that its chunks still fit the cache."""

    def batch(in_axes: list[int | None], *arrays: Array) -> PyTree:
        size = next(len(x) for x, axis in zip(arrays, in_axes, strict=True) if axis == 0)
        batched = _looped(fn, in_axes, size, most) if size > most else jax.vmap(fn, tuple(in_axes))
        return in_groups(batched, max(most // max(size, 1), 1))(*arrays)

    return with_derivative(with_batching(fn, batch), lambda *pair: PartialJVP.of(fn, *pair).jvp())


def _looped(fn: Function, in_axes: list[int | None], size: int, most: int) -> Function:
    rounds = math.ceil(size / most)
    groups = np.resize(np.arange(size, dtype=np.int32), (rounds, math.ceil(size / rounds)))

    def looped(*arrays: Array) -> PyTree:
        def one(index: Array) -> PyTree:
            pairs = zip(arrays, in_axes, strict=True)
            return fn(*(x if axis is None else x[index] for x, axis in pairs))

        outputs = lax.map(lambda group: each(one, group), groups)
        return jax.tree.map(lambda x: x.reshape(groups.size, *x.shape[2:])[:size], outputs)

    return looped
