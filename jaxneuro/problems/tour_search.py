"""Iterated local search on a tour: a random double bridge, then 3-opt until no move helps."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxneuro.core.arrays import Scalar, select
from jaxneuro.core.control_flow import each, scan, while_loop
from jaxneuro.core.draws import fast_key, uniform
from jaxneuro.core.driver import run_steps
from jaxneuro.core.kernels import kernel, read, write
from jaxneuro.core.system import StepNumber, System
from jaxneuro.problems.metrics import Metric
from jaxneuro.problems.tour_moves import (
    NONE,
    Index,
    Move,
    Neighbourhood,
    Ring,
    places,
    reversals,
    swap,
)

_LONGEST_KICK = 50  # cities to a stretch
_TOLERANCE = 0.3  # at first a kick may lengthen the tour by about this many mean edges
_KICKS_TO_A_ROUND = 32
_LOGGED = 1024  # reversals that can be undone

Tour = Int[Array, " cities"]


def improve_tours(
    metric: Metric,
    symmetric: bool | Bool[Array, ""],
    tours: Int[Array, "runs cities"],
    kicks: int,
    keys: PRNGKeyArray,
    target: Scalar | None,
) -> tuple[Int[Array, "runs cities"], Int[Array, " runs"]]:
    """The best tour that each search finds, and the kicks that it took. The first is no kick."""
    n, size = metric.cities, min(_KICKS_TO_A_ROUND, kicks)
    near = Neighbourhood(metric, metric.nearest(), jnp.asarray(symmetric))
    search = _Search(near, size, kicks // size, target)

    def improve(tour: Tour, key: PRNGKeyArray) -> tuple[Tour, Index]:
        positions = jnp.zeros_like(tour).at[tour].set(jnp.arange(n, dtype=jnp.int32))
        pending, log = (
            jnp.concatenate([tour] * 4 + [tour[:1]] * 12),
            jnp.zeros(2 * _LOGGED, jnp.int32),
        )
        walk = _Walk(Ring(tour, positions), pending, jnp.int32(n), log)
        start = _State(walk, tour, search.length(tour), jnp.int32(0))
        run = run_steps(search, start, search.rounds, key=fast_key(key))
        return run.state.best, size * run.steps

    return each(improve, tours, keys)


class _Walk(NamedTuple):
    ring: Ring
    pending: Int[Array, " room"]  # a stack of the cities still to look at
    top: Index
    log: Int[Array, " room"]  # the first position and the length of each reversal since the kick


class _State(NamedTuple):
    walk: _Walk
    best: Tour
    shortest: Float[Array, ""]
    idle: Index  # rounds since that fell


class _Search(System):
    """A step is a round of kicks. Without a target, it stops after an idle half of its rounds."""

    near: Neighbourhood
    kicks: int
    rounds: int
    target: Scalar | None
    costly_step = True

    def step(self, state: _State, step_number: StepNumber, key: PRNGKeyArray) -> _State:
        n, dtype = len(state.best), state.shortest.dtype
        where, *shares, luck = uniform(key, (5, self.kicks), dtype)
        longest = min(_LONGEST_KICK, (n - 1) // 3)
        lengths = [(share * longest).astype(jnp.int32) + 1 for share in shares]
        warmth = _TOLERANCE * (1 - step_number.astype(dtype) / self.rounds)
        allowances = -warmth * jnp.abs(state.shortest) / n * jnp.log1p(-luck)
        # The kernel's running sum gathers rounding, so it starts afresh in each round.
        excess = self.length(state.walk.ring.order) - state.shortest
        draws = (where * n).astype(jnp.int32), *lengths, allowances
        walk, tour = _kick_and_descend(self.near, state.walk, state.best, excess, draws)
        length = self.length(tour)
        kept = state.best, state.shortest, state.idle + 1
        return _State(walk, *select(length < state.shortest, (tour, length, jnp.int32(0)), kept))

    def length(self, tour: Tour) -> Float[Array, ""]:
        """Summed by city, so that it is the same wherever the tour starts."""
        following = jnp.zeros_like(tour).at[tour].set(jnp.roll(tour, -1))
        cities = jnp.arange(len(tour), dtype=jnp.int32)
        return jax.vmap(self.near.metric.between)(cities, following).sum()

    def done(self, state: _State) -> Bool[Array, ""]:
        if self.target is None:
            return 2 * state.idle >= self.rounds
        return state.shortest <= jnp.asarray(self.target, state.shortest.dtype)

    def diverged(self, state: _State) -> Bool[Array, ""]:
        return jnp.asarray(False)


@kernel
def _kick_and_descend(
    near: Neighbourhood, walk: _Walk, best: Tour, excess: Float[Array, ""], draws: tuple
) -> tuple[_Walk, Tour]:
    """`excess` is the walk's length above the best. A kick that costs too much is undone."""

    def attempt(carry: tuple[_Walk, Tour, Array], draw: tuple) -> tuple[tuple, None]:
        (walk, best, excess), (*kick, allowance) = carry, draw
        walk, logged, gain = _descend(near, walk, *kick)
        kept = (gain >= -allowance) | (logged > _LOGGED)

        def undo(carry: tuple[Ring, Index]) -> tuple[Ring, Index]:
            ring, count = carry[0], carry[1] - 1
            return ring.reversed(read(walk.log, 2 * count), read(walk.log, 2 * count + 1)), count

        ring, _ = while_loop(lambda x: x[1] > 0, undo, (walk.ring, jnp.where(kept, 0, logged)))
        excess -= jnp.where(kept, gain, 0)

        def copy(carry: tuple[Tour, Index]) -> tuple[Tour, Index]:
            return write(carry[0], carry[1], read(ring.order, carry[1])), carry[1] + 1

        start = best, jnp.where(excess < 0, jnp.int32(0), len(best))
        best, _ = while_loop(lambda x: x[1] < len(best), copy, start)
        return (walk._replace(ring=ring), best, jnp.maximum(excess, 0)), None

    return scan(attempt, (walk, best, excess), draws)[0][:2]


