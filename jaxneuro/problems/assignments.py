"""The quadratic assignment problem."""

from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxneuro.core.arrays import ArrayLike, Scalar, as_real, cast, float_dtype
from jaxneuro.core.checks import require_finite
from jaxneuro.core.control_flow import scan
from jaxneuro.core.numerics import argmin, matmul
from jaxneuro.problems.problem import Polished, Problem, in_float64_if, outgrows_float32
from jaxneuro.problems.swap_search import improve_assignments, usual_sweeps
from jaxneuro.problems.tours import as_order, total_if_a_tour


class Assignment(Problem):
    """The outcome of `assignment`. A network's `v[i, k]` is the share of item `i` at place `k`."""

    A: Float[Array, "n n"]
    B: Float[Array, "n n"]
    costs: Float[Array, "n n"]
    needs_float64: bool = eqx.field(static=True, repr=False)  # type: ignore[misc]
    polish_branches: ClassVar[bool] = True
    polish_is_sequential: ClassVar[bool] = True

    @property
    def neurons(self) -> tuple[int, ...]:
        return self.A.shape[-2:]

    @property
    def dtype(self) -> np.dtype:
        return float_dtype(self.A)

    def value(self, x: ArrayLike) -> Float[Array, "*solutions"]:
        """The cost of a permutation, or of each along the last axis; infinite if it is none."""
        return in_float64_if(self.needs_float64, _cost, self, jnp.asarray(x))

    def rough_value(self, x: Array) -> Float[Array, "*solutions"]:
        """`value`, at the precision of the search."""
        return _cost(self, x)

    def energy(self, v: Array) -> Float[Array, ""]:
        A, B, costs = cast((self.A, self.B, self.costs), v.dtype)
        return jnp.sum(v * (matmul(A, matmul(v, B.T)) + costs))

    def drive(self, v: Array) -> Array:
        return -jax.grad(self.energy)(v)

    def decode(self, v: Array) -> tuple[Int[Array, " n"], Bool[Array, ""]]:
        on = v > 0.5
        return argmin(-v, 1), jnp.all(on.sum(axis=0) == 1) & jnp.all(on.sum(axis=1) == 1)

    def repair(self, v: Array) -> Int[Array, " n"]:
        return strongest_matching(v)

    def as_start(self, x0: ArrayLike) -> Array:
        return as_order("x0", x0, len(self.A))

    def polish_steps(self, requested: bool) -> int:
        return usual_sweeps(len(self.A))

    def local_search(self, x: Array, steps: int, key: PRNGKeyArray) -> Int[Array, " n"]:
        """Return the best permutation from so many sweeps of annealed swaps."""
        return self.polish(x[None], steps, key[None]).x[0]

    def polish(
        self, xs: Array, steps: int, keys: PRNGKeyArray, target: Scalar | None = None
    ) -> Polished:
        return improve_assignments(self, xs, steps, keys, target)


def assignment(A: ArrayLike, B: ArrayLike, costs: ArrayLike | None = None) -> Assignment:
    """Give each item a place of its own, to minimise `Σ A[i, j] B[p[i], p[j]] + Σ costs[i, p[i]]`.

    From Koopmans and Beckmann (1957).

    Args:
        A: The flow from each item to each.
        B: The distance from each place to each.
        costs: Of each item at each place; none by default.

    Returns:
        The `Assignment`, whose solutions are the permutations `p`.

    Example:
        >>> float(jn.problems.assignment([[0, 2], [0, 0]], [[0, 3], [5, 0]]).value([1, 0]))
        10.0
    """
    A, B = as_real(A), as_real(B)
    costs = np.zeros(A.shape, A.dtype) if costs is None else as_real(costs)  # type: ignore[assignment]
    matrices: tuple = A, B, costs
    if A.ndim != 2 or not A.size or any(x.shape != 2 * A.shape[:1] for x in matrices):
        raise ValueError(
            f"A, B and any costs must be square and of one size, not {A.shape} and {B.shape}: "
            "for spare places, add items without flows."
        )
    for name, matrix in zip(("A", "B", "costs"), matrices, strict=True):
        require_finite(name, matrix)
    exact = outgrows_float32(
        matrices,  # type: ignore[arg-type]
        lambda x: np.sort(x[0], None) @ np.sort(x[1], None) + x[2].max(axis=1).sum(),
    )
    return Assignment(A=A, B=B, costs=costs, needs_float64=exact)  # type: ignore[call-arg, arg-type]


def strongest_matching(v: Float[Array, "n n"]) -> Int[Array, " n"]:
    """A column for each row: the most decided row first takes its strongest that is unused."""
    v = jnp.nan_to_num(v)

    def place(unused: Array, row: Array) -> tuple[Array, Array]:
        column = argmin(jnp.where(unused, -v[row], jnp.inf))
        return unused.at[column].set(False), column

    rows = jnp.argsort(-jax.lax.stop_gradient(v).max(axis=1))
    chosen = scan(place, jnp.ones(len(v), bool), rows)[1]
    return jnp.zeros_like(chosen).at[rows].set(chosen)


@jax.jit
def _cost(problem: Assignment, p: Array) -> Array:
    A, B, costs = cast((problem.A, problem.B, problem.costs), problem.dtype)
    apart = B[p[..., :, None], p[..., None, :]]
    items = jnp.broadcast_to(jnp.arange(len(A), dtype=p.dtype), p.shape)
    return total_if_a_tour(
        p, jnp.sum(jnp.broadcast_to(A, apart.shape) * apart, -1) + costs[items, p]
    )
