"""Integrating with control of the error, in units that the motion itself sets."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PyTree

from jaxneuro.core.arrays import is_traced
from jaxneuro.core.checks import require_count
from jaxneuro.core.control_flow import while_loop
from jaxneuro.core.kernels import open_ended, suits_a_kernel, unfused
from jaxneuro.core.lanes import in_lanes
from jaxneuro.core.module import Module
from jaxneuro.core.tracing import hoist
from jaxneuro.flows.goals import Goal, in_those
from jaxneuro.flows.steppers import Lanes, Rows, by_diffrax, dormand_prince
from jaxneuro.maps.frames import total
from jaxneuro.maps.map import ESCAPE_RADIUS
from jaxneuro.maps.seams import generic

_MEMORY = 0.9  # the share of a coordinate's recent movement that still counts a step later
_SLOWEST = 1e-9  # a coordinate is held to this share of the fastest one's movement, at the finest
_NEAR_ZERO, _LEVEL = 1e-6, 1e-3
_MOST_WRITTEN_OUT = 8


class Integrator(Module):
    """The error allowed in a step, the most steps to try, and a diffrax solver or `None`."""

    tolerance: float = eqx.field(static=True)
    max_steps: int = eqx.field(static=True)
    solver: Any = None

    def __check_init__(self) -> None:
        if is_traced(self.tolerance) or not 0 < self.tolerance < 1:
            raise ValueError(f"tolerance must be a fixed number in (0, 1), not {self.tolerance}.")
        require_count("max_steps", self.max_steps, 1)
        if self.solver is not None and (
            isinstance(self.solver, type) or not hasattr(self.solver, "error_order")
        ):
            raise ValueError(
                f"solver must be one of diffrax's, such as Kvaerno5(), not {self.solver!r}."
            )


class Carried(NamedTuple):
    """A point, any tangent vectors at it, and any sums that ride along and need no control."""

    point: tuple[Array, ...]
    vectors: PyTree = ()
    sums: tuple[Array, ...] = ()


class Pace(NamedTuple):
    """The time, the next step's length, each coordinate's recent movement, and the steps tried."""

    t: Array
    h: Array
    movement: Array
    steps: Int[Array, "..."]

    @classmethod
    def at_first(cls, x: Array, h: Array | float) -> Pace:
        zero = jnp.zeros((), x.dtype)
        return cls(zero, zero + h, jnp.zeros(x.size, x.dtype), jnp.int32(0))


def integrated[AnyGoal: Goal](
    integrator: Integrator,
    rate: Callable[[Carried, Array], Carried],
    state: Carried,
    pace: Pace,
    goal: AnyGoal,
    frozen: bool = False,
) -> tuple[Carried, Pace, AnyGoal]:
    """Step until the goal. The state is NaN after an escape, or if steps ran out or vanished."""
    closed, captured = hoist(lambda pair: rate(*pair), (state, pace.t))
    if frozen:  # what a user's function has captured too
        state, goal, captured = lax.stop_gradient((state, goal, captured))
    program = jax.make_jaxpr(closed)((state, pace.t), *captured)
    is_small = all(leaf.ndim == 0 for leaf in jax.tree.leaves(state))
    whole = is_small and integrator.solver is None and suits_a_kernel(program)
    sizes = [sum(leaf.size for leaf in jax.tree.leaves(part)) for part in state]

    def solve(start: tuple, constants: Sequence[Array], differs: Sequence[bool]) -> tuple:
        axes = tuple(-1 if own else None for own in differs)
        stepper = _Stepper(integrator, closed, state, sizes[0], sizes[1] // sizes[0], axes)
        return open_ended(stepper.run, whole)(start, list(constants))

    fresh = pace._replace(steps=jnp.zeros_like(pace.steps))
    y, end, goal = in_lanes(solve, (as_rows(state), fresh, goal), captured)
    y = jnp.where(goal.reached(end.t), y, jnp.nan)
    return from_rows(y, state), end._replace(steps=pace.steps + end.steps), goal


def as_rows(state: PyTree, lanes: tuple[int, ...] = ()) -> Array:
    """A row for each number."""
    return jnp.concatenate([leaf.reshape(-1, *lanes) for leaf in jax.tree.leaves(state)])


def from_rows(y: Array, like: PyTree) -> PyTree:
    """The inverse of `as_rows`, for leaves of the shapes that one run has in `like`."""
    leaves, structure = jax.tree.flatten(like)
    ends = np.cumsum([leaf.size for leaf in leaves])
    return jax.tree.unflatten(
        structure,
        [
            y[end - leaf.size : end].reshape(leaf.shape + y.shape[1:])
            for leaf, end in zip(leaves, ends, strict=True)
        ],
    )


class _Stepper(NamedTuple):
    integrator: Integrator
    closed: Callable[..., Carried]
    like: Carried
    dimension: int
    vectors: int
    axes: tuple[int | None, ...]  # of the constants

    def run(self, start: tuple[Rows, Pace, Goal], constants: list[Array]) -> tuple:
        def rate(y: Rows, t: Lanes) -> Rows:
            lanewise = jax.vmap(self.closed, (-1, *self.axes), -1)
            return as_rows(lanewise((from_rows(y, self.like), t), *constants), t.shape)

        def attempt(carry: tuple[Rows, Pace, Goal]) -> tuple[Rows, Pace, Goal]:
            y, pace, goal = carry
            going, t = self.going(carry), lax.stop_gradient(goal.next_time(pace.t, pace.h))
            h = t - pace.t
            change, errors = self.trial(unfused(rate), constants, y, pace, h)
            moved = jnp.abs(lax.stop_gradient(change[: self.dimension]))
            movement = jnp.maximum(moved, _MEMORY * pace.movement)
            allowed = self.allowed(y, movement) + self.noise(rate, y, pace.t, h, change)
            square = self.error(*lax.stop_gradient((y + change, allowed, errors)))
            taken = going & (square <= 1)
            factor = jnp.where(square < jnp.inf, 0.85 * self.root(square), 0)
            h_next = jnp.abs(h) * jnp.clip(factor, 0.1, 5)
            # A step that the goal cut short says nothing against a longer one.
            h_next = jnp.where(taken & (factor >= 5), jnp.maximum(h_next, pace.h), h_next)
            y, t, movement = in_those(taken, (y + change, t, movement), (y, pace.t, pace.movement))
            ahead, y = goal.after(y, t, h, rate, taken)
            goal = in_those(taken, ahead, goal)
            steps = pace.steps + going.astype(jnp.int32)
            return y, Pace(t, jnp.where(going, h_next, pace.h), movement, steps), goal

        return while_loop(lambda carry: self.going(carry).any(), attempt, start)

    def going(self, carry: tuple[Rows, Pace, Goal]) -> Bool[Array, " lanes"]:
        y, pace, goal = carry
        limits = jnp.finfo(y.dtype)
        alive = _summed(jnp.abs(y[: self.dimension])) < ESCAPE_RADIUS
        alive &= (pace.h > float(limits.eps) * pace.t + float(limits.tiny) ** 0.5) & (pace.h < 1e30)
        return alive & (pace.steps < self.integrator.max_steps) & ~goal.reached(pace.t)

    def tolerance(self, y: Rows) -> float:
        return max(self.integrator.tolerance, 10 * float(jnp.finfo(y.dtype).eps))

    def trial(
        self, rate: Callable, constants: list[Array], y: Rows, pace: Pace, h: Lanes
    ) -> tuple[Rows, list[Rows]]:
        if (solver := self.integrator.solver) is None:
            return dormand_prince(rate, y, pace.t, h)

        def one(y: Array, t: Array, h: Array, units: Array, *constants: Array) -> tuple:
            def own(y: Array, t: Array) -> Array:
                return as_rows(self.closed((from_rows(y, self.like), t), *constants))

            return by_diffrax(solver, self.tolerance(y), own, y, t, h, units)

        movement = jnp.maximum(pace.movement, jnp.abs(h[None] * rate(y, pace.t))[: self.dimension])
        units = jnp.ones_like(y).at[: self.dimension].set(self.allowed(y, movement))
        units = lax.stop_gradient(units.at[: self.dimension].divide(self.tolerance(y)))
        return jax.vmap(one, (-1, -1, -1, -1, *self.axes), -1)(y, pace.t, h, units, *constants)

    def allowed(self, y: Rows, movement: Rows) -> Float[Array, "dim lanes"]:
        """The error allowed in each coordinate: a share of its movement, beyond its rounding."""
        limits, slowest = jnp.finfo(y.dtype), _SLOWEST * _summed(movement)[None]
        rounding = 4 * float(limits.eps) * jnp.abs(y[: self.dimension]) + float(limits.tiny) ** 0.5
        return self.tolerance(y) * (movement + slowest) + rounding

    def noise(self, rate: Callable, y: Rows, t: Lanes, h: Lanes, change: Rows) -> Rows:
        """The error that rounding in the field itself makes, which no shorter step would cure."""
        dim, nudge = self.dimension, float(jnp.finfo(y.dtype).eps) ** 0.5
        factors = 1 + nudge * np.resize(generic(dim)[0], len(y))[:, None].astype(y.dtype)
        here, beside = (h[None] * rate(x, t)[:dim] for x in (y, y * factors))
        inherited = 8 * nudge * jnp.abs(beside - here)
        # Near 0 a field such as 1 - exp(x) is a staircase, so a step along a level stretch passes.
        level = _LEVEL * jnp.abs(here)
        passes = (jnp.abs(y[:dim]) < _NEAR_ZERO) & (jnp.abs(change[:dim] - here) < level)
        return jnp.where(inherited < jnp.inf, inherited, 0) + jnp.where(passes, level, 0)

    def error(self, y: Rows, allowed: Rows, errors: list[Rows]) -> Lanes:
        """The square of the error, as a share of what is allowed."""
        dim, tiny = self.dimension, float(jnp.finfo(y.dtype).tiny)
        weights, end = 1 / allowed, dim * (1 + self.vectors)

        def squares(x: Rows) -> Float[Array, "vectors lanes"]:
            return _summed(jnp.moveaxis(x[dim:end].reshape(-1, dim, x.shape[1]) ** 2, 1, 0))

        def square(error: Rows) -> Lanes:
            own = _summed((error[:dim] * weights) ** 2) / dim
            if not self.vectors:
                return own
            lengths = self.tolerance(y) ** 2 * squares(y) + tiny
            return own + _summed(squares(error) * (1 / lengths))

        fine, *coarse = map(square, errors)
        return fine * (fine / (fine + 0.01 * coarse[0] + tiny)) if coarse else fine

    def root(self, square: Lanes) -> Lanes:
        """The factor on the step that would make the error just what is allowed."""
        if (solver := self.integrator.solver) is None:
            return lax.rsqrt(functools.reduce(lambda x, _: jnp.sqrt(x), range(3), square))
        return jnp.exp(jnp.log(square) * (-0.5 / (max(solver.order(None) or 1, 1) + 1)))


def _summed(x: Array) -> Array:
    """Along the first axis; written out when short, which XLA fuses with its terms."""
    return total(x) if len(x) <= _MOST_WRITTEN_OUT else x.sum(axis=0)
