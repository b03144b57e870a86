"""Local search on bits: heat the best solution, cool it, and keep each cluster that gained.

That is the thermal cycling, with partial transcription, of Möbius and others (1999).
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxneuro.core.arrays import Scalar, cast, is_real, select
from jaxneuro.core.control_flow import scan
from jaxneuro.core.draws import uniform
from jaxneuro.core.system import StepNumber
from jaxneuro.problems.bit_moves import Bits, Graph, annealed, tabu_search, with_clusters_flipped
from jaxneuro.problems.problem import Polished
from jaxneuro.problems.rounds import Rounds, Standing, exponentials, temperature_for
from jaxneuro.problems.sparse import SparseMatrix
lazy from jaxneuro.problems.quadratic import Quadratic

SMALL = 640
"""Bits, up to which tabu search pays, and a dense matrix is as quick as any."""

_STRONGEST = 6  # links of a dense matrix that join a bit to a cluster
_SWEEPS, _QUENCH = 100, 3  # to a round
_TAKEN = 0.12  # the share of uphill flips that sets the unit of temperature
_COLD = 0.2
_LINE = 8  # rounds
_LUCK = 4096  # places at which a sweep's random numbers may start


def usual_sweeps(problem: Quadratic) -> int:
    """For each of a small problem's two runs, or of a large one's many."""
    n, weights = problem.neurons[0], problem.weights
    if n <= SMALL:
        return _SWEEPS * min(20 + 2 * n, 400)
    width = weights.width if isinstance(weights, SparseMatrix) else n // 8
    return max(round(11_000 / (10 + width) * min(10_000 / n, 1) ** 2), 4)


def improve_bits(
    problem: Quadratic,
    xs: Int[Array, "runs n"],
    sweeps: int,
    keys: PRNGKeyArray,
    target: Scalar | None,
) -> Polished:
    """The best solution that each search finds in so many sweeps."""
    found, steps = _Cycling.on(problem, sweeps, target).improved(xs, keys)
    return Polished(found, problem.value(found), steps)


def merged(
    problem: Quadratic,
    xs: Int[Array, "runs n"],
    sweeps: int,
    keys: PRNGKeyArray,
    target: Scalar | None,
) -> Polished:
    """One solution takes in each of these in turn, and is searched on for a while after each.

    It is then never the worse for more of them.
    """
    search = _Cycling.on(problem, sweeps, target)

    def merge(best: Array, run: tuple[Array, PRNGKeyArray]) -> tuple[Array, Array]:
        best = search.merged(search.bits(best), search.bits(run[0]), jnp.zeros((), problem.dtype))
        found, steps = search.improved(best[None], run[1][None])
        return found[0], steps[0]

    x, steps = scan(merge, xs[0], (xs, keys))
    return Polished(x, problem.value(x), steps)


class _Cycling(Rounds):
    graph: Graph
    brakes: Float[Array, " n"]  # on bits that change nothing, whose flips would waste the search

    @classmethod
    def on(cls, problem: Quadratic, sweeps: int, target: Scalar | None) -> _Cycling:
        frozen, length = cast(lax.stop_gradient(problem), problem.dtype), min(sweeps, _SWEEPS)
        rounds = sweeps // length
        sizes = jax.tree.map(lambda x: jnp.abs(x) if is_real(x) else x, frozen)
        pulls = sizes.drive(jnp.ones(frozen.neurons, frozen.dtype))
        brakes = jnp.where(pulls == 0, 4 * pulls.max(), 0)
        return cls(frozen, target, rounds, length, max(rounds // 2, 20), _graph(frozen), brakes)

    def first_walk(self, x: Array) -> Array:
        return x

    def round(self, state: Standing, number: StepNumber, key: PRNGKeyArray) -> tuple[Array, Array]:
        heat_key, tabu_key, choice_key = jax.random.split(key, 3)
        best, n = self.bits(state.best), len(state.best)
        heat, tenure, cut = uniform(choice_key, (3,), best.signs.dtype)
        costs = jnp.where(self.brakes > 0, 0, -(best.signs * best.fields)[:n])
        unit = temperature_for(costs, _TAKEN)
        if n > SMALL:
            found = self._annealed(best, unit * (0.45 + 0.4 * heat), _COLD * unit, heat_key)
            return self.merged(best, found, cut), state.walk
        # A line of solutions starts afresh every few rounds, and ends by merging with the best.
        own, age = self.bits(state.walk), (number + _LINE - 1) % _LINE
        is_new = (age == 0) & (number > 1)
        found = self._annealed(
            own, unit * jnp.where(is_new, 4, 0.5 * 4**heat), _COLD * unit, heat_key
        )
        draws = jax.random.randint(tabu_key, (self.length * max(n // 40, 2),), 0, 2**30, jnp.int32)
        tenure = jnp.minimum(4 * max(n / 24, 3) ** tenure, n / 3).astype(jnp.int32)
        x = jnp.int32(tabu_search(self.graph, found, draws, tenure)[:n] < 0)

        def merge(x: Array, other: Array) -> tuple[Array, None]:
            return self.merged(self.bits(other), self.bits(x), cut), None

        others = jnp.where(is_new, x, state.walk), jnp.where(age == _LINE - 1, state.best, x)
        x = scan(merge, x, jnp.stack(others))[0]
        return x, x

    def bits(self, x: Array) -> Bits:
        x = x.astype(self.problem.dtype)
        fields = self.problem.drive(x) - self.problem.self_weights() * (x - 0.5)
        fields += self.brakes * (2 * x - 1)
        return Bits(jnp.append(1 - 2 * x, 1), jnp.append(fields, 0))

    def _annealed(self, bits: Bits, first: Array, last: Array, key: PRNGKeyArray) -> Bits:
        luck_key, offset_key = jax.random.split(key)
        temperatures = jnp.pad(jnp.linspace(first, last, self.length), (0, _QUENCH))
        luck = exponentials(luck_key, len(bits.signs) + _LUCK, first.dtype)
        offsets = jax.random.randint(offset_key, temperatures.shape, 0, _LUCK, jnp.int32)
        return annealed(self.graph, bits, temperatures, luck, offsets)

    def merged(self, one: Bits, other: Bits, cut: Array) -> Int[Array, " n"]:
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


def _graph(problem: Quadratic) -> Graph:
    n, weights = problem.neurons[0], problem.weights
    if isinstance(weights, SparseMatrix):
        rows, ends, values = weights.triples()
        values = jnp.where(rows == ends, 0, values)
        if n > SMALL:
            rows = jnp.where(values == 0, n + 1, rows)
            rows, ends, values = lax.sort((rows, ends, values))
            starts = jnp.searchsorted(rows, jnp.arange(n + 2, dtype=jnp.int32))
            return Graph(starts.astype(jnp.int32), ends, values, None)
        weights = jnp.zeros((n, n), values.dtype).at[rows, ends].add(values)
    matrix: Float[Array, "n n"] = jnp.where(jnp.eye(n, dtype=bool), 0, weights)
    strengths, ends = lax.top_k(jnp.abs(matrix), count := min(_STRONGEST, n))
    starts = count * jnp.minimum(jnp.arange(n + 2, dtype=jnp.int32), n)
    return Graph(starts, ends.ravel(), strengths.ravel(), jnp.pad(matrix, (0, 1)))
