"""Newton's method on all the points of a cycle at once (multiple shooting)."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxneuro.core.driver import drive
from jaxneuro.core.system import System
from jaxneuro.maps.map import DiscreteMap

Points = Float[Array, "period dim"]


class _Iterate(NamedTuple):
    points: Points
    moved: Float[Array, ""]


class Shooting(System):
    """Solves `F(x[i]) = x[i+1]` round a cycle. Lengths are relative to `scale`, by coordinate."""

    map: DiscreteMap
    shape: tuple[int, ...] = eqx.field(static=True)
    scale: Float[Array, " dim"]

    @property
    def tolerance(self) -> float:
        """Newton converges quadratically, so a step this small leaves rounding alone."""
        return float(jnp.finfo(self.scale.dtype).eps) ** 0.6

    def solve(self, guess: Points, iterations: int) -> tuple[Points, Bool[Array, ""]]:
        """The cycle near `guess`, and whether it closed with no shorter period."""
        run = drive(self, _Iterate(guess, jnp.ones((), guess.dtype)), iterations)
        points = run.state.points
        closed = self.done(run.state) & (self.size(self.gaps(points)) <= self.tolerance)
        return points, closed & self.is_prime(points)

    def step(self, state: _Iterate) -> _Iterate:
        change = self.correction(state.points)
        moved = self.size(change)
        return _Iterate(state.points + change / jnp.maximum(moved, 1), moved)

    def done(self, state: _Iterate) -> Bool[Array, ""]:
        return state.moved <= self.tolerance

    def advance(self, points: Points) -> Points:
        """Each point's image."""
        return jax.vmap(lambda x: self.map.step(x.reshape(self.shape)).ravel())(points)

    def gaps(self, points: Points) -> Points:
        """How far each point's image is from the next point."""
        return self.map.difference(self.advance(points), jnp.roll(points, -1, axis=0))

    def jacobians(self, points: Points) -> Float[Array, "period dim dim"]:
        return jax.vmap(lambda x: self.map.jacobian(x.reshape(self.shape)))(points)

    def size(self, vectors: Array) -> Float[Array, ""]:
        return jnp.max(jnp.abs(vectors) / self.scale)

    def correction(self, points: Points) -> Points:
        """Newton's step: δ[i+1] = J[i] δ[i] + gap[i], with δ the same after a full turn."""
        jacobians, gaps = self.jacobians(points), self.gaps(points)
        identity = jnp.eye(points.shape[1], dtype=points.dtype)

        def compose(affine: tuple[Array, Array], link: tuple[Array, Array]) -> tuple[tuple, tuple]:
            (matrix, offset), (jacobian, gap) = affine, link
            return (product(jacobian, matrix), jnp.sum(jacobian * offset, axis=1) + gap), affine

        start = identity, jnp.zeros_like(gaps[0])
        (monodromy, drift), (matrices, offsets) = lax.scan(compose, start, (jacobians, gaps))
        first = jnp.linalg.solve(identity - monodromy, drift)
        return jnp.sum(matrices * first, axis=2) + offsets

    def is_prime(self, points: Points) -> Bool[Array, ""]:
        """Whether the cycle has no shorter period."""
        period, prime = len(points), jnp.asarray(True)
        for shift in np.flatnonzero(period % np.arange(1, period) == 0) + 1:
            apart = self.map.difference(points, jnp.roll(points, shift, axis=0))
            prime &= self.size(apart) > self.tolerance**0.6
        return prime


def product(a: Float[Array, "n n"], b: Float[Array, "n n"]) -> Float[Array, "n n"]:
    """`a @ b`; written out when small, since a batch of tiny matrix products is slow."""
    if len(a) > 4:
        return jnp.matmul(a, b, precision=lax.Precision.HIGHEST)
    return sum((a[:, k, None] * b[k] for k in range(1, len(a))), a[:, 0, None] * b[0])
