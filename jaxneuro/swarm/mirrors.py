"""Unbounded coordinates for a box, whose walls are mirrors."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxneuro.core.numerics import clip

_WALL = 0.02  # of the width: folds are rounded over it, so that an optimum on a wall is smooth
_BETWEEN_MIRRORS = 1 + 2 * _WALL


def anchor(lower: Array, upper: Array) -> Array:
    """Where the coordinates have their 0, as a share of the way from `lower` to `upper`.

    Floats are densest near 0, so that is the box's own 0, or the mirror nearest to it. A wide box
    then holds a small optimum as finely as a narrow one would.
    """
    xp = lower.__array_namespace__()
    share = -lower / xp.where(upper > lower, upper - lower, 1)
    return xp.where(share < _WALL, -_WALL, xp.where(share > 1 - _WALL, 1 + _WALL, share))


class Mirrors(NamedTuple):
    """A box, and its two mirrors in coordinates that count its widths."""

    lower: Array
    upper: Array
    first: Array
    last: Array

    @classmethod
    def round(cls, lower: Array, upper: Array) -> Mirrors:
        zero = anchor(lower, upper)
        return cls(lower, upper, -_WALL - zero, 1 + _WALL - zero)

    def at_share(self, share: Array) -> Array:
        """The coordinates of the point so far from `lower` to `upper`."""
        return self.first + _WALL + share

    def at_point(self, x: Array) -> Array:
        """The coordinates, between the mirrors, of a point in the box."""
        width = jnp.where(self.upper > self.lower, self.upper - self.lower, 1)
        above, below = (jnp.maximum(gap, 0) / width for gap in (x - self.lower, self.upper - x))
        between = jnp.where(
            below < _WALL, self.last - jnp.sqrt(4 * _WALL * below), (x - self._at_zero) / width
        )
        return jnp.where(above < _WALL, self.first + jnp.sqrt(4 * _WALL * above), between)

    def spanning(self, x: Array, length: Array) -> Array:
        """The length in coordinates of such a length beside a point."""
        ends = [
            self.at_point(jnp.clip(x + step, self.lower, self.upper)) for step in (-length, length)
        ]
        return jnp.maximum((ends[1] - ends[0]) / 2, 1e-15)

    @property
    def _at_zero(self) -> Array:
        width = self.upper - self.lower
        at_zero = jnp.where(self.first > -_WALL, self.lower - _WALL * width, 0)
        return jnp.where(self.last < _WALL, self.upper + _WALL * width, at_zero)

    def reflect(self, u: Array) -> tuple[Array, Bool[Array, "..."]]:
        """The image of `u` between the mirrors, and whether it is turned round."""
        turns = jnp.round((u - (self.first + self.last) / 2) / (2 * _BETWEEN_MIRRORS))
        u -= 2 * _BETWEEN_MIRRORS * turns
        nearest = clip(u, self.first, self.last)
        return 2 * nearest - u, nearest != u

    def point(self, u: Array) -> Array:
        """The point in the box that `u` stands for."""
        u, width = self.reflect(u)[0], self.upper - self.lower
        above, below = u - self.first, self.last - u
        low = self.lower + width / (4 * _WALL) * above**2
        high = self.upper - width / (4 * _WALL) * below**2
        between = jnp.where(below < 2 * _WALL, high, self._at_zero + width * u)
        return jnp.where(above < 2 * _WALL, low, between)
