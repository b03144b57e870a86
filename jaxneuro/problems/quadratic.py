"""Quadratic energies of binary variables."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxneuro.core.arrays import ArrayLike, Scalar, as_data, as_real, cast, is_traced, widen
from jaxneuro.core.checks import require_finite
from jaxneuro.core.numerics import matmul, matrix_by_vector
from jaxneuro.core.rounding import rounding_to_float32
from jaxneuro.problems.bit_search import SMALL, improve_bits, merged, usual_sweeps
from jaxneuro.problems.constraints import Constrained, as_rows, constrained
from jaxneuro.problems.enumeration import MOST_BITS, lowest_bits
from jaxneuro.problems.labels import Labels
from jaxneuro.problems.problem import Polished, Problem, in_float64_if, outgrows_float32
from jaxneuro.problems.sparse import SparseMatrix

_LONG_VECTOR = 64
_FINE = 3000  # the largest term, over the detail in the terms, that float32 can still search


type Matrix = Any
"""A dense array, a `scipy.sparse` one, or our own `SparseMatrix`."""


class Quadratic(Problem):
    """Minimise `E = -½ xᵀWx - bᵀx + offset` over `x` in {0, 1}ⁿ, so that du/dt = Wv + b.

    Args:
        weights: `W`, dense, `scipy.sparse` or `BCOO`. Only its symmetric part is kept.
        bias: `b`; zero by default.
        offset: A constant added to the energy.

    Example:
        >>> float(jn.problems.Quadratic([[0, 2], [2, 0]], [1, 0]).value([1, 1]))
        -3.0
    """

    weights: Float[Array, "n n"] | SparseMatrix
    bias: Float[Array, " n"]
    offset: Float[Array, ""]
    needs_float64: bool = eqx.field(static=True, repr=False)  # type: ignore[misc]
    finely_graded: bool = eqx.field(static=True, repr=False)
    lost_in_float32: bool = eqx.field(static=True, repr=False)  # type: ignore[misc]
    labels: Labels | None = eqx.field(static=True, repr=False)
    takes_lanes: ClassVar[bool] = True
    polish_is_sequential: ClassVar[bool] = True

    def __init__(
        self, weights: Matrix, bias: ArrayLike | None = None, offset: ArrayLike = 0.0
    ) -> None:
        if not isinstance(weights, SparseMatrix):
            weights = square_matrix("weights", weights)
            weights = (weights + weights.T) / 2
        if scipy.sparse.issparse(weights):
            entries = weights.tocoo()
            weights = SparseMatrix(entries.row, entries.col, entries.data, entries.shape[0])
        size = weights.size if isinstance(weights, SparseMatrix) else len(weights)
        self.weights, self.bias = weights, checked_vector("bias", bias, size, weights.dtype)
        self.offset = as_real(offset).astype(weights.dtype)
        values = weights.entries() if isinstance(weights, SparseMatrix) else weights
        self.labels = None
        self.needs_float64 = self.finely_graded = self.lost_in_float32 = False
        if not is_traced((values, self.bias, self.offset)):
            parts = [np.ravel(part) for part in (values, self.bias, self.offset)]
            self.finely_graded, self.lost_in_float32 = _fineness(*parts[:2])
            # Doubled, since taking the symmetric part may have halved whole numbers.
            self.needs_float64 = self.finely_graded or outgrows_float32(
                2 * np.concatenate(parts), np.sum
            )

    @property
    def searched_in_float64(self) -> bool:
        return self.finely_graded

    @property
    def neurons(self) -> tuple[int, ...]:
        return self.bias.shape

    @property
    def dtype(self) -> np.dtype:
        return jax.dtypes.canonicalize_dtype(self.weights.dtype)

    def value(self, x: ArrayLike) -> Float[Array, "*solutions"]:
        """The energy of a solution, or of each along the last axis; exact for whole weights."""
        x = jnp.asarray(as_real(x))
        if x.shape[-1:] != self.neurons:
            raise ValueError(f"x has shape {x.shape}, but there are {self.neurons[0]} variables.")
        return in_float64_if(self.needs_float64, _energy_of_rows, self, x)

    def rough_value(self, x: Array) -> Float[Array, "*solutions"]:
        """`value`, at the precision of the search."""
        return _energy_of_rows(self, x)

    def energy(self, v: Array) -> Float[Array, ""]:
        bias, offset = cast((self.bias, self.offset), v.dtype)
        return offset - jnp.sum(v * (self.couple(v) / 2 + widen(bias, v)), axis=0)

    def drive(self, v: Array) -> Array:
        return self.couple(v) + widen(jnp.asarray(self.bias, v.dtype), v)

    def couple(self, v: Float[Array, "n *lanes"]) -> Float[Array, "n *lanes"]:
        """`W v`."""
        weights = cast(self.weights, v.dtype)
        if isinstance(weights, SparseMatrix):
            return weights @ v
        is_long = v.ndim == 1 and len(v) >= _LONG_VECTOR
        return matrix_by_vector(weights, v) if is_long else matmul(weights, v)

    def self_weights(self) -> Float[Array, " n"]:
        """The diagonal of `W`."""
        return self.weights.diagonal()

    def decode(self, v: Array) -> tuple[Int[Array, " n"], Bool[Array, ""]]:
        return (v > 0.5).astype(jnp.int32), jnp.isfinite(v).all()

    def column(self, i: Int[Array, ""]) -> Float[Array, " n"]:
        """One column of `W`."""
        if isinstance(self.weights, SparseMatrix):
            return self.couple(jax.nn.one_hot(i, self.weights.size, dtype=self.dtype))
        return jnp.asarray(self.weights)[i]

    def subject_to(
        self, A: Matrix, lower: ArrayLike | None = None, upper: ArrayLike | None = None
    ) -> Constrained:
        """The same problem, with `lower ≤ A x ≤ upper`. No penalty has to be chosen.

        Args:
            A: A row for each constraint, or one vector.
            lower: For each row, or one for all; `None` or `-inf` for no bound.
            upper: Likewise.

        Returns:
            A `Constrained` problem. Its answer is feasible, or not `ok`.

        Example:
            >>> two = jn.problems.qubo(np.diag([3, 1, 2])).subject_to([1, 1, 1], 2, 2)
            >>> two.optimum().tolist()
            [0, 1, 1]
        """
        return constrained(self, as_rows(A, lower, upper, self.neurons[0]))

    def as_start(self, x0: ArrayLike | Mapping) -> Array:
        if isinstance(x0, Mapping):
            x0 = [x0[name] > 0 if name in x0 else np.nan for name in self._names]
        x = checked_vector("x0", x0, self.neurons[0])
        if not is_traced(x) and not np.isin(x, [0, 1]).all():
            raise ValueError("x0 must hold only 0 and 1: for spins s, pass (s + 1) / 2.")
        return x.astype(np.int32)

    def by_label(self, x: ArrayLike) -> dict:
        """Each variable's value by its name: 0 or 1, but -1 or 1 for a model of spins."""
        off = self.labels.off if self.labels else 0
        return {
            name: 1 if bit else off for name, bit in zip(self._names, np.asarray(x), strict=True)
        }

    @property
    def _names(self) -> Sequence:
        return self.labels.names if self.labels else range(self.neurons[0])

    def polish_steps(self, requested: bool) -> int:
        return usual_sweeps(self)

    def local_search(self, x: Array, steps: int, key: PRNGKeyArray) -> Int[Array, " n"]:
        """Return the best solution from so many sweeps of annealing, tabu and cluster moves."""
        return self.polish(x[None], steps, key[None]).x[0]

    def polish(
        self, xs: Array, steps: int, keys: PRNGKeyArray, target: Scalar | None = None
    ) -> Polished:
        return improve_bits(self, xs, steps, keys, target)

    @property
    def polish_branches(self) -> bool:  # type: ignore[override]
        return self.neurons[0] <= SMALL

    def crossed(self, xs: Array, steps: int, keys: PRNGKeyArray, target: Scalar | None) -> Polished:
        """Return one solution that is made of the best parts of these."""
        return merged(self, xs, steps, keys, target)

    @property
    def solutions_to_try(self) -> int | None:
        return 2 ** self.neurons[0] if self.neurons[0] <= MOST_BITS else None

    def optimum(self) -> Int[Array, " n"]:
        return lowest_bits(self) if self.solutions_to_try else super().optimum()


