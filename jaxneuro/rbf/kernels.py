"""Radial kernels, each a function of q = (distance / width)²."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxneuro.core.arrays import trailing
from jaxneuro.core.numerics import at_least, matmul, safe_sqrt

type Kernel = str | Callable[[Array], Array]

_LARGEST_DIRECT = 4


def _thin_plate(q: Array) -> Array:
    return q * jnp.log(jnp.where(q > 0, q, 1)) / 2


def _matern(q: Array) -> Array:
    r = safe_sqrt(5 * q)
    return (1 + r + r * r / 3) * jnp.exp(-r)


@jax.custom_jvp
def rough(q: Array) -> Array:
    """Matérn's kernel of order 3/2, whose functions have one derivative."""
    r = jnp.sqrt(3 * q)
    return (1 + r) * jnp.exp(-r)


rough.defjvps(lambda tangent, _, q: -1.5 * jnp.exp(-safe_sqrt(3 * q)) * tangent)

KERNELS: dict[str, Callable[[Array], Array]] = {
    "gaussian": lambda q: jnp.exp(-q / 2),
    "matern": _matern,
    "inverse_quadratic": lambda q: 1 / (1 + q),
    "inverse_multiquadric": lambda q: (1 + q) ** -0.5,
    "multiquadric": lambda q: jnp.sqrt(1 + q),
    "thin_plate": _thin_plate,
    "cubic": lambda q: q * safe_sqrt(q),
}


def squared_distances(
    points: Float[Array, "*rows dim"], centres: Float[Array, "units dim"], direct: bool = True
) -> Float[Array, "*rows units"]:
    """From each point to each centre, without an array of rows × units × dim."""
    dim = centres.shape[1]
    # Expanding the square is quicker in many dimensions, but float32 cannot spare the digits.
    if dim <= (direct * _LARGEST_DIRECT if points.dtype == jnp.float64 else 8 * _LARGEST_DIRECT):
        terms = ((points[..., i, None] - trailing(centres[:, i], points)) ** 2 for i in range(dim))
        return sum(terms, next(terms))
    lengths = jnp.sum(points**2, axis=-1, keepdims=True)
    lengths += trailing(jnp.sum(centres**2, axis=-1), points)
    return at_least(lengths - 2 * matmul(points, centres.T), 0)
