"""Tabu search under constraints: swaps keep the groups, and multipliers adapt to the other rows."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxneuro.core.arrays import Scalar, cast
from jaxneuro.core.control_flow import scan
from jaxneuro.core.draws import uniform
from jaxneuro.core.numerics import matmul
from jaxneuro.core.system import StepNumber
from jaxneuro.problems.bit_moves import best_allowed
from jaxneuro.problems.problem import Polished
from jaxneuro.problems.rounds import Rounds, Standing
lazy from jaxneuro.problems.constraints import Constrained

_MOVES = 500  # to a round
_RISE, _FALL = 1.2, 0.85  # of a multiplier, as its row is broken or met
_WIDEST = 1e4  # of its range, either way


def usual_moves(problem: Constrained) -> int:
    """Fewer where each takes longer."""
    n, rows = problem.neurons[0], len(problem.others.matrix)
    return _MOVES * max(min(2 * n, 10**6 // (2000 + n * (4 + rows))), n // 50, 8)


def improve_within(
    problem: Constrained,
    xs: Int[Array, "runs n"],
    moves: int,
    keys: PRNGKeyArray,
    target: Scalar | None,
) -> Polished:
    """The best feasible solution that each search finds in so many moves."""
    frozen, length = cast(lax.stop_gradient(problem), problem.dtype), min(moves, _MOVES)
    rounds = moves // length
    search = _Oscillation(frozen, target, rounds, length, max(rounds // 2, 8))
    found, steps = search.improved(xs, keys)
    return Polished(found, problem.value(found), steps)


class _Walk(NamedTuple):
    x: Float[Array, " n"]
    fields: Float[Array, " n"]
    loads: Float[Array, " rows"]
    multipliers: Float[Array, " rows"]
    barred: Int[Array, " n"]  # the move from which each bit is free again
    deficit: Float[Array, ""]  # how far the energy lies above the round's best


class _Oscillation(Rounds):
    def first_walk(self, x: Array) -> tuple[Array, Array]:
        x = self.problem.repair(x.astype(self.problem.dtype))
        return x, jnp.ones_like(self.problem.others.lower)

    def round(self, state: Standing, number: StepNumber, key: PRNGKeyArray) -> tuple[Array, tuple]:
        problem, others, (tenure_key, draw_key) = (
            self.problem,
            self.problem.others,
            jax.random.split(key),
        )
        # Every other round goes back to the best, and the others wander on.
        x = jnp.where((number % 2 == 1) & (state.value < jnp.inf), state.best, state.walk[0])
        x, n = x.astype(problem.dtype), len(x)
        fields = problem.objective.drive(x) - problem.objective.self_weights() * (x - 0.5)
        unit = jnp.abs(fields).mean()
        prices = jnp.where(unit > 0, unit, 1) / others.units
        tenure = jnp.minimum(3 * max(n / 16, 3) ** uniform(tenure_key, (), x.dtype), n / 3).astype(
            jnp.int32
        )

        def move(carry: tuple[_Walk, Array], draw: tuple[Array, Array]) -> tuple[tuple, None]:
            walk = self._moved(carry[0], prices, tenure, *draw)
            broken = others.excess(walk.loads) > 0
            multipliers = walk.multipliers * jnp.where(broken, _RISE, _FALL).astype(x.dtype)
            is_best = ~broken.any() & ~(walk.deficit > 0)
            walk = walk._replace(
                multipliers=jnp.clip(multipliers, 1 / _WIDEST, _WIDEST),
                deficit=jnp.where(is_best, 0, walk.deficit),
            )
            return (walk, jnp.where(is_best, walk.x, carry[1])), None

        loads, barred = matmul(others.matrix, x), jnp.zeros(n, jnp.int32)
        start = _Walk(x, fields, loads, state.walk[1], barred, jnp.asarray(-jnp.inf, x.dtype))
        draws = jax.random.randint(draw_key, (self.length,), 0, 2**30, jnp.int32)
        walk, best = scan(move, (start, x), (jnp.arange(self.length, dtype=jnp.int32), draws))[0]
        return jnp.int32(best), (jnp.int32(walk.x), walk.multipliers)

    def _moved(self, walk: _Walk, prices: Array, tenure: Array, time: Array, draw: Array) -> _Walk:
        """The best flip of a free bit, or swap within a group."""
        groups, n = self.problem.groups, len(walk.x)
        # A barred bit moves only if no other can.
        gains = self._gains(walk, prices)
        gains = jnp.where(walk.barred <= time, gains, -1e30)
        on, until = walk.x > 0, time + 2 + (tenure + (draw >> 12) % (tenure + 1)) // 2
        if groups.members.shape[1] == 1:
            i = best_allowed(gains, groups.places == groups.members.size, draw)
            return self._flipped(walk, i, until, groups.places[i] == groups.members.size)
        leaving = groups.gathered(jnp.where(on, gains, -jnp.inf), -jnp.inf).max(
            axis=1, keepdims=True
        )
        scores = groups.scattered(leaving, jnp.zeros_like(gains)) + gains
        in_group = groups.places < groups.members.size
        can_move = ~(in_group & on) & (scores > -jnp.inf)
        i = best_allowed(scores, can_move, draw)
        walk = self._flipped(walk, i, time + 2, can_move[i])
        size = groups.members.shape[1]
        mates = on & (groups.places // size == groups.places[i] // size)
        j = best_allowed(
            jnp.where(walk.barred <= time, self._gains(walk, prices), -1e30), mates, draw
        )
        walk = self._flipped(walk, j, until, can_move[i] & in_group[i])
        return walk._replace(
            barred=jnp.where((lax.iota(jnp.int32, n) == i) & ~in_group, until, walk.barred)
        )

    def _gains(self, walk: _Walk, prices: Array) -> Float[Array, " n"]:
        others, signs = self.problem.others, 1 - 2 * walk.x
        after = others.excess(walk.loads[:, None] + others.matrix * signs[None])
        worse = (walk.multipliers * prices)[:, None] * (after - others.excess(walk.loads)[:, None])
        return signs * walk.fields - worse.sum(axis=0)

    def _flipped(self, walk: _Walk, i: Array, until: Array, wanted: Array) -> _Walk:
        chosen = (lax.iota(jnp.int32, len(walk.x)) == i) & wanted
        change = jnp.where(wanted, 1 - 2 * walk.x[i], 0)
        return _Walk(
            jnp.where(chosen, 1 - walk.x, walk.x),
            walk.fields + change * jnp.where(chosen, 0, self.problem.objective.column(i)),
            walk.loads + change * self.problem.others.matrix[:, i],
            walk.multipliers,
            jnp.where(chosen, until, walk.barred),
            walk.deficit - change * walk.fields[i],
        )
