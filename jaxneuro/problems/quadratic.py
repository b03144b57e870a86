"""Quadratic energies of binary variables: W and b, QUBO, Ising and max-cut."""

from typing import Any, ClassVar, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxneuro.core.arrays import ArrayLike, as_real, cast, is_traced, unmasked, widen
from jaxneuro.core.checks import require_count, require_finite, require_memory
from jaxneuro.core.numerics import matmul
from jaxneuro.core.rounding import rounding_to_float32
from jaxneuro.problems.bit_search import flip_bits
from jaxneuro.problems.enumeration import MOST_BITS, lowest_bits
from jaxneuro.problems.problem import Polished, Problem, in_float64_if, outgrows_float32
from jaxneuro.problems.sparse import SparseMatrix

_FINE = 3000  # the largest term, over the detail in the terms, that float32 can still search


Matrix: TypeAlias = Any
"""A dense array, a `scipy.sparse` one, or our own `SparseMatrix`."""


class Quadratic(Problem):
    """Minimise `E = -½ xᵀWx - bᵀx + offset` over `x` in {0, 1}ⁿ, so that du/dt = Wv + b.

    Args:
        weights: `W`, dense or `scipy.sparse`. Only its symmetric part affects `E`, and is kept.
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
    takes_lanes: ClassVar[bool] = True

    def __init__(
        self, weights: Matrix, bias: ArrayLike | None = None, offset: ArrayLike = 0.0
    ) -> None:
        if not isinstance(weights, SparseMatrix):
            weights = _square_matrix("weights", weights)
            weights = (weights + weights.T) / 2
        if scipy.sparse.issparse(weights):
            entries = weights.tocoo()
            weights = SparseMatrix(entries.row, entries.col, entries.data, entries.shape[0])
        size = weights.size if isinstance(weights, SparseMatrix) else len(weights)
        self.weights, self.bias = weights, _vector("bias", bias, size, weights.dtype)
        self.offset = as_real(offset).astype(weights.dtype)
        values = weights.entries() if isinstance(weights, SparseMatrix) else weights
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

    def energy(self, v: Array) -> Float[Array, ""]:
        bias, offset = cast((self.bias, self.offset), v.dtype)
        return offset - jnp.sum(v * (self.couple(v) / 2 + widen(bias, v)), axis=0)

    def drive(self, v: Array) -> Array:
        return self.couple(v) + widen(jnp.asarray(self.bias, v.dtype), v)

    def couple(self, v: Float[Array, "n *lanes"]) -> Float[Array, "n *lanes"]:
        """`W v`."""
        weights = cast(self.weights, v.dtype)
        return weights @ v if isinstance(weights, SparseMatrix) else matmul(weights, v)

    def self_weights(self) -> Float[Array, " n"]:
        """The diagonal of `W`."""
        return self.weights.diagonal()

    def decode(self, v: Array) -> tuple[Int[Array, " n"], Bool[Array, ""]]:
        return (v > 0.5).astype(jnp.int32), jnp.isfinite(v).all()

    def polish_steps(self, requested: bool) -> int:
        return 500

    def local_search(self, x: Array, steps: int, key: PRNGKeyArray) -> Int[Array, " n"]:
        """Return `x` with bits flipped until no single flip helps."""
        return self.polish(x[None], steps, key[None]).x[0]

    def polish(self, xs: Array, steps: int, keys: PRNGKeyArray) -> Polished:
        return flip_bits(self, xs, steps, keys)

    @property
    def solutions_to_try(self) -> int | None:
        return 2 ** self.neurons[0] if self.neurons[0] <= MOST_BITS else None

    def optimum(self) -> Int[Array, " n"]:
        return lowest_bits(self) if self.solutions_to_try else super().optimum()


def qubo(matrix: Matrix) -> Quadratic:
    """Minimise `xᵀQx` over `x` in {0, 1}ⁿ.

    Args:
        matrix: `Q`, triangular or full, dense or `scipy.sparse`.

    Returns:
        The `Quadratic` with the same values.

    Example:
        >>> jn.problems.qubo([[-1, 3], [0, -2]]).optimum().tolist()
        [0, 1]
    """
    linear, couplings = _split_diagonal(_square_matrix("matrix", matrix))
    return Quadratic(-2 * couplings, -linear)


def ising(couplings: Matrix, fields: ArrayLike | None = None) -> Quadratic:
    """Minimise `-½ sᵀJs - hᵀs` over spins `s = 2x - 1`. Solutions are given as `x`.

    Args:
        couplings: `J`, dense or `scipy.sparse`.
        fields: `h`; zero by default.

    Returns:
        The `Quadratic` with the same values.

    Example:
        >>> float(jn.problems.ising([[0, 1], [1, 0]]).value([0, 0]))
        -1.0
    """
    matrix = _square_matrix("couplings", couplings)
    constant, matrix = _split_diagonal((matrix + matrix.T) / 2)
    fields = _vector("fields", fields, matrix.shape[0], matrix.dtype)
    sums = matrix.sum(axis=1)
    offset = fields.sum() - (sums.sum() + constant.sum()) / 2
    return Quadratic(4 * matrix, 2 * (fields - sums), offset)


def max_cut(
    edges: ArrayLike, weights: ArrayLike | None = None, *, nodes: int | None = None
) -> Quadratic:
    """Split a graph's nodes to cut the most weight. A cut's value is minus its weight.

    Args:
        edges: One pair of nodes to a row, numbered from 0. Repeated edges add up.
        weights: The weight of each edge; 1 by default.
        nodes: The number of nodes; by default, one more than the largest named.

    Returns:
        A sparse `Quadratic`, whose bits are the nodes' sides.

    Example:
        >>> float(jn.problems.max_cut([(0, 1), (1, 2)]).value([0, 1, 0]))
        -2.0
    """
    if is_traced(edges):
        raise ValueError("edges fix the problem's shape, so only weights can be traced.")
    edges = np.zeros((0, 2)) if np.size(edges) == 0 else np.asarray(unmasked(edges))
    if edges.ndim != 2 or edges.shape[1] != 2 or np.any(edges % 1 != 0) or np.any(edges < 0):
        raise ValueError(
            f"edges must hold a pair of node numbers (0, 1, ...) in each row; it has shape "
            f"{edges.shape}. Pass weights as the second argument."
        )
    named = int(edges.max(initial=0)) + 1
    nodes = named if nodes is None else require_count("nodes", nodes, named)
    # A search keeps a few numbers for each node in each of its runs.
    require_memory(f"A graph of {nodes:,} nodes", 512 * nodes, "number the nodes 0, 1, 2, ...")
    weights = np.ones(len(edges)) if weights is None else _vector("weights", weights, len(edges))
    crossing = edges[:, 0] != edges[:, 1]  # a loop is never cut
    ends = edges[crossing].astype(np.int32)
    rows, columns = ends.T.ravel(), ends[:, ::-1].T.ravel()
    both_ways = weights[np.tile(np.flatnonzero(crossing), 2)]
    if is_traced(weights):
        degrees: Any = jax.ops.segment_sum(both_ways, rows, nodes)
    else:
        degrees = np.bincount(rows, both_ways, nodes).astype(weights.dtype)
    return Quadratic(SparseMatrix(rows, columns, -2 * both_ways, nodes), degrees)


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


def _square_matrix(name: str, matrix: Matrix) -> Matrix:
    if scipy.sparse.issparse(matrix):
        matrix = scipy.sparse.csr_array(matrix)
        matrix = matrix.astype(as_real(matrix.data).dtype)
        require_finite(f"{name}.data", matrix.data)
    else:
        matrix = as_real(matrix)
        require_finite(name, matrix)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.shape[0] == 0:
        raise ValueError(f"{name} must be a square matrix, not of shape {matrix.shape}.")
    return matrix


def _vector(
    name: str, vector: ArrayLike | None, size: int, dtype: DTypeLike | None = None
) -> Array:
    vector = np.zeros(size) if vector is None else as_real(vector)
    if vector.shape != (size,):
        raise ValueError(f"{name} must hold {size} numbers, not have shape {vector.shape}.")
    require_finite(name, vector)
    return vector if dtype is None or is_traced(vector) else vector.astype(dtype)  # type: ignore[return-value]


def _split_diagonal(matrix: Matrix) -> tuple[Array, Matrix]:
    diagonal = matrix.diagonal()
    if scipy.sparse.issparse(matrix):
        return diagonal, matrix - scipy.sparse.diags_array(diagonal)
    return diagonal, matrix - (jnp if is_traced(matrix) else np).diag(diagonal)
