"""A sparse symmetric matrix for quadratic problems."""

from typing import Any

import equinox as eqx
import jax
import numpy as np
import scipy.sparse
from jaxtyping import Array, Float, Int

from jaxneuro.core.arrays import widen


class SparseMatrix(eqx.Module):
    """The nonzero entries of a square matrix, sorted by row."""

    rows: Int[Array, " entries"]
    columns: Int[Array, " entries"]
    values: Float[Array, " entries"]
    size: int = eqx.field(static=True)

    def __init__(self, rows: Any, columns: Any, values: Any, size: int) -> None:
        order = np.argsort(rows, kind="stable")
        self.rows, self.columns = rows[order].astype(np.int32), columns[order].astype(np.int32)
        self.values, self.size = values[order], size

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    def __matmul__(self, x: Float[Array, "size *lanes"]) -> Float[Array, "size *lanes"]:
        picked = x[self.columns]
        products = widen(self.values, picked) * picked
        return jax.ops.segment_sum(products, self.rows, self.size, indices_are_sorted=True)

    def to_scipy(self) -> scipy.sparse.csr_array:
        """The same matrix, for NumPy and SciPy."""
        entries = np.asarray(self.values), (np.asarray(self.rows), np.asarray(self.columns))
        return scipy.sparse.csr_array(entries, shape=(self.size, self.size))
