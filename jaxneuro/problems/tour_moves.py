"""Sequential 3-opt moves between near cities: finding one, and making it in place.

A move removes the edges (a, b), (c, d) and (e, f), and adds (a, c), (d, f) and (e, b), where `b`
follows `a`. It is made by reversing up to three stretches of the tour.
"""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxneuro.core.arrays import select
from jaxneuro.core.control_flow import while_loop
from jaxneuro.core.kernels import read, write
from jaxneuro.problems.metrics import Metric

Index = Int[Array, ""]

# SWAP exchanges two stretches and turns neither round, so it alone suits asymmetric distances.
NONE, SWAP, TURN_ONE, TWO_REVERSALS, TWO_OPT = range(5)
# For each kind, its reversals as places in (a, b, c, d, e, f): a city, the stretch's two ends.
_REVERSALS = (
    (),
    ((0, 1, 4), (0, 4, 2), (4, 3, 1)),
    ((0, 1, 5), (0, 5, 2)),
    ((0, 1, 2), (3, 1, 5)),
    ((0, 1, 2),),
)
MOST_REVERSALS = 3


class Ring(NamedTuple):
    """A tour, and each city's position in it."""

    order: Int[Array, " cities"]
    positions: Int[Array, " cities"]

    def at(self, position: Index) -> Index:
        """The city at a position that is at most one turn out of range."""
        return read(self.order, self.wrapped(position))

    def wrapped(self, position: Index) -> Index:
        n = len(self.order)
        return lax.select(
            position < 0, position + n, lax.select(position < n, position, position - n)
        )

    def reversed(self, first: Index, length: Index) -> Ring:
        """The tour with so many cities, from this position on, in reverse."""

        def ends(ring: Ring, count: Index) -> tuple:
            i, j = self.wrapped(first + count), self.wrapped(first + length - 1 - count)
            return ring, count, i, j, read(ring.order, i), read(ring.order, j)

        def exchange(carry: tuple) -> tuple:
            (order, positions), count, i, j, x, y = carry
            order = write(write(order, i, y), j, x)
            return ends(Ring(order, write(write(positions, y, i), x, j)), count + 1)

        return while_loop(lambda x: 2 * x[1] + 1 < length, exchange, ends(self, jnp.int32(0)))[0]


class Move(NamedTuple):
    """Its kind, the `direction` ±1 in which `b` follows `a`, and its cities."""

    kind: Index
    direction: Index
    a: Index
    b: Index
    c: Index
    d: Index
    e: Index
    f: Index


