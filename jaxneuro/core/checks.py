"""Refusing bad arguments at once. Traced values cannot be seen, so they pass."""

import annotationlib
import functools
import inspect
import operator
from collections.abc import Callable, Collection, Mapping

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PyTree

from jaxneuro.core.arrays import is_traced
from jaxneuro.core.machine import usable_memory

LARGEST_COUNT = 2**31 - 1


def parameters_of(fn: Callable) -> Mapping[str, inspect.Parameter]:
    """Those of a user's function, whose annotations may name what only a type checker knows."""
    if isinstance(fn, eqx.Partial):  # as a method under `eqx.filter_jit` is; it shows none
        fn = functools.partial(fn.func, *fn.args, **fn.keywords)
    return inspect.signature(fn, annotation_format=annotationlib.Format.STRING).parameters


def require_count(name: str, value: PyTree, minimum: int = 0) -> int:
    """Return `value` as a Python int. Whole floats such as `1e6` are welcome."""
    if is_traced(value):
        raise ValueError(
            f"{name} sets the size of the computation, so it cannot be traced: "
            "make it a static argument under jit, and loop over it in place of a sweep."
        )
    try:
        count = int(value) if isinstance(value, float) and value.is_integer() else value
        count = operator.index(count)
    except TypeError:
        raise ValueError(f"{name} must be a whole number, not {value!r}.") from None
    if not minimum <= count <= LARGEST_COUNT:
        raise ValueError(f"{name} must be between {minimum} and {LARGEST_COUNT:,}, not {count}.")
    return count


def require_key(key: object, optional: bool = False) -> None:
    """Refuse a seed, or anything else, in place of a random key."""
    if not isinstance(key, jax.Array | np.ndarray) and not (optional and key is None):
        raise ValueError(f"key must be a JAX key such as jax.random.key(0), not {key!r}.")


def require_finite(name: str, value: PyTree, remedy: str = "replace or drop it") -> None:
    """Refuse NaN and infinity, naming the first entry at fault."""
    if is_traced(value):
        return
    array = np.asarray(value)
    bad = ~np.isfinite(array)
    if bad.any():
        where = np.unravel_index(bad.argmax(), bad.shape)
        index = f"[{', '.join(map(str, where))}]" if where else ""
        raise ValueError(f"{name}{index} is {array[where]}, but must be finite: {remedy}.")


def require_positive(name: str, value: PyTree) -> None:
    """Refuse zero, negative numbers and NaN. `None` passes."""
    if value is not None and not is_traced(value) and not np.all(np.asarray(value) > 0):
        raise ValueError(f"{name} must be above 0, not {value}.")


def require_scalars(**values: PyTree) -> None:
    """Refuse an array, or a number that is not finite, where one number is meant."""
    for name, value in values.items():
        if value is None:
            continue
        if np.ndim(value) != 0:
            raise ValueError(
                f"{name} must be one number, not an array of shape {np.shape(value)}: "
                "use jaxneuro.sweep or jax.vmap to try many values."
            )
        require_finite(name, value, "pass a real number")


def require_choice(name: str, value: PyTree, choices: Collection) -> None:
    """Refuse a mode that does not exist, listing those that do."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def require_memory(what: str, size: int, remedy: str) -> None:
    """Refuse an array over half of the memory: building it takes a working copy too."""
    if size < 2**28:
        return
    stats = jax.local_devices()[0].memory_stats() or {}
    limit = stats.get("bytes_limit", usable_memory()) // 2
    if size > limit:
        raise ValueError(
            f"{what} would take {size / 1e9:,.1f} GB, over the limit of {limit / 1e9:,.1f} GB "
            f"(half of the memory): {remedy}."
        )
