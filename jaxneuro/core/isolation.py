"""Keeping a failed run out of the gradient that it shares with the others.

Masking a diverged run from the loss is not enough: its zero cotangent still meets an infinite
Jacobian, and 0 · inf is NaN. So the mask is applied on the way in as well.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Int

from jaxneuro.core.arrays import widen, x64_enabled
from jaxneuro.core.numerics import argmin
from jaxneuro.core.result import Result
from jaxneuro.core.tracing import hoist

Outcome = TypeVar("Outcome", bound=Result)

FEW_INPUTS = 24


def isolated(
    compute: Callable[..., Outcome], *arguments: Any, prefer_forward: bool = False
) -> Outcome:
    """Return `compute(*arguments)`, with every derivative zero if it failed.

    With `prefer_forward`, a derivative by a few numbers is taken in forward mode even under
    `grad`. That stores no steps, and it stays in float64, whereas JAX runs a backward pass after
    the precision context has closed and then cannot transpose float64 indexing.
    """
    return isolated_batch(lambda _: compute(*arguments), None, prefer_forward)


def isolated_batch(
    compute: Callable[[Any], Outcome],
    runs: Int[Array, " runs"] | None,
    prefer_forward: bool = False,
) -> Outcome:
    """Return `compute(runs)`, with zero derivatives for each run that failed."""
    (closed, captured), x64 = hoist(compute, runs), x64_enabled()

    def derivative(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Any, Any]:
        runs, *values = primals
        moving = [i for i, t in enumerate(tangents[1:]) if not isinstance(t, SymbolicZero)]
        point = [values[i] for i in moving]

        def of_moving(*moved: Array) -> Outcome:
            replaced = dict(zip(moving, moved, strict=True))
            return closed(stand_ins, *(replaced.get(i, value) for i, value in enumerate(values)))

        with jax.enable_x64(x64):  # JAX may call this rule after the caller's context has closed
            outcome = guarded(*primals)
            ok = outcome.ok
            # A healthy run stands in for each failed one, so the batch is finite throughout.
            stand_ins = None if runs is None else jnp.where(ok, runs, runs[argmin(~ok)])
            direction = [_zero_unless(ok.any(), tangents[1 + i]) for i in moving]
            if prefer_forward and sum(map(jnp.size, point)) <= FEW_INPUTS:
                changes = _through_jacobian(of_moving, point, direction)
            else:
                changes = jax.jvp(of_moving, point, direction)[1]
            return outcome, jax.tree.map(lambda t: _zero_unless(ok, t), changes)

    guarded = jax.custom_jvp(closed)
    guarded.defjvp(derivative, symbolic_zeros=True)
    return guarded(runs, *captured)


def _through_jacobian(fn: Callable[..., Any], point: list[Array], direction: list[Array]) -> Any:
    weights, unravel = ravel_pytree(direction)
    basis = jnp.eye(len(weights), dtype=weights.dtype)
    columns = jax.vmap(lambda axis: jax.jvp(fn, point, unravel(axis))[1])(basis)

    def combine(column: Array) -> Array:
        if column.dtype == jax.dtypes.float0:
            return column[0]
        return jnp.sum(column * widen(weights, column), axis=0).astype(column.dtype)

    return jax.tree.map(combine, columns)


def _zero_unless(ok: Array, tangent: Array) -> Array:
    if tangent.dtype == jax.dtypes.float0:
        return tangent
    return jnp.where(widen(ok, tangent), tangent, jnp.zeros_like(tangent))
