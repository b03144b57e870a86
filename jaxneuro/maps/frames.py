"""Tangent vectors, each in the parts of an unpacked state."""

import functools
import operator
from collections.abc import Iterable

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from jaxneuro.maps.unpacked import Parts


def generic_frame(dimension: int, count: int, dtype: DTypeLike) -> Float[np.ndarray, "count dim"]:
    """Orthonormal rows. One along an axis could stay in an invariant subspace."""
    gaussian = np.random.default_rng(0).normal(size=(dimension, count))
    return np.linalg.qr(gaussian)[0].T.astype(dtype)


def orthonormalised(
    vectors: list[Parts], spares: list[Parts] | None = None
) -> tuple[list[Parts], list[Array]]:
    """Modified Gram-Schmidt, and the lengths. A vector crushed to nothing becomes its spare."""
    frame: list[Parts] = []
    lengths = []
    for number, vector in enumerate(vectors):
        for unit in frame:
            overlap = dot(unit, vector)
            vector = tuple(v - overlap * u for v, u in zip(vector, unit, strict=True))
        square = dot(vector, vector)
        crushed = square == 0
        length = jnp.sqrt(jnp.where(crushed, 1, square))
        inverse, pairs = 1 / length, zip(vector, (spares or vectors)[number], strict=True)
        frame.append(tuple(jnp.where(crushed, s, v * inverse) for v, s in pairs))
        lengths.append(jnp.where(crushed, 0, length))
    return frame, lengths


def log_abs(x: Array) -> Array:
    """log |x|, with a derivative of 0 where it is -inf."""
    return jnp.where(x == 0, -jnp.inf, jnp.log(jnp.abs(jnp.where(x == 0, 1, x))))


def multiplied(factors: Iterable[Array]) -> Array:
    """Their product."""
    return functools.reduce(operator.mul, factors)


def total(terms: Iterable[Array]) -> Array:
    """Their sum."""
    return functools.reduce(operator.add, terms)


def dot(a: Parts, b: Parts) -> Array:
    """The inner product."""
    return total(jnp.sum(x * y) for x, y in zip(a, b, strict=True))


def determinant(rows: list[Parts]) -> Array:
    """That of a small matrix, by its minors."""
    if len(rows) == 1:
        return rows[0][0]
    minors = ([row[:i] + row[i + 1 :] for row in rows[1:]] for i in range(len(rows)))
    return total((-1) ** i * rows[0][i] * determinant(minor) for i, minor in enumerate(minors))
