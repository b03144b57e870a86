"""The exact minimum of a small quadratic problem, by trying every solution."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxneuro.core.arrays import cast
from jaxneuro.core.numerics import argmin, matmul
lazy from jaxneuro.problems.constraints import Rows
lazy from jaxneuro.problems.quadratic import Quadratic

MOST_BITS = 22
"""Up to here, enumeration takes about as long as the default search."""

_TAILS_AT_ONCE = 32


@jax.jit
def lowest_bits(problem: "Quadratic", rows: "Rows | None" = None) -> Int[Array, " n"]:
    """Each setting of the first half of the bits meets each of the second in a matrix product."""
    problem, n = cast(lax.stop_gradient(problem), problem.dtype), problem.neurons[0]
    first = max(n // 2, min(n, 8))
    heads, tails = (_settings(n, *part, problem.dtype) for part in [(0, first), (first, n)])
    alone, fields = problem.energy(heads) - problem.offset, problem.couple(heads)

    def energies(tail: Float[Array, " n"]) -> Float[Array, " heads"]:
        if rows is None:
            return alone - matmul(tail, fields)
        own = cast(lax.stop_gradient(rows), problem.dtype)
        loads = matmul(own.matrix, heads) + matmul(own.matrix, tail)[:, None]
        return jnp.where(own.excess(loads).any(axis=0), jnp.inf, alone - matmul(tail, fields))

    lowest = lax.map(lambda tail: energies(tail).min(), tails.T, batch_size=_TAILS_AT_ONCE)
    tail = tails[:, argmin(lowest + problem.energy(tails))]
    return (heads[:, argmin(energies(tail))] + tail).astype(jnp.int32)


def _settings(n: int, start: int, stop: int, dtype: jnp.dtype) -> Float[Array, "n settings"]:
    """Every setting of the bits from `start` to `stop`, with the others off."""
    numbers = jnp.arange(2 ** (stop - start), dtype=jnp.int32) << start
    return (numbers[None] >> jnp.arange(n, dtype=jnp.int32)[:, None] & 1).astype(dtype)
