"""Linear constraints on bits."""

from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxneuro.core.arrays import ArrayLike, Scalar, as_real, cast, is_traced
from jaxneuro.core.checks import require_finite, require_memory
from jaxneuro.core.numerics import matmul
from jaxneuro.problems.enumeration import lowest_bits
from jaxneuro.problems.feasible_search import improve_within, usual_moves
from jaxneuro.problems.problem import Polished, Problem, in_float64_if, outgrows_float32
lazy from jaxneuro.problems.quadratic import Quadratic


class Rows(NamedTuple):
    """`lower ≤ matrix · x ≤ upper`."""

    matrix: Float[Array, "rows n"]
    lower: Float[Array, " rows"]
    upper: Float[Array, " rows"]

    def excess(self, loads: Float[Array, "rows *lanes"]) -> Float[Array, "rows *lanes"]:
        """How far each row's sum lies outside its bounds, beyond rounding."""
        sizes = jnp.abs(self.matrix).sum(axis=1)
        rounding = 2 * jnp.finfo(loads.dtype).eps * sizes
        rounding = jnp.where(jnp.all(self.matrix % 1 == 0, axis=1), 0, rounding)
        low, high = (
            x.reshape(x.shape + (1,) * (loads.ndim - 1))
            for x in (self.lower - rounding, self.upper + rounding)
        )
        return jnp.maximum(jnp.maximum(low - loads, loads - high), 0)

    @property
    def units(self) -> Float[Array, " rows"]:
        """The mean size of each row's terms."""
        sizes = jnp.abs(self.matrix)
        return sizes.sum(axis=1) / jnp.maximum(jnp.sign(sizes).sum(axis=1), 1) + 1e-30


class Groups(NamedTuple):
    """Sets of bits, no two overlapping, in each of which so many must be on."""

    members: Int[Array, "groups size"]  # filled up with the number of bits
    counts: Float[Array, " groups"]
    places: Int[Array, " n"]  # in the flattened `members`; their number for a bit in no group

    def gathered(self, values: Array, filling: float) -> Array:
        """Each group's values, a row to a group."""
        return jnp.append(values, jnp.asarray(filling, values.dtype))[self.members]

    def scattered(self, rows: Array, others: Array) -> Array:
        """Each bit's value from its group's row; from `others` if it has no group."""
        own = jnp.append(jnp.broadcast_to(rows, self.members.shape), others[:1])[self.places]
        return jnp.where(self.places < self.members.size, own, others)


class Constrained(Problem):
    """The outcome of `Quadratic.subject_to`. A solution that breaks a row has an infinite value.

    Attributes:
        objective: The `Quadratic`.
        rows: Every constraint.
        groups: Those that say "exactly so many of these bits", which searches never break.
        others: The rest, which multipliers enforce.
    """

    objective: "Quadratic"
    rows: Rows
    groups: Groups = eqx.field(repr=False)
    others: Rows = eqx.field(repr=False)
    has_long_sums: bool = eqx.field(static=True, repr=False)
    polish_branches: ClassVar[bool] = True
    polish_is_sequential: ClassVar[bool] = True

    needs_float64 = property(lambda self: self.objective.needs_float64 or self.has_long_sums)  # type: ignore[assignment]
    lost_in_float32 = property(lambda self: self.objective.lost_in_float32 or self.has_long_sums)  # type: ignore[assignment]
    searched_in_float64 = property(lambda self: self.objective.finely_graded or self.has_long_sums)
    neurons = property(lambda self: self.objective.neurons)
    dtype = property(lambda self: self.objective.dtype)
    solutions_to_try = property(lambda self: self.objective.solutions_to_try)

    def subject_to(
        self, A: ArrayLike, lower: ArrayLike | None = None, upper: ArrayLike | None = None
    ) -> Constrained:
        """Return the problem with these constraints too."""
        new = as_rows(A, lower, upper, self.neurons[0])
        xp: Any = jnp if is_traced((self.rows, new)) else np
        return constrained(
            self.objective, jax.tree.map(lambda *x: xp.concatenate(x), self.rows, new)
        )

    def value(self, x: ArrayLike) -> Float[Array, "*solutions"]:
        """The objective at a solution, or at each along the last axis."""
        return in_float64_if(self.needs_float64, _value, self, jnp.asarray(as_real(x)))

    def rough_value(self, x: Array) -> Float[Array, "*solutions"]:
        """`value`, at the precision of the search."""
        return _value(self, x)

    def holds(self, x: Float[Array, "n *lanes"]) -> Bool[Array, "*lanes"]:
        """Whether every constraint is met."""
        rows = cast(self.rows, self.dtype)
        return jnp.all(rows.excess(matmul(rows.matrix, x.astype(self.dtype))) == 0, axis=0)

    def energy(self, v: Array) -> Float[Array, ""]:
        """The objective's energy, whatever the constraints."""
        return self.objective.energy(v)

    def decode(self, v: Array) -> tuple[Int[Array, " n"], Bool[Array, ""]]:
        x, finite = self.objective.decode(v)
        return x, finite & self.holds(x)

    def repair(self, v: Array) -> Int[Array, " n"]:
        """Each group's strongest bits. Other rows are left to the local search."""
        v, groups = jax.lax.stop_gradient(jnp.nan_to_num(v)), self.groups
        ranks = jnp.argsort(jnp.argsort(-groups.gathered(v, -jnp.inf)))
        return jnp.int32(
            groups.scattered(
                ranks.astype(v.dtype) < groups.counts[:, None].astype(v.dtype), v > 0.5
            )
        )

    def as_start(self, x0: ArrayLike) -> Array:
        return self.objective.as_start(x0)

    def by_label(self, x: ArrayLike) -> dict:
        return self.objective.by_label(x)

    def unlabelled(self) -> Constrained:
        return self.changed(objective=self.objective.unlabelled())

    def polish_steps(self, requested: bool) -> int:
        return usual_moves(self)

    def local_search(self, x: Array, steps: int, key: PRNGKeyArray) -> Int[Array, " n"]:
        """Return the best feasible solution from so many moves of tabu search."""
        return self.polish(x[None], steps, key[None]).x[0]

    def polish(
        self, xs: Array, steps: int, keys: PRNGKeyArray, target: Scalar | None = None
    ) -> Polished:
        return improve_within(self, xs, steps, keys, target)

    def optimum(self) -> Int[Array, " n"]:
        return (
            lowest_bits(self.objective, self.rows) if self.solutions_to_try else super().optimum()
        )


