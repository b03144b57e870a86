"""The usual forms of a quadratic problem: QUBO, Ising and max-cut."""

from collections.abc import Iterator, Mapping, Set
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jaxtyping import Array

from jaxneuro.core.arrays import ArrayLike, is_traced, unmasked
from jaxneuro.core.checks import require_count, require_memory
from jaxneuro.problems.labels import Labels, edges_of, from_model, is_labelled, is_model
from jaxneuro.problems.quadratic import Matrix, Quadratic, checked_vector, square_matrix
from jaxneuro.problems.sparse import SparseMatrix


def qubo(matrix: Matrix) -> Quadratic:
    """Minimise `xᵀQx` over `x` in {0, 1}ⁿ.

    Args:
        matrix: `Q`, triangular or full: dense, `scipy.sparse`, `BCOO`, or a dict by pairs of
            labels. A dimod model, of bits or of spins, keeps its own energy.

    Returns:
        The `Quadratic` with the same values.

    Example:
        >>> jn.problems.qubo([[-1, 3], [0, -2]]).optimum().tolist()
        [0, 1]
    """
    if is_model(matrix):
        return _of_a_model(matrix)
    if is_labelled(matrix):
        edges = edges_of(matrix)
        return qubo(edges.matrix()).changed(labels=Labels(edges.names))
    linear, couplings = _split_diagonal(square_matrix("matrix", matrix))
    return Quadratic(-2 * couplings, -linear)


def ising(couplings: Matrix, fields: ArrayLike | Mapping | None = None) -> Quadratic:
    """Minimise `-½ sᵀJs - hᵀs` over spins `s = 2x - 1`. Solutions are given as `x`.

    Args:
        couplings: `J`, as for `qubo`. In a dict or a graph, each pair adds `-J s s'` once.
        fields: `h`, which may be a dict by label; zero by default.

    Returns:
        The `Quadratic` with the same values.

    Example:
        >>> float(jn.problems.ising([[0, 1], [1, 0]]).value([0, 0]))
        -1.0
    """
    if is_model(couplings):
        if fields is not None:
            raise ValueError("A dimod model has its own fields: leave fields out.")
        return _of_a_model(couplings)
    if is_labelled(couplings):
        edges = edges_of(couplings)
        if isinstance(fields, Mapping):
            edges = edges_of(couplings, [*edges.names, *fields])
            fields = [fields.get(name, 0) for name in edges.names]
        return ising(2 * edges.matrix(), fields).changed(labels=Labels(edges.names, -1))
    matrix = square_matrix("couplings", couplings)
    constant, matrix = _split_diagonal((matrix + matrix.T) / 2)
    fields = checked_vector("fields", fields, matrix.shape[0], matrix.dtype)  # type: ignore[arg-type]
    sums = matrix.sum(axis=1)
    offset = fields.sum() - (sums.sum() + constant.sum()) / 2
    return Quadratic(4 * matrix, 2 * (fields - sums), offset)


def max_cut(edges: Any, weights: ArrayLike | None = None, *, nodes: int | None = None) -> Quadratic:
    """Split a graph's nodes to cut the most weight. A cut's value is minus its weight.

    Args:
        edges: One pair of nodes to a row, numbered from 0 or named; or a dict of weights by pair,
            or a networkx graph. Repeated edges add up.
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
    edges = list(edges) if isinstance(edges, Set | Iterator) else edges
    if is_labelled(edges) or _are_names(edges):
        own = edges_of(edges)
        cut = max_cut(own.ends, own.weights if weights is None else weights, nodes=len(own.names))
        return cut.changed(labels=Labels(own.names))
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
    weights = (
        np.ones(len(edges)) if weights is None else checked_vector("weights", weights, len(edges))
    )
    crossing = edges[:, 0] != edges[:, 1]  # a loop is never cut
    ends = edges[crossing].astype(np.int32)
    rows, columns = ends.T.ravel(), ends[:, ::-1].T.ravel()
    both_ways = weights[np.tile(np.flatnonzero(crossing), 2)]
    if is_traced(weights):
        degrees: Any = jax.ops.segment_sum(both_ways, rows, nodes)
    else:
        degrees = np.bincount(rows, both_ways, nodes).astype(weights.dtype)
    return Quadratic(SparseMatrix(rows, columns, -2 * both_ways, nodes), degrees)


def _split_diagonal(matrix: Matrix) -> tuple[Array, Matrix]:
    diagonal = matrix.diagonal()
    if scipy.sparse.issparse(matrix):
        return diagonal, matrix - scipy.sparse.diags_array(diagonal)
    return diagonal, matrix - (jnp if is_traced(matrix) else np).diag(diagonal)


def _of_a_model(model: Any) -> Quadratic:
    """dimod's energy is `+ Σ h s + Σ J s s`, the opposite of the physicists' `ising`."""
    edges, linear, has_spins = from_model(model)
    pairs = edges.matrix()
    if has_spins:
        plain = ising(-(pairs + pairs.T), -linear)
    else:
        plain = qubo(pairs + scipy.sparse.diags_array(linear))
    whole = Quadratic(plain.weights, plain.bias, plain.offset + float(model.offset))
    return whole.changed(labels=Labels(edges.names, -has_spins))


def _are_names(edges: Any) -> bool:
    """Whether the nodes are anything but plain numbers."""
    if isinstance(edges, list | tuple):
        return any(
            not isinstance(x, int | float | np.number | jax.Array)
            for row in edges
            if np.iterable(row)
            for x in row
        )
    return np.asarray(edges).dtype.kind in "OUS"
