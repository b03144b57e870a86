"""Computing in float64 whatever the caller's x64 flag, without setting it."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool

from jaxneuro.core.arrays import cast, float_dtype, is_real, is_traced, on_device, x64_enabled
from jaxneuro.core.guards import guarded, unguarded
from jaxneuro.core.late import kept_in_float64
from jaxneuro.core.result import Status
from jaxneuro.core.tracing import is_plain_call

Outcome = TypeVar("Outcome")

_VISIBLE = 1e-3  # share of a range
_MOST_MERGED = 0.05
_NOISE = 1e-14  # float64's own rounding, with room to spare


def in_precision(
    dtype: DTypeLike,
    like: Any,
    compute: Callable[..., Outcome],
    *arguments: Any,
    telling: Callable[[Outcome], Any] | None = None,
) -> Outcome:
    """`compute(*arguments)` in `dtype`, returned in the dtype that the caller has for `like`.

    If float32 would blur the rows that `telling` picks from the outcome, a plain call returns
    float64 in NumPy.
    """
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}.")
    returned, arguments = float_dtype(like), guarded(arguments)
    forced = np.dtype(dtype) == np.float64 and not x64_enabled()

    def precise() -> Outcome:
        return narrowed(unguarded(compute(*cast(arguments, dtype))), returned)

    with jax.enable_x64(np.float64 in (np.dtype(dtype), returned)):
        if not is_plain_call() and forced:
            return kept_in_float64(precise, exempt=like.size * is_traced(like))
        if not (forced and telling):
            return precise()
        outcome = compute(*cast(arguments, dtype))
        blurred = blurred_by_float32(np.asarray(telling(outcome)))
        return with_all_digits(outcome) if blurred else narrowed(outcome, returned)


def narrowed(tree: Outcome, dtype: DTypeLike) -> Outcome:
    """Give real and complex leaves this precision, and integers 32 bits."""

    def convert(leaf: Any) -> Any:
        if eqx.is_array(leaf) and jnp.issubdtype(leaf.dtype, jnp.complexfloating):
            return jnp.asarray(leaf, np.promote_types(dtype, np.complex64))
        if eqx.is_array(leaf) and leaf.dtype == np.int64:
            return jnp.asarray(leaf, jnp.int32)
        return leaf

    return jax.tree.map(convert, cast(tree, dtype))


def exactly(needed: bool, compute: Any, *arguments: Any) -> Any:
    """`compute(*arguments)`, in float64 if `needed`, and handed back with all its digits."""
    if not needed:
        return compute(*on_device(arguments))
    x64, arguments = x64_enabled(), guarded(arguments)

    def precise() -> Any:
        return unguarded(compute(*cast(arguments, jnp.float64)))

    with jax.enable_x64(True):
        result = precise() if x64 or is_plain_call() else kept_in_float64(precise)
    return result if x64 or is_traced(result) else with_all_digits(result)


def stored_finely(
    dtype: DTypeLike, like: Any, compute: Callable[..., Outcome], *arguments: Any
) -> Outcome:
    """`in_precision` of `compute(stored, *arguments)`, which records in the dtype `stored`.

    A plain call whose record float32 has blurred, as `IMPRECISE` tells, is made again in float64.
    """
    stored = float_dtype(like)
    outcome: Any = in_precision(dtype, like, functools.partial(compute, stored), *arguments)
    checked = stored != np.dtype(dtype) and is_plain_call()
    if checked and np.any(np.asarray(outcome.status) == Status.IMPRECISE):
        return exactly(True, functools.partial(compute, np.dtype(np.float64)), *arguments)
    return outcome


def with_all_digits(tree: Outcome) -> Outcome:
    """Move 64-bit arrays to NumPy: with x64 off, JAX would round them at their next use."""

    def is_wide(leaf: Any) -> bool:
        return is_real(leaf) or (eqx.is_array(leaf) and leaf.dtype in (np.int64, np.complex128))

    return jax.tree.map(lambda x: np.asarray(x) if is_wide(x) else x, tree)


def is_flat_in_float32(low: Array, high: Array) -> Bool[Array, "..."]:
    """Whether float32 would round values between these by a visible share of their range."""
    return _VISIBLE * (high - low) < np.finfo(np.float32).eps / 4 * jnp.abs(high)


def rounding_to_float32(values: Any) -> np.ndarray:
    """How far float32 would move each of these NumPy values; infinite beyond its range."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.abs(np.asarray(values).astype(np.float32) - values)


def blurred_by_float32(values: Any) -> bool:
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
