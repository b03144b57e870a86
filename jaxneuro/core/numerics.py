"""Elementary functions that are faster, or safer to differentiate, than the obvious ones."""

import functools
import math

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float
from numpy.polynomial import Chebyshev, Polynomial

from jaxneuro.core.arrays import widen
from jaxneuro.core.rules import PartialJVP, with_batching, with_derivative


@functools.cache
def _sine_coefficients(terms: int) -> list:
    """sin(2πq) / q in powers of q², for |q| ≤ ¼: Taylor's series, shortened by Chebyshev's."""
    taylor = [(-1) ** k * math.tau ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(14)]
    chebyshev = Polynomial(taylor).convert(kind=Chebyshev, domain=[0, 1 / 16])
    return chebyshev.truncate(terms).convert(kind=Polynomial).coef.tolist()


@jax.custom_jvp
def cos_turns(turns: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """cos(2π · turns), to rounding. XLA's CPU cosine is a scalar call, many times slower."""
    quarter = 0.25 - jnp.abs(turns - jnp.round(turns))
    square = quarter * quarter
    coefficients = _sine_coefficients(9 if turns.dtype == jnp.float64 else 5)
    return quarter * functools.reduce(lambda total, c: total * square + c, coefficients[::-1])


def sin_turns(turns: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """sin(2π · turns)."""
    return cos_turns(turns - 0.25)


cos_turns.defjvps(lambda tangent, _, turns: -math.tau * sin_turns(turns) * tangent)


def sigmoid(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The logistic function through tanh, which is cheaper than exp and cannot overflow."""
    return 0.5 + 0.5 * jnp.tanh(0.5 * x)


def at_least(x: Array, low: ArrayLike) -> Array:
    """`maximum`, for a bound that is not NaN. XLA's own takes several times as long on a CPU."""
    return jnp.where(x < low, low, x)


def at_most(x: Array, high: ArrayLike) -> Array:
    """`minimum`, likewise."""
    return jnp.where(x > high, high, x)


def clip(x: Array, low: ArrayLike, high: ArrayLike) -> Array:
    """`jnp.clip`, likewise."""
    return at_most(at_least(x, low), high)


def matmul(a: Array, b: Array) -> Array:
    """Contract the last axis of `a` with the first of `b`, in full precision on a GPU too."""
    return jnp.tensordot(a, b, 1, precision=lax.Precision.HIGHEST)


def matrix_by_vector(matrix: Float[Array, "m n"], vector: Float[Array, " n"]) -> Float[Array, " m"]:
    """`matmul`, by plain sums unless it is under `vmap`: on a CPU, up to ten times as fast."""

    def derivative(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
        return product(*primals), PartialJVP.of(matmul, primals, tangents).jvp()[1]

    summed = with_batching(
        lone_product_by_sums, lambda axes, *arrays: jax.vmap(matmul, tuple(axes))(*arrays)
    )
    product = with_derivative(summed, derivative)
    return product(matrix, vector)


@jax.jit
def lone_product_by_sums(
    matrix: Float[Array, "m n"], vector: Float[Array, " n"]
) -> Float[Array, " m"]:
    """One run's `matrix_by_vector`. No batch holds its terms, so a footprint leaves them out."""
    return jnp.sum(matrix * vector[None], axis=1)


def argmin(x: Array, axis: int = 0) -> Array:
    """The first index of the minimum, in int32.

    JAX cannot lower its own `argmin` of float64 once the x64 context has closed.
    """
    x, last = lax.stop_gradient(x), x.shape[axis] - 1
    indices = lax.broadcasted_iota(jnp.int32, x.shape, axis)
    return jnp.where(x == x.min(axis, keepdims=True), indices, last).min(axis)


def safe_sqrt(square: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """A square root whose derivative at 0 is 0, not infinite."""
    zero = square <= 0
    return jnp.where(zero, 0, jnp.sqrt(jnp.where(zero, 1, square)))


def to_float32_digits[Tree](tree: Tree) -> Tree:
    """Round these numbers as float32 would, keeping their type. XLA may drop a pair of casts."""
    return jax.tree.map(lambda x: lax.reduce_precision(x, 8, 23), tree)


def in_two_parts(x: Array) -> tuple[Array, Array]:
    """`x` as float32 holds it, and the rest. Both in float32, they keep 14 digits."""
    rounded = to_float32_digits(x)
    return rounded, x - rounded


def quantile(values: Array, present: Bool[Array, " rows"], share: float) -> Array:
    """Along the first axis, the value that this share of the `present` rows lie below."""
    ranked = jnp.sort(jnp.where(widen(present, values), values, jnp.inf), axis=0)
    return ranked[(share * present.sum(dtype=values.dtype)).astype(jnp.int32)]
