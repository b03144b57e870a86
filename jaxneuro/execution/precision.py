"""Computing in float64 whatever the caller's x64 flag, without setting it."""

import functools
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import PyTree

from jaxneuro.core.arrays import Numbers, cast, float_dtype, is_real, is_traced, x64_enabled
from jaxneuro.core.result import Result, Status
from jaxneuro.core.tracing import is_plain_call
from jaxneuro.execution.guards import guarded, unguarded
from jaxneuro.execution.late_rules import with_late_rules
from jaxneuro.execution.meshes import unsharded, without_a_mesh

_SMALL = 2**20  # numbers


def run_in_precision[Outcome](
    compute: Callable[..., Outcome],
    *arguments: PyTree,
    dtype: DTypeLike = jnp.float64,
    like: Numbers | None = None,
    blurred: Callable[[Outcome], bool] | None = None,
) -> Outcome:
    """`compute(*arguments)`, with every real argument in `dtype`.

    Args:
        compute: The work.
        arguments: Its arguments.
        dtype: The precision of the work.
        like: The outcome gets the dtype that the caller has for this array. Without it the
            outcome keeps all its digits: in a plain call with x64 off, as NumPy arrays.
        blurred: Tells a plain call that this outcome needs all its digits after all.
    """
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}.")
    returned = np.dtype(dtype) if like is None else float_dtype(like)
    forced, arguments = np.dtype(dtype) == np.float64 and not x64_enabled(), guarded(arguments)

    def precisely() -> Outcome:
        return unguarded(compute(*_cast(unsharded(arguments), dtype)))

    def handed_back(outcome: Outcome) -> Outcome:
        return outcome if like is None else _narrowed(outcome, returned)

    with jax.enable_x64(np.float64 in (np.dtype(dtype), returned)):
        if is_plain_call():
            with without_a_mesh():
                outcome = precisely()
                if not (forced and (like is None or (blurred and blurred(outcome)))):
                    return handed_back(outcome)
        elif forced:
            outcome = with_late_rules(lambda: handed_back(precisely()))
            if like is not None or is_traced(outcome):
                return outcome
        else:
            return handed_back(precisely())
    return with_all_digits(outcome)


def run_recorded[Recorded: Result](
    compute: Callable[..., Recorded], *arguments: PyTree, dtype: DTypeLike, like: Numbers
) -> Recorded:
    """`run_in_precision` of `compute(stored, *arguments)`, which records in the dtype `stored`.

    A plain call whose record float32 has blurred, as `IMPRECISE` tells, is made again in float64.
    """
    stored = float_dtype(like)
    record = functools.partial(compute, stored)
    outcome = run_in_precision(record, *arguments, dtype=dtype, like=like)
    checked = stored != np.dtype(dtype) and is_plain_call()
    if checked and np.any(np.asarray(outcome.status) == Status.IMPRECISE):
        return run_in_precision(functools.partial(compute, np.dtype(np.float64)), *arguments)
    return outcome


def with_all_digits[Outcome](tree: Outcome) -> Outcome:
    """Move 64-bit arrays to NumPy: with x64 off, JAX would round them at their next use."""

    def is_wide(leaf: PyTree) -> bool:
        return is_real(leaf) or (eqx.is_array(leaf) and leaf.dtype in (np.int64, np.complex128))

    return jax.tree.map(lambda x: np.asarray(x) if is_wide(x) else x, tree)


def _narrowed[Outcome](tree: Outcome, dtype: DTypeLike) -> Outcome:
    """Give real and complex leaves this precision, and integers 32 bits."""

    def convert(leaf: PyTree) -> PyTree:
        if eqx.is_array(leaf) and jnp.issubdtype(leaf.dtype, jnp.complexfloating):
            return jnp.asarray(leaf, np.promote_types(dtype, np.complex64))
        if eqx.is_array(leaf) and leaf.dtype == np.int64:
            return jnp.asarray(leaf, jnp.int32)
        return leaf

    return jax.tree.map(convert, _cast(tree, dtype))


def _cast[Tree](tree: Tree, dtype: DTypeLike) -> Tree:
    """`cast`. A plain call leaves small arrays to NumPy, since JAX compiles for each shape."""

    def in_numpy(leaf: PyTree) -> PyTree:
        if not (isinstance(leaf, jax.Array) and is_real(leaf)) or leaf.dtype == dtype:
            return leaf
        if leaf.size > _SMALL or leaf.committed:
            return leaf
        with np.errstate(over="ignore"):
            return jax.device_put(np.asarray(leaf, dtype))

    return cast(jax.tree.map(in_numpy, tree) if is_plain_call() else tree, dtype)
