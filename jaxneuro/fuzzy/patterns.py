"""Checking patterns, and cutting pictures into them."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxneuro.core.arrays import ArrayLike, as_real, is_traced
from jaxneuro.core.checks import require_count


def to_patterns(image: ArrayLike, size: int = 128) -> Float[Array, "patterns size"]:
    """Cut a picture, row by row, into patterns of `size` values; the last is padded if need be.

    Args:
        image: Values in [0, 1], of any shape.
        size: Values to a pattern.

    Returns:
        The patterns, one to a row.

    Example:
        >>> jn.fuzzy.to_patterns(np.zeros((4, 5)), 8).shape
        (3, 8)
    """
    flat = jnp.ravel(memberships("image", image))
    size = require_count("size", size, 1)
    return jnp.pad(flat, (0, -len(flat) % size), mode="edge").reshape(-1, size)


def from_patterns(patterns: ArrayLike, shape: tuple[int, ...]) -> Array:
    """Put a picture of this shape back together.

    Args:
        patterns: As from `to_patterns`.
        shape: The picture's.

    Returns:
        The picture.

    Example:
        >>> jn.fuzzy.from_patterns(np.zeros((3, 8)), (4, 5)).shape
        (4, 5)
    """
    patterns = jnp.asarray(as_real(patterns))
    if not 0 <= patterns.size - math.prod(shape) < patterns.shape[-1]:
        raise ValueError(
            f"Patterns of shape {patterns.shape} were not cut from a picture of {shape}."
        )
    return patterns.ravel()[: math.prod(shape)].reshape(shape)


def memberships(name: str, values: ArrayLike) -> Array:
    """`values` as a real array, refused unless they lie in [0, 1]."""
    values = as_real(values)
    if not is_traced(values) and values.size:
        low, high = np.asarray(values).min(), np.asarray(values).max()
        if not (low >= -1e-6 and high <= 1 + 1e-6):  # an output fed back may carry rounding
            raise ValueError(
                f"{name} must lie in [0, 1], but runs from {low:g} to {high:g}: "
                "scale it, as in image / 255."
            )
    return values


def confined(x: Array, low: float = 0, high: float = 1) -> Array:
    """A trained number, clipped. It keeps its derivative, so that it can come back."""
    if not is_traced(x):
        return x.clip(low, high)
    fixed = jax.lax.stop_gradient(x)
    return jnp.clip(fixed, low, high) + (x - fixed)


def as_stack(patterns: ArrayLike) -> tuple[Array, tuple[int, ...]]:
    """Patterns as rows, and the shape of each. A single vector is one pattern."""
    patterns = memberships("patterns", patterns)
    if patterns.ndim == 0 or patterns.size == 0:
        raise ValueError(
            f"patterns must hold one or more patterns, not have shape {patterns.shape}."
        )
    shape = patterns.shape[1:] or patterns.shape
    return patterns.reshape(-1, math.prod(shape)), shape


def as_rows(name: str, x: ArrayLike, shape: tuple[int, ...]) -> tuple[Array, tuple[int, ...]]:
    """One input or a batch, as rows, and the shape to give the outputs."""
    x = memberships(name, x)
    if x.shape[-len(shape) :] != shape:
        raise ValueError(
            f"{name} has shape {x.shape}, but must end in the patterns' shape, {shape}."
        )
    return x.reshape(-1, math.prod(shape)), x.shape