def _fineness(weights: np.ndarray, bias: np.ndarray) -> tuple[bool, bool]:
    """Whether large terms, as of a penalty, drown small ones in float32's sums; and in itself."""
    samples = [part[:: len(part) // 10_007 + 1] for part in (weights, bias)]
    largest = max(weights.max(), -weights.min(), np.abs(bias).max())
    rounding = max(rounding_to_float32(sample).max() for sample in samples)
    detail = min(_detail(sample, largest) for sample in samples)
    lost = rounding > 1e-3 * min(detail, 1) and largest > min(_FINE * detail, 1e5)
    return bool(lost or largest > _FINE * detail), bool(lost)


def _detail(terms: np.ndarray, largest: float) -> float:
    """The range over which most of these terms differ, however far they lie from 0."""
    gaps = np.diff(np.unique(np.hstack([terms, 0.0])))
    gaps = np.sort(gaps[gaps > 100 * np.finfo(terms.dtype).eps * largest])
    return gaps[(len(gaps) - 1) // 2] * len(gaps) if len(gaps) else np.inf


@jax.jit
def _energy_of_rows(problem: Quadratic, x: Array) -> Array:
    return problem.energy(jnp.moveaxis(x, -1, 0).astype(problem.dtype))


def square_matrix(name: str, matrix: Matrix) -> Matrix:
    """A checked matrix, dense or `scipy.sparse`."""
    if hasattr(matrix, "nse"):  # one of JAX's sparse arrays
        entries = matrix.to_bcoo() if hasattr(matrix, "indptr") else matrix
        if is_traced(entries) or entries.n_batch or entries.n_dense or entries.ndim != 2:
            matrix = entries.todense()
        else:
            where = np.asarray(entries.indices)
            used = np.all(where < entries.shape, axis=1)  # padding lies beyond the shape
            values = np.asarray(as_real(entries.data))[used]
            matrix = scipy.sparse.coo_array((values, tuple(where[used].T)), entries.shape)
    if scipy.sparse.issparse(matrix):
        matrix = scipy.sparse.csr_array(matrix)
        matrix = matrix.astype(as_real(matrix.data).dtype)
        require_finite(f"{name}.data", matrix.data)
    else:
        matrix = as_data(matrix)
        require_finite(name, matrix)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.shape[0] == 0:
        raise ValueError(f"{name} must be a square matrix, not of shape {matrix.shape}.")
    return matrix


def checked_vector(
    name: str, vector: ArrayLike | None, size: int, dtype: DTypeLike | None = None
) -> Array:
    """So many finite numbers; zeros for `None`."""
    vector = np.zeros(size) if vector is None else as_data(vector)
    if vector.shape != (size,):
        raise ValueError(f"{name} must hold {size} numbers, not have shape {vector.shape}.")
    require_finite(name, vector)
    return vector if dtype is None or isinstance(vector, jax.Array) else vector.astype(dtype)  # type: ignore[return-value]
