"""The Bayesian evidence of a linear model with a Gaussian prior, and its derivative."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, Float

from jaxneuro.core.numerics import matmul

_LARGEST_WHOLE = 320  # rows of a triangle that is inverted in one piece


class Solved(NamedTuple):
    """`matrix · solution = right`, and `rootᵀ root` is the matrix's inverse."""

    solution: Float[Array, "size outputs"]
    root: Float[Array, "size size"]


def solved(matrix: Array, right: Array) -> Solved:
    """Solve a positive definite system."""
    factor = lax.linalg.cholesky(matrix, symmetrize_input=False)
    return Solved(cho_solve((factor, True), right), _inverted(factor))


def minus_log_evidence(
    matrix: Array, right: Array, misfit: Callable[[Array], Array], rows: Array | int
) -> tuple[Float[Array, ""], tuple[Array, Array]]:
    """-2 × the log evidence for one output, less a constant; then the solution and the inverse.

    That is `rows · log(misfit) + log det(matrix)`, with each output's variance at its best.
    `misfit(solution)` is stationary at the solution, so no derivative has to pass through the
    solve, and that of the determinant is a product with the inverse.
    """
    fixed = lax.stop_gradient(matrix)
    solution, root = solved(fixed, lax.stop_gradient(right))
    inverse = matmul(root.T, root)
    volume = -2 * jnp.log(jnp.diagonal(root)).sum() + jnp.vdot(inverse, matrix - fixed)
    return rows * jnp.log(misfit(solution) + 1e-200).mean() + volume, (solution, inverse)


def of_covariance(covariance: Array, t: Array, rows: Array | int) -> tuple[Array, tuple]:
    """`minus_log_evidence` of targets with this covariance, up to its scale."""
    change = covariance - lax.stop_gradient(covariance)

    def misfit(weights: Array) -> Array:
        return jnp.sum(weights * (t - matmul(change, weights)), axis=0)

    return minus_log_evidence(covariance, t, misfit, rows)


def of_features(phi: Array, t: Array, ridge: Array) -> tuple[Array, tuple]:
    """The same for the covariance `1 + phi phiᵀ / ridge`, by way of the weights on `phi`."""
    gram = matmul(phi.T, phi)
    ridge += 1e-15 * lax.stop_gradient(jnp.trace(gram))

    def misfit(weights: Array) -> Array:
        return jnp.sum((t - matmul(phi, weights)) ** 2) + ridge * jnp.sum(weights**2)

    matrix = gram + ridge * jnp.eye(len(gram), dtype=gram.dtype)
    loss, found = minus_log_evidence(matrix, matmul(phi.T, t), misfit, len(t))
    return loss - len(gram) * jnp.log(ridge), found


def _inverted(factor: Array) -> Array:
    """A lower triangle's inverse, by halves: matrix products are quicker than its solves."""
    if len(factor) <= _LARGEST_WHOLE:
        return solve_triangular(factor, jnp.eye(len(factor), dtype=factor.dtype), lower=True)
    half = len(factor) // 2
    first, second = _inverted(factor[:half, :half]), _inverted(factor[half:, half:])
    corner = -matmul(second, matmul(factor[half:, :half], first))
    return jnp.block([[first, jnp.zeros_like(corner.T)], [corner, second]])
