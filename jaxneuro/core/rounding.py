"""Telling when float32 would lose an answer."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from jaxneuro.core.arrays import Numbers

_VISIBLE = 1e-3  # share of a range
_MOST_MERGED = 0.05
_NOISE = 1e-14  # float64's own rounding, with room to spare


def is_flat_in_float32(low: Array, high: Array) -> Bool[Array, "..."]:
    """Whether float32 would round values between these by a visible share of their range."""
    return _VISIBLE * (high - low) < float(np.finfo(np.float32).eps) / 4 * jnp.abs(high)


def rounding_to_float32(values: Numbers) -> np.ndarray:
    """How far float32 would move each of these NumPy values; infinite beyond its range."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.abs(np.asarray(values).astype(np.float32) - values)


def blurred_by_float32(values: Numbers) -> bool:
    """Whether float32 would merge these values, or move them by a visible share of their range.

    Each column is judged by itself. The few collisions of a dense random sample do not count.
    """
    if not isinstance(values, np.ndarray) or values.dtype != np.float64 or not values.size:
        return False
    columns = values.reshape(len(values), -1).T
    gaps = np.diff(np.sort(np.nan_to_num(columns, posinf=0, neginf=0)))
    near = (gaps > 0) & (
        _VISIBLE * gaps < rounding_to_float32(columns).max(initial=0, where=np.isfinite(columns))
    )
    for column in columns[near.any(axis=1)]:
        distinct = np.unique(column[np.isfinite(column)])
        if len(distinct) < 2 or np.ptp(distinct) <= _NOISE * np.abs(distinct).max():
            continue
        if rounding_to_float32(distinct).max() > _VISIBLE * np.ptp(distinct):
            return True
        merged = np.diff(distinct.astype(np.float32)) == 0
        merged &= np.diff(distinct) > _NOISE * np.abs(distinct[1:])
        if merged.mean() > _MOST_MERGED:
            return True
    return False
