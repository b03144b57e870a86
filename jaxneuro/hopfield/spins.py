"""A quadratic problem as forces on spins, in units that do not depend on its scale or its form."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PyTree

from jaxneuro.core.arrays import is_real, on_device, widen
from jaxneuro.core.control_flow import scan
from jaxneuro.core.numerics import safe_sqrt
from jaxneuro.problems import Quadratic

_POWER_STEPS = 24


class Spins(eqx.Module):
    """The force on each spin `s = 2v - 1`, divided by the typical size of that spin's force.

    Attributes:
        attraction: The largest eigenvalue of the scaled couplings: order sets in at its inverse.
        repulsion: Minus the smallest: too long a step makes that mode swing ever wider.
    """

    problem: Quadratic
    diagonal: Float[Array, " n"]
    gains: Float[Array, " n"]
    attraction: Float[Array, ""]
    repulsion: Float[Array, ""]

    def __init__(self, problem: Quadratic) -> None:
        self.problem = problem
        self.diagonal, self.gains, self.attraction, self.repulsion = _measured(on_device(problem))

    def force(self, v: Array) -> Array:
        """A bit's own weight is taken at ½, since on bits it is only a bias."""
        return widen(self.gains, v) * (self.problem.drive(v) - widen(self.diagonal, v) * (v - 0.5))


@jax.jit
def _measured(problem: Quadratic) -> tuple[Array, Array, Array, Array]:
    diagonal = jnp.asarray(problem.self_weights(), problem.dtype)
    ones = jnp.ones(problem.neurons, problem.dtype)
    unit = jnp.abs(problem.couple(ones.at[::2].set(-0.37))).max() + jnp.abs(problem.bias).max()
    unit = lax.stop_gradient(jnp.where(unit > 0, unit, 1))  # so that squares stay in range
    squares = eqx.tree_at(lambda p: p.weights, problem, _scaled(problem.weights, 1 / unit) ** 2)
    couplings = jnp.maximum(squares.couple(ones) - (diagonal / unit) ** 2, 0) / 4
    sizes = unit * safe_sqrt(couplings + (problem.drive(ones / 2) / unit) ** 2)
    gains = 1 / jnp.where(sizes > 0, sizes, unit)

    def coupled(x: Array) -> Array:
        scaled = x * jnp.sqrt(gains)
        return (problem.couple(scaled) - diagonal * scaled) * jnp.sqrt(gains) / 2

    def extreme(sign: Array) -> Array:
        shifted = _spectral_radius(lambda x: radius * x + sign * coupled(x), ones)
        # Beside a penalty's one stiff mode, the weak attraction of the others must still show.
        return jnp.maximum(shifted - radius, jnp.where(radius > 0.5, 0.004, 0.1).astype(ones.dtype))

    radius = _spectral_radius(coupled, ones)
    attraction, repulsion = lax.map(extreme, jnp.array([1, -1], ones.dtype))
    return diagonal, gains, attraction, repulsion


def _scaled(weights: PyTree, factor: Array) -> PyTree:
    return jax.tree.map(lambda x: x * factor if is_real(x) else x, weights)


def _spectral_radius(apply: Callable[[Array], Array], like: Array) -> Float[Array, ""]:
    def iterate(x: Array, _: None) -> tuple[Array, Array]:
        length = safe_sqrt(jnp.sum((y := apply(x)) ** 2))
        return y / (length + 1e-30), length

    start = jnp.asarray(np.random.default_rng(0).normal(size=like.shape), like.dtype)
    return scan(iterate, start, length=_POWER_STEPS)[1][-1]