def as_rows(A: Any, lower: ArrayLike | None, upper: ArrayLike | None, size: int) -> Rows:
    """Check a matrix and its bounds."""
    if scipy.sparse.issparse(A) or hasattr(A, "todense"):
        require_memory("A", 32 * A.shape[0] * size, "state such rows as penalties in the matrix")
        A = A.todense()
    A = as_real(A)
    A = A[None] if A.ndim == 1 else A
    if A.ndim != 2 or A.shape[1] != size:
        raise ValueError(f"A must have a column for each of {size} variables, not shape {A.shape}.")
    require_finite("A", A)
    return Rows(A, *as_limits(lower, upper, len(A)))


def as_limits(lower: ArrayLike | None, upper: ArrayLike | None, count: int) -> list[Array]:
    """Both bounds of each constraint; `None` is no bound."""
    if lower is None and upper is None:
        raise ValueError("A constraint needs a bound: pass lower, upper or both.")
    limits = [as_real(x if x is not None else y) for x, y in [(lower, -np.inf), (upper, np.inf)]]
    if any(x.shape not in ((), (1,), (count,)) for x in limits):
        raise ValueError(f"lower and upper must each be one number, or {count}: one to a row.")
    limits = [(jnp if is_traced(x) else np).broadcast_to(x, (count,)) for x in limits]
    if not is_traced(limits) and not np.all(np.asarray(limits[0]) <= np.asarray(limits[1])):
        raise ValueError(f"lower ({lower!s}) must be at most upper ({upper!s}), and neither NaN.")
    return limits


def constrained(objective: Quadratic, rows: Rows) -> Constrained:
    """Sort the rows into groups and others. Traced rows cannot be seen to be groups."""
    n, sets, counts, is_other = objective.neurons[0], [], [], np.ones(len(rows.matrix), bool)
    if not is_traced(rows):
        rows, free = jax.tree.map(np.asarray, rows), np.ones(n, bool)
        for index, (row, lower, upper) in enumerate(zip(*rows, strict=True)):
            own = np.flatnonzero(row)
            if lower == upper and len(own) and np.ptp(row[own]) == 0 and free[own].all():
                count = lower / row[own[0]]
                if abs(count - round(count)) < 1e-9 and 0 <= round(count) <= len(own):
                    free[own], is_other[index] = False, False
                    sets.append(own)
                    counts.append(round(count))
    size = max(map(len, sets), default=1)
    members = np.full((max(len(sets), 1), size), n, np.int32)
    for row, own in zip(members, sets, strict=False):
        row[: len(own)] = own
    places = np.full(n + 1, members.size, np.int32)
    places[members.ravel()] = np.arange(members.size)
    groups = Groups(members, np.array(counts or [0], float), places[:n])  # type: ignore[arg-type]
    others = jax.tree.map(lambda x: x[np.flatnonzero(is_other)], rows)
    long = outgrows_float32(rows.matrix, lambda x: x.sum(axis=1).max(initial=0))
    return Constrained(objective, rows, groups, others, long)


@jax.jit
def _value(problem: Constrained, x: Array) -> Array:
    bits = jnp.moveaxis(x, -1, 0).astype(problem.dtype)
    return jnp.where(problem.holds(bits), problem.objective.energy(bits), jnp.inf)