class Neighbourhood(eqx.Module):
    """The distances, and each city's nearest others: going forwards, and then backwards."""

    metric: Metric
    near: Int[Array, "2 cities neighbours"]
    symmetric: Bool[Array, ""]

    def length(self, direction: Index, x: Index, y: Index) -> Float[Array, ""]:
        """That of the edge from `x` to `y`, for one who walks the tour in this direction."""
        forwards = direction > 0
        return self.metric.between(lax.select(forwards, x, y), lax.select(forwards, y, x))

    def gain(self, move: Move) -> Float[Array, ""]:
        """By how much a move shortens the tour."""
        _, way, a, b, c, d, e, f = move
        removed = self.length(way, a, b) + self.length(way, d, c) + self.length(way, e, f)
        return removed - (self.length(way, a, c) + self.length(way, d, f) + self.length(way, e, b))

    def improving_move(self, ring: Ring, a: Index, wanted: Bool[Array, ""]) -> Move:
        """The first that is found with an edge of `a`; of the kind `NONE` if there is none.

        Edges are added only while those removed so far outweigh them, which ends most loops at
        their first or second neighbour.
        """
        _, cities, count = self.near.shape
        near, origin = self.near.ravel(), read(ring.positions, a)
        last_kind = jnp.where(self.symmetric, jnp.int32(TWO_REVERSALS), SWAP)

        def neighbour(way: Index, city: Index, slot: Index) -> Index:
            return read(near, (jnp.where(way > 0, 0, cities) + city) * count + slot)

        def closed(move: Move, saved: Array, scale: Array) -> Move:
            """The move, if its last edge leaves a gain beyond rounding."""
            gain = saved - self.length(move.direction, move.e, move.b)
            rounding = 8 * float(jnp.finfo(gain.dtype).eps) * (scale + jnp.abs(saved))
            return move._replace(kind=jnp.where(gain > rounding, move.kind, NONE))

        def third_edge(move: Move, saved: Array, scale: Array) -> Move:
            kind, way, _, _, c, d, _, _ = move
            cut = ring.wrapped(way * (read(ring.positions, c) - origin))

            def attempt(carry: tuple[Index, Move]) -> tuple[Index, Move]:
                f = neighbour(way, d, carry[0])
                left, position = saved - self.length(way, d, f), read(ring.positions, f)
                offset = ring.wrapped(way * (position - origin) - 1) + 1  # `a` itself comes last
                onward = (kind == TURN_ONE) | ((kind == TWO_REVERSALS) & (offset < cut))
                e = ring.at(position + lax.select(onward, way, -way))
                fits = jnp.where(kind == TURN_ONE, (offset >= cut) & (f != a), offset > cut)
                fits |= (kind == TWO_REVERSALS) & (offset < cut)
                tried = move._replace(kind=jnp.where(fits & (left > 0), kind, NONE), e=e, f=f)
                found = closed(tried, left + self.length(way, e, f), scale)
                return jnp.where(left > 0, carry[0] + 1, count), found

            two_opt = move._replace(kind=jnp.where(kind == TWO_REVERSALS, jnp.int32(TWO_OPT), NONE))
            start = jnp.int32(0), closed(two_opt, saved, scale)
            return while_loop(lambda x: (x[0] < count) & (x[1].kind == NONE), attempt, start)[1]

        def first_edges(carry: tuple[Index, Index, Index, Move]) -> tuple:
            way, slot, kind, _ = carry
            b, c = ring.at(origin + way), neighbour(way, a, slot)
            removed = self.length(way, a, b)
            opened = removed - self.length(way, a, c)
            d = ring.at(read(ring.positions, c) + lax.select(kind == TWO_REVERSALS, way, -way))
            second = self.length(way, d, c)
            saved = jnp.where((opened > 0) & (d != a), opened + second, -jnp.inf)
            scale = jnp.abs(removed) + jnp.abs(second)
            found = third_edge(Move(kind, way, a, b, c, d, d, d), saved, scale)
            next_slot = kind == last_kind
            next_way = ~(opened > 0) | (next_slot & (slot == count - 1))
            slot = jnp.where(next_way, 0, slot + jnp.int32(next_slot))
            kind = jnp.where(next_way | next_slot, SWAP, kind + 1)
            return jnp.where(next_way, way - 2, way), slot, kind, found

        none = Move(jnp.int32(NONE), jnp.int32(1), a, a, a, a, a, a)
        start = jnp.where(wanted, jnp.int32(1), -3), jnp.int32(0), jnp.int32(SWAP), none
        return while_loop(lambda x: (x[0] >= -1) & (x[3].kind == NONE), first_edges, start)[3]

    def stretch(self, ring: Ring, before: Index, x: Index, y: Index) -> tuple[Index, Index]:
        """The first position and the length of the stretch from `x`, beside `before`, to `y`.

        With symmetric distances the rest of the tour serves as well, if it is shorter.
        """
        n, (p, i, j) = len(ring.order), (read(ring.positions, city) for city in (before, x, y))
        first, last = select(ring.wrapped(i - p) == 1, (i, j), (j, i))
        length = ring.wrapped(last - first) + 1
        return select(self.symmetric & (2 * length > n), (last + 1, n - length), (first, length))


def swap(ring: Ring, origin: Index, first: Index, second: Index) -> Move:
    """The exchange of the two stretches of these lengths that follow a position."""
    offsets = 0, 1, first + 1, first, first + second, first + second + 1
    return Move(jnp.int32(SWAP), jnp.int32(1), *(ring.at(origin + x) for x in offsets))


def reversals(kind: Index) -> Index:
    """How many make a move of this kind."""
    return read(jnp.array(list(map(len, _REVERSALS)), jnp.int32), kind)


def places(kind: Index, number: Index) -> list[Index]:
    """Which of the move's six cities mark that reversal."""
    rows = [row for rows in _REVERSALS for row in (*rows, *[(0, 0, 0)] * 3)[:MOST_REVERSALS]]
    columns = jnp.array(rows, jnp.int32).T
    return [read(column, MOST_REVERSALS * kind + number) for column in columns]
