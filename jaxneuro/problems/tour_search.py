"""Iterated local search on a tour: 2-opt and Or-opt moves between near cities, with kicks.

Every move cuts the tour after a city into a first stretch, a second, and the rest, and puts the
second before the first. Reversing the second with an empty first is 2-opt; moving a stretch of
any length, turned round or not, is Or-opt. With asymmetric distances nothing is turned round.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxneuro.core.arrays import select
from jaxneuro.core.control_flow import cond, each
from jaxneuro.core.draws import fast_key, fold_in, portable, uniform
from jaxneuro.core.driver import drive
from jaxneuro.core.numerics import argmin
from jaxneuro.core.system import System

_NEIGHBOURS = 8
_LONGEST_KICK = 30  # cities to a stretch
_TOLERANCE = 0.15  # a kick may lengthen the tour by about this many mean edges, and be kept

Tour = Int[Array, " cities"]


def improve_tours(
    distances: Float[Array, "cities cities"],
    symmetric: bool | Bool[Array, ""],
    tours: Int[Array, "runs cities"],
    steps: int,
    keys: PRNGKeyArray,
) -> Int[Array, "runs cities"]:
    """A step looks for a move at one city or, when there is none left to look at, kicks."""
    n = len(distances)
    apart = jnp.where(jnp.eye(n, dtype=bool), jnp.inf, distances)
    near = lax.top_k(-jnp.stack([apart, apart.T]), min(_NEIGHBOURS, n - 1))[1]

    def polish(tour: Tour, key: PRNGKeyArray) -> Tour:
        search = _Search(distances, near, portable(fast_key(key)), symmetric)
        start = _Kept(tour, search.length(tour))
        walk = _Walk(tour, _positions(tour), jnp.resize(tour, (2 * n + 64,)), jnp.int32(n))
        end = drive(search, _State(walk, start, start, jnp.int32(0)), steps).state
        return jnp.where(
            search.length(end.walk.tour) < end.best.length, end.walk.tour, end.best.tour
        )

    return each(polish, tours, keys)


class _Walk(NamedTuple):
    tour: Tour
    positions: Tour
    stack: Int[Array, " room"]  # cities still to look at
    top: Int[Array, ""]


class _Kept(NamedTuple):
    tour: Tour
    length: Float[Array, ""]


class _State(NamedTuple):
    walk: _Walk
    base: _Kept  # the tour that kicks start from
    best: _Kept
    kicks: Int[Array, ""]


class _Move(NamedTuple):
    """Offsets count from `origin`, in the `direction` ±1: the stretches are [1, i) and [i, j)."""

    origin: Array
    direction: Array
    i: Array
    j: Array
    turn_first: Array
    turn_second: Array


class _Search(System):
    distances: Float[Array, "cities cities"]
    near: Int[Array, "2 cities neighbours"]  # going forwards, and backwards
    key: PRNGKeyArray
    symmetric: bool | Bool[Array, ""]

    def step(self, state: _State) -> _State:
        return cond(
            state.walk.top > 0,
            lambda: state._replace(walk=self._improve(state.walk)),
            lambda: self._kick(state),
        )

    def diverged(self, state: _State) -> Bool[Array, ""]:
        return jnp.asarray(False)

    def length(self, tour: Tour) -> Float[Array, ""]:
        return _at(self.distances.ravel(), tour * len(tour) + jnp.roll(tour, -1)).sum()

    def _kick(self, state: _State) -> _State:
        n, now = len(state.walk.tour), _Kept(state.walk.tour, self.length(state.walk.tour))
        where, first, second, luck = uniform(fold_in(self.key, state.kicks), (4,), jnp.float32)
        allowance = (
            -_TOLERANCE * jnp.abs(state.best.length) / n * jnp.log1p(-luck).astype(now.length.dtype)
        )
        base = select(now.length <= state.base.length + allowance, now, state.base)
        longest = min(_LONGEST_KICK, (n - 1) // 2)
        origin, a, b = (
            (draw * size).astype(jnp.int32)
            for draw, size in [(where, n), (first, longest), (second, longest)]
        )
        move = _Move(origin, jnp.int32(1), a + 2, a + b + 3, jnp.asarray(False), jnp.asarray(False))
        walk = _apply(state.walk._replace(tour=base.tour), move)
        return _State(
            walk, base, select(now.length < state.best.length, now, state.best), state.kicks + 1
        )

    def _improve(self, walk: _Walk) -> _Walk:
        walk = walk._replace(top=walk.top - 1)
        gain, move = self._best_move(walk, walk.stack[walk.top])
        return cond(gain > 0, lambda: _apply(walk, move), lambda: walk)

    def _best_move(self, walk: _Walk, a: Array) -> tuple[Array, _Move]:
        """Join `a` to a near city `c`, both ways round. Axes: direction, `c`, the third cut."""
        n, origin = len(walk.tour), walk.positions[a]
        way = np.arange(2, dtype=np.int32)[:, None, None]
        direction = 1 - 2 * way

        def city(offset: Array) -> Array:
            return _at(walk.tour, _wrapped(origin + direction * offset, n))

        def offset(of: Array) -> Array:
            return _wrapped(direction * (_at(walk.positions, of) - origin), n)

        def d(x: Array, y: Array) -> Array:
            return _at(
                self.distances.ravel(),
                x * n + y if self.symmetric is True else jnp.where(way, y * n + x, x * n + y),
            )

        def near(to: Array, slot: np.ndarray) -> Array:
            return _at(self.near.ravel(), (way * n + to) * len(slots) + slot)

        slots = np.arange(self.near.shape[2], dtype=np.int32)
        after, c = city(jnp.int32(1)), near(a, slots[None, :, None])
        i = offset(c)
        b, removed = city(i - 1), d(a, after)
        opened = removed - d(a, c)

        # The first stretch runs from `after` to `b`; its far end, as it is put back, meets `f`.
        turned = np.repeat([False] if self.symmetric is False else [False, True], len(slots))
        ways = turned[None, None]
        leading, trailing = jnp.where(ways, b, after), jnp.where(ways, after, b)
        f = near(trailing, np.resize(slots, ways.shape))
        j = jnp.where(f == a, n, offset(f))
        e = city(j - 1)
        closed = d(b, c) + d(e, f) - d(e, leading) - d(trailing, f)
        gains = jnp.where((i > 1) & (j > i), opened + closed, -jnp.inf)
        if self.symmetric is not False:
            beyond = city(i + 1)
            gains = jnp.concatenate([gains, opened + d(c, beyond) - d(after, beyond)], axis=2)
            gains = jnp.where(
                self.symmetric | ~np.append(turned, True)[None, None], gains, -jnp.inf
            )
        best = argmin(-gains.ravel())
        w, k, slot = jnp.unravel_index(best, gains.shape)
        two_opt, cut = slot == len(turned), i[w, k, 0]
        move = _Move(
            origin,
            1 - 2 * w,
            jnp.where(two_opt, 1, cut),
            jnp.where(two_opt, cut + 1, j[w, k, jnp.minimum(slot, len(turned) - 1)]),
            slot >= len(slots),
            two_opt,
        )
        rounding = (
            16 * jnp.finfo(gains.dtype).eps * (jnp.abs(removed).max() + jnp.abs(opened).max())
        )
        return gains.max() - rounding, move


def _apply(walk: _Walk, move: _Move) -> _Walk:
    """Rebuild the tour, and stack the cities at the cuts."""
    n, (origin, direction, i, j, turn_first, turn_second) = len(walk.tour), move
    new, second = jnp.arange(n, dtype=jnp.int32), j - i
    from_second = jnp.where(turn_second, j - new, i + new - 1)
    from_first = jnp.where(turn_first, j - new, new - second)
    old = jnp.where((new == 0) | (new >= j), new, jnp.where(new <= second, from_second, from_first))
    # The new tour starts at `origin`; going backwards, it is filled backwards.
    tour = _at(walk.tour, _wrapped(origin + direction * old, n))
    tour = jnp.where(direction > 0, tour, tour[::-1])
    cuts = jnp.stack([jnp.int32(0), jnp.int32(1), i - 1, i, j - 1, j]).astype(jnp.int32)
    ends = _at(walk.tour, _wrapped(origin + direction * cuts, n))
    top = jnp.minimum(walk.top, len(walk.stack) - len(ends))
    return _Walk(
        tour, _positions(tour), lax.dynamic_update_slice(walk.stack, ends, [top]), top + len(ends)
    )


def _positions(tour: Tour) -> Tour:
    places = jnp.arange(len(tour), dtype=jnp.int32)
    return jnp.zeros_like(tour).at[tour].set(places, unique_indices=True, mode="promise_in_bounds")


def _wrapped(index: Array | np.ndarray, n: int) -> Array:
    """Modulo `n`, for an index that is at most one turn out."""
    return jnp.where(index < 0, index + n, jnp.where(index >= n, index - n, index))


def _at(array: Array, indices: Array) -> Array:
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)
