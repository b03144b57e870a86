"""Local search on an assignment: annealing by swaps, heated again in each round."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxneuro.core.arrays import Scalar, cast
from jaxneuro.core.control_flow import while_loop
from jaxneuro.core.draws import uniform
from jaxneuro.core.kernels import kernel, read
from jaxneuro.core.numerics import matmul
from jaxneuro.core.system import StepNumber
from jaxneuro.problems.bit_moves import Index
from jaxneuro.problems.problem import Polished
from jaxneuro.problems.rounds import Rounds, Standing, exponentials, temperature_for
lazy from jaxneuro.problems.assignments import Assignment

_TAKEN = 0.02  # the share of uphill swaps that sets the unit of temperature
_COLD, _LUCK = 0.3, 4096


def usual_sweeps(n: int) -> int:
    """Sweeps over all pairs."""
    return max(min(12_000_000 // (n * min(n, 30)) * 30 // max(n, 30), 4 * n**3), 400)


def improve_assignments(
    problem: Assignment,
    xs: Int[Array, "runs n"],
    sweeps: int,
    keys: PRNGKeyArray,
    target: Scalar | None,
) -> Polished:
    """The best permutation that each search finds in so many sweeps."""
    frozen, n = cast(lax.stop_gradient(problem), problem.dtype), xs.shape[1]
    length = min(sweeps, 20 * n)
    found, steps = xs, jnp.zeros(len(xs), jnp.int32)
    if n > 1:
        rounds = sweeps // length
        found, steps = _Reheating(
            frozen, target, rounds, length, rounds, _Tables.of(frozen)
        ).improved(xs, keys)
    return Polished(found, problem.value(found), steps)


class _Tables(NamedTuple):
    """The matrices with their transposes; and what a swap's own pair adds."""

    flows: tuple[Array, Array]
    distances: tuple[Array, Array]  # with rows of whole vectors
    between_items: Float[Array, "n n"]
    between_places: Float[Array, "n n"]

    @classmethod
    def of(cls, problem: Assignment) -> _Tables:
        def between(x: Array) -> Array:
            return jnp.diagonal(x)[:, None] + jnp.diagonal(x)[None] - x - x.T

        A, B = problem.A, problem.B
        return cls((A, A.T), (_widened(B), _widened(B.T)), between(A), between(B))

    def cost(self, prices: Array, i: Index, j: Index, k: Index, m: Index) -> Float[Array, ""]:
        """Of swapping item `i`, at place `k`, with item `j`, at place `m`."""
        moved = (_at(prices, i, m) - _at(prices, i, k)) + (_at(prices, j, k) - _at(prices, j, m))
        return moved + _at(self.between_items, i, j) * _at(self.between_places, k, m)


def _at(matrix: Array, row: Index, column: Index) -> Array:
    return lax.dynamic_slice(matrix, (row, column), (1, 1), allow_negative_indices=False)[0, 0]


def _widened(matrix: Array) -> Array:
    return jnp.pad(matrix, ((0, 0), (0, -len(matrix) % 16)))


class _Reheating(Rounds):
    tables: _Tables

    def first_walk(self, x: Array) -> Array:
        return x

    def round(self, state: Standing, number: StepNumber, key: PRNGKeyArray) -> tuple[Array, Array]:
        n, dtype, (heat_key, luck_key, offset_key) = (
            len(state.best),
            self.problem.dtype,
            jax.random.split(key, 3),
        )
        p, (i, j) = state.best, jnp.int32(jnp.triu_indices(n, 1))
        prices = self._prices(p)
        costs = jax.vmap(self.tables.cost, (None, 0, 0, 0, 0))(prices, i, j, p[i], p[j])
        unit, heat = temperature_for(costs, _TAKEN), uniform(heat_key, (), dtype)
        # Where a few flows dwarf the rest, only a far higher temperature moves their items.
        first = (
            unit * jnp.maximum(0.15 * jnp.sqrt(jnp.mean((costs / unit) ** 2)), 1) ** (2 * heat) * 1
        )
        temperatures = first * (_COLD * unit / first) ** jnp.linspace(
            0, 1, self.length, dtype=dtype
        )
        temperatures = jnp.append(temperatures, jnp.zeros(3, dtype))
        luck = exponentials(luck_key, len(i) + _LUCK, dtype)
        offsets = jax.random.randint(offset_key, temperatures.shape, 0, _LUCK, jnp.int32)
        found = _annealed(self.tables, p, prices, (i, j), temperatures, luck, offsets)
        return found, found

    def _prices(self, p: Array) -> Float[Array, "n width"]:
        """What each item would cost at each place, with the others where they are."""
        A, B = self.problem.A, self.problem.B
        return _widened(matmul(A, B.T[p]) + matmul(A.T, B[p]) + self.problem.costs)


@kernel
def _annealed(
    tables: _Tables,
    p: Array,
    prices: Array,
    pairs: tuple[Array, Array],
    temperatures: Array,
    luck: Array,
    offsets: Array,
) -> Int[Array, " n"]:
    """The best permutation, other than the first, that Metropolis's rule passes."""
    last = len(pairs[0])
    firsts, seconds = (jnp.append(x, 0) for x in pairs)  # a swap that changes nothing ends a sweep

    def cost(p: Array, prices: Array, pair: Index) -> Array:
        i, j = read(firsts, pair), read(seconds, pair)
        return tables.cost(prices, i, j, read(p, i), read(p, j))

    def next_swap(carry: tuple) -> tuple:
        p, prices, best, excess, first, sweep = carry
        temperature, offset = read(temperatures, sweep), read(offsets, sweep)

        def stays(pair: Index) -> Array:
            rise = cost(p, prices, pair)
            return (pair < last) & ((rise >= temperature * read(luck, offset + pair)) | (rise == 0))

        pair = while_loop(stays, lambda pair: pair + 1, first)
        i, j, excess = read(firsts, pair), read(seconds, pair), excess + cost(p, prices, pair)
        k, m = read(p, i), read(p, j)
        for flows, distances in zip(tables.flows, tables.distances, strict=True):
            farther = read(distances, m) - read(distances, k)
            prices += (read(flows, i) - read(flows, j))[:, None] * farther[None]
        items = lax.iota(jnp.int32, len(p))
        p = jnp.where(items == i, m, jnp.where(items == j, k, p))
        onward = jnp.where(pair < last, pair + 1, 0), sweep + jnp.int32(pair == last)
        return p, prices, jnp.where(excess <= 0, p, best), jnp.maximum(excess, 0), *onward

    start = p, prices, p, jnp.zeros_like(luck[0]), jnp.int32(0), jnp.int32(0)
    return while_loop(lambda x: x[5] < len(temperatures), next_swap, start)[2]
