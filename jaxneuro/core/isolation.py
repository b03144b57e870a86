"""Keeping a failed run out of the gradient that it shares with the others.

Masking a diverged run from the loss is not enough: its zero cotangent still meets an infinite
Jacobian, and 0 · inf is NaN. So the mask is applied on the way in as well.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PyTree

from jaxneuro.core.arrays import widen, x64_enabled
from jaxneuro.core.control_flow import varying, varying_axes
from jaxneuro.core.numerics import argmin
from jaxneuro.core.result import Result
from jaxneuro.core.rules import PartialJVP, with_derivative
from jaxneuro.core.tracing import hoist


def isolated[Outcome: Result](
    compute: Callable[..., Outcome], *arguments: PyTree, prefer_forward: bool = False
) -> Outcome:
    """Return `compute(*arguments)`, with every derivative zero if it failed.

    With `prefer_forward`, a derivative by a few numbers is taken in forward mode even under
    `grad`. That stores no steps, and it stays in float64, whereas JAX runs a backward pass after
    the precision context has closed and then cannot transpose float64 indexing.
    """
    return isolated_batch(lambda _: compute(*arguments), None, prefer_forward)


def isolated_batch[Outcome: Result](
    compute: Callable[[PyTree], Outcome],
    runs: Int[Array, " runs"] | None,
    prefer_forward: bool = False,
) -> Outcome:
    """Return `compute(runs)`, with zero derivatives for each run that failed."""
    (closed, captured), x64 = hoist(compute, runs), x64_enabled()
    if runs is not None and not (axes := varying_axes(captured)) <= varying_axes(runs):
        return isolated_batch(compute, varying(runs, axes))  # devices differ in which runs fail

    def derivative(primals: tuple, tangents: tuple) -> tuple[PyTree, PyTree]:
        runs, *values = primals
        with jax.enable_x64(x64):  # JAX may call this rule after the caller's context has closed
            outcome = guarded(*primals)
            ok = outcome.ok
            # A healthy run stands in for each failed one, so the batch is finite throughout.
            stand_ins = None if runs is None else jnp.where(ok, runs, runs[argmin(~ok)])
            partial = PartialJVP.of(functools.partial(closed, stand_ins), values, tangents[1:])
            partial = partial._replace(
                direction=[_zero_unless(_any(ok, t), t) for t in partial.direction]
            )
            _, changes = (
                partial.jvp_by_jacobian() if prefer_forward and partial.is_few else partial.jvp()
            )
            return outcome, jax.tree.map(lambda t: _zero_unless(ok, t), changes)

    guarded = with_derivative(closed, derivative)
    return guarded(runs, *captured)


def _zero_unless(ok: Array, tangent: Array) -> Array:
    if tangent.dtype == jax.dtypes.float0:
        return tangent
    return jnp.where(widen(ok, tangent), tangent, jnp.zeros_like(tangent))


def _any(ok: Array, tangent: Array) -> Array:
    """Whether any run is `ok` among those that share this tangent, on other devices too."""
    shared = tuple(varying_axes(ok) - varying_axes(tangent))
    return jax.lax.pmax(ok.any(), shared) if shared else ok.any()
