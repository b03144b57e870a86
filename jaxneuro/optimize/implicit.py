"""The derivative of a minimum's position, by the implicit function theorem."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import cast, x64_enabled
from jaxneuro.core.numerics import matmul
from jaxneuro.core.rules import PartialJVP, with_derivative
from jaxneuro.core.tracing import hoist
from jaxneuro.problems import Box
from jaxneuro.problems.unfolding import Objective

_NEAR = 1e-2  # to a bound, in the search's own scale
_DRAWS = 32


def with_implicit_derivative(
    objective: Objective, box: Box, x: Array, value: Array, key: PRNGKeyArray
) -> tuple[Array, Array]:
    """The same answer, moving with the problem's numbers as a true minimum would."""
    x, value = lax.stop_gradient((x, value))
    lower, upper = cast((box.lower, box.upper), x.dtype)
    scale = jnp.asarray(box.home.scale, x.dtype) if box.home else (upper - lower) / 10

    def measures(x: Array) -> tuple:
        if objective.box.takes_key:
            value = jax.vmap(objective.at, (None, 0))(x, jax.random.split(key, _DRAWS)).mean()
        else:
            value = objective.at(x)
        return value, objective.limited(x), (lower, upper, scale, objective.is_whole(x))

    (closed, captured), x64 = hoist(measures, x), x64_enabled()

    def derivative(primals: tuple, tangents: tuple) -> tuple[PyTree, PyTree]:
        def moved(x: Array, value: Array, *captured: Array) -> tuple[Array, Array]:
            step = _newton_step(lambda x: closed(x, *captured), x)
            x += step - lax.stop_gradient(step)
            return x, closed(x, *captured)[0]

        with jax.enable_x64(x64):
            return primals[:2], PartialJVP.of(moved, primals, tangents).jvp()[1]

    return with_derivative(lambda x, value, *_: (x, value), derivative)(x, value, *captured)


def _newton_step(measures: Callable[[Array], tuple], x: Array) -> Array:
    """Towards the point where the conditions of Karush, Kuhn and Tucker hold.

    Only their residual carries a derivative, so that of the step is the answer's.
    """
    _, (levels, low, high), (lower, upper, scale, is_whole) = measures(x)
    scale = lax.stop_gradient(jnp.where(scale > 0, scale, 1))
    normals = lax.stop_gradient(jax.jacfwd(lambda x: measures(x)[1][0])(x) * scale[None])
    sizes = jnp.linalg.norm(normals, axis=1) + 1e-30
    limit = jnp.where(levels - low < high - levels, low, high)
    wall = jnp.where(x - lower < upper - x, lower, upper)
    binds, is_near = (
        jnp.abs(levels - limit) < 0.1 * _NEAR * sizes,
        jnp.abs(x - wall) < _NEAR * scale,
    )
    normals = jnp.where(binds[:, None], normals / sizes[:, None], 0)

    def lagrangian(multipliers: Array, x: Array) -> Array:
        value, (levels, _, _), _ = measures(x)
        return value + jnp.sum(multipliers * levels / sizes)

    slope = lax.stop_gradient(jax.grad(lambda x: measures(x)[0])(x) * scale)
    inside = jnp.where((is_near | is_whole)[None], 0, normals)
    multipliers = -matmul(slope, jnp.linalg.pinv(inside, rtol=1e-5)) if len(levels) else levels
    gradient = jax.grad(functools.partial(lagrangian, jnp.where(binds, multipliers, 0)))
    slope = gradient(x) * scale
    curvature = lax.stop_gradient(jax.jacfwd(gradient)(x) * jnp.outer(scale, scale))
    # A wall holds a coordinate whose own Newton step would pass it.
    outward = jnp.where(wall == lower, slope, -slope)
    passes = outward * scale > jnp.abs((x - wall) * jnp.diagonal(curvature))
    at_a_wall = (is_near & passes) | (lower == upper)
    held = at_a_wall | is_whole
    unit = jnp.abs(curvature).max() + jnp.abs(multipliers).sum() + 1e-30
    free = jnp.hstack([curvature / unit, normals.T])
    matrix = jnp.vstack(
        [
            jnp.where(held[:, None], jnp.eye(len(free), free.shape[1], dtype=x.dtype), free),
            jnp.hstack([normals, jnp.diag(~binds).astype(x.dtype)]),
        ]
    )
    off = jnp.where(is_whole, 0, jnp.where(at_a_wall, (x - wall) / scale, slope / unit))
    residual = jnp.concatenate([off, jnp.where(binds, (levels - limit) / sizes, 0)])
    # Balanced first, so that only a truly flat direction counts as one.
    balance = jnp.abs(matrix).max(axis=1) ** -0.5
    balance = jnp.where(jnp.isfinite(balance), balance, 1)
    inverse = jnp.linalg.pinv(jnp.outer(balance, balance) * matrix, rtol=4 * jnp.finfo(x.dtype).eps)
    return -scale * (balance * matmul(inverse, balance * residual))[: len(x)]
