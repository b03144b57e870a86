"""What an integration runs until: a time, or a crossing. Every number has lanes of runs."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PyTree

from jaxneuro.core.arrays import trailing
from jaxneuro.flows.steppers import Lanes, Rows

_LANDED = 1e-6  # of the step that crossed; one more step, of order 2, then ends within rounding


def in_those(lanes: Bool[Array, " lanes"], chosen: PyTree, other: PyTree) -> PyTree:
    """`jnp.where` over two pytrees, along their last axis."""
    return jax.tree.map(lambda a, b: jnp.where(trailing(lanes, a), a, b), chosen, other)


class Goal(eqx.Module):
    """It limits each step, and sees each one that is accepted."""

    @abc.abstractmethod
    def reached(self, t: Lanes) -> Bool[Array, " lanes"]:
        """Whether each run is over."""

    @abc.abstractmethod
    def next_time(self, t: Lanes, h: Lanes) -> Lanes:
        """The end of the next step, if the error allows one of length `h`."""

    def after(self, y: Rows, t: Lanes, h: Lanes, rate: Callable, taken: Array) -> tuple[Self, Rows]:
        """The goal and the state, after a step of `h` to `y` at `t` in the lanes that took it."""
        return self, y


class Until(Goal):
    """A time."""

    end: Lanes

    def reached(self, t: Lanes) -> Bool[Array, " lanes"]:
        return t >= self.end

    def next_time(self, t: Lanes, h: Lanes) -> Lanes:
        return jnp.minimum(t + h, self.end)


class Crossing(Goal):
    """The next rise of `height(y, rate, t)` through `level`, once it has been at or above that.

    The secant rule then closes in on the time, within a bracket that halves if it would not.
    """

    height: Callable[[Rows, Callable, Lanes], Lanes] = eqx.field(static=True)
    level: Lanes
    last: Lanes  # the height above the level
    armed: Bool[Array, " lanes"]
    below: Lanes  # the bracket's times; `above` is infinite before the crossing
    above: Lanes
    guess: Lanes
    close: Lanes  # a guess this near the present time ends the run

    @classmethod
    def start(cls, height: Callable, level: Array, first: Array) -> Self:
        zero, gap = jnp.zeros_like(level), first - level
        return cls(height, level, gap, gap >= 0, zero, zero + jnp.inf, zero + jnp.inf, zero)

    def reached(self, t: Lanes) -> Bool[Array, " lanes"]:
        return jnp.abs(self.guess - t) <= self.close

    def next_time(self, t: Lanes, h: Lanes) -> Lanes:
        return jnp.where(self.above < jnp.inf, jnp.clip(self.guess, t - h, t + h), t + h)

    def after(self, y: Rows, t: Lanes, h: Lanes, rate: Callable, taken: Array) -> tuple[Self, Rows]:
        gap, landing = self.height(y, rate, t) - self.level, self.above < jnp.inf
        crossed = landing | (self.armed & (self.last < 0) & (gap >= 0))
        below = jnp.where(gap < 0, t, self.below)
        above = jnp.where(crossed & (gap >= 0), t, self.above)
        secant = t - gap * h / (gap - self.last)
        inside = (below <= secant) & (secant <= above)
        changes = {
            "last": gap,
            "armed": self.armed | (gap >= 0),
            "guess": jnp.where(crossed & inside, secant, (below + above) / 2),
            "close": jnp.where(landing, self.close, _LANDED * h),
        }
        return dataclasses.replace(self, below=below, above=above, **changes), y  # type: ignore[arg-type]
