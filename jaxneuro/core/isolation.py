"""Keeping a failed run out of the gradient that it shares with the others.

Masking a diverged run from the loss is not enough: its zero cotangent still meets an infinite
Jacobian, and 0 · inf is NaN. So the mask is applied on the way in as well.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Int

from jaxneuro.core.arrays import widen
from jaxneuro.core.result import Result

Outcome = TypeVar("Outcome", bound=Result)


def isolated(compute: Callable[[], Outcome]) -> Outcome:
    """Return `compute()`, with every derivative zero if it failed."""
    return isolated_batch(lambda _: compute(), None)


def isolated_batch(compute: Callable[[Any], Outcome], runs: Int[Array, " runs"] | None) -> Outcome:
    """Return `compute(runs)`, with zero derivatives for each run that failed."""
    # `custom_jvp` cannot see what a closure holds, so tracing turns all of that into arguments.
    traced, shapes = jax.make_jaxpr(lambda runs: compute(runs), return_shape=True)(runs)
    program, structure = traced.jaxpr, jax.tree.structure(shapes)

    def closed(runs: Any, *captured: Array) -> Outcome:
        outputs = jax.core.eval_jaxpr(program, captured, *jax.tree.leaves(runs))
        return jax.tree.unflatten(structure, outputs)

    x64 = jax.config.jax_enable_x64  # type: ignore[attr-defined]
    guarded = jax.custom_jvp(closed)

    def derivative(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Any, Any]:
        runs, *values = primals
        moving = [i for i, t in enumerate(tangents[1:]) if not isinstance(t, SymbolicZero)]

        def of_moving(*moved: Array) -> Outcome:
            replaced = dict(zip(moving, moved, strict=True))
            return closed(stand_ins, *(replaced.get(i, value) for i, value in enumerate(values)))

        # JAX may call this rule after the caller's precision context has closed.
        with jax.enable_x64(x64):
            outcome = guarded(*primals)
            ok = outcome.ok
            # A healthy run stands in for each failed one, so the batch is finite throughout.
            stand_ins = None if runs is None else jnp.where(ok, runs, runs[ok.argmax()])
            _, changes = jax.jvp(
                of_moving,
                [values[i] for i in moving],
                [_zero_unless(ok.any(), tangents[1 + i]) for i in moving],
            )
            return outcome, jax.tree.map(lambda t: _zero_unless(ok, t), changes)

    guarded.defjvp(derivative, symbolic_zeros=True)
    return guarded(runs, *traced.consts)


def _zero_unless(ok: Array, tangent: Array) -> Array:
    if tangent.dtype == jax.dtypes.float0:
        return tangent
    return jnp.where(widen(ok, tangent), tangent, jnp.zeros_like(tangent))
