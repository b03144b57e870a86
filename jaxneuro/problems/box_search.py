"""Finishing a point in a box with projected L-BFGS."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float
lazy import optax

from jaxneuro.core.arrays import select
from jaxneuro.core.driver import run_steps
from jaxneuro.core.system import System
from jaxneuro.problems.problem import Polished
lazy from jaxneuro.problems.box import Box

_LBFGS = optax.scale_by_lbfgs(memory_size=10)


def descend(problem: Box, x: Float[Array, " dim"], steps: int) -> Polished:
    """A step is one evaluation of the value and the gradient."""
    x = lax.stop_gradient(x)
    worst, one = jnp.asarray(jnp.inf, x.dtype), jnp.ones((), x.dtype)
    start = _Descent(x, worst, jnp.zeros_like(x), one, _LBFGS.init(x))
    run = run_steps(_LineSearch(problem), start, steps)
    return Polished(run.state.x, run.state.value, run.steps)


class _Descent(NamedTuple):
    x: Array
    value: Float[Array, ""]
    direction: Array
    stride: Float[Array, ""]
    memory: optax.OptState


class _LineSearch(System):
    """Tries a point; goes on from it if it is lower, and else shortens the stride."""

    problem: "Box"

    def step(self, state: _Descent) -> _Descent:
        lower, upper = self.problem.lower, self.problem.upper
        x = lax.stop_gradient(jnp.clip(state.x - state.stride * state.direction, lower, upper))
        value, slope = jax.value_and_grad(self.problem.value)(x)
        blocked = ((x <= lower) & (slope > 0)) | ((x >= upper) & (slope < 0))
        slope = lax.stop_gradient(jnp.where(blocked | ~jnp.isfinite(slope), 0, slope))
        with jax.numpy_dtype_promotion("standard"):  # optax mixes its counts with reals
            direction, memory = _LBFGS.update(slope, state.memory, x)
        direction = jnp.nan_to_num(jnp.where(blocked, 0, direction))  # type: ignore[arg-type]
        # Where the curvature is negative, L-BFGS points uphill.
        direction = jnp.where(jnp.sum(direction * slope) < 0, -direction, direction)
        onward = _Descent(x, value, direction, jnp.ones_like(state.stride), memory)
        return select(value < state.value, onward, state._replace(stride=state.stride / 4))

    def done(self, state: _Descent) -> Bool[Array, ""]:
        return state.stride < 1e-12

    def diverged(self, state: _Descent) -> Bool[Array, ""]:
        return jnp.asarray(False)
