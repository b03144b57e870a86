"""Local search on bits: heat the best solution, cool it, and keep each cluster that gained.

That is the thermal cycling, with partial transcription, of Möbius and others (1999).
"""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxneuro.core.arrays import Scalar, cast, select
from jaxneuro.core.control_flow import cond, scan
from jaxneuro.core.draws import uniform
from jaxneuro.core.system import StepNumber
from jaxneuro.problems.bit_moves import Bits, Graph, annealed, tabu_search, with_clusters_flipped
from jaxneuro.problems.problem import Polished
from jaxneuro.problems.rounds import Rounds, Standing, exponentials, temperature_for
from jaxneuro.problems.sparse import SparseMatrix

if TYPE_CHECKING:
    from jaxneuro.problems.quadratic import Quadratic


_SMALL = 600  # bits, up to which tabu search pays, and a dense matrix is as quick as any
_STRONGEST = 6  # links of a dense matrix that join a bit to a cluster
_SWEEPS = 100  # to a round
_TAKEN = 0.12  # the share of uphill flips that sets the unit of temperature
_COLD, _QUENCH = 0.2, 3
_LINE = 8  # rounds
_LUCK = 4096  # places at which a sweep's random numbers may start


def usual_sweeps(problem: "Quadratic") -> int:
    """About a second's worth for each 1,000 bits, up to 10,000 of them."""
    n, weights = problem.neurons[0], problem.weights
    if n <= _SMALL:
        return _SWEEPS * min(20 + 2 * n, 400)
    width = weights.width if isinstance(weights, SparseMatrix) else n // 8
    return _SWEEPS * max(round(13_000 / (10 + width) * min(10_000 / n, 1) ** 1.5), 8)


def improve_bits(
    problem: "Quadratic",
    xs: Int[Array, "runs n"],
    sweeps: int,
    keys: PRNGKeyArray,
    target: Scalar | None,
) -> Polished:
    """The best solution that each search finds in so many sweeps."""
    frozen, length = cast(lax.stop_gradient(problem), problem.dtype), min(sweeps, _SWEEPS)
    rounds = sweeps // length
    patience = max(rounds // 2, 20) if problem.neurons[0] <= _SMALL else rounds
    found, steps = _Cycling(frozen, target, rounds, length, patience, _graph(frozen)).improved(
        xs, keys
    )
    return Polished(found, problem.value(found), steps)


class _Cycling(Rounds):
    graph: Graph

    def first_walk(self, x: Array) -> Array:
        return x

    def round(self, state: Standing, number: StepNumber, key: PRNGKeyArray) -> tuple[Array, Array]:
        heat_key, tabu_key, choice_key = jax.random.split(key, 3)
        best, own, n = self._bits(state.best), self._bits(state.walk), len(state.best)
        heat, tenure, cut = uniform(choice_key, (3,), own.signs.dtype)
        unit = temperature_for(-(best.signs * best.fields)[:n], _TAKEN)
        if n <= _SMALL:
            # A line of solutions starts afresh every few rounds, and ends by merging with the best.
            age = (number + _LINE - 1) % _LINE
            is_new = (age == 0) & (number > 1)
            found = self._annealed(
                own, unit * jnp.where(is_new, 4, 0.5 * 4**heat), _COLD * unit, heat_key
            )
            draws = jax.random.randint(
                tabu_key, (self.length * max(n // 40, 2),), 0, 2**30, jnp.int32
            )
            tenure = jnp.minimum(4 * max(n / 24, 3) ** tenure, n / 3).astype(jnp.int32)
            found = self._bits(tabu_search(self.graph, found, draws, tenure)[:n] < 0)

            def merge(found: Bits, other: Bits) -> tuple[Bits, None]:
                return self._bits(self._merged(other, found, cut)), None

            others = select(is_new, found, own), select(age == _LINE - 1, best, found)
            x = jnp.int32(
                scan(merge, found, jax.tree.map(lambda *x: jnp.stack(x), *others))[0].signs[:n] < 0
            )
            return x, x
        # A large problem is first cooled once, slowly, over many rounds.
        slow, now = max(int(self.rounds * 0.5), 1), number.astype(unit.dtype)
        falling = [unit * (1 - (1 - _COLD) * (now + i) / slow) for i in (0, 1)]
        cycle = [unit * (0.45 + 0.4 * heat), _COLD * unit]
        start, ends = select(now < slow, (own, falling), (best, cycle))
        merges = (now + 1 >= slow) | (now == 0)
        found = self._annealed(start, *ends, heat_key, merges)
        x = cond(merges, lambda: self._merged(best, found, cut), lambda: state.best)
        return x, jnp.int32(found.signs[:n] < 0)

    def _bits(self, x: Array) -> Bits:
        x = x.astype(self.problem.dtype)
        fields = self.problem.drive(x) - self.problem.self_weights() * (x - 0.5)
        return Bits(jnp.append(1 - 2 * x, 1), jnp.append(fields, 0))

    def _annealed(
        self, bits: Bits, first: Array, last: Array, key: PRNGKeyArray, quench: Array | bool = True
    ) -> Bits:
        luck_key, offset_key = jax.random.split(key)
        left = jnp.arange(self.length + _QUENCH, dtype=first.dtype)[::-1] - _QUENCH
        temperatures = jnp.where(
            (left < 0) & quench, 0, last + (first - last) * jnp.maximum(left, 0) / self.length
        )
        luck = exponentials(luck_key, len(bits.signs) + _LUCK, first.dtype)
        offsets = jax.random.randint(offset_key, left.shape, 0, _LUCK, jnp.int32)
        return annealed(self.graph, bits, temperatures, luck, offsets)

    def _merged(self, one: Bits, other: Bits, cut: Array) -> Int[Array, " n"]:
        """The better of the two, with each part of the other that helps."""
        # The energy is quadratic, so the mean of the two fields gives its fall exactly.
        fall = jnp.sum((one.signs - other.signs) * (one.fields + other.fields))
        one, other = select(fall >= 0, (other, one), (one, other))
        weights = jnp.abs(self.graph.weights)
        cut = 0.4 * cut * jnp.sum(weights**2) / (weights.sum() + 1e-30)

        def transcribe(bits: Bits, sign: Array) -> tuple[Bits, None]:
            marks = jnp.int32(bits.signs != sign * other.signs)
            return with_clusters_flipped(self.graph, bits, marks, cut), None

        # A cut's mirror image is as good as the cut, and differs from the other in other clusters.
        return jnp.int32(scan(transcribe, one, jnp.array([1, -1], cut.dtype))[0].signs[:-1] < 0)


def _graph(problem: "Quadratic") -> Graph:
    n, weights = problem.neurons[0], problem.weights
    if isinstance(weights, SparseMatrix):
        rows, ends, values = weights.triples()
        values = jnp.where(rows == ends, 0, values)
        if n > _SMALL:
            rows = jnp.where(values == 0, n + 1, rows)
            rows, ends, values = lax.sort((rows, ends, values))
            starts = jnp.searchsorted(rows, jnp.arange(n + 2, dtype=jnp.int32))
            return Graph(starts.astype(jnp.int32), ends, values, None)
        weights = jnp.zeros((n, n), values.dtype).at[rows, ends].add(values)
    matrix: Float[Array, "n n"] = jnp.where(jnp.eye(n, dtype=bool), 0, weights)
    strengths, ends = lax.top_k(jnp.abs(matrix), count := min(_STRONGEST, n))
    starts = count * jnp.minimum(jnp.arange(n + 2, dtype=jnp.int32), n)
    return Graph(starts, ends.ravel(), strengths.ravel(), jnp.pad(matrix, (0, 1)))
