"""Annealing, tabu search and cluster moves on bits, each as one kernel."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxneuro.core.control_flow import while_loop
from jaxneuro.core.kernels import kernel, read, write

type Index = Int[Array, ""]


class Bits(NamedTuple):
    """Flipping bit `i` lowers the energy by `signs[i] · fields[i]`. The last bit is a dummy."""

    signs: Float[Array, " n+1"]  # 1 for a bit that is off, and -1 for one that is on
    fields: Float[Array, " n+1"]


class Graph(NamedTuple):
    """Each bit's links, from `starts[i]` on. Beside a `matrix`, they are only its strongest."""

    starts: Int[Array, " n+2"]
    ends: Int[Array, " links"]
    weights: Float[Array, " links"]
    matrix: Float[Array, "n+1 n+1"] | None

    def flipped(self, bits: Bits, i: Index) -> Bits:
        signs = write(bits.signs, i, -read(bits.signs, i))
        change = -read(signs, i)
        if self.matrix is not None:
            return Bits(signs, bits.fields + change * read(self.matrix, i))

        def spread(carry: tuple[Array, Index]) -> tuple[Array, Index]:
            fields, link = carry
            end = read(self.ends, link)
            return write(
                fields, end, read(fields, end) + change * read(self.weights, link)
            ), link + 1

        last, start = read(self.starts, i + 1), (bits.fields, read(self.starts, i))
        return Bits(signs, while_loop(lambda x: x[1] < last, spread, start)[0])


def gain(bits: Bits, i: Index) -> Float[Array, ""]:
    """The fall in energy from flipping one bit."""
    return read(bits.signs, i) * read(bits.fields, i)


@kernel
def annealed(
    graph: Graph, bits: Bits, temperatures: Array, luck: Array, offsets: Int[Array, " sweeps"]
) -> Bits:
    """A sweep of Metropolis's rule at each temperature, with a stretch of exponential `luck`."""
    n = len(bits.signs) - 1

    def next_flip(carry: tuple[Bits, Index, Index]) -> tuple[Bits, Index, Index]:
        bits, first, sweep = carry
        temperature, offset = read(temperatures, sweep), read(offsets, sweep)

        def stays(i: Index) -> Array:
            return (i < n) & (gain(bits, i) <= -temperature * read(luck, offset + i))

        i = while_loop(stays, lambda i: i + 1, first)
        return graph.flipped(bits, i), jnp.where(i < n, i + 1, 0), sweep + jnp.int32(i == n)

    start = bits, jnp.int32(0), jnp.int32(0)
    return while_loop(lambda x: x[2] < len(temperatures), next_flip, start)[0]


def best_allowed(gains: Array, allowed: Array, shuffle: Index) -> Index:
    """The index of the highest allowed gain. `shuffle` decides among equals."""
    size = 2 ** len(gains).bit_length()
    scores, mask = jnp.where(allowed, gains, -jnp.inf), shuffle & (size - 1)
    marks = lax.iota(jnp.int32, len(gains)) ^ mask
    return jnp.minimum(jnp.where(scores == scores.max(), marks, size).min() ^ mask, len(gains) - 1)


@kernel
def tabu_search(graph: Graph, bits: Bits, draws: Int[Array, " flips"], tenure: Index) -> Array:
    """Flip the best bit that has not moved lately (Glover, 1989). Returns the best signs seen."""
    n = len(bits.signs) - 1

    def advance(carry: tuple) -> tuple:
        bits, barred, best, deficit, time = carry
        draw, gains = read(draws, time), (bits.signs * bits.fields)[:n]
        i = best_allowed(gains, (barred <= time) | (gains > deficit), draw)
        bits = graph.flipped(bits, i)
        deficit += gain(bits, i)
        barred = write(barred, i, time + 2 + (tenure + lax.rem(draw >> 12, tenure + 1)) // 2)
        best = jnp.where(deficit <= 0, bits.signs, best)
        return bits, barred, best, jnp.maximum(deficit, 0), time + 1

    start = bits, jnp.zeros(n, jnp.int32), bits.signs, jnp.zeros_like(bits.signs[0]), jnp.int32(0)
    return while_loop(lambda x: x[4] < len(draws), advance, start)[2]


@kernel
def with_clusters_flipped(graph: Graph, bits: Bits, marks: Int[Array, " n+1"], cut: Array) -> Bits:
    """Flip each cluster of marked bits, unless that costs energy. Links below `cut` join none."""
    n, zero = len(marks) - 1, jnp.int32(0)

    def join(carry: tuple) -> tuple:
        marks, queue, size, link = carry
        end = read(graph.ends, link)
        queue = write(queue, size, end)
        # A mark of 1 becomes 2 as it joins, and 3 if it is met again.
        strong = jnp.int32(jnp.abs(read(graph.weights, link)) > cut)
        marks = write(marks, end, read(marks, end) + strong * jnp.sign(read(marks, end)))
        return marks, queue, size + strong * jnp.int32(read(marks, end) == 2), link + 1

    def grow(carry: tuple) -> tuple:
        bits, marks, queue, size, done, total, i = carry
        bits, last = graph.flipped(bits, i), read(graph.starts, i + 1)
        start = marks, queue, size, read(graph.starts, i)
        marks, queue, size, _ = while_loop(lambda x: x[3] < last, join, start)
        return bits, marks, queue, size, done + 1, total - gain(bits, i), read(queue, done)

    def cluster(carry: tuple) -> tuple:
        bits, marks, queue, root = carry
        marks = write(marks, root, jnp.int32(2))
        start = bits, marks, queue, zero, zero, jnp.zeros_like(cut), root
        bits, marks, queue, size, _, total, _ = while_loop(lambda x: x[4] <= x[3], grow, start)
        queue = write(queue, size, root)

        def undo(carry: tuple[Bits, Index]) -> tuple[Bits, Index]:
            return graph.flipped(carry[0], read(queue, carry[1] - 1)), carry[1] - 1

        bits, _ = while_loop(lambda x: x[1] > 0, undo, (bits, jnp.where(total < 0, size + 1, 0)))
        return bits, marks, queue, next_root(marks, root)

    def next_root(marks: Array, i: Index) -> Index:
        return while_loop(lambda i: (i < n) & (read(marks, i) != 1), lambda i: i + 1, i)

    start = bits, marks, jnp.zeros(n + 2, jnp.int32), next_root(marks, zero)
    return while_loop(lambda x: x[3] < n, cluster, start)[0]
