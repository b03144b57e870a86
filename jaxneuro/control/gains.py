"""Feedback gains for a linearised cycle, δ[i+1] = J[i] δ[i] + g[i] p."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxneuro.core.arrays import Scalar
from jaxneuro.core.control_flow import scan
from jaxneuro.core.driver import run_steps
from jaxneuro.core.numerics import argmin
from jaxneuro.core.system import System
from jaxneuro.maps.cycles import monodromy

Gains = Float[Array, "period dim"]

_TURNS = 400  # round the cycle, backwards, between two tests of convergence
_MOST_TESTS = 250


class Linearised(NamedTuple):
    """A map near a cycle."""

    points: Float[Array, "period dim"]
    jacobians: Float[Array, "period dim dim"]
    effects: Float[Array, "period dim"]  # g, the derivative by the parameter
    bends: Float[Array, "period dim dim dim"]  # the second derivative

    @property
    def curvature(self) -> Float[Array, " period"]:
        return jnp.sqrt(jnp.sum(lax.stop_gradient(self.bends) ** 2, axis=(1, 2, 3)))

    @property
    def trusted(self) -> Float[Array, " period"]:
        """The distance at which the quadratic term is twice the linear one."""
        slopes = jnp.linalg.norm(lax.stop_gradient(self.jacobians), axis=(1, 2))
        return 4 * slopes / jnp.maximum(self.curvature, 1e-15)

    def counted_in(self, units: Float[Array, " dim"]) -> Linearised:
        """The same cycle, with each coordinate in these units."""
        row = units[None]
        ratios = (row / units[:, None])[None]
        bends = self.bends * ratios[..., None] * row[None, None]
        return Linearised(self.points / row, self.jacobians * ratios, self.effects / row, bends)


def natural_units(cycle: Linearised, parameter: Array) -> Float[Array, " dim"]:
    """A length for each coordinate, in which the motion has a size of about 1.

    The coordinates are weighed against each other by how far the parameter moves them. The size
    is the length over which the map bends or, if it is straight, the parameter's whole effect.
    """
    cycle, parameter = lax.stop_gradient((cycle, jnp.where(parameter == 0, 1, jnp.abs(parameter))))

    def onward(pushes: Array, _: None) -> tuple[Array, None]:
        moved = jnp.sum(jnp.abs(cycle.jacobians) * pushes[:, None, :], axis=2)
        return jnp.where(
            pushes.max(axis=0, keepdims=True) > 0, pushes, jnp.roll(moved, 1, axis=0)
        ), None

    moved = scan(onward, jnp.abs(cycle.effects), length=cycle.points.shape[1])[0].max(axis=0)
    weights = jnp.where(moved > 0, moved / moved.max(), 1)
    balanced = cycle.counted_in(weights)
    size = jnp.where(
        balanced.curvature.max() > 0, balanced.trusted.min() / 4, parameter * moved.max()
    )
    return unless_ordinary(weights * size)


def unless_ordinary(sizes: Float[Array, " dim"]) -> Float[Array, " dim"]:
    """These sizes as units, or 1 for each if they are all of about that order."""
    sizes = jnp.where((sizes > 0) & (sizes < jnp.inf), sizes, 1)
    return jnp.where(jnp.all((sizes > 0.03) & (sizes < 5)), 1, sizes)


def ogy_gains(cycle: Linearised) -> tuple[Gains, Bool[Array, ""]]:
    """Gains that cancel the unstable component in one step, and whether there is just one."""
    multipliers, left = jnp.linalg.eig(lax.stop_gradient(monodromy(cycle.jacobians)).T)
    leading = argmin(-jnp.abs(multipliers))

    def back(covector: Array, link: tuple[Array, Array]) -> tuple[Array, Array]:
        pulled, push = covector @ link[0], covector @ link[1]
        length = jnp.sqrt(pulled @ pulled + 1e-300)
        return pulled / length, -pulled / jnp.where(push == 0, 1e-150, push)

    # The covector starts at its limit, so the turns serve only to carry its derivative.
    gains = _Backwards(back, cycle).turns(left[:, leading].real)[1][-1]
    return gains, jnp.sum(jnp.abs(multipliers) >= 1) == 1


def lqr_gains(cycle: Linearised, effort: Scalar) -> tuple[Gains, Bool[Array, ""]]:
    """Gains that minimise Σ |δ|² + effort |g p|², and whether Riccati's recursion converged."""
    identity = jnp.eye(cycle.points.shape[1], dtype=cycle.points.dtype)
    price = effort * jnp.mean(jnp.sum(cycle.effects**2, axis=1)) + 1e-300

    def back(cost: Array, link: tuple[Array, Array]) -> tuple[Array, Array]:
        jacobian, effect = link
        gain = -(effect @ cost @ jacobian) / (price + effect @ cost @ effect)
        closed = jacobian + jnp.outer(effect, gain)
        return identity + price * jnp.outer(gain, gain) + closed.T @ cost @ closed, gain

    start = _Recursion(identity, jnp.zeros_like(cycle.effects), jnp.asarray(False))
    end = run_steps(_Backwards(back, cycle), start, _MOST_TESTS).state
    return end.gains, end.converged


def stabilises(cycle: Linearised, gains: Gains) -> Bool[Array, ""]:
    """Whether the gains make the cycle stable, without being the inverse of a rounding error."""
    cycle, gains = lax.stop_gradient((cycle, gains))
    closed = monodromy(cycle.jacobians + cycle.effects[:, :, None] * gains[:, None, :])
    radius = jnp.abs(jnp.linalg.eigvals(jnp.nan_to_num(closed, nan=2))).max()
    leverage = jnp.abs(gains).max() * jnp.maximum(
        jnp.abs(cycle.effects).max(), 1e-8 * jnp.abs(cycle.points).max() + 1e-4
    )
    return (radius < 1) & (leverage < 1e6 * jnp.abs(cycle.jacobians).max() + 1e-300)


class _Recursion(NamedTuple):
    carry: Array
    gains: Gains
    converged: Bool[Array, ""]


class _Backwards(System):
    """Repeats `back(carry, (jacobian, effect)) -> (carry, gain)` until the gains stop changing."""

    back: Callable[[Array, tuple[Array, Array]], tuple[Array, Array]]
    cycle: Linearised
    costly_step = True

    def turns(self, carry: Array) -> tuple[Array, Float[Array, "turns period dim"]]:
        links = self.cycle.jacobians, self.cycle.effects
        return scan(lambda x, _: scan(self.back, x, links, reverse=True), carry, length=_TURNS)

    def step(self, state: _Recursion) -> _Recursion:
        carry, gains = self.turns(state.carry)
        change = jnp.abs(gains[-1] - gains[_TURNS // 2]).max()
        return _Recursion(carry, gains[-1], change <= 1e-9 * jnp.abs(gains[-1]).max())

    def done(self, state: _Recursion) -> Bool[Array, ""]:
        return state.converged | self.diverged(state)
