"""Newton's method on all the points of a cycle at once (multiple shooting)."""

import dataclasses
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxneuro.core.arrays import Numbers
from jaxneuro.core.control_flow import scan
from jaxneuro.core.driver import run_steps
from jaxneuro.core.system import System
from jaxneuro.maps.map import DiscreteMap
from jaxneuro.maps.seams import Moduli, apart

Points = Float[Array, "period dim"]


class _Iterate(NamedTuple):
    points: Points
    moved: Float[Array, " dim"]
    converged: Bool[Array, ""]


class Shooting(System):
    """Solves `F(x[i]) = x[i+1]` round a cycle. Each length is given for each coordinate.

    Attributes:
        longest: The longest step to take.
        tolerance: A step this short has converged.
        resolution: Points further apart than this are distinct.
        to_rounding: Go on below the tolerance, for as long as the steps keep shrinking.
    """

    map: DiscreteMap
    moduli: Moduli
    shape: tuple[int, ...] = eqx.field(static=True)
    longest: Float[Array, " dim"]
    tolerance: Float[Array, " dim"]
    resolution: Float[Array, " dim"]
    to_rounding: bool = eqx.field(static=True, default=False)

    def solve(self, guess: Points, iterations: int) -> tuple[Points, Bool[Array, ""]]:
        """The cycle near `guess`, and whether it closed with no shorter period."""
        start = _Iterate(guess, self.longest, jnp.asarray(False))
        points, moved, converged = run_steps(self, start, iterations).state
        # Far from 0 the tolerance is wide, and steps that only wander could pass it.
        gap = self.tolerance * (0.005 if self.to_rounding else 1)
        closed = converged & jnp.all(jnp.abs(self.gaps(points)) <= gap[None])
        for steps in () if self.map.is_steady else (1, 12):  # its forcing must repeat at each step
            later = dataclasses.replace(self, map=self.map.later(steps))
            closed &= jnp.all(jnp.abs(later.gaps(points)) <= 1e-4 * self.longest[None])
        return points, closed & self.is_prime(points, 100 * moved if self.to_rounding else 0)

    def step(self, state: _Iterate) -> _Iterate:
        change = self.correction(state.points)
        moved = jnp.abs(change).max(axis=0)
        converged = moved <= self.tolerance
        if self.to_rounding:
            rounding = 16 * jnp.finfo(moved.dtype).eps * jnp.abs(state.points).max(axis=0)
            converged &= (moved <= rounding) | (2 * moved >= state.moved)
        change /= jnp.maximum(jnp.max(moved / self.longest), 1)
        return _Iterate(state.points + change, moved, converged.all())

    def done(self, state: _Iterate) -> Bool[Array, ""]:
        return state.converged

    def apart(self, x: Numbers, y: Numbers) -> Array:
        """`x - y`, the short way round."""
        return apart(self.map, self.moduli, x, y)

    def advance(self, points: Points) -> Points:
        """Each point's image."""
        return jax.vmap(lambda x: self.map.step(x.reshape(self.shape)).ravel())(points)

    def gaps(self, points: Points) -> Points:
        """How far each point's image is from the next point."""
        return self.apart(self.advance(points), jnp.roll(points, -1, axis=0))

    def jacobians(self, points: Points) -> Float[Array, "period dim dim"]:
        return jax.vmap(lambda x: self.map.jacobian(x.reshape(self.shape)))(points)

    def correction(self, points: Points) -> Points:
        """Newton's step: δ[i+1] = J[i] δ[i] + gap[i], with δ the same after a full turn."""
        jacobians, gaps = self.jacobians(points), self.gaps(points)
        identity = jnp.eye(points.shape[1], dtype=points.dtype)

        def compose(affine: tuple[Array, Array], link: tuple[Array, Array]) -> tuple[tuple, tuple]:
            (matrix, offset), (jacobian, gap) = affine, link
            return (
                product(jacobian, matrix),
                jnp.sum(jacobian * offset[None], axis=1) + gap,
            ), affine

        start = identity, jnp.zeros_like(gaps[0])
        (monodromy, drift), (matrices, offsets) = scan(compose, start, (jacobians, gaps))
        first = jnp.linalg.solve(identity - monodromy, drift)
        return jnp.sum(matrices * first[None, None], axis=2) + offsets

    def is_prime(self, points: Points, error: Array | float = 0) -> Bool[Array, ""]:
        """Whether the cycle has no shorter period, even if its points are wrong by `error`."""
        period, prime = len(points), jnp.asarray(True)
        for shift in np.flatnonzero(period % np.arange(1, period) == 0) + 1:
            distances = jnp.abs(self.apart(points, jnp.roll(points, shift, axis=0)))
            prime &= jnp.any(distances > (self.resolution + error)[None])
        return prime


def product(a: Float[Array, "n n"], b: Float[Array, "n n"]) -> Float[Array, "n n"]:
    """`a @ b`; written out when small, since a batch of tiny matrix products is slow."""
    if len(a) > 4:
        return jnp.matmul(a, b, precision=lax.Precision.HIGHEST)
    return sum((a[:, k, None] * b[k, None] for k in range(1, len(a))), a[:, 0, None] * b[:1])