def _descend(
    near: Neighbourhood, walk: _Walk, origin: Index, first: Index, second: Index, third: Index
) -> tuple[_Walk, Index, Float[Array, ""]]:
    """A double bridge as two swaps, and then moves at each city that one has touched."""

    def advance(carry: tuple[_Walk, Index, Array, Index]) -> tuple[_Walk, Index, Array, Index]:
        (ring, pending, top, log), logged, gain, swaps = carry
        lengths = select(swaps == 2, (first, second), (first + second, third))
        top -= jnp.int32(swaps == 0)
        found = near.improving_move(ring, read(pending, top), swaps == 0)
        move = select(swaps == 0, found, swap(ring, origin, *lengths))
        # The move's cities are stacked to be looked at again, and are read from there.
        base = jnp.minimum(top, len(pending) - 6)
        pending = write(pending, base, jnp.stack(move[2:]))
        move = Move(*move[:2], *(read(pending, base + i) for i in range(6)))

        def reverse(carry: tuple[Ring, Array, Index]) -> tuple[Ring, Array, Index]:
            ring, log, count = carry
            cities = (read(pending, base + place) for place in places(move.kind, count))
            entry = 2 * jnp.minimum(logged + count, _LOGGED - 1)
            log = write(log, entry, jnp.stack(near.stretch(ring, *cities)))
            return ring.reversed(read(log, entry), read(log, entry + 1)), log, count + 1

        count, made = reversals(move.kind), move.kind != NONE
        ring, log, _ = while_loop(lambda x: x[2] < count, reverse, (ring, log, jnp.int32(0)))
        walk = _Walk(ring, pending, jnp.where(made, base + 6, top), log)
        gain += jnp.where(made, near.gain(move), 0)
        return walk, logged + count, gain, jnp.maximum(swaps - 1, 0)

    swaps = jnp.where((walk.top > 0) | (len(walk.ring.order) < 4), 0, jnp.int32(2))
    start = walk, jnp.int32(0), jnp.zeros_like(near.metric.between(origin, origin)), swaps
    most = 100 * len(walk.ring.order)  # reversals; rounding must not keep a descent going for ever
    return while_loop(lambda x: ((x[0].top > 0) | (x[3] > 0)) & (x[1] < most), advance, start)[:3]
