"""A first tour of many cities, for the polish to start from."""

import math

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxneuro.core.control_flow import times
from jaxneuro.core.draws import uniform
from jaxneuro.problems import Cities, Method, Search

_HALVINGS = 30


class Curve(Method[Cities]):
    """Visits the cities in the order of Sierpiński's closed curve, turned by a random angle.

    After Platzman and Bartholdi (1989). On uniform cities that is about a third too long.
    """

    def system(self, problem: Cities, steps: int | None = None) -> Search:
        self.require_kind(problem, Cities)
        return _AlongTheCurve(problem)

    def default_steps(self, problem: Cities) -> int:
        return 0

    def default_restarts(self, problem: Cities) -> int:
        return 1


class _AlongTheCurve(Search):
    problem: Cities

    def init(self, key: PRNGKeyArray) -> Int[Array, " cities"]:
        points = jnp.asarray(self.problem.places.points)[self.problem.site]
        u, v = jnp.pad(points, ((0, 0), (0, 1))).T[:2]
        angle = math.tau * uniform(key, (), u.dtype)
        x, y = u * jnp.cos(angle) - v * jnp.sin(angle), u * jnp.sin(angle) + v * jnp.cos(angle)
        side = jnp.maximum(jnp.maximum(jnp.ptp(x), jnp.ptp(y)), 1e-30)
        x, y = (x - x.min()) / side, (y - y.min()) / side

        def halve(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            # The curve runs through a right triangle from (0, 0) to (1, 1), and through each of
            # its two halves in the same way.
            x, y, place = carry
            late = x + y > 1
            x, y = jnp.where(late, x + y - 1, y - x), jnp.where(late, 1 + x - y, x + y)
            return x, y, 2 * place + jnp.int32(late)

        below = x > y
        start = jnp.where(below, 1 - x, x), jnp.where(below, 1 - y, y), jnp.int32(below)
        return jnp.argsort(times(_HALVINGS, halve, start)[2]).astype(jnp.int32)

    def step(self, tour: Array) -> Array:
        return tour

    def answer(self, tour: Array) -> tuple[Array, Float[Array, ""], Bool[Array, ""]]:
        return tour, self.level(tour), jnp.asarray(True)

    def level(self, tour: Array) -> Float[Array, ""]:
        return self.problem.value(tour).astype(self.problem.dtype)
